"""Fuzzes a file reader with atheris, under a memory cap. An error not of Foredose's own is a finding.

    python -m benchmarks.fuzz_parsers dvh-text --seconds 600
    python -m benchmarks.fuzz_parsers model --also liver-model.json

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
from functools import partial
from pathlib import Path

import atheris

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

READING = ["app.formats", "app.toolkit.models", "app.toolkit.protocols", "app.tools.compare.reading"]
with atheris.instrument_imports(include=READING, enable_loader_override=False):
    from app.errors import ForedoseError
    from app.formats.alias_files import read_aliases
    from app.formats.cases.intake import find_cases
    from app.formats.dicom.files import is_dicom
    from app.formats.dvh_exports.reading import read_dvh_text
    from app.formats.names import standard_name
    from app.formats.sources import Source
    from app.toolkit.contract.inputs import validate
    from app.toolkit.models import cohort_rows
    from app.toolkit.models.model_file import load_model
    from app.toolkit.protocols.protocol import Protocol
    from app.toolkit.protocols.table import protocol_csv, read_protocol
    from app.tools import load_tools
    from app.tools.compare.reading import table_rows
    from app.tools.compare.reading.lkb_rows import read_outcomes
    from app.tools.compare.schemas import Columns
    from benchmarks import fuzz_seeds as seeds
    from tests.support.dicom_samples import zipped

TOOLS = load_tools()
MEMORY_MB = 1000
SECONDS_PER_INPUT = 10
ODD_NUMBERS = b"0 -1 1 0.06 7 100 99999 1e11 1e-11 1e308 -1e308 1e-320 nan inf . 1,5 1.000 null []".split()


def read_dvhs(source):
    find_cases([source])
    for curve in read_dvh_text(source).curves:
        assert 0 <= curve.dvh.covered_fraction <= 1
        assert curve.dvh.covered_mean_gy >= 0


def read_cohort(tool, source):
    trainer = TOOLS[tool].trainer
    cohort_rows.table_entries(trainer, cohort_rows.open_table(trainer, source))


def read_nomogram(source):
    form = TOOLS["seeds"].model.manual_entry
    typed = {"name": "Ours", "prescription_gy": 160, "table": source.read().decode(errors="replace")}
    form.build(validate(form.inputs, typed))


def read_pairs(source):
    table_rows.table_rows(source, table_rows.open_table(source, Columns()), Columns())


def read_goals(source):
    protocol_csv(validate(Protocol, {"name": "Ours", **read_protocol(source)}))


TABLE_READERS = {
    "spacer": partial(read_cohort, "spacer"),
    "seeds": partial(read_cohort, "seeds"),
    "nomogram": read_nomogram,
    "pairs": read_pairs,
    "outcomes": partial(read_outcomes, endpoint="complication"),
    "aliases": read_aliases,
    "protocol": read_goals,
    "dvh": read_dvhs,
}
OTHER_PARTS = seeds.workbook_parts("a")


def read_table(data):
    """The first byte chooses the reader."""
    if data:
        reader = list(seeds.TABLES)[data[0] % len(seeds.TABLES)]
        name = "table.xlsx" if data[1:3] == b"PK" else "table.csv"
        TABLE_READERS[reader](Source.from_bytes(name, data[1:]))


def read_workbook(data):
    """The XML is changed and then packed, since a changed zip seldom gets past its checksums."""
    parts = dict(zip(seeds.FUZZED_PARTS, data[1:].split(b"\0"), strict=False))
    read_table(data[:1] + zipped(OTHER_PARTS | parts))


def read_model(data):
    load_model(data, [tool.model for tool in TOOLS.values() if tool.model]).to_bytes()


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


TARGETS = {
    "dvh-text": (lambda data: read_dvhs(Source.from_bytes("export.txt", data)), seeds.dvh_exports),
    "table": (read_table, seeds.tables),
    "workbook": (read_workbook, seeds.workbooks),
    "protocol": (lambda data: read_goals(Source.from_bytes("protocol.txt", data)), seeds.protocols),
    "model": (read_model, seeds.models),
    "contours": (read_dicom, seeds.contours),
    "dose-plan-zip": (read_dicom, seeds.other_dicom),
}


def read_or_refuse(read, data):
    with suppress(ForedoseError):
        read(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--also", type=Path, nargs="+", default=[], help="more files to start from")
    options = parser.parse_args()
    read, valid = TARGETS[options.target]
    corpus = [*valid(), *(path.read_bytes() for path in options.also)]
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{options.target}-"))
    (folder / "corpus").mkdir()
    for number, seed in enumerate(corpus):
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
        "max_len": max(16384, 2 * max(map(len, corpus))),
        "artifact_prefix": f"{folder}/",
    }
    words = [sys.argv[0], str(folder / "corpus"), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(words, partial(read_or_refuse, read), custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
