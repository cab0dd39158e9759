"""The API of cohorts and training."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Body, Depends, File, Form, Header, Query, Request, Response, UploadFile
from pydantic import JsonValue, TypeAdapter, ValidationError

from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, corrections, from_cases, imports, member_files, screening
from app.clinic.cohorts.cohorts import Naming, SetAside
from app.clinic.cohorts.corrections import Correction, NameChoice
from app.clinic.cohorts.imports import Preview
from app.clinic.jobs.orm import Job
from app.clinic.models import drafts
from app.clinic.request_keys import request_key
from app.errors import InputError
from app.toolkit.contract.inputs import entry, validate
from app.toolkit.models.cohort_rows import without_duplicates
from app.toolkit.models.training import kind_of, trainer_of
from app.ui.access import ModelBuilder, TheClinic
from app.ui.forms.uploads import uploaded
from app.ui.rendering.paging import PageNumber, page_of
from app.ui.routing import Router
from app.web.cases.cases import Files
from app.web.cohorts.display import RowNumber, cohort_json, member_json
from app.web.cohorts.imports import Collecting, download_a_template
from app.web.cohorts.pages import export_a_cohort, reading_options, trainer_for
from app.web.jobs import job_json

api = Router(prefix="/cohorts", tags=["Cohorts"])

Text = Annotated[str, Form()]
TableFile = Annotated[UploadFile, File(description="CSV or XLSX.")]
Columns = Annotated[
    str, Form(description="A JSON object: each field's header, or “(none)”, if not as proposed.")
]
Units = Annotated[str, Form(description="A JSON object: each field's unit, if not as its header says.")]
Options = Annotated[dict[str, Any] | None, Body(description="See /cohorts/schemas/{tool}.")]

api.get("/templates/{tool}", response_class=Response)(download_a_template)
api.get("/{cohort_id}/export", response_class=Response)(export_a_cohort)


class ToolOutcomes(Collecting):
    tool: str = entry("Tool", max_length=40)


def _keying(
    request: Request,
    actor: ModelBuilder,
    idempotency_key: Annotated[
        str | None, Header(description="A retry of the same request with the same key makes nothing new.")
    ] = None,
) -> Callable[..., str | None]:
    return partial(request_key, actor, idempotency_key, request.url.path)


# Called with the request's content, it gives the key under which the request is carried out once.
Keying = Annotated[Callable[..., str | None], Depends(_keying)]


def _object(text: str, field: str, values: Any = str) -> dict[str, Any]:
    try:
        return TypeAdapter(dict[str, values]).validate_json(text)
    except ValidationError:
        remedy = 'Write it as {"field": "value"}.'
        raise InputError(f"“{field}” is not a JSON object of the right kind.", remedy, field=field) from None


def _read(clinic: Clinic, cohort_id: str) -> dict[str, Any]:
    with clinic.reading() as session:
        left_out = cohorts.members(session, cohort_id, "left_out")
        excluded = [{k: v for k, v in member_json(member).items() if k != "row"} for member in left_out]
        return cohort_json(cohorts.summary(session, cohort_id)) | {
            "excluded": excluded,
            "regimens": screening.regimens(session, cohort_id),
            "outliers": cohorts.count(session, cohort_id, "outliers"),
        }


def _preview(clinic: Clinic, tool: str, file: UploadFile, columns: str, units: str) -> Preview:
    with uploaded([file], "file") as (source,):
        return imports.preview(clinic, tool, source, _object(columns, "columns"), _object(units, "units"))


@api.get("")
def list_cohorts(clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    with clinic.reading() as session:
        return {"cohorts": [cohort_json(summary) for summary in cohorts.summaries(session)]}


@api.get("/schemas/{tool}")
def read_the_fields_of_a_tool(tool: str, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    """JSON Schemas of a table's columns, the options for reading and for training, and a typed model."""
    trainer, typed = trainer_of(clinic.tool(tool)), kind_of(clinic.tool(tool)).manual_entry
    schemas = {
        "table": trainer.table_row,
        "reading": trainer.extraction.options if trainer.extraction else None,
        "training": trainer.options,
        "entry": typed.inputs if typed else None,
    }
    return {name: schema.model_json_schema() if schema else None for name, schema in schemas.items()}


