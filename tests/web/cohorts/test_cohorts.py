"""Cohorts and training through the API, with the jobs run in this process."""

from datetime import datetime, timedelta

import pytest

from app.clinic.records import entries
from app.tools.spacer import simulate
from tests.support import lifecycle
from tests.support.jobs import run_jobs
from tests.support.web import actor, text_of

API = "/api/v1/cohorts"


def dicom(*numbers):
    pelvis = simulate.Pelvis()
    return [
        ("files", (f"{n}-{name}", data))
        for n in numbers
        for name, data in simulate.case_files(n, pelvis).items()
    ]


def finished(clinic, client, response):
    assert response.status_code == 202, response.text
    run_jobs(clinic)
    return client.get(f"/api/v1/jobs/{response.json()['id']}").json()


@pytest.mark.both_engines
def test_a_table_is_previewed_imported_trained_on_and_then_frozen(clinic, api):
    planner = api("planner")
    form, file = (
        {"tool": "toy", "name": "Ours"},
        {"file": ("t.csv", lifecycle.TABLE.replace(b"volume_cc", b"size") + b"A4,0,1")},
    )
    assert "Gland volume" in planner.post(f"{API}/table/preview", data=form, files=file).json()["problem"]
    assert planner.post(f"{API}/table", data=form, files=file).json()["errors"][0]["field"] == "volume_cc"
    assert planner.get(API).json() == {"cohorts": []}

    cohort = planner.post(f"{API}/table", data=form | {"columns": '{"volume_cc": "size"}'}, files=file).json()
    assert (cohort["used"], [each["patient_id"] for each in cohort["excluded"]]) == (3, ["A4"])
    url = f"{API}/{cohort['id']}"
    job = finished(clinic, planner, planner.post(f"{url}/training"))
    model = planner.get(f"/api/v1/models/{job['model_id']}").json()
    assert (model["status"], model["user"], model["validation"]) == ("draft", "planner", {"slope": 0.2})

    row = planner.get(f"{url}/rows").json()["rows"][0]["id"]
    assert planner.put(f"{url}/rows/{row}/exclusion", json={"reason": "Outlier"}).status_code == 409
    assert planner.delete(url).status_code == 409
    copy = planner.post(f"{url}/copy").json()
    assert (copy["used"], copy["left_out"], copy["frozen"]) == (3, 1, False)
    assert planner.delete(f"{API}/{copy['id']}").status_code == 204


def test_deleting_a_cohort_frees_the_files_that_no_other_holds(clinic, api):
    planner, form = api("planner"), {"tool": "toy", "name": "Plans"}
    first, _ = (
        finished(clinic, planner, planner.post(f"{API}/dicom", data=form, files=dicom(*n)))
        for n in ((1, 2), (2,))
    )
    planner.delete(f"{API}/{first['cohort_id']}")
    assert {path.read_bytes() for path in clinic.files.folder.glob("*/*")} == {
        data for _, (_, data) in dicom(2)
    }


def test_setting_one_of_two_rows_aside_lets_the_other_in(clinic, api):
    planner, url = api("planner"), f"{API}/{lifecycle.cohort(clinic, lifecycle.TABLE + b'A1,41,8')}"

    def states():
        return [row["state"] for row in planner.get(f"{url}/rows").json()["rows"]]

    assert states() == ["duplicate", "used", "used", "duplicate"]
    last = f"{url}/rows/{planner.get(f'{url}/rows').json()['rows'][3]['id']}/exclusion"
    planner.put(last, json={"reason": "Typed twice"})
    assert states() == ["used", "used", "used", "set_aside"]
    planner.delete(last)
    assert states() == ["duplicate", "used", "used", "duplicate"]


