"""`foredose dvh`: volumes and DVH metrics for each patient."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from app.errors import InputError
from app.toolkit.commands.running import Json, Paths, PlanChoice, StructureSetChoice, for_each_case
from app.toolkit.commands.terminal import json_line, readable
from app.toolkit.contract.inputs import validate
from app.toolkit.dvh.schemas import DvhRequest

if TYPE_CHECKING:
    from app.formats.cases.case import Case


def dvh(
    paths: Paths = None,
    structure: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this structure. Repeat it for more.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A TG-263 metric, such as 'D95%\\[Gy]'. Repeat it for more."),
    ] = None,
    structure_set: StructureSetChoice = None,
    plan: PlanChoice = None,
    prescription_gy: Annotated[
        str | None, typer.Option(metavar="GY", help="For doses in %. It defaults to the plan's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Volumes and DVH metrics, from DICOM RT files or a planning system's DVH export."""
    from app.formats.numbers import parse_number

    if not paths:
        raise InputError("No files were given.", "Name the files, folders or zips to read.")
    values = {
        "structure": structure,
        "metric": metric,
        "structure_set": structure_set,
        "plan": plan,
        "prescription_gy": prescription_gy and parse_number(prescription_gy),
    }
    request = validate(DvhRequest, values)
    request.parsed_metrics()  # A mistyped metric is reported once, before any patient is read.
    import_module("app.toolkit.dvh.summary")  # Once, before a batch forks its workers.
    for_each_case(paths, partial(_summary_text, request, as_json))


def _summary_text(request: DvhRequest, as_json: bool, case: "Case") -> str:
    from app.toolkit.dvh.summary import summarise

    summary, patient_id = summarise(case, request), case.patient.id
    if as_json:
        return json_line(({"patient_id": patient_id} if patient_id else {}) | summary.model_dump(mode="json"))
    from app.toolkit.dvh.display import present

    heading = f"Patient {patient_id}" if patient_id else case.sources[0].name
    return readable(present(summary), summary.warnings, heading)
