import csv
import re

import numpy as np
import pytest
from pytest import approx

from app.clinic.cases import cases
from app.dosimetry.phantoms import Cylinder, LinearDose, RadialDose, Sphere
from app.formats.cases.case import Case
from app.toolkit.commissioning.phantom_cases import contoured, course_files, registration_of
from tests.support import dvh_samples
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.dicom_samples import box, dose, encoded, plan, structure_set
from tests.support.pelvis import pelvis_file
from tests.support.planned_case import planned_files, write_files
from tests.support.web import text_of


@pytest.fixture
def upload(api):
    def upload(files):
        response = api("planner").post("/api/v1/cases", files=[("files", pair) for pair in files.items()])
        return f"/cases/{response.json()['cases'][0]['id']}"

    return upload


def rows_of(response):
    return list(csv.reader(response.content.decode("utf-8-sig").splitlines()))


def test_command_api_page_and_csv_give_the_same_numbers(upload, api, pages, tmp_path):
    files, metrics = planned_files(), ["D95%[Gy]", "V55Gy[cc]"]
    url = upload(files)
    (line,) = foredose(
        "dvh", write_files(tmp_path / "case", files), "--json", *(f"--metric={m}" for m in metrics)
    ).lines
    assert {"patient_id": "T-1"} | api("oncologist").get(
        f"/api/v1{url}/dvh", params={"metric": metrics}
    ).json() == line
    values, typed = line["structures"][0]["metrics"].values(), {"metrics": "d95% v 55 gy[cc]"}
    assert "PTV 8.00 {:.2f} {:.2f}".format(*values) in text_of(pages("oncologist").get(url, params=typed))
    header, ptv, rectum, *_ = rows_of(pages("oncologist").get(f"{url}/metrics.csv", params=typed))
    assert (header[3:5], ptv[3:5]) == (metrics, list(map(str, values)))
    assert rectum[0] == "'=Rectum<b>" and "simulated" in rectum[-1]


def test_curves_are_shares_of_the_whole_structure(upload, api, pages):
    url = upload(planned_files())
    header, *rows = rows_of(pages("planner").get(f"{url}/curves.csv"))
    by_dose = {float(row[0]): list(map(float, row[1:])) for row in rows}
    assert "partly outside" in header[3]
    assert [by_dose[0], by_dose[45]] == [approx([100, 100, 75], abs=0.4), approx([75, 0, 18.75], abs=0.3)]
    (curve,) = api("planner").get(f"/api/v1{url}/dvh/curves?structure=PTV").json()["curves"]
    assert (curve["dose_gy"][-1], curve["volume_fraction"][0]) == approx((60, 1), abs=0.001)


def test_a_slice_through_the_api(upload, api):
    url = f"/api/v1{upload(planned_files())}/slice?view=coronal&position_mm=0&structure=PTV&isodose_gy=45.5"
    found = api("planner").get(url).json()
    assert {x for x, _ in found["structures"][0]["outlines_mm"][0]} == {0, 20}
    assert {x for x, _ in found["isodoses"][0]["lines_mm"][0]} == {5.5}
    assert api("planner").get(url.replace("coronal", "oblique")).status_code == 422


def test_each_plan_has_its_tab(upload, pages):
    url = upload(planned_files(plans=[("Plan A", 1), ("Plan B", 0.5)]))
    assert "PTV 8.00 40.00" in text_of(pages("planner").get(url))
    second = text_of(pages("planner").get(f"{url}?plan=1"))
    assert "PTV 8.00 20.00" in second and "in the plan “Plan B”" in second


def test_an_unusable_dose_leaves_the_contours(upload, pages):
    text = text_of(pages("planner").get(upload(planned_files(plans=[("Uncalculated", 0)]))))
    assert "zero everywhere" in text and "PTV 8.00" in text and "Axial slice" in text


def test_a_plan_alone_says_what_to_add(upload, pages):
    assert "no structure set" in text_of(pages("planner").get(upload({"RP.dcm": planned_files()["RP0.dcm"]})))


def test_an_export_alone_has_a_chart_and_no_slices(upload, pages):
    text = text_of(
        pages("planner").get(upload({"dvh.csv": b"Dose (Gy),PTV (%)\n0,100\n10,100\n30,50\n50,0\n"}))
    )
    assert "Cumulative DVH" in text and "Axial" not in text and "10.00 30.00 50.00" in text


def test_bad_choices_are_explained_or_ignored(upload, pages):
    query = "metrics=Mean,D95&isodoses=-4&prescription_gy=x&axial=999&scan=-1&plan=²&view=up&show=77&centre=3"
    response = pages("planner").get(f"{upload(planned_files())}?{query}")
    text = text_of(response)
    assert "D95% or D95cc" in text and "usual levels" in text and re.search(r"PTV 8.00 (50.0|49.99)", text)
    assert 'value="Mean,D95"' in response.text and "<b>" not in response.text


