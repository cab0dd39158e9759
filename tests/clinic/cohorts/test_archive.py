"""A cohort from an archive as it really is: odd names, second plans, damaged and corrected files."""

import io
import zipfile

import pytest
from sqlalchemy import select

from app.clinic.models import registry
from app.clinic.models.orm import ModelVersion
from app.tools.rectum import simulate as rectum_simulation
from app.tools.spacer import simulate as spacer_simulation
from tests.support import archive
from tests.support.browser import assert_accessible
from tests.support.jobs import run_jobs
from tests.support.web import text_of

API = "/api/v1/cohorts"


def zipped(*patients):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        for name, content in (item for files in patients for item in files.items()):
            packed.writestr(name, content)
    return data.getvalue()


class Built:
    """A cohort of DICOM files, through the API. Each change waits for the reading that it starts."""

    def __init__(self, clinic, client, *patients, tool="liver"):
        self.clinic, self.client = clinic, client
        form = {"tool": tool, "name": "Archive"}
        started = client.post(f"{API}/dicom", data=form, files={"files": ("a.zip", zipped(*patients))})
        self.id = started.json()["cohort_id"]
        run_jobs(clinic)

    def send(self, method, path, **body):
        response = self.client.request(method, f"{API}/{self.id}{path}", **body)
        assert response.is_success, response.text
        run_jobs(self.clinic)
        return response

    def upload(self, files):
        self.send("POST", "/files", files={"files": ("b.zip", zipped(files))})

    def get(self, path=""):
        return self.send("GET", path).json()

    @property
    def rows(self):
        return self.get("/rows")["rows"]

    @property
    def states(self):
        return [row["state"] for row in self.rows]

    def correct(self, index, for_all=False, keep_alias=False, **choices):
        body = {"choices": choices, "for_all": for_all, "keep_alias": keep_alias}
        self.send("POST", f"/rows/{self.rows[index]['id']}/correction", json=body)

    def cell(self, index, field):
        return next(cell for cell in self.rows[index]["survey"]["cells"] if cell["field"] == field)


@pytest.fixture
def build(clinic, api):
    return lambda *patients, **options: Built(clinic, api("planner"), *patients, **options)


@pytest.mark.both_engines
def test_a_name_is_corrected_for_those_who_have_it_and_nobody_else(build, api):
    odd = [archive.files(n, liver="Lbr", radius_mm=60) for n in (2, 3)]
    cohort = build(archive.files(1, extra=["Lbr"]), *odd, archive.files(4, liver="Organ 7"), archive.files(6))
    assert cohort.states == ["used", "invalid", "invalid", "invalid", "used"]
    assert cohort.get("/names")["parts"] == [
        {"part": "organ", "patients": 3, "names": {"Organ 7": 1, "Lbr": 2}}
    ]

    cohort.send("POST", "/names", json={"part": "organ", "name": "Lbr", "keep_alias": False})
    assert cohort.states == ["used", "used", "used", "invalid", "used"]
    assert [cohort.cell(n, "organ")["names"] for n in range(3)] == [["Liver"], ["Lbr"], ["Lbr"]]
    assert cohort.cell(1, "organ")["volumes_cc"] == [pytest.approx(archive.liver_cc(60), rel=0.01)]
    assert api().get("/api/v1/aliases").json() == {}

    cohort.correct(3, organ=["Organ 7"], keep_alias=True)
    assert api().get("/api/v1/aliases").json() == {"Organ 7": "Liver"}
    cohort.upload(archive.files(5, liver="Organ 7"))
    assert cohort.states == ["used"] * 6


def test_a_corrected_name_gives_the_row_of_the_tidy_file(build):
    tidy, messy = build(archive.files(1)), build(archive.files(1, liver="Lbr", gtv="Herd", ptv="Zielvolumen"))
    messy.correct(0, organ=["Lbr"], minus=["Herd"], target=["Zielvolumen"])
    assert messy.rows[0]["row"] == tidy.rows[0]["row"] is not None
    messy.send("DELETE", f"/rows/{messy.rows[0]['id']}/correction")
    assert messy.states == ["invalid"]


