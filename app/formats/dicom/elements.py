"""The data elements of PS3.5, indexed where they lie in the file's bytes.

A value is only a pair of offsets until it is asked for, which makes a case's DVHs about twice as fast as with
pydicom in a running process. Every length has to fit inside its container, so a truncated file is refused.
"""

import math
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from app.errors import InputError
from app.formats import limits
from app.formats.dicom.tags import TAGS
from app.formats.numbers import LARGEST

EXPORT_AGAIN = "Export it again from the planning system."
NO_END = 1 << 32

_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
VRS = _LONG_VRS | frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFE_E000, 0xFFFE_E00D, 0xFFFE_E0DD
_UNDEFINED = 0xFFFF_FFFF
_LAYOUTS = {
    big: tuple(struct.Struct(order + layout).unpack_from for layout in ("HHL", "2sH", "L"))
    for big, order in ((False, "<"), (True, ">"))
}
# The usual values of Specific Character Set. The others are pydicom's to decode.
_CODECS = {"": "latin-1", "ISO_IR 6": "latin-1", "ISO_IR 100": "latin-1", "ISO_IR 192": "utf-8"}

# Where a value starts and stops, whether its items may have explicit VRs, and those items once walked.
Field = tuple[int, int, bool, "list[Fields] | None"]
Fields = dict[int, Field]


class Overrun(Exception):
    """An element runs past the end of what contains it."""


@dataclass
class Stream:
    """A file's bytes, and how they are encoded."""

    name: str
    data: bytes
    big_endian: bool = False
    character_set: str = ""
    walked: int = 0

    def damaged(self, how: str = "The file is damaged or cut short.") -> InputError:
        return InputError(how, EXPORT_AGAIN, file=self.name)

    def walk(
        self,
        at: int,
        stop: int,
        explicit: bool,
        *,
        until: int = NO_END,
        depth: int = 0,
        delimited: bool = False,
    ) -> tuple[Fields, int]:
        """The elements from `at` to `stop`, the item's delimiter or the tag `until`; and where they end."""
        data = self.data
        fields: Fields = {}
        tag_and_length, vr_and_length, long_length = _LAYOUTS[self.big_endian]
        # Some writers declare explicit VRs and then leave them out.
        explicit = explicit and data[at + 4 : at + 6] in VRS
        while at + 8 <= stop:
            group, element, length = tag_and_length(data, at)
            tag, start, inner = group << 16 | element, at + 8, explicit
            if tag == _ITEM_END and depth:
                return fields, start
            if tag >= until:
                return fields, at
            if group == 0xFFFE or not tag:
                if not depth and data.count(0, at, stop) == stop - at:
                    return fields, stop
                if tag or not length:
                    raise self.damaged()
            if explicit:
                vr, length = vr_and_length(data, at + 4)
                if vr in _LONG_VRS:
                    if at + 12 > stop:
                        raise Overrun
                    (length,), start, inner = long_length(data, start), at + 12, vr != b"UN"
                elif vr not in VRS:
                    raise self.damaged()
            if length == _UNDEFINED:
                opaque = tag == TAGS["PixelData"]
                items, at = self.walk_items(start, stop, inner, depth + 1, delimited=True, opaque=opaque)
                fields[tag] = (start, at, inner, items)
            else:
                at = start + length
                fields[tag] = (start, at, inner, None)
            if len(fields) > limits.ITEM_ELEMENTS.most:
                limits.ITEM_ELEMENTS.check(len(fields), self.name)
        if delimited or (at != stop and (depth or at > stop or data.count(0, at, stop) != stop - at)):
            raise Overrun
        return fields, stop

    def walk_items(
        self, at: int, stop: int, explicit: bool, depth: int, *, delimited: bool = False, opaque: bool = False
    ) -> tuple[list[Fields], int]:
        limits.DICOM_DEPTH.check(depth, self.name)
        items: list[Fields] = []
        while at + 8 <= stop:
            fields, at = self.walk_item(at, stop, explicit, depth, opaque)
            if fields is None:
                return items, at
            items.append(fields)
            self.walked += len(fields) + 1
            if self.walked > limits.DICOM_ELEMENTS.most:
                limits.DICOM_ELEMENTS.check(self.walked, self.name)
        if delimited or at != stop:
            raise Overrun
        return items, at

    def walk_item(
        self, at: int, stop: int, explicit: bool, depth: int, opaque: bool = False
    ) -> tuple[Fields | None, int]:
        """One item, or None at the sequence's delimiter."""
        group, element, length = _LAYOUTS[self.big_endian][0](self.data, at)
        tag, at = group << 16 | element, at + 8
        if tag == _SEQUENCE_END:
            return None, at
        if tag != _ITEM:
            raise self.damaged()
        if length == _UNDEFINED:
            return self.walk(at, stop, explicit, depth=depth, delimited=True)
        if at + length > stop:
            raise Overrun
        return {} if opaque else self.walk(at, at + length, explicit, depth=depth)[0], at + length


