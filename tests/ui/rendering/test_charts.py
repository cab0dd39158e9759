import csv
import xml.etree.ElementTree as ET

import pytest

from app.toolkit.display.charts import Axis, Chart, Guide, Series
from app.toolkit.display.drawings import Box, Drawing, Label, Lines
from app.ui.rendering.chart_cache import publish
from app.ui.rendering.drawing_svg import drawing_svg

AWKWARD = r"=$\frac{a$ <b>&"


def chart(mark="line"):
    return Chart(
        title="Test",
        description="A test.",
        x=Axis(label="Dose (Gy)"),
        y=Axis(label="Group", categories=("First", AWKWARD, "\x07", " " * 60)),
        series=(Series(label=AWKWARD, x=(1.5, 2), y=(0, 1), low=(1, 1), high=(2, 3), spread="x", mark=mark),),
        guides=(Guide(axis="x", value=1, label=AWKWARD),),
    )


@pytest.mark.parametrize("mark", ["line", "step", "points", "line+points", "bars", "highlight"])
def test_each_mark_is_drawn_at_the_size_that_the_page_leaves(clinic, pages, mark):
    picture = ET.fromstring(pages().get(publish(clinic, chart(mark)) + ".svg").content)
    assert picture.get("viewBox") == "0 0 720 360"


def test_a_charts_data_is_a_safe_csv(clinic, pages):
    text = pages().get(publish(clinic, chart()) + ".csv").content.decode("utf-8-sig")
    assert list(csv.reader(text.splitlines())) == [
        ["Series", "Dose (Gy)", "Group", "Low", "High"],
        [f"'{AWKWARD}", "1.5", "First", "1.0", "2.0"],
        [f"'{AWKWARD}", "2.0", f"'{AWKWARD}", "1.0", "3.0"],
    ]


def test_a_drawings_text_stays_text():
    shapes = (
        Label(x=0, y=0, text=AWKWARD),
        Box(x=5, y=5, width=4, height=4, text=(AWKWARD,)),
        Lines(paths=(((0, 0), (10, 0)),), arrow=True),
    )
    svg = ET.fromstring(drawing_svg(Drawing(title="", description='"><', width=9, height=9, shapes=shapes)))
    assert [text.text for text in svg.iterfind("{*}text")] == [AWKWARD] * 2
    assert svg.get("aria-label") == '"><'
