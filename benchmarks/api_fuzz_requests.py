"""IDs, files and requests that the API accepts, for the hooks to mix with what Schemathesis generates."""

import json
import time

from sqlalchemy import select

from app.clinic.accounts import credentials
from app.clinic.accounts.roles import ROLES, SYSTEM
from app.clinic.cases import inbox
from app.clinic.cases.orm import SetAside
from app.clinic.records import records
from app.clinic.records.orm import Record
from app.tools.compare import simulate as paired
from app.tools.seeds import simulate
from app.tools.spacer import simulate as prostate
from benchmarks import api_fuzz_links

PASSWORD = "a long enough phrase"
_ABACUS = {"table": "volume_cc,seeds,strength_u\n20,50,0.5\n60,90,0.5", "prescription_gy": 160}
_ANALYSES = {
    "plan.check": "plan/checks",
    "plan.prediction": "plan/predictions",
    "spacer.assessment": "spacer/assessments",
    "seeds.order": "seeds/orders",
    "liver.prediction": "liver/predictions",
    "liver.check": "liver/checks",
    "rectum.estimate": "rectum/estimates",
    "compare.study": "compare/studies",
}
_OUTCOMES = {
    "spacer.assessment": {"pre_rv55_pct": 5, "post_rv55_pct": 1},
    "seeds.order": {"received_seeds": 70, "implanted_seeds": 60, "returned_seeds": 10},
    "liver.prediction": {"d50_gy": 6, "mean_gy": 10},
}


def known(clinic, client, folder, links, archived):
    """`values` are by parameter. `requests` are by route, and a key in braces is a part of the path."""
    with clinic.reading() as session:
        saved = [records.get(session, each) for each in session.scalars(select(Record.id))]
    requests = [
        *_of_records(saved),
        *_of_cases(client, folder),
        *_of_cohorts(client, folder),
        *_of_models(client, folder),
        *_of_the_clinic(clinic),
        *_of_protocols(client, folder),
        *_of_corrections(client, folder),
        *api_fuzz_links.requests(client, links, archived),
    ]
    scan = simulate.prostate_file((24, 17, 20))
    for label in b"Volume study", b"VOLUME STUDY", b"Volume Study":
        inbox.receive(clinic, "TPS", scan.replace(b"Volume study", label))
    with clinic.reading() as session:
        set_aside = list(session.scalars(select(SetAside.sha256)))
    kept = client.post(f"/api/v1/inbox/set-aside/{set_aside[0]}", {"keep": True})
    requests.append(
        ("inbox/kept/{case_id}/{sha256}/undo", {"{case_id}": kept["id"], "{sha256}": set_aside[0]})
    )
    values = {
        **{f"{name}_id": _ids(client, f"{name}s") for name in ("record", "case", "cohort", "model", "job")},
        "run_id": [client.post("/api/v1/commissioning", {})["id"]],
        "token_id": [credentials.create_token(clinic, SYSTEM, "planner", "")[0].id for _ in range(5)],
        "sha256": set_aside,
        "number": [1, 2],
        "tool": [*clinic.tools],
        "scope": ["clinic", *clinic.tools],
        "name": [*ROLES],
        "step": ["colleagues", "regimens", "protocols"],
        "key": [each["key"] for each in client.get("/api/v1/protocols")["protocols"]],
    }
    by_route = {}
    for route, request in requests:
        by_route.setdefault(route, []).append(request)
    return {"values": values, "requests": by_route, "links": links, "varied": api_fuzz_links.varied()}


def _ids(client, name):
    return [each["id"] for each in client.get(f"/api/v1/{name}")[name]]


def _of_records(saved):
    for record in saved:
        own = {"{record_id}": record.id}
        yield _ANALYSES[record.kind], record.inputs | ({"case_id": record.case_id} if record.case_id else {})
        yield "patients/{row_id}", {"{row_id}": record.id}
        for choice in record.basis["choices"]:
            yield "records/{record_id}/decision", own | {"choice": choice, "reason": "Why"}
        for name in record.basis["exports"]:
            yield "records/{record_id}/files/{name}", own | {"{name}": name}
        if record.kind in _OUTCOMES:
            yield "records/{record_id}/outcome", own | _OUTCOMES[record.kind]
        if record.kind == "compare.study":
            yield "compare/studies/{record_id}/groups/{number}", own
    yield "compare/lkb-fits", {"structure": "Rectum", "patients": [*paired.followed(60, seed=2)]}


def _of_cases(client, folder):
    table, pairs = map(str, paired.write_samples(folder, 3, 1))
    cases = client.upload("/api/v1/cases", [folder / pairs])["cases"]
    chosen = {"cases": [{"case_id": case["id"]} for case in cases], "a": "Old", "b": "New"}
    outcomes = "".join(f"\n{case['patient_id']},{number % 2}" for number, case in enumerate(cases))
    followed = {"case_ids": [case["id"] for case in cases], "outcomes": f"patient,outcome{outcomes}"}
    yield "compare/tables", {"file": table}
    yield "compare/pairings", chosen
    yield "compare/plans", chosen
    yield "compare/outcomes", followed | {"structure": "Rectum", "plan": "New"}
    yield "cases", {"files": [pairs]}
    (scan := folder / "scan.dcm").write_bytes(simulate.prostate_file((22, 17, 20)))
    (case,) = client.upload("/api/v1/cases", [scan])["cases"]
    yield "cases/{case_id}/files", {"{case_id}": case["id"], "files": [str(scan)]}
    yield "cohorts/dicom", {"tool": "liver", "name": "Plans", "files": [pairs]}
    for _ in range(3):
        job = client.upload("/api/v1/cohorts/dicom", [folder / pairs], tool="liver", name="Plans")
        yield "cohorts/{cohort_id}/files", {"{cohort_id}": job["cohort_id"], "files": [pairs]}
        yield "cohorts/{cohort_id}/reading", {"{cohort_id}": job["cohort_id"], "organ": "Rectum"}


