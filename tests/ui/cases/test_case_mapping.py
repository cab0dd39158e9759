"""The confirm step says what was noticed in the chosen structures' contours."""

import pytest

from tests.support.dicom_samples import encoded, structure_set
from tests.support.drawing import GLAND, body, drawn, scan
from tests.support.web import text_of


@pytest.mark.parametrize(
    ("without", "words"),
    [
        ((0, 2.5), "Caution: “Prostate” is not drawn on 2 of its 19 slices."),
        (
            (0, 2.5, 5, 7.5),
            "“Prostate” has no contour between z = -2.5 and 10.0 mm, so its volume is unknown.",
        ),
    ],
)
def test_notices_are_shown_before_the_structures_are_confirmed(api, pages, without, words):
    file = encoded(structure_set([("Prostate", drawn(GLAND, scan(2.5), without)), body(2.5)]))
    case = api().post("/api/v1/cases", files={"files": ("RS.dcm", file)}).json()["cases"][0]["id"]
    assert words in text_of(pages().get(f"/seeds?case={case}"))
