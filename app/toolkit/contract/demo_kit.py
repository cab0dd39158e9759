"""What each tool brings to the demo."""

import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Example:
    """A record that the demo starts with."""

    analysis: str  # its kind
    values: Mapping[str, Any]  # as the API takes them; a typed one has patient_id and patient_name too
    sample: str | None = None  # the sample that is its case


@dataclass(frozen=True)
class DemoKit:
    tool: str
    # Writes files for users to try into the folder, and returns what each is, by file name. A zip of one
    # patient's DICOM files also becomes a ready case.
    samples: Callable[[Path], Mapping[str, str]]
    examples: Sequence[Example] = ()
    # Where no model is published: writes a cohort's DICOM files, from which the demo trains one.
    cohort: Callable[[Path], object] | None = None
    extraction_options: Mapping[str, Any] = field(default_factory=dict)
    training_options: Mapping[str, Any] = field(default_factory=dict)


def write_files(folder: Path, files: Mapping[str, bytes]) -> Path:
    """Write files by name into a folder, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def write_zip(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    """Write a zip whose members carry a fixed date, so that the same files give the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members:
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