def _of_cohorts(client, folder):
    for tool, simulator in ("spacer", prostate), ("seeds", simulate):
        table = simulator.write_samples(folder, 30, 1)[0]
        yield "cohorts/table", {"tool": tool, "name": "Table", "file": str(table)}
        yield "cohorts/outcomes", {"tool": tool, "name": "Outcomes"}
        trained, edited = (
            client.upload("/api/v1/cohorts/table", [table], "file", tool=tool, name=tool)["id"]
            for _ in range(2)
        )
        yield "cohorts/{cohort_id}/training", {"{cohort_id}": trained}
        yield "spacer/cohorts/{cohort_id}/cutoffs", {"{cohort_id}": trained}
        for row in client.get(f"/api/v1/cohorts/{edited}/rows")["rows"][:2]:
            where = {"{cohort_id}": edited, "{row_id}": row["id"]}
            yield "cohorts/{cohort_id}/rows/{row_id}/exclusion", where | {"reason": "Why"}
            yield "GET cohorts/{cohort_id}/rows/{row_id}", where


def _of_models(client, folder):
    client.send(
        "PUT", "/api/v1/settings/clinic", b'{"allow_self_approval": true}', Content_Type="application/json"
    )
    yield "models/entry/{tool}", {"{tool}": "seeds", "name": "Local", **_ABACUS}
    for number in range(6):
        draft = client.post("/api/v1/models/entry/seeds", {"name": f"Local {number}", **_ABACUS})
        for step in "activation", "rejection", "rollback":
            yield f"models/{{model_id}}/{step}", {"{model_id}": draft["id"], "comment": "Why"}
    file = client.get(f"/api/v1/models/{draft['id']}/file") | {"name": "Uploaded"}
    (folder / "model.json").write_text(json.dumps(file))
    yield "models", {"file": str(folder / "model.json")}


def _of_protocols(client, folder):
    goals = ["Rectum: V50Gy[%] <= 50", "PTV: D95%[%] >= 95"]
    yield "protocols", {"name": "Ours", "goals": goals}
    yield "protocols/readings/text", {"text": "\n".join(goals)}
    saved = client.post("/api/v1/protocols", {"name": "Edited", "goals": goals})
    yield "PUT protocols/{key}", {"{key}": saved["key"], "name": "Edited", "goals": goals[:1]}
    (folder / "protocol.csv").write_bytes(client.get(f"/api/v1/protocols/{saved['key']}/protocol.csv"))
    yield "protocols/readings/file", {"file": str(folder / "protocol.csv")}
    (folder / "aliases.csv").write_text("Name,Standard name\nEnddarm hinten,Rectum\n")
    yield "aliases/import", {"file": str(folder / "aliases.csv")}
    for name in "Organ one", "Organ two", "Organ three":
        client.post("/api/v1/aliases", {"name": name, "standard": "Rectum"})
        yield "aliases", {"name": f"{name} again", "standard": "Bladder"}
        yield "aliases/forget", {"name": name}


def _of_corrections(client, folder):
    """What changes something that is stored has records and rows of its own, so the others stay usable."""
    for number in range(6):
        order = {"volume_cc": 40, "patient_id": f"SIM-FUZZ-{number}"}
        wrong, right = (client.post("/api/v1/seeds/orders", order)["id"] for _ in range(2))
        client.post(f"/api/v1/records/{right}/outcome", _OUTCOMES["seeds.order"])
        yield "records/{record_id}/replacement", {"{record_id}": wrong, "replaced_by": right}
        yield "records/{record_id}/withdrawal", {"{record_id}": wrong, "reason": "Why"}
        yield "records/{record_id}/outcome/withdrawal", {"{record_id}": right, "reason": "Why"}
    pairs = paired.write_samples(folder, 3, 1)[1]
    job = client.upload("/api/v1/cohorts/dicom", [pairs], tool="liver", name="Corrected")
    while client.get(f"/api/v1/jobs/{job['id']}")["state"] in ("waiting", "running"):
        time.sleep(1)
    cohort, rows = {"{cohort_id}": job["cohort_id"]}, f"/api/v1/cohorts/{job['cohort_id']}/rows"
    yield "cohorts/{cohort_id}/names", cohort | {"part": "organ", "name": "Rectum"}
    for row in client.get(rows)["rows"]:
        where = cohort | {"{row_id}": row["id"]}
        yield "cohorts/{cohort_id}/rows/{row_id}", where
        yield "cohorts/{cohort_id}/rows/{row_id}/correction", where | {"choices": {"organ": ["Rectum"]}}
        for file in client.get(f"{rows}/{row['id']}")["files"]:
            yield "cohorts/{cohort_id}/rows/{row_id}/files/{sha256}", where | {"{sha256}": file["sha256"]}


def _of_the_clinic(clinic):
    yield "settings/{scope}", {"{scope}": "clinic", "name": "Clinic", "allow_self_approval": True}
    for tool in clinic.tools.values():
        if tool.policy:
            yield "settings/{scope}", {"{scope}": tool.name, **tool.policy().model_dump(mode="json")}
    yield "erasure", dict.fromkeys(("patient_id", "confirm_patient_id"), "SIM-SEEDS-01") | {"reason": "Asked"}
    yield "users", {"name": "colleague", "password": PASSWORD, "roles": ["planner"]}
    yield "users/{name}", {"{name}": "oncologist", "roles": ["oncologist"], "active": True}
    yield "account/password", {"current": PASSWORD, "password": PASSWORD}