@pytest.mark.parametrize("javascript", [True, False])
def test_looking_through_a_case(upload, browse, javascript):
    page = browse("oncologist", javascript=javascript)
    page.goto(upload(planned_files()))

    def expect(selector):
        if not javascript:
            page.get_by_role("button", name="Update").click()
        page.wait_for_selector(selector)

    page.get_by_label("Coronal", exact=True).check()
    expect("text=Coronal slice at y = 0 mm")
    page.get_by_role("slider").press("ArrowRight")
    expect("text=Coronal slice at y = 1 mm")
    page.get_by_label("Isodoses (Gy)").fill("42,5 33")
    expect("#slice li:has-text('42.5 Gy')")
    page.get_by_label("Draw PTV").uncheck()
    expect("img[alt='Volume against dose for =Rectum<b>, Lung (partly outside the grid).']")
    page.get_by_label("Metrics").fill("V10Gy[cc]")
    expect("th:has-text('V10Gy[cc]')")
    page.get_by_label("Axial", exact=True).check()
    expect("text=Axial slice")
    page.get_by_role("button", name="Lung").click()
    page.wait_for_selector("text=/Axial slice at z = 2[57] mm/")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the table").click()
    assert "V10Gy[cc]" in download.value.path().read_text()
    if javascript:
        assert_accessible(page)


def test_contours_and_an_export_each_have_a_tab(upload, pages):
    export = "\n".join(
        [
            "Patient Name         : Test Phantom",
            "Patient ID           : T-1",
            "Type                 : Cumulative Dose Volume Histogram",
            "",
            "Structure: Liver",
            "Plan: Old",
            "Volume [cm³]: 1000.0",
            "",
            "Dose [Gy] Ratio of Total Structure Volume [%]",
            "0 100",
            "10 100",
            "30 0",
        ]
    )
    files, client = planned_files(), pages("planner")
    url = upload({"RS.dcm": files["RS.dcm"], "dvh.txt": export.encode()})
    assert "Liver 1000.00 10.00 20.00" in text_of(client.get(url))
    assert "PTV 8.00" in text_of(client.get(f"{url}?plan=1"))
    url = upload(files | {"dvh.txt": export.encode()})
    assert "PTV 8.00 40.00" in text_of(client.get(url))
    assert "Liver 1000.00 10.00 20.00" in text_of(client.get(f"{url}?plan=1"))


def test_each_structure_set_has_its_tab(upload, pages):
    url = upload({"first.dcm": pelvis_file(), "second.dcm": pelvis_file(rectum="Bowel")})
    texts = [text_of(pages("planner").get(f"{url}?scan={scan}")) for scan in (0, 1)]
    assert sorted("Bowel" in text for text in texts) == [False, True]


def test_the_page_offers_a_replans_export_and_marks_an_effective_dose(upload, browse):
    files = {
        "RS.dcm": encoded(structure_set([("Leber", box(12, range(-10, 11, 2)))])),
        "RP.dcm": encoded(plan()),
        "RD.dcm": encoded(dose(uniform_gy=60, DoseType="EFFECTIVE")),
        "replan.dvh": dvh_samples.raystation().encode(),
    }
    page = browse()
    page.goto(upload(files))
    assert "not a physical dose" in page.inner_text("main")
    assert "were not used: “A (DVH export)”" in page.inner_text("main")
    page.click("nav >> text=A (DVH export)")
    assert "30.00" in page.inner_text("table.structures")
    assert "not a physical dose" not in page.inner_text("main")


def test_a_first_upload_refuses_a_dose_of_another_frame(api):
    files = {"RS.dcm": structure_set(), "RD.dcm": dose(FrameOfReferenceUID="1.9")}
    sent = [("files", (name, encoded(file))) for name, file in files.items()]
    response = api("planner").post("/api/v1/cases", files=sent)
    assert response.status_code == 422
    assert "another frame of reference" in response.text


def test_indices_and_converted_doses_on_the_page(upload, pages):
    url = upload(course_files(contoured({"PTV": Sphere(15)}, 1), RadialDose(60, 38).grid(44), (50, 5)))
    typed = {"metrics": "HI_RTOG, Max[BED Gy, α/β=10]"}
    assert "1.20 132.00" in text_of(pages("planner").get(url, params=typed))
    overridden = text_of(pages("planner").get(f"{url}/viewer/table", params=typed | {"fractions": 30}))
    assert "1.20 72.00" in overridden and "30 fractions was entered" in overridden


def test_an_earlier_plan_without_its_contours_is_added_through_the_api(upload, api):
    rod = Cylinder(10, 20)
    files = course_files(contoured({"PTV": rod}, 2), LinearDose(30, 0, 0).grid(rod), (30, 5))
    files |= course_files([], LinearDose(40, 0, 0).grid(rod), (40, 20), "Earlier", "old")
    url = f"/api/v1{upload(files | registration_of('old', np.eye(4)))}/dvh?metric=Mean"
    for query, mean_gy in (
        ("", 30),
        ("&add_plan=Earlier", 70),
        ("&add_plan=Earlier&sum_alpha_beta_gy=3", 94),
    ):
        assert api("planner").get(url + query).json()["structures"][0]["metrics"]["Mean"] == approx(
            mean_gy, 1e-3
        )


def test_loaded_cases_stay_within_their_bound(upload, api, monkeypatch):
    monkeypatch.setattr(Case, "bytes_when_read", lambda _: int(0.4 * cases.KEPT_BYTES))
    for scale in (1, 0.9, 0.8):
        api("planner").get(f"/api/v1{upload(planned_files(plans=[('Plan', scale)]))}/dvh")
    assert len(cases._read.cache) == 2
    cases.forget_loaded()
    assert not cases._read.cache
