import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from app.clinic import policies
from app.clinic.accounts.roles import SYSTEM
from app.clinic.cohorts import cohorts
from app.clinic.jobs import jobs
from app.clinic.models import approval, drafts, registry
from app.clinic.models.approval import Approval
from app.clinic.startup import open_clinic
from app.clinic.storage.schema import now
from app.errors import ConflictError
from tests.support import lifecycle, toy
from tests.support.jobs import run_jobs
from tests.support.web import actor, text_of

API = "/api/v1/models"
WHY = {"comment": "Reviewed"}


def changed(**fields):
    return json.dumps(json.loads(toy.line_model(0.2).to_bytes()) | fields).encode()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pickle.dumps({"slope": 1}), "pickle"),
        (lambda: changed(parameters={"slope": float("nan")}), "NaN"),
        (lambda: changed(parameters={"slope": [1, 2]}), "parameters.slope"),
        (lambda: changed(parameters={"slope": 0.3}), "fails its check case"),
        (lambda: changed(validation={"a": 7}).replace(b": 7}", b": 1e999}"), "too large"),
        (lambda: changed(input_ranges={"a": [0, 1.7e308]}), "too large"),
        (lambda: changed(conditions={"a": "\ud800"}), "invalid character"),
        (lambda: changed(source="a\0"), "invalid character"),
        (lambda: changed(name=" "), "not valid at name"),
        (lambda: changed(format_version=2), "format version is 2"),
        (lambda: changed()[:-9], "whole JSON"),
        (lambda: changed() + b" " * 2**25, "larger than 32 MB"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(api, make, words):
    before = api("admin").get(API).json()
    refusal = api("admin").post(API, files={"file": ("model.json", make())})
    assert refusal.status_code in (413, 422) and words in refusal.json()["message"]
    assert api("admin").get(API).json() == before


def test_a_download_uploads_again_and_only_the_papers_model_is_published(clinic, api):
    content = api().get(f"{API}/{lifecycle.active(clinic)}/file").content
    assert content == toy.published().to_bytes()
    again, forged = (
        api("admin").post(API, files={"file": ("m", each)}) for each in (content, changed(origin="published"))
    )
    assert (again.status_code, again.json()["origin"], forged.json()["origin"]) == (201, "published", "local")


def test_a_second_person_activates_unless_the_clinic_allows_otherwise(clinic, api, pages):
    model_id = api("admin").post(f"{API}/entry/toy", json={"slope": 0.2}).json()["id"]
    assert ["review the draft" in text_of(pages(name).get("/")) for name in ("admin", "admin2")] == [
        False,
        True,
    ]
    url = f"{API}/{model_id}/activation"
    assert [api(name).post(url, json=WHY).status_code for name in ("admin", "planner")] == [403, 403]
    assert api("admin2").post(url, json={"comment": " "}).status_code == 422
    policies.change(clinic, actor("admin"), policies.CLINIC, policies.ClinicPolicy(allow_self_approval=True))
    assert api("admin").post(url, json=WHY).json()["status"] == "active"
    assert lifecycle.audited(clinic, "model.activate")[-1].details["self_approved"] is True


def trained(clinic, cohort_id):
    job = drafts.start_training(clinic, actor("planner"), cohort_id, toy.Options())
    run_jobs(clinic)
    return jobs.wait(clinic, job.id).model_id


def test_whoever_shaped_the_cohort_or_its_original_is_no_second_person(clinic, api, pages):
    original = lifecycle.cohort(clinic)
    with clinic.reading() as session:
        row = cohorts.members(session, original)[0].id
    cohorts.set_aside(clinic, actor("admin"), original, row, "An outlier")
    model_id = trained(clinic, cohorts.copy(clinic, actor("planner"), original).id)
    refusal = api("admin").post(f"{API}/{model_id}/activation", json=WHY)
    assert refusal.status_code == 403 and "cohort" in refusal.json()["message"]
    assert "It is waiting for admin2," in text_of(pages("planner").get(f"/models/{model_id}/review"))
    assert api("admin2").post(f"{API}/{model_id}/activation", json=WHY).status_code == 200


def test_one_simulated_row_marks_the_model_even_if_its_file_is_relabelled(clinic, api, pages):
    cohort_id = lifecycle.cohort(clinic, b"volume_cc,dose_pct,simulated\n40,8,no\n50,11,\n60,11,yes\n")
    assert "can’t be activated" in text_of(pages("planner").get(f"/cohorts/{cohort_id}"))
    exported = api("planner").get(f"/api/v1/cohorts/{cohort_id}/export").content
    model_id = trained(clinic, lifecycle.cohort(clinic, exported))
    relabelled = api().get(f"{API}/{model_id}/file").json() | {"origin": "local", "name": "Ours"}
    again = api("admin").post(API, files={"file": ("m", json.dumps(relabelled))}).json()["id"]
    for each in model_id, again:
        assert api("admin2").post(f"{API}/{each}/activation", json=WHY).status_code == 409


def test_the_demos_simulated_model_never_serves_a_clinic(clinic, api):
    simulated, local = lifecycle.draft(clinic, 0.2, origin="simulated"), lifecycle.draft(clinic, 0.3)
    with clinic.transaction() as session:
        registry.set_active(session, SYSTEM, registry.find(session, simulated), "As the demo does.")
    with pytest.raises(ConflictError, match="the demo's"):
        open_clinic(clinic.settings, clinic.tools)
    api("admin2").post(f"{API}/{local}/activation", json=WHY)
    assert api("admin2").post(f"{API}/{local}/rollback", json=WHY).status_code == 409
    assert lifecycle.active(clinic) == local


def test_simulated_and_rejected_drafts_stay_out_of_use(clinic, api):
    simulated, rejected = lifecycle.draft(clinic, 0.2, origin="simulated"), lifecycle.draft(clinic, 0.3)
    assert api("admin2").post(f"{API}/{rejected}/rejection", json=WHY).json()["status"] == "rejected"
    for model_id in simulated, rejected:
        assert api("admin2").post(f"{API}/{model_id}/activation", json=WHY).status_code == 409
    clinic.demo = True
    assert api("admin2").post(f"{API}/{simulated}/activation", json=WHY).status_code == 200


def test_rollbacks_go_further_back_and_the_history_keeps_every_period(clinic, api):
    admin, first = api("admin2"), lifecycle.active(clinic)
    second, third = lifecycle.draft(clinic, 0.2), lifecycle.draft(clinic, 0.3)
    for model_id in second, third:
        admin.post(f"{API}/{model_id}/activation", json=WHY)
    assert admin.post(f"{API}/{third}/rollback", json=WHY).json()["active"]["id"] == second
    assert admin.post(f"{API}/{third}/rollback", json=WHY).status_code == 409  # a double click
    assert admin.post(f"{API}/{second}/rollback", json=WHY).json()["active"]["id"] == first
    assert admin.post(f"{API}/{first}/rollback", json=WHY).status_code == 409

    def on(days):
        day = (now().astimezone() + timedelta(days=days)).date()
        return [period["model_id"] for period in admin.get(f"{API}/history?on={day}").json()["periods"]]

    assert [each["number"] for each in admin.get(f"{API}/history").json()["periods"]] == [1, 2, 3, 2, 1]
    assert (on(-2), on(2)) == ([], [first])


@pytest.mark.both_engines
def test_of_admins_who_act_at_once_only_one_replaces_what_they_reviewed(clinic):
    given = Approval(comment="Reviewed", replaces=lifecycle.active(clinic))

    def activate(model_id):
        try:
            return approval.activate(clinic, actor("admin2"), model_id, given).id
        except ConflictError:
            return None

    with ThreadPoolExecutor(6) as pool:
        won = list(filter(None, pool.map(activate, [lifecycle.draft(clinic, n / 10) for n in range(2, 8)])))
    assert won == [lifecycle.active(clinic)]


def test_the_review_scores_both_models_and_lists_the_advice_that_would_change(clinic, api, pages):
    # Treatment is advised above 5%: from 50 cc at a slope of 0.1, and from 25 cc at 0.2.
    _, flips, _ = (lifecycle.record(clinic, volume_cc) for volume_cc in (20, 40, 60))
    cohort_id, model_id = lifecycle.cohort(clinic), lifecycle.draft(clinic, 0.2)
    waiting = api("planner").get(f"{API}/{model_id}/comparison").json()
    asked = api("planner").post(f"{API}/{model_id}/comparison", json={"cohort_id": cohort_id}).json()
    assert (waiting["cohort_id"], waiting["id"]) == (cohort_id, asked["id"])
    run_jobs(clinic)
    found = api("planner").get(f"{API}/{model_id}/comparison").json()["result"]
    assert found["changes"] == [{"record_id": flips, "would_be": "The dose is 8%."}]
    assert [found[side]["figures"]["Mean error"] for side in ("this", "active")] == pytest.approx([2 / 3, 5])
    api("admin2").post(f"{API}/{lifecycle.draft(clinic, 0.3)}/activation", json=WHY)
    said = text_of(pages("admin2").get(f"/models/{model_id}/review"))
    assert "1 of the latest 3 saved results would change" in said and "Out of date" in said
