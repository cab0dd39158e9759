"""DICOM files (PS3.10): what a file is and whose, from its first bytes; and its data set."""

import datetime
import zlib
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from app.formats import limits
from app.formats.dicom.elements import NO_END, VRS, Item, Overrun, Stream
from app.formats.dicom.tags import TAGS
from app.formats.patient import Patient
from app.formats.sources import Source

HEAD_BYTES = 8192
SIMULATED_MODEL_NAME = "Foredose simulation"

_BIG_ENDIAN, _DEFLATED = "1.2.840.10008.1.2.2", "1.2.840.10008.1.2.1.99"
_DICOMDIR = "1.2.840.10008.1.3.10"
_FIRST_GROUP_AFTER_META = 0x0003_0000


class Kind(Enum):
    STRUCTURE_SET = "structure set"
    DOSE = "dose"
    PLAN = "plan"
    REGISTRATION = "registration"
    DVH_TEXT = "DVH export"


SOP_CLASSES = {
    "1.2.840.10008.5.1.4.1.1.481.2": Kind.DOSE,
    "1.2.840.10008.5.1.4.1.1.481.3": Kind.STRUCTURE_SET,
    "1.2.840.10008.5.1.4.1.1.481.5": Kind.PLAN,
    "1.2.840.10008.5.1.4.1.1.481.8": Kind.PLAN,  # ions
    "1.2.246.352.70.1.70": Kind.PLAN,  # Varian's private class for Halcyon and Ethos
    "1.2.840.10008.5.1.4.1.1.66.1": Kind.REGISTRATION,
}
_MODALITIES = {"RTDOSE": Kind.DOSE, "RTSTRUCT": Kind.STRUCTURE_SET, "RTPLAN": Kind.PLAN}


@dataclass(frozen=True)
class Header:
    """Enough of a file to put it in its case."""

    source: Source
    kind: Kind
    patient: Patient
    uid: str = ""
    study_uid: str = ""
    simulated: bool = False


def is_dicom(head: bytes) -> bool:
    """Whether a file opens as DICOM does. Monaco and XiO write no preamble, only an early element."""
    bare = head[:2] in (b"\x02\0", b"\x08\0") and head[2:3] < b"\x20" and head[3:4] == b"\0"
    return head[128:132] == b"DICM" or head[:4] == b"DICM" or bare


def read_header(source: Source, head: bytes | None = None) -> Header | None:
    """The header, or None for an object that isn't used, such as an image. `head` is its first bytes."""
    start = read_dataset(source, until=TAGS["Modality"] + 1, head=head)
    sop_class = start.text("SOPClassUID") or start.text("MediaStorageSOPClassUID")
    kind = SOP_CLASSES.get(sop_class)
    if not kind and not sop_class.startswith("1.2.840.10008."):
        kind = _MODALITIES.get(start.text("Modality"))
    if not kind:
        return None
    top = read_dataset(source, until=TAGS["StudyInstanceUID"] + 1, head=head)
    patient = Patient(
        top.text("PatientID"), display_name(top.text("PatientName")), iso_date(top.text("PatientBirthDate"))
    )
    simulated = top.text("ManufacturerModelName") == SIMULATED_MODEL_NAME
    return Header(source, kind, patient, top.text("SOPInstanceUID"), top.text("StudyInstanceUID"), simulated)


def read_dataset(
    source: Source, *, until: int = NO_END, head: bytes | None = None, may_end: bool = False
) -> Item:
    """The whole data set, or its elements before the tag `until`. More must follow, unless `may_end`."""
    if until == NO_END:
        data, may_end = source.read(), True
    else:
        count, data = HEAD_BYTES, head or source.head(HEAD_BYTES)
        while len(data) >= count:
            with suppress(Overrun):
                return _parse(source.name, data, until, may_end=False)
            limits.FILE_BYTES.check(source.size, source.name)
            count *= 8
            data = source.head(count)
    try:
        return _parse(source.name, data, until, may_end=may_end)
    except Overrun:
        raise Stream(source.name, data).damaged("The file is cut short (truncated).") from None


def _parse(name: str, data: bytes, until: int, *, may_end: bool) -> Item:
    stream = Stream(name, data)
    at = 132 if data[128:132] == b"DICM" else 4 if data[:4] == b"DICM" else 0
    meta, at = stream.walk(at, len(data), True, until=_FIRST_GROUP_AFTER_META)
    syntax, sop_class = (Item(stream, meta).text(k) for k in ("TransferSyntaxUID", "MediaStorageSOPClassUID"))
    if sop_class == _DICOMDIR:
        return Item(stream, meta)
    if syntax == _DEFLATED:
        stream, at, meta = Stream(name, _inflated(stream, at, whole=may_end)), 0, {}
    stream.big_endian = syntax == _BIG_ENDIAN and stream.data[at + 4 : at + 6] in VRS
    fields, at = stream.walk(at, len(stream.data), True, until=until)
    if not fields or (at == len(stream.data) and not may_end):
        raise Overrun
    top = Item(stream, meta | fields)
    stream.character_set = top.text("SpecificCharacterSet")
    return top


def _inflated(stream: Stream, at: int, *, whole: bool) -> bytes:
    # A first pass only counts, so that a bomb is refused without being held.
    inflater, rest, size = zlib.decompressobj(-zlib.MAX_WBITS), stream.data[at:], 0
    try:
        while not inflater.eof and (piece := inflater.decompress(rest, 16 * limits.MB)):
            rest, size = inflater.unconsumed_tail, size + len(piece)
            limits.FILE_BYTES.check(size, stream.name)
        if whole and not inflater.eof:
            raise Overrun
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.data[at:])
    except zlib.error:
        raise stream.damaged() from None


def display_name(person_name: str) -> str:
    """`Family^Given^Middle` as "Family, Given Middle"."""
    written = next(filter(None, (group.strip("^ ") and group for group in person_name.split("="))), "")
    family, *others = (part.strip() for part in written.split("^"))
    return ", ".join(filter(None, [family, " ".join(filter(None, others))]))


def iso_date(text: str) -> str:
    """A DICOM date as ISO text. Empty for what isn't one, since anonymisers put anything there."""
    try:
        return datetime.date.fromisoformat(text.replace(".", "")).isoformat()
    except ValueError:
        return ""
