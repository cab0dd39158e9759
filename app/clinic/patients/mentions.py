"""Recognising a patient in free text, such as a file's path, a table's cell or a note."""

import html
import io
import re
import zipfile
from collections.abc import Iterable, Iterator

from app.clinic.patients.terms import unaccented, words_of
from app.formats.patient import Patient, identifying, patient_key
from app.formats.text import decode
from app.formats.unpacking import is_zip

_START, _END = r"(?<![^\W_])", r"(?![^\W_])"  # as \b, but an underscore separates words


def is_distinctive(key: str) -> bool:
    """Whether an ID is unlikely to stand in a text by chance, as "12" does in "Row 12"."""
    if key.isdecimal():
        return len(key) >= 5
    return len(key) >= (4 if re.search(r"\d", key) else 10)


def _id_pattern(key: str) -> str:
    exact = re.escape(key)
    if is_distinctive(key):
        return rf"{_START}(?<!\d\.){exact}{_END}"  # not within a decimal or a UID
    as_folder_or_file = rf"(?<![^\s/\\]){exact}(?:[/\\]\S*[a-z]|\.[a-z]{{3,4}}\b)"
    return rf"^{exact}$|{as_folder_or_file}|\bpatient (?:id )?{exact}(?![\w-])"


def _name_pattern(name: str) -> str:
    """Its words side by side, with the family name first or last."""
    words = words_of(name)
    orders = (words, [*words[1:], words[0]], [words[-1], *words[:-1]])
    return "|".join(_START + r"[\W_]{1,3}".join(order) + _END for order in orders)


class Mentions:
    """A test of whether a text names one patient, by ID or full name, or refers to their files.

    `other_keys` are other patients' IDs that contain this one, as "RT-17-2" contains "RT-17".
    `references` are their cases' IDs and their files' hashes.
    """

    def __init__(
        self, key: str, other_keys: Iterable[str], names: Iterable[str], references: Iterable[str]
    ) -> None:
        longest_first = sorted(other_keys, key=len, reverse=True)
        self._others = re.compile("|".join(_START + re.escape(each) + _END for each in longest_first) or "$^")
        self._id = re.compile("|".join([_id_pattern(key), *references]))
        self._names = [re.compile(_name_pattern(name)) for name in names if len(words_of(name)) > 1]

    def __call__(self, text: str) -> bool:
        if self._id.search(self._others.sub(" ", patient_key(text))):
            return True
        return any(name.search(unaccented(text)) for name in self._names)


def strings_in(value: object) -> Iterator[str]:
    """Every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def table_text(content: bytes) -> set[str]:
    """Every line and cell of a CSV file or workbook, with its preamble, hidden sheets and comments."""
    if not is_zip(content):
        lines = decode(content).splitlines()
        return {*lines, *(cell.strip(' "=') for line in lines for cell in re.split(r"[,;|\t]", line))}
    with zipfile.ZipFile(io.BytesIO(content)) as workbook:
        xml = "".join(workbook.read(part).decode(errors="replace") for part in workbook.namelist())
    return set(map(html.unescape, re.findall(r">([^<]+)<", xml)))


def may_identify(text: str, patients: Iterable[Patient]) -> bool:
    """Whether a text holds an ID, a birth date or any word of a name, however it is punctuated."""
    words = words_of(text)
    for patient in patients:
        for parts in filter(None, (words_of(patient.id), words_of(patient.birth_date))):
            run_together = "".join(parts)
            if f" {' '.join(parts)} " in f" {' '.join(words)} ":
                return True
            if is_distinctive(run_together) and run_together in "".join(words):
                return True
        if any(len(word) > 2 and identifying(word) and word in words for word in words_of(patient.name)):
            return True
    return False
