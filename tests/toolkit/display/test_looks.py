import pytest

from app.toolkit.display.charts import INKS
from app.toolkit.display.looks import Palette, isodose_look
from app.toolkit.dvh.schemas import MOST_ISODOSES
from tests.support.dicom_samples import box, case_of, structure_set
from tests.support.exports import contours, dose_of, plan_of, upload
from tests.support.web import text_of


def test_structures_differ_from_each_other_and_from_every_isodose():
    names = [f"Organ {number}" for number in range(30)]
    palette = Palette(case_of(structure_set([(name, box()) for name in names])))
    looks, isodoses = set(map(palette.look, names)), set(map(isodose_look, range(MOST_ISODOSES)))
    assert (len(looks), len(isodoses)) == (30, MOST_ISODOSES)
    assert {INKS[ink] for ink, _ in looks}.isdisjoint(INKS[ink] for ink, _ in isodoses)


def test_a_later_scan_changes_no_colour():
    later = structure_set([("Anus", box()), ("Rectum", box())], instance_uid="1.5", StudyDate="20280101")
    before, after = Palette(case_of(contours())), Palette(case_of(contours(), later))
    assert all(before.look(name) == after.look(name) for name in ("Rectum", "CTV", "PTV"))


@pytest.mark.parametrize(
    ("typed", "levels"), [("45,30", "45 Gy, 30 Gy"), ("47,5", "47.5 Gy"), ("42,75; 41", "42.75 Gy, 41 Gy")]
)
def test_a_comma_separates_isodoses_unless_it_is_a_decimal_mark(api, pages, typed, levels):
    sloping = dose_of(None)
    case_id = upload(api(), RS=contours(), RD=sloping).json()["cases"][0]["id"]
    page = pages().get(f"/cases/{case_id}/viewer/slice", params={"isodoses": typed, "view": "coronal"})
    assert f'CTV, {levels}."' in page.text or f'Rectum, {levels}."' in page.text, text_of(page)


def test_a_structure_has_one_colour_on_the_case_page_and_in_the_tools(api, browse):
    case_id = upload(api(), RS=contours(), RP=plan_of(), RD=dose_of(None)).json()["cases"][0]["id"]
    page = browse()

    def key():
        page.wait_for_selector("figure li:has-text('Rectum')")
        items = page.locator("figure li").all()
        return {each.inner_text().strip(): each.locator("path").get_attribute("stroke") for each in items}

    page.goto(f"/cases/{case_id}?view=coronal")
    page.fill("[name=isodoses]", "45,30")
    page.wait_for_selector("figure li:has-text('45 Gy')")
    on_case = key()
    assert set(on_case) == {"Rectum", "CTV", "PTV", "45 Gy", "30 Gy"}
    assert len(set(on_case.values())) == 5
    structures = {name: on_case[name] for name in ("Rectum", "CTV", "PTV")}
    page.goto(f"/spacer?case={case_id}")
    assert key() == structures
    page.click("text=Confirm and calculate")
    page.wait_for_selector(".headline")
    assert key().items() >= structures.items()