def test_a_patient_whose_tumour_was_not_subtracted_is_not_counted(build, pages):
    cohort = build(archive.files(1), archive.files(2), archive.files(3, gtv="Tumour"))
    assert cohort.get()["used"] == 2
    assert "Liver with nothing subtracted, and most patients on Liver minus GTV" in cohort.rows[2]["reason"]
    page = text_of(pages("planner").get(f"/cohorts/{cohort.id}/rows/{cohort.rows[2]['id']}"))
    assert "No GTV was subtracted" in page
    cohort.send("POST", "/names", json={"part": "minus", "name": "Tumour"})
    assert cohort.get()["used"] == 3


def test_a_plan_and_several_targets_are_chosen_for_all_alike(build):
    two = {"plans": ("Clinical", "Trial"), "ptv": "PTV1", "extra": ["PTV2"]}
    cohort, alone = (
        build(archive.files(1, **two), archive.files(2, **two), archive.files(3)),
        build(archive.files(1)),
    )
    (clinical,) = (label for label in cohort.cell(0, "plan")["candidates"] if "Clinical" in label)
    cohort.correct(0, for_all=True, plan=[clinical], target=["PTV1", "PTV2"])
    assert cohort.states == ["used"] * 3
    assert [cohort.cell(n, "target")["names"] for n in (1, 2)] == [["PTV1", "PTV2"], ["PTV"]]
    assert cohort.rows[0]["row"]["doses_gy"] == pytest.approx(alone.rows[0]["row"]["doses_gy"])


@pytest.mark.parametrize(
    "choices", [{"organ": ["Kidney"]}, {"organ": ["Liver", "GTV"]}, {"organ": []}, {"x": []}, {}]
)
def test_a_choice_that_the_files_dont_offer_changes_nothing(build, choices):
    cohort = build(archive.files(1))
    url = f"{API}/{cohort.id}/rows/{cohort.rows[0]['id']}/correction"
    assert cohort.client.post(url, json={"choices": choices}).status_code == 422
    assert cohort.states == ["used"]


def test_a_corrected_structure_set_replaces_the_old_one(build, clinic):
    cohort = build(archive.files(1, liver="Lbr"))
    cohort.upload({"0001/RS again.dcm": archive.files(1, radius_mm=58, seed=1)["0001/RS.dcm"]})
    assert cohort.states == ["used"]
    assert cohort.cell(0, "organ")["volumes_cc"] == [pytest.approx(archive.liver_cc(58), rel=0.01)]
    assert len(list(clinic.files.folder.glob("*/*"))) == 3


@pytest.mark.parametrize("kept_bytes", [140, 20_000])
def test_a_damaged_file_is_replaced_by_a_whole_one(build, kept_bytes):
    whole = archive.files(2)
    cut = {"0002/RD.Clinical.dcm": whole["0002/RD.Clinical.dcm"][:kept_bytes]}
    cohort = build(archive.files(1), whole | cut)
    assert cohort.states == ["used", "invalid"]
    cohort.upload(whole)
    assert cohort.states == ["used", "used"]


def test_files_and_patients_can_be_removed(build, clinic):
    files = archive.files(1, plans=("Clinical", "Trial"))
    cohort = build(files, archive.files(2))
    first, second = (f"/rows/{row['id']}" for row in cohort.rows)
    for file in cohort.get(first)["files"]:
        if "Trial" in file["name"]:
            cohort.send("DELETE", f"{first}/files/{file['sha256']}")
    cohort.send("DELETE", second)
    assert cohort.states == ["used"]
    assert {path.read_bytes() for path in clinic.files.folder.glob("*/*")} == {
        data for name, data in files.items() if "Trial" not in name
    }


def test_the_csv_has_readable_headings_and_imports_again(build):
    cohort = build(archive.files(1), archive.files(2))
    table = cohort.send("GET", "/export").content
    assert {"Patient ID", "Prescription (Gy)", "D50% (Gy)"} < set(table.decode().splitlines()[0].split(","))
    again = cohort.client.post(
        f"{API}/table/preview", data={"tool": "liver"}, files={"file": ("c.csv", table)}
    )
    for read, stored in zip(again.json()["rows"], cohort.rows, strict=True):
        for field in (
            "patient_id",
            "simulated",
            "prescription_gy",
            "fractions",
            "organ_cc",
            "ring_fractions",
        ):
            assert read[field] == stored["row"][field]
        assert read["doses_gy"][-1] == stored["row"]["doses_gy"][-1]


