"""`foredose dvh`: volumes and DVH metrics for each patient."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.names import candidates
from app.toolkit.commands.batch import Json, Paths, SamePatient, for_each_case
from app.toolkit.commands.options import Options, given_aliases, with_options
from app.toolkit.commands.terminal import json_line, readable
from app.toolkit.dvh.display import leading_notices, present
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import summarise


@with_options
def dvh(
    request: Annotated[DvhRequest, Options(names_structures=True)],
    paths: Paths = None,
    same_patient: SamePatient = False,
    as_json: Json = False,
) -> None:
    """Volumes and DVH metrics, from DICOM RT files or a planning system's DVH export."""
    if not paths:
        raise InputError("No files were given.", "Name the files, folders or zips to read.")
    request.parsed_metrics()  # A mistyped metric is reported once, before any patient is read.
    for_each_case(paths, partial(_summary_text, request, given_aliases(), as_json), same_patient=same_patient)


def _own_name(case: Case, wanted: str, aliases: Mapping[str, str]) -> str:
    """What this patient's files call a structure: the name as typed, or else its only match."""
    names = {name for scan in case.structure_sets for name in scan.names}
    names |= {curve.structure for plan in case.exported_plans for curve in plan.curves}
    found = candidates(names, wanted, aliases)
    return found[0] if len(found) == 1 and wanted.casefold() not in map(str.casefold, names) else wanted


def _summary_text(request: DvhRequest, aliases: Mapping[str, str], as_json: bool, case: Case) -> str:
    if aliases:
        own = tuple(_own_name(case, wanted, aliases) for wanted in request.structure)
        request = request.model_copy(update={"structure": own})
    summary, patient_id = summarise(case, request), case.patient.id
    if as_json:
        return json_line(({"patient_id": patient_id} if patient_id else {}) | summary.model_dump(mode="json"))
    heading = f"Patient {patient_id}" if patient_id else case.sources[0].name
    return readable(present(summary), leading_notices(summary), heading)