@pytest.mark.both_engines
def test_dicom_is_read_in_pieces_and_again_with_other_names(clinic, api):
    planner, form = api("planner"), {"tool": "toy", "name": "Plans", "options": '{"organ": "Spleen"}'}
    started = planner.post(f"{API}/dicom", data=form, files=dicom(1, 2))
    url = f"{API}/{started.json()['cohort_id']}"
    assert planner.post(f"{url}/training").status_code == 409
    assert finished(clinic, planner, started)["state"] == "done"
    assert ["Spleen" in each["reason"] for each in planner.get(url).json()["excluded"]] == [True, True]

    finished(clinic, planner, planner.post(f"{url}/reading", json={"organ": "Rectum"}))
    finished(clinic, planner, planner.post(f"{url}/files", files=dicom(2, 3)))
    rectum = next(each for each in simulate.structures(simulate.Pelvis()) if each.name == "Rectum")
    volumes = [row["row"]["volume_cc"] for row in planner.get(f"{url}/rows").json()["rows"]]
    assert volumes == pytest.approx([rectum.volume_cc] * 3, rel=1e-3)
    job = finished(clinic, planner, planner.post(f"{url}/training"))
    assert planner.get(f"/api/v1/models/{job['model_id']}").json()["origin"] == "simulated"

    erased, stored = simulate.patient(2).id, set(clinic.files.folder.glob("*/*"))
    asked = {"patient_id": erased, "confirm_patient_id": erased, "reason": "Consent withdrawn"}
    assert api("admin").post("/api/v1/erasure", json=asked).json()["cohort_rows"] == 1
    assert len(stored - set(clinic.files.folder.glob("*/*"))) == 2
    assert simulate.patient(2).id not in planner.get(f"{url}/rows").text
    cohort = planner.get(url).json()
    assert cohort["used"] == 2 and "They were case 2" in cohort["notes"][0]


def test_more_files_dont_bring_back_a_patient_who_was_set_aside(clinic, api):
    planner, form = api("planner"), {"tool": "toy", "name": "Plans"}
    job = finished(clinic, planner, planner.post(f"{API}/dicom", data=form, files=dicom(1)))
    url = f"{API}/{job['cohort_id']}"
    row = planner.get(f"{url}/rows").json()["rows"][0]["id"]
    planner.put(f"{url}/rows/{row}/exclusion", json={"reason": "A hip prosthesis"})
    finished(clinic, planner, planner.post(f"{url}/files", files=dicom(1, 2)))
    assert [each["state"] for each in planner.get(f"{url}/rows").json()["rows"]] == ["set_aside", "used"]


@pytest.mark.both_engines
def test_outcomes_give_each_patients_latest(clinic, api, pages):
    lifecycle.record(clinic, 40, 3, "A")
    corrected = lifecycle.record(clinic, 42, 90, "A")
    entries.add_outcome(clinic, actor("planner"), corrected, {"dose_pct": 9})
    lifecycle.record(clinic, 50, 10)
    lifecycle.record(clinic, 60)
    cohort = api("planner").post(f"{API}/outcomes", json={"tool": "toy", "name": "Collected"}).json()
    assert [each["reason"] for each in cohort["excluded"]] == [
        "The patient has a later record with an outcome."
    ]
    used = api("planner").get(f"{API}/{cohort['id']}/rows").json()["rows"][1]["id"]
    row_page = pages("planner").get(f"/cohorts/{cohort['id']}/rows/{used}")
    assert "Gland volume 42 cc" in text_of(row_page) and f"/records/{corrected}" in row_page.text
    exported = api("planner").get(f"{API}/{cohort['id']}/export").content.decode("utf-8-sig")
    assert exported.splitlines() == [
        "Case,Patient ID,Gland volume (cc),Dose (%),Simulated",
        "1,A,42.0,9.0,False",
        "2,,50.0,10.0,False",
    ]


@pytest.mark.parametrize(
    ("fault", "words"), [("refuse", "The cohort is too small."), ("bug", "(ValueError)")]
)
def test_a_failed_job_says_why_and_names_no_patient(clinic, api, pages, caplog, fault, words):
    cohort_id = lifecycle.cohort(clinic, lifecycle.TABLE.replace(b"A1", b"SECRET"))
    job = finished(
        clinic, api("planner"), api("planner").post(f"{API}/{cohort_id}/training", json={"fault": fault})
    )
    assert (job["state"], job["model_id"]) == ("failed", None)
    assert words in text_of(pages("planner").get(f"/jobs/{job['id']}"))
    assert "SECRET" not in caplog.text + job["message"]
    assert not api("planner").get(f"{API}/{cohort_id}").json()["frozen"]


