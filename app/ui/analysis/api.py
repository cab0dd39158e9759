"""The API of an analysis, and a record as the API gives it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, TypeVar, cast

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, create_model

from app.clinic.clinic import Clinic
from app.clinic.patients.orm import OfPatient, patient_columns
from app.clinic.records import saving, standing, studies
from app.clinic.records.answering import Evaluation, Subject, evaluate, prepare
from app.clinic.records.flags import Flag
from app.clinic.records.orm import RecordEntry, Withdrawal
from app.clinic.records.standing import Standing
from app.clinic.records.worklist import Step
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.study import Extending, Study
from app.ui.access import TheClinic, User

S = TypeVar("S", bound=Inputs)
E = TypeVar("E", bound=Extending)


class RecordSummary(BaseModel):
    id: str
    withdrawn: Annotated[dict[str, Any] | None, Field(description="Why, by whom, and what replaces it.")]
    clinical_decision: Annotated[dict[str, Any] | None, Field(description="The decision in force.")]
    decided: bool
    awaiting: Step | None
    replaces: list[str]
    kind: str
    headline: Annotated[str, Field(description="The result as saved: advice, and not the decision.")]
    patient_id: str | None
    patient_name: str | None
    patient_birth_date: str | None
    case_id: str | None
    simulated: bool
    user: str
    created_at: datetime


class RecordJson(RecordSummary):
    """A record also has the keys of its result."""

    inputs: dict[str, Any]
    model: dict[str, Any] | None
    limits: dict[str, Any] | None
    files: list[dict[str, str]]
    mapping: dict[str, list[str]]
    exports: Annotated[dict[str, str], Field(description="Each file's SHA-256, by name.")]
    choices: dict[str, str]
    advice: str | None
    to_justify: Annotated[dict[str, list[str]], Field(description="By choice: what needs a reason.")] = {}
    patient_check: Annotated[dict[str, Any] | None, Field(description="What the record system said.")] = None
    software_version: str
    decisions: list[dict[str, Any]]
    outcomes: list[dict[str, Any]]


def patient_json(row: OfPatient) -> dict[str, str | None]:
    return {name: value or None for name, value in patient_columns(row.patient).items()}


def summary_json(stands: Standing) -> dict[str, Any]:
    record, withdrawal = stands.record, stands.withdrawal
    return {
        "id": record.id,
        "withdrawn": withdrawal
        and {"reason": withdrawal.reason, "replaced_by": withdrawal.replaced_by, **_by(withdrawal)},
        "clinical_decision": stands.decision and _entry_json(stands.decision),
        "decided": stands.decision is not None,
        "awaiting": stands.awaiting,
        "replaces": list(stands.replaces),
        "kind": record.kind,
        "headline": record.headline,
        **patient_json(record),
        "case_id": record.case_id,
        "simulated": record.simulated,
        "user": record.user_name,
        "created_at": record.created_at.isoformat(),
    }


def _by(entry: RecordEntry | Withdrawal) -> dict[str, str]:
    return {"user": entry.user_name, "at": entry.at.isoformat()}


def _entry_json(entry: RecordEntry) -> dict[str, Any]:
    mark = {"withdraws_outcome": True} if entry.kind == "outcome_withdrawal" else {}
    return entry.values | {"id": entry.id} | mark | _by(entry) | entry.finding


def flags_json(flags: Sequence[Flag]) -> dict[str, Any]:
    return {"outdated": any(flag.code == "outdated" for flag in flags), "flags": list(map(asdict, flags))}


def record_json(stands: Standing) -> dict[str, Any]:
    record = stands.record
    appended = {
        "decisions": list(map(_entry_json, stands.decisions)),
        "outcomes": list(map(_entry_json, stands.outcome_entries)),
    }
    stored = record.basis | {"inputs": record.inputs} | appended | record.outputs
    return summary_json(stands) | stored | {"id": record.id}


class Reading(Inputs):
    """What ties a study's rows to the files that the server read them from."""

    reading: str | None = entry(
        "Reading", None, hint="As it came with the rows. It is valid for a day.", max_length=64
    )


def reading_model(schema: type[Study]) -> Any:
    """The response of a route that reads rows from files: the rows, and the key of their reading."""
    return create_model(f"{schema.__name__}Reading", __base__=(Reading, schema))


def reading_response(clinic: Clinic, rows: Study, extends: str | None) -> JSONResponse:
    more = {"extends": extends, "reading": studies.keep_reading(clinic, rows)}
    return JSONResponse(rows.model_dump(mode="json") | more)


def completed(
    clinic: Clinic, analysis: Analysis, given: E, defaults: Callable[[Any], Mapping[str, Any]] = dict
) -> E:
    """A request to read rows, in which what isn't given has the `defaults` of the study that it extends."""
    earlier = defaults(studies.saved(clinic, analysis, given.extends)) if given.extends else {}
    unset = type(given).model_fields.keys() - given.model_fields_set
    return given.model_copy(update={name: earlier[name] for name in unset & earlier.keys()})


def add_analysis_api(router: APIRouter, analysis: Analysis, path: str) -> None:
    """POST `path` saves a record; POST `path`/preview gives the same result and stores nothing."""
    name = "".join(word.capitalize() for word in analysis.kind.split("."))
    body: Any = create_model(
        f"{name}Request", __base__=(Reading if analysis.study else Subject, analysis.inputs)
    )
    saved = create_model(f"{name}Record", __base__=(RecordJson, analysis.result))

    def answer(clinic: Clinic, given: Any) -> Evaluation:
        inputs = _part(analysis.inputs, given)
        if isinstance(inputs, Study):
            rows = studies.with_kept_provenance(clinic, inputs, given.reading)
            whole = studies.extended(clinic, analysis, rows, rows.extends)
            return studies.evaluate_study(clinic, analysis, whole)
        subject = _part(Subject, given)
        setting = prepare(clinic, analysis, subject.case_id, subject.slot)
        return evaluate(setting, inputs, subject)

    def save(given: body, request: Request, clinic: TheClinic, actor: User) -> JSONResponse:
        """Send an `Idempotency-Key` header, and a retry of the same request gives the same record."""
        record = saving.save(clinic, actor, answer(clinic, given), request.headers.get("idempotency-key"))
        with clinic.reading() as session:
            stands = standing.of(session, record)
        return JSONResponse(record_json(stands), 201, {"Location": f"/api/v1/records/{record.id}"})

    def preview(given: body, clinic: TheClinic) -> JSONResponse:
        return JSONResponse(answer(clinic, given).answer.result.model_dump(mode="json"))

    title = analysis.title
    router.post(path, status_code=201, response_model=saved, summary=f"{title}: compute and save")(save)
    router.post(f"{path}/preview", response_model=analysis.result, summary=f"{title}: compute only")(preview)


def _part(schema: type[S], whole: Inputs) -> S:
    """Those fields of a validated request that belong to `schema`."""
    values = {name: getattr(whole, name) for name in schema.model_fields}
    return cast(S, schema.model_construct(whole.model_fields_set & values.keys(), **values))
