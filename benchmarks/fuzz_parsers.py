"""Fuzzes a parser with atheris, under a memory cap. Anything raised but a Foredose error is a finding.

    python -m benchmarks.fuzz_parsers dvh-text --seconds 600
    python -m benchmarks.fuzz_parsers contours --seconds 600
    python -m benchmarks.fuzz_parsers dose-plan-zip --seconds 600

It needs `pip install atheris`. It exits non-zero on a finding, and says where it saved the input.
"""

import argparse
import os
import random
import re
import resource
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

with atheris.instrument_imports(include=["app.formats"], enable_loader_override=False):
    from app.errors import ForedoseError
    from app.formats.cases.intake import find_cases
    from app.formats.dicom.files import is_dicom
    from app.formats.dvh_exports.reading import read_dvh_text
    from app.formats.names import standard_name
    from app.formats.sources import Source

MEMORY_MB = 1000
SECONDS_PER_INPUT = 10
ODD_NUMBERS = b"0 -1 1 0.06 7 100 99999 1e11 1e-11 1e308 -1e308 1e-320 nan inf . 1,5 1.000".split()


def read_text(data):
    source = Source.from_bytes("export.txt", data)
    find_cases([source])
    with suppress(ForedoseError):
        for curve in read_dvh_text(source).curves:
            assert 0 <= curve.dvh.covered_fraction <= 1
            assert curve.dvh.mean_gy >= 0


def read_dicom(data):
    for case in find_cases([Source.from_bytes("object.dcm", data)]).cases:
        with suppress(ForedoseError):
            case.check()
            case.transform("1.2.3.101", "1.2.3.100")
            for dose in case.doses:
                list(dose.stored_dvhs())
                dose.grid()
            for structure_set in case.structure_sets:
                for name in structure_set.names:
                    standard_name(name)
                    with suppress(ForedoseError):
                        assert structure_set.structure(name).volume_cc >= 0


def mutate(data, most_bytes, seed):
    """Random bytes seldom make a valid number or line, so half of the changes are to one of those."""
    chance = random.Random(seed)
    numbers = list(re.finditer(rb"-?\d[\d.,]*", data))
    if chance.random() < 0.5 or not numbers:
        return atheris.Mutate(data, most_bytes)
    if chance.random() < 0.3 and not is_dicom(data):
        lines = data.split(b"\n")
        start, count = chance.randrange(len(lines)), chance.choice([1, 2, 20])
        lines[start : start + count] = chance.choice(
            [[], lines[start : start + count] * 2, [chance.choice(lines)]]
        )
        return b"\n".join(lines)[:most_bytes]
    old, new = chance.choice(numbers), chance.choice(ODD_NUMBERS)
    if is_dicom(data):
        # Every element keeps its length.
        new = new.rjust(len(old[0]))[: len(old[0])]
    everywhere = chance.random() < 0.2
    return (data.replace(old[0], new) if everywhere else data[: old.start()] + new + data[old.end() :])[
        :most_bytes
    ]


def text_seeds():
    from tests.support import dvh_samples as samples

    texts = [
        samples.eclipse(),
        samples.eclipse(("Relative dose [%]", "Structure Volume [cm³]")),
        samples.eclipse(("Dose [Gy]", "dVolume / dDose [cm³ / Gy]")),
        samples.raystation(outside_pct=10),
        samples.monaco(),
        samples.tomotherapy(),
        samples.table(),
        samples.table("Structure,Dose [cGy],Volume [cc]", lambda d: f"A,{100 * d},{samples.volume_pct(d)}"),
    ]
    return [text.encode() for text in texts]


def _encodings(*datasets):
    from pydicom import uid

    from tests.support.dicom_samples import encoded

    syntaxes = (None, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian)
    return [
        encoded(dataset, syntax, delimited=delimited)
        for dataset in datasets
        for syntax in syntaxes
        for delimited in (False, True)
    ]


def contour_seeds():
    from tests.support.dicom_samples import box, structure_set

    rois = [
        ("PTV_1", box() + box(4.12345, (-2.00001, 0.00001))),
        ("Blase ü", box(3.5, [0])),
        ("", [("POINT", [(0, 0, 0)])]),
    ]
    return _encodings(structure_set(rois, SpecificCharacterSet="ISO_IR 101"))


def other_seeds():
    import numpy as np

    from tests.support.dicom_samples import FRAME, dose, plan, registration, structure_set, zipped

    objects = (dose(offsets_mm=(0, 5)), plan(), registration(FRAME, "1.2.3.101", np.eye(4)))
    return [*_encodings(*objects), zipped({"a/RS.dcm": structure_set(), "b.zip": zipped({"RP": plan()})})]


TARGETS = {
    "dvh-text": (read_text, text_seeds),
    "contours": (read_dicom, contour_seeds),
    "dose-plan-zip": (read_dicom, other_seeds),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    read, seeds = TARGETS[options.target]
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{options.target}-"))
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        (folder / "corpus" / str(number)).write_bytes(seed)
    warnings.simplefilter("ignore", UserWarning)
    # Overflow and invalid arithmetic mean that a bad number got past the checks.
    warnings.simplefilter("error", RuntimeWarning)
    # Address space is more than what is resident, and this cap stops an allocation before it is made.
    resource.setrlimit(resource.RLIMIT_AS, (3 * MEMORY_MB * 2**20,) * 2)
    flags = {
        "max_total_time": options.seconds,
        "rss_limit_mb": MEMORY_MB,
        "timeout": SECONDS_PER_INPUT,
        "max_len": 16384,
        "artifact_prefix": f"{folder}/",
    }
    words = [sys.argv[0], str(folder / "corpus"), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(words, read, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
