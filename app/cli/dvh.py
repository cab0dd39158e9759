"""`foredose dvh`: volumes and DVH metrics for each patient."""

from functools import partial

from app.errors import InputError
from app.formats.cases.case import Case
from app.toolkit.commands.options import with_options
from app.toolkit.commands.running import Json, Paths, SamePatient, for_each_case
from app.toolkit.commands.terminal import json_line, readable
from app.toolkit.dvh.display import leading_notices, present
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import summarise


@with_options
def dvh(
    request: DvhRequest, paths: Paths = None, same_patient: SamePatient = False, as_json: Json = False
) -> None:
    """Volumes and DVH metrics, from DICOM RT files or a planning system's DVH export."""
    if not paths:
        raise InputError("No files were given.", "Name the files, folders or zips to read.")
    request.parsed_metrics()  # A mistyped metric is reported once, before any patient is read.
    for_each_case(paths, partial(_summary_text, request, as_json), same_patient=same_patient)


def _summary_text(request: DvhRequest, as_json: bool, case: Case) -> str:
    summary, patient_id = summarise(case, request), case.patient.id
    if as_json:
        return json_line(({"patient_id": patient_id} if patient_id else {}) | summary.model_dump(mode="json"))
    heading = f"Patient {patient_id}" if patient_id else case.sources[0].name
    return readable(present(summary), leading_notices(summary), heading)
