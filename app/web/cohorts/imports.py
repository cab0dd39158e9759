"""The pages that make a cohort: from a table with its preview, from DICOM files, or from outcomes."""

from functools import cache
from typing import Any

from fastapi import Request, Response
from pydantic import create_model

from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, from_cases, imports
from app.clinic.cohorts.cohorts import Naming
from app.clinic.cohorts.imports import Period
from app.clinic.records import outcomes
from app.clinic.storage.schema import now
from app.toolkit.contract.inputs import Inputs, detail, entry, problems_of
from app.toolkit.models import cohort_rows
from app.toolkit.models.cohort_columns import NO_COLUMN, fields_of, title_of
from app.toolkit.models.trainer import Row
from app.toolkit.models.training import trainer_of
from app.toolkit.models.units import alternatives
from app.ui.access import ModelBuilder, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import download, redirect, render
from app.ui.routing import Router
from app.web.cohorts.display import shown_values

# It is included first, so these paths are tried before /cohorts/{cohort_id}.
pages = Router(prefix="/cohorts")

_RECENT_COHORTS = 5
_PREVIEW_ROWS = 8
_PREVIEW_EXCLUSIONS = 50


class Collecting(Naming, Period):
    """A cohort of outcomes."""


def _dated(what: str) -> dict[str, str]:
    return {"name": f"{what}, {now().astimezone():%Y-%m-%d}"}


def _new(request: Request, clinic: Clinic, name: str, **sent: Form[Any]) -> Response:
    tool = clinic.tool(name)
    trainer = trainer_of(tool)
    forms: dict[str, Form[Any]] = {
        "table": Form(Inputs),
        "naming": Form(Naming, _dated("Past patients")),
        "options": Form(trainer.extraction.options if trainer.extraction else Inputs),
        "collecting": Form(Collecting, _dated("Outcomes"), "outcomes-"),
        **sent,
    }
    with clinic.reading() as session:
        existing = [each for each in cohorts.summaries(session, tool=tool.name) if each.used]
        values = {"recorded": outcomes.count(session, tool.name), "existing": existing[:_RECENT_COHORTS]}
    row = trainer.table_row
    columns = (
        [(field, row.model_fields[field], detail(row, field, "unit")) for field in fields_of(row)]
        if row
        else []
    )
    status = max(form.status for form in forms.values())
    return render(request, "cohorts/new.html", status, tool=tool, columns=columns, **values, **forms)


@pages.get("/new")
def new_page(request: Request, clinic: TheClinic, _: ModelBuilder, tool: str = "") -> Response:
    trainable = [each.name for each in clinic.tools.values() if each.trainer]
    return _new(request, clinic, tool or trainable[0])


@pages.get("/templates/{tool}")
def download_a_template(tool: str, clinic: TheClinic, _: ModelBuilder) -> Response:
    """An empty CSV table with every column that the tool can train on."""
    return download(cohort_rows.template(trainer_of(clinic.tool(tool))), f"{tool}-cohort.csv", "text/csv")


@pages.post("/new/{tool}/table")
def table_form(
    tool: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(Inputs)
    with form.catching(), uploaded(posted.getlist("file"), "file") as (source, *_):
        return redirect(f"/cohorts/imports/{imports.keep_table(clinic, actor, tool, source).id}")
    return _new(request, clinic, tool, table=form)


@pages.post("/new/{tool}/dicom")
def dicom_form(
    tool: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    naming, options = Form(Naming, posted), Form(from_cases.extraction_of(clinic, tool).options, posted)
    with options.catching():
        name, chosen = naming.parse().name, options.parse()
        with uploaded(posted.getlist("files")) as sources:
            job = from_cases.from_cases(clinic, actor, tool, name, sources, chosen)
        return redirect(f"/cohorts/{job.cohort_id}")
    return _new(request, clinic, tool, naming=naming, options=options)


@pages.post("/new/{tool}/outcomes")
def outcomes_form(
    tool: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(Collecting, posted, "outcomes-")
    with form.catching():
        given = form.parse()
        return redirect(f"/cohorts/{imports.from_outcomes(clinic, actor, tool, given.name, period=given).id}")
    return _new(request, clinic, tool, collecting=form)


def _matched(schema: type[Row]) -> list[str]:
    return [field for field in fields_of(schema) if field != "simulated"]


@cache
def _matching_schema(schema: type[Row]) -> type[Inputs]:
    fields: dict[str, Any] = {}
    for field in _matched(schema):
        fields[field] = (str, entry(title_of(schema, field), ""))
        fields[f"{field}_unit"] = (str, entry(f"Unit of {title_of(schema, field)}", ""))
    return create_model("Matching", __base__=Inputs, **fields)


@pages.get("/imports/{import_id}")
@pages.post("/imports/{import_id}")
def import_page(
    import_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    name, source = imports.kept_table(clinic, import_id)
    trainer = trainer_of(clinic.tool(name))
    schema = cohort_rows.table_schema(trainer)
    form, naming = Form(_matching_schema(schema), posted), Form(Naming, posted or _dated("Past patients"))
    columns = {field: form[field].text for field in _matched(schema)}
    units = {field: form[f"{field}_unit"].text for field in _matched(schema)}
    seen = imports.preview(clinic, name, source, columns, units)
    if seen.error:
        form.problems += problems_of(seen.error)
    elif request.method == "POST" and "import" in posted:
        with naming.catching():
            cohort = imports.from_table(clinic, actor, name, naming.parse().name, seen, import_id)
            return redirect(f"/cohorts/{cohort.id}", "The cohort is imported.")

    headers = {header: header for header in seen.headers if header}
    choices = []
    for field in _matched(schema):
        form.set(field, seen.columns[field])
        required, unit = schema.model_fields[field].is_required(), detail(schema, field, "unit")
        others = list(alternatives(unit)) if unit else []
        choices.append(
            {
                "field": field,
                "columns": headers if required else {NO_COLUMN: "No column"} | headers,
                "units": {"": "Auto"} | {each: each for each in others} if len(others) > 1 else {},
                "spare": seen.columns[field] == NO_COLUMN and field != "patient_id" and not required,
            }
        )
    entries = cohort_rows.without_duplicates(seen.entries)
    used = [each for each in entries if each.row is not None]
    left_out = [each for each in entries if each.row is None]
    first = used[:_PREVIEW_ROWS]
    titles, cells = shown_values(
        trainer.row, [each.row.model_dump(mode="json") for each in first if each.row]
    )
    values = {
        "tool": clinic.tool(name),
        "file_name": source.name,
        "seen": seen,
        "choices": choices,
        "counts": (len(used), len(left_out)),
        "simulated": any(row.simulated for row in cohort_rows.used(entries)),
        "titles": titles,
        "first": list(zip(first, cells, strict=True)),
        "left_out": left_out[:_PREVIEW_EXCLUSIONS],
    }
    status = max(form.status, naming.status) if posted else 200
    return render(request, "cohorts/import.html", status, form=form, naming=naming, **values)
