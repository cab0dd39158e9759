"""The tables of the DICOM conformance statement, from the code. Run it to bring the statement up to date."""

import io
import re
from datetime import UTC, datetime

from pydicom import dcmread, uid

from app.clinic.cases import receiver
from app.clinic.links.dicom import entity, query, retrieval
from app.clinic.links.dicom.settings import PeerSettings
from app.formats.dicom.encapsulated_pdf import encapsulated_pdf
from app.formats.dicom.files import SOP_CLASSES
from app.formats.limits import FILE_BYTES
from app.formats.patient import Patient
from tests.support.environment import ROOT
from tests.support.pelvis import pelvis_file

STATEMENT = ROOT / "docs" / "dicom-conformance.md"


def _table(header, rows):
    lines = [header, *rows]
    first, *rest = (f"| {' | '.join(map(str, line))} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def _named(text):
    return uid.UID(text).name if uid.UID(text).keyword else f"Private {SOP_CLASSES[text].value} class", text


def _services():
    yield *_named(entity.VERIFICATION), "Yes", "Yes"
    for each in SOP_CLASSES:
        yield *_named(each), "Yes" if each == uid.RTStructureSetStorage else "No", "Yes, kept"
    yield *_named(uid.EncapsulatedPDFStorage), "Yes", "Yes, discarded"
    yield "Every other storage class", "", "No", "Yes, discarded"
    for each in entity.FIND, *retrieval.MODELS.values():
        yield *_named(each), "Yes", "No"


def _attributes(dataset, tags):
    return ", ".join(f"{each.keyword} {each.tag}" for each in dataset if each.tag in tags) + "."


def tables():
    defaults = {name: field.default for name, field in PeerSettings.model_fields.items()}
    parameters = {
        "Application context": "1.2.840.10008.3.1.1.1",
        "Implementation Class UID": entity.IMPLEMENTATION_CLASS_UID,
        "Default AE title": defaults["own_ae_title"],
        "Maximum PDU received": f"{entity.MAX_PDU_BYTES:,} bytes",
        "Largest object": f"{FILE_BYTES.most:,} bytes",
        "Associations accepted at once": receiver.MAX_ASSOCIATIONS,
        "Receiver's idle time-out": f"{receiver.IDLE_S} s",
        "Client's default time-out": f"{defaults['timeout_s']} s",
        "Most matches of a query": f"{query.MOST_MATCHES:,}",
    }
    statuses = {
        entity.SUCCESS: "Stored, held already, set aside or discarded",
        entity.OUT_OF_RESOURCES: "The disk or the database is unavailable",
        entity.CANNOT_UNDERSTAND: "The object is damaged, or its dose can't be decompressed",
    }
    keys = [("STUDY", "PatientID", query.STUDY_KEYS), ("SERIES", "StudyInstanceUID", query.SERIES_KEYS)]
    keys += [
        (f"IMAGE, of {k}", "StudyInstanceUID, SeriesInstanceUID", v) for k, v in query.INSTANCE_KEYS.items()
    ]
    pdf = encapsulated_pdf(b"", "", Patient(), datetime.now(UTC), "")
    structure_set = dcmread(io.BytesIO(pelvis_file()))
    return {
        "services": _table(("SOP class", "UID", "SCU", "SCP"), _services()),
        "parameters": _table(("Parameter", "Value"), parameters.items()),
        "syntaxes": _table(("Transfer syntax", "UID"), map(_named, entity.READ_SYNTAXES)),
        "statuses": _table(("Status", "Meaning"), ((f"{k:04X}", v) for k, v in statuses.items())),
        "keys": _table(("Level", "Matched", "Returned"), ((a, b, ", ".join(c)) for a, b, c in keys)),
        "common": _attributes(pdf, structure_set.keys()),
        "pdf": _attributes(pdf, pdf.keys() - structure_set.keys()),
        "structure set": _attributes(structure_set, structure_set.keys() - pdf.keys()),
    }


def up_to_date(text):
    made = tables()
    between_marks = r"(?s)<!-- ([\w ]+) -->\n.*?<!-- end -->"
    return re.sub(between_marks, lambda found: f"<!-- {found[1]} -->\n{made[found[1]]}\n\n<!-- end -->", text)


if __name__ == "__main__":
    STATEMENT.write_text(up_to_date(STATEMENT.read_text("utf-8")), "utf-8")