def test_each_prescription_of_a_mixed_cohort_gets_its_own_model(clinic, api, pages):
    lines = [
        f"P{gy}-{n},{25 + 4 * n},{round((50 + 5 * n) * gy / 160)},0.6,{gy}"
        for gy in (160, 110)
        for n in range(6)
    ]
    table = "\n".join(["patient_id,volume_cc,implanted_seeds,strength_u,prescription_gy", *lines[:-1]])
    planner = api("planner")
    made = planner.post(
        f"{API}/table", data={"tool": "seeds", "name": "Mixed"}, files={"file": ("t.csv", table)}
    )
    url = f"{API}/{made.json()['id']}"
    assert made.json()["regimens"] == [
        {"regimen": "160 Gy", "patients": 6},
        {"regimen": "110 Gy", "patients": 5},
    ]
    assert "110 Gy (5 patients)" in text_of(pages("planner").get(url.removeprefix("/api/v1")))
    assert "several regimens" in planner.post(f"{url}/training").text
    jobs = [
        planner.post(f"{url}/training", params={"regimen": "160 Gy"}).json(),
        planner.post(f"{url}/training", json={"prescription_gy": 110}).json(),
    ]
    run_jobs(clinic)
    ids = [planner.get(f"/api/v1/jobs/{job['id']}").json()["model_id"] for job in jobs]
    assert [planner.get(f"/api/v1/models/{each}").json()["slot"] for each in ids] == ["160 Gy", "110 Gy"]
    again = planner.post(
        f"{API}/table/preview",
        data={"tool": "seeds"},
        files={"file": ("t.csv", planner.get(f"{url}/export").content)},
    )
    assert again.json()["rows"] == [row["row"] for row in planner.get(f"{url}/rows").json()["rows"]]


VARIANTS = [
    *({"liver": name} for name in ("Hepar", "Liver_exhale", "Lbr", "Watroba", "Liver MIP", "Organ 7")),
    *({"gtv": name} for name in ("Tumour", "Herd", "Metastasis")),
    *({"ptv": name} for name in ("Zielvolumen", "Planning target", "PZV")),
]