def test_columns_are_matched_and_rows_set_aside_without_javascript(pages):
    planner = pages("planner")
    table = lifecycle.TABLE.replace(b"volume_cc", b"<b>size")
    preview = planner.submit("/cohorts/new/toy/table", files={"file": ("t.csv", table)})
    assert "No column was found for Gland volume" in text_of(preview) and "<b>" not in preview.text
    chosen = {"volume_cc": "<b>size", "name": "Ours"}
    assert "3 rows can be used" in text_of(planner.submit(preview.url.path, chosen))
    cohort = planner.submit(preview.url.path, chosen | {"import": "yes"})
    assert "3 patients are included" in text_of(cohort)
    assert planner.get(preview.url.path).status_code == 404  # the table itself is gone
    aside = planner.submit(f"{cohort.url.path}/rows/1", {"reason": "Hip prosthesis"})
    assert "2 patients are included, and 1 is excluded" in text_of(aside) and "Hip prosthesis" in text_of(
        aside
    )
    job = planner.submit(f"{cohort.url.path}/training")
    assert "It was cancelled" in text_of(planner.submit(f"{job.url.path}/cancel"))


def test_a_wrong_file_added_to_a_cohort_is_refused_on_its_page(clinic, api, pages):
    started = api("planner").post(f"{API}/dicom", data={"tool": "toy", "name": "Plans"}, files=dicom(1))
    url = f"/cohorts/{finished(clinic, api('planner'), started)['cohort_id']}"
    before = api("planner").get(f"/api/v1{url}/rows").json()

    refused = pages("planner").submit(f"{url}/files", files={"files": ("letter.pdf", b"%PDF-1.7")})
    assert refused.status_code == 422
    assert "letter.pdf: It is neither DICOM nor a DVH export." in text_of(refused)
    assert "Add more patients’ files" in text_of(refused)
    assert api("planner").get(f"/api/v1{url}/rows").json() == before


@pytest.mark.both_engines
def test_a_retry_with_the_same_key_makes_nothing_new(clinic, api):
    def twice(path, **options):
        ids = []
        for _ in range(2):
            answer = api("planner").post(f"{API}{path}", headers={"Idempotency-Key": "k"}, **options)
            ids.append(answer.raise_for_status().json()["id"])
            run_jobs(clinic)
        assert ids[0] == ids[1], path
        return answer.json()

    form = {"tool": "toy", "name": "Ours"}
    lifecycle.record(clinic, 50, 5, "A1")
    twice("/outcomes", json=form)
    table = twice("/table", data=form, files={"file": ("t.csv", lifecycle.TABLE)})["id"]
    assert (
        twice("/table", data=form, files={"file": ("t.csv", lifecycle.TABLE + b"A4,70,14\n")})["id"] != table
    )
    twice(f"/{table}/copy")
    twice(f"/{table}/training")
    read = twice("/dicom", data=form, files=dicom(1))["cohort_id"]
    twice(f"/{read}/files", files=dicom(2))
    twice(f"/{read}/reading", json={"organ": "Spleen"})
    assert len(api("planner").get(API).json()["cohorts"]) == 5


def test_outcomes_are_collected_between_two_days(clinic, api, pages):
    lifecycle.record(clinic, 40, 3, "A")
    today, day = datetime.now().astimezone().date(), timedelta(days=1)

    def collect(**days):
        body = {"tool": "toy", "name": "Collected"} | {end: str(each) for end, each in days.items()}
        return api("planner").post(f"{API}/outcomes", json=body)

    assert collect(since=today, until=today).json()["used"] == 1
    assert f"No record from {today + day} has an outcome." in collect(since=today + day).text
    assert (
        collect(until=today - day).status_code == collect(since=today, until=today - day).status_code == 422
    )
    form = {"name": "Collected", "since": str(today + day), "until": ""}
    assert "Widen the dates" in text_of(pages("planner").submit("/cohorts/new/toy/outcomes", data=form))