@api.post("/table/preview")
def preview_a_table(
    tool: Text,
    file: TableFile,
    clinic: TheClinic,
    _: ModelBuilder,
    columns: Columns = "{}",
    units: Units = "{}",
) -> dict[str, Any]:
    """How it would be read. Nothing is stored. With a `problem`, its columns have yet to be matched."""
    seen = _preview(clinic, tool, file, columns, units)
    entries = without_duplicates(seen.entries)
    return {
        "headers": seen.headers,
        "columns": seen.columns,
        "problem": str(seen.error) if seen.error else None,
        "notes": seen.notes,
        "rows": [each.row for each in entries if each.row is not None],
        "excluded": [{"place": each.place, "reason": each.reason} for each in entries if each.row is None],
    }


@api.post("/table", status_code=201)
def import_a_table(
    tool: Text,
    name: Text,
    file: TableFile,
    clinic: TheClinic,
    actor: ModelBuilder,
    key_of: Keying,
    columns: Columns = "{}",
    units: Units = "{}",
) -> dict[str, Any]:
    name = validate(Naming, {"name": name}).name
    seen = _preview(clinic, tool, file, columns, units)
    key = key_of(tool, name, seen.entries)
    return _read(clinic, imports.from_table(clinic, actor, tool, name, seen, key=key).id)


@api.post("/dicom", status_code=202)
def import_dicom_files(
    tool: Text,
    name: Text,
    files: Files,
    clinic: TheClinic,
    actor: ModelBuilder,
    key_of: Keying,
    options: Annotated[str, Form(description="A JSON object; see /cohorts/schemas/{tool}.")] = "{}",
) -> dict[str, Any]:
    """The job that reads them, whose `cohort_id` is the new cohort."""
    name = validate(Naming, {"name": name}).name
    chosen = validate(from_cases.extraction_of(clinic, tool).options, _object(options, "options", JsonValue))
    with uploaded(files) as sources:
        key = key_of(tool, name, chosen, [source.sha256 for source in sources])
        return job_json(from_cases.from_cases(clinic, actor, tool, name, sources, chosen, key))


@api.post("/outcomes", status_code=201)
def collect_outcomes(
    given: ToolOutcomes, clinic: TheClinic, actor: ModelBuilder, key_of: Keying
) -> dict[str, Any]:
    """`since` and `until` are the first and last days on which the records were saved."""
    cohort = imports.from_outcomes(clinic, actor, given.tool, given.name, key_of(given), given)
    return _read(clinic, cohort.id)


