import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import pytest
import typst

from app.bundled import FONTS
from app.ui.rendering import pdf
from tests.support.environment import program
from tests.support.records import VOLUMES, assess, pages_of, report


def saved(client, **who):
    return client.post("/api/v1/spacer/assessments", json=VOLUMES | who).json()


@pytest.mark.both_engines
def test_a_reprint_is_identical_and_a_decision_makes_a_new_issue(api, pages):
    record = saved(api(), patient_id="00123", patient_name="Test Phantom")
    path = f"/records/{record['id']}/report.pdf"
    with ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(lambda client: client.get(f"/api/v1{path}").content, [api("planner")] * 3))
    api("admin").put("/api/v1/settings/clinic", json={"name": "Renamed"})
    assert pages().get(path).content == first

    api().post(f"/api/v1/records/{record['id']}/decision", json={"choice": "no_spacer", "reason": "Declined"})
    second = pages_of(pages().get(path).content)
    assert pages().get(f"{path}?issue=1").content == first
    assert all("00123" in page and "Test Phantom" in page for page in second)
    for expected in (
        "Spacer advised",
        "95% interval 2.2 to 8.3",
        "assumes 60 Gy",
        "No spacer, which differs from the advice",
        "Declined",
        "by oncologist",
        "issue 2",
        "Signature",
        "79.2 cc",
    ):
        assert expected in " ".join(second)
    assert record["model"]["sha256"] in "".join(second).replace(" ", "")


def test_one_identifier_is_not_enough_to_sign(api):
    text = pages_of(api().get(f"/api/v1/records/{saved(api(), patient_id='1')['id']}/report.pdf").content)
    assert all("Not for the chart" in page and "Signature" not in page for page in text)


def test_a_name_is_not_markup(api):
    name = '#panic("x") *Zoë* $a$ ]'
    record = saved(api(), patient_id="1", patient_name=name)
    assert name in pages_of(api().get(f"/api/v1/records/{record['id']}/report.pdf").content)[0]


@pytest.mark.parametrize("name", ["W" * 38, "Wolfeschlegelsteinhausen-Bergerdorff, " * 5])
def test_a_long_name_and_id_overprint_nothing(api, name):
    path = assess(api(), patient_id="M" * 39, patient_name=name, patient_birth_date="1950-01-01")
    drawn = api().get(f"/api/v1{path}/report.pdf").content
    command = [program("pdftotext"), "-l", "1", "-bbox", "-", "-"]
    words = subprocess.run(command, input=drawn, capture_output=True, check=True).stdout.decode()
    corners = re.findall(r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)"', words)
    boxes = [box for box in ([*map(float, each)] for each in corners) if box[1] < 200]
    assert max(box[2] for box in boxes) < 545  # the right margin, in points
    for one, other in combinations(boxes, 2):
        assert min(min(one[i + 2], other[i + 2]) - max(one[i], other[i]) for i in (0, 1)) < 2
    assert "M" * 39 in "".join(re.findall(r">(M+)<", words))


def test_a_script_with_no_font_is_announced_on_every_page(api, monkeypatch):
    monkeypatch.setattr(pdf, "_fonts", lambda: typst.Fonts(include_system_fonts=False, font_paths=[FONTS]))
    for number, (name, is_missing) in enumerate({"山田 太郎": True, "Жуков Ελένη Nguyễn": False}.items()):
        pages = report(api(), assess(api(), patient_id=str(number), patient_name=name))
        assert {"print as boxes" in page for page in pages} == {is_missing}
