"""Valid files of each kind, for the fuzzer to start from."""

import csv
import io
import zipfile

import numpy as np
import openpyxl
from pydicom import uid

from app.formats.numbers import read_with
from app.toolkit.protocols.starters import starters
from app.toolkit.protocols.table import protocol_csv
from app.tools import load_tools
from app.tools.compare import simulate as paired
from app.tools.spacer import simulate as prostate
from tests.support import dvh_samples as samples
from tests.support.dicom_samples import (
    FRAME,
    box,
    dose,
    encoded,
    plan,
    registration,
    structure_set,
    zipped,
)

# By the name of their reader.
TABLES = {
    "spacer": prostate.cohort_csv(prostate.draw_cohort(4, 1)).decode("utf-8-sig"),
    "seeds": "Implants\nPatient ID,Volume (ml),implanted_seeds,strength_u\nA,42.5,70,0.6\nB,31,58,0.5\n",
    "nomogram": "volume_cc,seeds,strength_u\n20,50,0.5\n40,70,0.6\n60,90,0.6\n",
    "pairs": paired.table(2, 1).decode("utf-8-sig") + "Total,,,900,950,\n",
    "outcomes": "patient,outcome,fractions\n001,1,39\n002,no,20\n003,,\nTotal,1,\n",
    "aliases": "Name,Standard name\nEnddarm,Rectum\nBlase,Bladder\n",
    "protocol": "Structure,Metric,Sign,Limit\nRectum,V50Gy[%],<=,50\n,Mean[Gy],<,30.5\nPTV,D95%[%],>=,95\n",
    "dvh": samples.table("Dose (Gy),Leber (cc)", lambda d: f"{d},{samples.volume_pct(d) / 2}"),
}


def dvh_exports():
    rows = "".join(f"{d}\t{samples.volume_pct(d)}\n" for d in samples.DOSES_GY)
    texts = [
        samples.eclipse(),
        samples.eclipse(("Relative dose [%]", "Structure Volume [cm³]")),
        samples.eclipse(("Dose [Gy]", "dVolume / dDose [cm³ / Gy]")),
        samples.raystation(outside_pct=10),
        samples.raystation().replace("\t", ";"),  # as a spreadsheet saves it
        samples.monaco(),
        samples.tomotherapy(),
        f"LIVER\t\nDose (Gy)\tVolume (cc)\n{rows}",  # PlanIQ
        f"Dose\tLiver\n[%] 50.000\t[%] 1200.000\n{rows}",  # Brainlab
        samples.table(),
        samples.table("Structure,Dose [cGy],Volume [cc]", lambda d: f"A,{100 * d},{samples.volume_pct(d)}"),
    ]
    return [text.encode() for text in texts]


def tables():
    """Each starts with a byte that chooses its reader."""
    return [
        bytes([number]) + form
        for number, text in enumerate(TABLES.values())
        for form in (text.encode(), text.replace(",", ";").replace(".", ",").encode(), _workbook(text))
    ]


def _workbook(text):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(text.splitlines()):
        book.active.append([read_with(cell, ".") or cell for cell in row])
    book.active["B2"].number_format = "0.0"
    book.save(saved)
    return saved.getvalue()


def workbook_parts(text):
    with zipfile.ZipFile(io.BytesIO(_workbook(text))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


FUZZED_PARTS = ("xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml")


def workbooks():
    """The byte that chooses the reader, then the workbook's XML parts with a NUL between them."""
    each = map(workbook_parts, TABLES.values())
    return [bytes([n]) + b"\0".join(parts[p] for p in FUZZED_PARTS) for n, parts in enumerate(each)]


def protocols():
    lines = ["\n".join(protocol.goals[:8]).encode() for protocol in starters()]
    return [*lines, *(b"\n".join(protocol_csv(protocol).split(b"\n")[:6]) for protocol in starters())]


def models():
    kinds = [tool.model for tool in load_tools().values() if tool.model]
    return [kind.published().to_bytes() for kind in kinds if kind.published]


def _encodings(*datasets):
    syntaxes = (None, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian)
    return [
        encoded(dataset, syntax, delimited=delimited)
        for dataset in datasets
        for syntax in syntaxes
        for delimited in (False, True)
    ]


def contours():
    rois = [
        ("PTV_1", box() + box(4.12345, (-2.00001, 0.00001))),
        ("Blase ü", box(3.5, [0])),
        ("", [("POINT", [(0, 0, 0)])]),
    ]
    return _encodings(structure_set(rois, SpecificCharacterSet="ISO_IR 101"))


def other_dicom():
    objects = (dose(offsets_mm=(0, 5)), plan(), registration(FRAME, "1.2.3.101", np.eye(4)))
    return [*_encodings(*objects), zipped({"a/RS.dcm": structure_set(), "b.zip": zipped({"RP": plan()})})]