def hundred_patients():
    """Half have an odd name, a tenth a second plan, one a huge liver, and the last a truncated dose."""
    patients = []
    for number in range(100):
        names = VARIANTS[number // 2 % 12] if number % 2 else {}
        plans = ("Clinical", "Trial") if number % 10 == 4 else ("Clinical",)
        patients.append(archive.files(number, plans=plans, radius_mm=95 if number == 8 else None, **names))
    dose = "0099/RD.Clinical.dcm"
    whole = patients[-1][dose]
    patients[-1][dose] = whole[: len(whole) // 2]
    return zipped(*patients), whole


def test_a_hundred_messy_patients_become_a_model_in_at_most_15_corrections(browse, clinic, tmp_path):
    packed, whole_dose = hundred_patients()
    (tmp_path / "archive.zip").write_bytes(packed)
    (tmp_path / "RD.Clinical.dcm").write_bytes(whole_dose)
    page, corrections = browse("planner"), 0

    def after_reading():
        page.get_by_role("heading", name="Reading the files").wait_for()
        run_jobs(clinic)
        page.locator(".headline").wait_for()

    page.goto("/cohorts/new?tool=liver")
    page.locator("#files").set_input_files(tmp_path / "archive.zip")
    page.get_by_role("button", name="Upload and read").click()
    after_reading()
    assert_accessible(page)
    while (names := page.locator("#names button:not([value*=Trial])")).count():
        names.first.click()
        after_reading()
        corrections += 1
    assert page.locator(".headline").inner_text() == "99 patients are included, and 1 is excluded."

    page.locator("#left-out").get_by_role("link", name=archive.patient_id(99)).click()
    page.locator("#files").set_input_files(tmp_path / "RD.Clinical.dcm")
    after_reading()
    assert corrections + 1 <= 15
    assert page.locator(".headline").inner_text() == "100 patients are included."

    page.get_by_role("link", name="Outliers (").click()
    page.locator("#used").get_by_role("link", name=archive.patient_id(8)).click()
    page.get_by_role("img", name="Cumulative DVHs of Liver, GTV, PTV, Liver minus GTV").wait_for()
    assert "Axial slice at z = 0 mm" in page.inner_text("main")
    assert_accessible(page)

    page.get_by_role("link", name="Past patients").click()
    page.get_by_label("Starts of each network").fill("1")
    page.get_by_role("button", name="Train", exact=True).click()
    page.wait_for_url("**/jobs/*")
    run_jobs(clinic)
    with clinic.reading() as session:
        (model_id,) = session.scalars(select(ModelVersion.id).filter_by(tool="liver"))
        assert registry.load(clinic, session, model_id).file.patients == 100


def test_several_targets_are_typed_on_separate_lines(build, pages):
    cohort = build(archive.files(1, ptv="PTV1", extra=["PTV2"]))
    pages("planner").submit(f"/cohorts/{cohort.id}/reading", data={"target": "PTV1\r\nPTV2"})
    run_jobs(cohort.clinic)
    assert cohort.states == ["used"] and cohort.cell(0, "target")["names"] == ["PTV1", "PTV2"]


def test_a_patients_page_corrects_them_without_javascript(build, pages):
    cohort = build(archive.files(1, liver="Lbr"), archive.files(2, liver="Lbr"))
    form = {"part.organ": "Lbr", "part.minus": ["", "GTV"], "part.high_target": "", "for_all": "true"}
    pages("planner").submit(f"/cohorts/{cohort.id}/rows/{cohort.rows[0]['id']}/correction", data=form)
    run_jobs(cohort.clinic)
    assert [row["corrections"] for row in cohort.rows] == [{"organ": ["Lbr"]}] * 2
    assert cohort.states == ["used", "used"]


def test_a_tool_that_reads_repeat_scans_has_the_grid_and_keeps_every_scan(build, pages):
    files = rectum_simulation.patient_files(1, scans=3)
    last = files.pop("RS.02.dcm")
    cohort = build(files, tool="rectum")
    cohort.upload({"RS.01.dcm": last})
    assert cohort.rows[0]["row"]["scans"] == 3
    assert cohort.cell(0, "structure_set")["names"] == ["Planning"]
    assert cohort.cell(0, "rectum")["volumes_cc"] == [
        pytest.approx(cohort.rows[0]["row"]["planning_cc"], abs=0.1)
    ]
    page = pages("planner").get(f"/cohorts/{cohort.id}/rows/{cohort.rows[0]['id']}").text
    assert "Axial slice" in page and "Cumulative DVHs of Rectum" in page
    assert cohort.send("GET", "/export").content.decode("utf-8-sig").startswith("Case,Patient ID,Scans,")


def test_a_patient_who_lacks_a_second_scan_is_not_offered_their_only_one(build):
    cohort = build(spacer_simulation.case_files(1, spacer_simulation.Pelvis()), tool="spacer")
    assert cohort.states == ["invalid"] and cohort.get("/names") == {"parts": []}


def test_an_implant_that_training_would_drop_is_not_counted(api):
    lines = [f"{25 + n},{50 + n}" for n in range(40)]
    table = {"file": ("t.csv", "\n".join(["volume_cc,implanted_seeds", *lines, "120,140"]))}
    made = api("planner").post(f"{API}/table", data={"tool": "seeds", "name": "Implants"}, files=table).json()
    assert made["used"] == 40 and "120 cc lies far" in made["excluded"][0]["reason"]


def test_a_spacer_cohorts_csv_imports_again(api):
    planner, table = api("planner"), spacer_simulation.cohort_csv(spacer_simulation.draw_cohort(8, seed=1))
    form = {"tool": "spacer", "name": "Audit"}
    url = f"{API}/{planner.post(f'{API}/table', data=form, files={'file': ('t.csv', table)}).json()['id']}"
    exported = {"file": ("t.csv", planner.get(f"{url}/export").content)}
    again = planner.post(f"{API}/table/preview", data=form, files=exported).json()
    assert again["rows"] == [row["row"] for row in planner.get(f"{url}/rows").json()["rows"]]