@api.get("/{cohort_id}")
def read_a_cohort(cohort_id: str, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    """With each row that is left out, and why."""
    return _read(clinic, cohort_id)


@api.get("/{cohort_id}/rows")
def list_the_rows(
    cohort_id: str,
    clinic: TheClinic,
    _: ModelBuilder,
    page: PageNumber = 1,
    view: Literal["all", "used", "left_out", "outliers"] = "all",
) -> dict[str, Any]:
    """The `survey` of a patient's files has each part's match and volume, and the notices."""
    with clinic.reading() as session:
        found = page_of(partial(cohorts.members, session, cohorts.find(session, cohort_id).id, view), page)
    return {"rows": [member_json(member) for member in found.rows], **found.place_json()}


@api.get("/{cohort_id}/rows/{row_id}")
def read_a_row(cohort_id: str, row_id: RowNumber, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    with clinic.reading() as session:
        member = cohorts.member(session, cohort_id, row_id)
        held = member_files.of_member(session, row_id)
        return member_json(member) | {"files": [{"sha256": key, "name": name} for key, name in held.items()]}


@api.get("/{cohort_id}/names")
def list_the_unmatched_parts(cohort_id: str, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    """Each part that some patients have no match for, with the names to try and how many have each."""
    with clinic.reading() as session:
        gaps = corrections.gaps(clinic, session, cohorts.find(session, cohort_id))
    parts = [{"part": gap.need.field, "patients": gap.patients, "names": dict(gap.names)} for gap in gaps]
    return {"parts": parts}


def _reading(job: Job | None) -> dict[str, Any] | None:
    """The job that reads the changed patients again. There is none if they are all set aside."""
    return job_json(job) if job else None


@api.post("/{cohort_id}/names", status_code=202)
def choose_a_name_for_all_who_have_it(
    cohort_id: str, given: NameChoice, clinic: TheClinic, actor: ModelBuilder
) -> dict[str, Any] | None:
    """For the patients with no match for the part. It answers with the job that reads them again."""
    return _reading(corrections.choose_name(clinic, actor, cohort_id, given))


@api.post("/{cohort_id}/rows/{row_id}/correction", status_code=202)
def correct_a_row(
    cohort_id: str, row_id: RowNumber, given: Correction, clinic: TheClinic, actor: ModelBuilder
) -> dict[str, Any] | None:
    """Choose a patient's structures, structure set or plan. It answers with the job that reads them again."""
    return _reading(corrections.correct(clinic, actor, cohort_id, row_id, given))


@api.delete("/{cohort_id}/rows/{row_id}/correction", status_code=202)
def undo_the_corrections_of_a_row(
    cohort_id: str, row_id: RowNumber, clinic: TheClinic, actor: ModelBuilder
) -> dict[str, Any] | None:
    return _reading(corrections.match_again(clinic, actor, cohort_id, row_id))


@api.delete("/{cohort_id}/rows/{row_id}/files/{sha256}", status_code=202)
def remove_a_file_from_a_row(
    cohort_id: str, row_id: RowNumber, sha256: str, clinic: TheClinic, actor: ModelBuilder
) -> dict[str, Any] | None:
    return _reading(corrections.remove_file(clinic, actor, cohort_id, row_id, sha256))


@api.delete("/{cohort_id}/rows/{row_id}", status_code=204)
def remove_a_row(cohort_id: str, row_id: RowNumber, clinic: TheClinic, actor: ModelBuilder) -> None:
    cohorts.remove_member(clinic, actor, cohort_id, row_id)


@api.put("/{cohort_id}/rows/{row_id}/exclusion", status_code=204)
def set_a_row_aside(
    cohort_id: str, row_id: RowNumber, given: SetAside, clinic: TheClinic, actor: ModelBuilder
) -> None:
    cohorts.set_aside(clinic, actor, cohort_id, row_id, given.reason)


@api.delete("/{cohort_id}/rows/{row_id}/exclusion", status_code=204)
def take_a_row_back(cohort_id: str, row_id: RowNumber, clinic: TheClinic, actor: ModelBuilder) -> None:
    cohorts.set_aside(clinic, actor, cohort_id, row_id, None)


@api.post("/{cohort_id}/files", status_code=202)
def add_files_to_a_cohort(
    cohort_id: str, files: Files, clinic: TheClinic, actor: ModelBuilder, key_of: Keying
) -> dict[str, Any]:
    with uploaded(files) as sources:
        key = key_of([source.sha256 for source in sources])
        return job_json(from_cases.add_cases(clinic, actor, cohort_id, sources, key))


@api.post("/{cohort_id}/reading", status_code=202)
def read_the_files_again(
    cohort_id: str, clinic: TheClinic, actor: ModelBuilder, key_of: Keying, options: Options = None
) -> dict[str, Any]:
    """With other options, every patient's. Without any, those of the patients who failed or weren't read."""
    chosen = None if options is None else validate(reading_options(clinic, cohort_id), options)
    return job_json(from_cases.read_again(clinic, actor, cohort_id, chosen, key_of(chosen)))


@api.post("/{cohort_id}/training", status_code=202)
def train_a_draft(
    cohort_id: str,
    clinic: TheClinic,
    actor: ModelBuilder,
    key_of: Keying,
    options: Options = None,
    regimen: Annotated[
        str | None, Query(description="One of the cohort's, or “all” to pool fraction numbers.")
    ] = None,
) -> dict[str, Any]:
    """The job. Once it is done, its `model_id` is the draft."""
    chosen = validate(trainer_for(clinic, cohort_id).options, options or {})
    return job_json(drafts.start_training(clinic, actor, cohort_id, chosen, key_of(chosen, regimen), regimen))


@api.post("/{cohort_id}/copy", status_code=201)
def copy_a_cohort(cohort_id: str, clinic: TheClinic, actor: ModelBuilder, key_of: Keying) -> dict[str, Any]:
    return _read(clinic, cohorts.copy(clinic, actor, cohort_id, key_of()).id)


@api.delete("/{cohort_id}", status_code=204)
def delete_a_cohort(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> None:
    """One that a model was trained on is kept."""
    cohorts.remove(clinic, actor, cohort_id)