class Item:
    """A data set. An absent attribute reads as an empty one."""

    __slots__ = ("fields", "stream")

    def __init__(self, stream: Stream, fields: Fields) -> None:
        self.stream = stream
        self.fields = fields

    def __contains__(self, keyword: str) -> bool:
        return TAGS[keyword] in self.fields

    def span(self, keyword: str) -> tuple[int, int]:
        return self.fields.get(TAGS[keyword], (0, 0))[:2]

    def raw(self, keyword: str) -> bytes:
        start, stop = self.span(keyword)
        return self.stream.data[start:stop].strip(b" \0")

    def text(self, keyword: str) -> str:
        raw, character_set = self.raw(keyword)[:1024], self.stream.character_set
        text = raw.decode(_CODECS[character_set], "replace") if character_set in _CODECS else self._other(raw)
        return "".join(letter if letter.isprintable() else " " for letter in text).strip()

    def _other(self, raw: bytes) -> str:
        from pydicom.charset import convert_encodings, decode_bytes

        try:
            with warnings.catch_warnings(action="ignore"):
                encodings = convert_encodings(self.stream.character_set.split("\\"))
                return decode_bytes(raw, encodings, set(b"^=\\"))
        except (LookupError, ValueError):
            raise self.stream.damaged("Its character set is not one that DICOM defines.") from None

    def numbers(self, keyword: str, count: int | None = None) -> list[float]:
        """A decimal or integer string. With `count`, there must be exactly that many values."""
        raw = self.raw(keyword)
        limits.DICOM_VALUES.check(raw.count(b"\\"), self.stream.name)
        try:
            values = [float(part) for part in raw.split(b"\\")] if raw else []
        except ValueError:
            values = [math.nan]
        if not all(abs(value) < LARGEST for value in values) or count not in (None, len(values)):
            raise self.stream.damaged(f"Its {keyword} is missing or isn't valid.")
        return values

    def number(self, keyword: str) -> float | None:
        return self.numbers(keyword, 1)[0] if self.raw(keyword) else None

    def integer(self, keyword: str) -> int | None:
        value = self.number(keyword)
        return None if value is None else int(value)

    def unsigned(self, keyword: str) -> int:
        start, stop = self.span(keyword)
        raw = self.stream.data[start : min(stop, start + 2)]
        return int.from_bytes(raw, "big" if self.stream.big_endian else "little")

    def items(self, keyword: str) -> Iterator["Item"]:
        start, stop, explicit, walked = self.fields.get(TAGS[keyword], (0, 0, False, None))
        if walked is not None:
            yield from (Item(self.stream, fields) for fields in walked)
            return
        try:
            while start < stop:
                if start + 8 > stop:
                    raise Overrun
                fields, start = self.stream.walk_item(start, stop, explicit, 1)
                if fields is None:
                    return
                yield Item(self.stream, fields)
        except Overrun:
            raise self.stream.damaged() from None

    def first(self, keyword: str) -> "Item":
        return next(self.items(keyword), Item(self.stream, {}))

    def references(self, keyword: str) -> tuple[str, ...]:
        return tuple(filter(None, (item.text("ReferencedSOPInstanceUID") for item in self.items(keyword))))
