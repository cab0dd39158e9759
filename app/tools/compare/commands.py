"""`foredose compare`: a table of paired values, pairs of plans, or plans with outcomes."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.errors import InputError
from app.formats.cases.intake import find_cases
from app.formats.limits import TABLE_BYTES
from app.formats.sources import Source
from app.toolkit.commands.batch import Json, SamePatient
from app.toolkit.commands.options import Options, with_options
from app.toolkit.commands.running import printable, read_cases, run_study
from app.toolkit.commands.terminal import json_line, readable, say
from app.toolkit.contract.inputs import Inputs, validate
from app.toolkit.display.presentation import Presentation, Section, Table
from app.tools.compare.display.detail import detail_sections
from app.tools.compare.display.result import summary
from app.tools.compare.lkb_schemas import LkbModel, LkbOptions, LkbRequest
from app.tools.compare.lkb_service import LKB
from app.tools.compare.method.resampling import resample
from app.tools.compare.reading.lkb_rows import lkb_study, patient_dvh, read_outcomes
from app.tools.compare.reading.plan_rows import combine, patient_rows, quantities_of
from app.tools.compare.reading.table_rows import open_table, table_rows
from app.tools.compare.schemas import (
    Columns,
    Comparison,
    ComparisonResult,
    Methods,
    PairedRows,
    PlanOptions,
    Settings,
)
from app.tools.compare.service import COMPARISON, split

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"}
_FLAGS = {"structures": ("--structure",), "metrics": ("--metric",), "margins": ("--margin",)}

Paths = Annotated[
    list[Path],
    typer.Argument(
        help="A table (- for standard input), or plans as files, folders or zips.", metavar="PATH"
    ),
]
Detail = Annotated[bool, typer.Option("--detail", help="Add the paper's bootstrap for each comparison.")]
Csv = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results to a new CSV file.")]
Yes = Annotated[bool, typer.Option("--yes", help="Accept the proposed pairing of plans as A and B.")]
Outcomes = Annotated[
    Path | None,
    typer.Option(
        metavar="TABLE",
        help="A table of patients' outcomes, to fit NTCP or TCP to the DVHs of --structure.",
    ),
]


@with_options
def app(
    paths: Paths,
    methods: Methods,
    settings: Annotated[Settings, Options(without=("name", "detail_group"), flags=_FLAGS)],
    columns: Columns,
    plans: Annotated[PlanOptions, Options(flags=_FLAGS, names_structures=True)],
    model: LkbModel,
    treated: LkbOptions,
    outcomes: Outcomes = None,
    yes: Yes = False,
    same_patient: SamePatient = False,
    detail: Detail = False,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Compare two dose algorithms or planning methods, or fit NTCP or TCP parameters to outcomes."""
    if csv and csv.exists():
        raise InputError(f"{csv.name} already exists.", "Give --csv another name, or remove it.")
    given = {name for each in (settings, columns, plans, model, treated) for name in each.model_fields_set}
    switches = {"yes": yes, "detail": detail, "same_patient": same_patient}
    given |= {name for name, is_on in switches.items() if is_on}
    if outcomes:
        _refuse(given - {"structures", "same_patient"}, "a dose-response fit", LkbRequest)
        if len(plans.structures) != 1:
            raise InputError("A dose-response fit is for one structure.", "Name it with --structure.")
        values = dict(model) | dict(treated) | {"structure": plans.structures[0], "seed": settings.seed}
        complete = _fit(paths, outcomes, validate(LkbRequest, values), same_patient, csv, as_json)
    else:
        if source := _as_table(paths):
            _refuse(given - {"detail"}, "a table", Settings, Columns)
            rows, complete = table_rows(source, open_table(source, columns), columns), True
        else:
            _refuse(given - set(switches), "pairs of plans", Settings, PlanOptions)
            rows, complete = _plan_rows(
                paths, plans, same_patient, confirmed=yes or bool(methods.a or methods.b)
            )
        _compare(validate(Comparison, dict(rows) | dict(settings)), detail, csv, as_json)
    if not complete:
        raise typer.Exit(1)


def _refuse(given: set[str], what: str, *applying: type[Inputs]) -> None:
    """Raise for an option that is a field of none of the inputs that apply."""
    for name in sorted(given.difference(*(schema.model_fields for schema in applying))):
        (flag,) = _FLAGS.get(name, [f"--{name.replace('_', '-')}"])
        raise InputError(f"{flag} doesn't apply to {what}.", "Leave it out.")


def _as_table(paths: list[Path]) -> Source | None:
    first, suffix = paths[0], paths[0].suffix.lower()
    if len(paths) > 1 or first.is_dir() or suffix == ".zip":
        return None
    if str(first) == "-":
        return Source.from_bytes("Standard input", sys.stdin.buffer.read(TABLE_BYTES.most + 1))
    # A text file may be a DVH export, which only its content tells.
    return Source.from_path(first) if suffix in _TABLE_SUFFIXES or find_cases(paths).skipped else None


def _plan_rows(
    paths: list[Path], options: PlanOptions, same_patient: bool, confirmed: bool
) -> tuple[PairedRows, bool]:
    """The rows, and whether every patient is in them."""
    quantities_of(options)  # a mistyped metric stops before any file is read
    cases = read_cases(paths, partial(patient_rows, options), same_patient)
    rows = combine(options, cases)
    table = Table(
        title="", columns=("Patient's file", "A", "B", ""), rows=tuple(each.pairing for each in cases.values)
    )
    say(readable(Presentation(headline="Pairing", sections=(Section(blocks=(table,)),))))
    if not confirmed:
        cause = "The pairing above is only proposed: the files don't say which method is new."
        raise InputError(cause, "Add --yes if it is right, or name the plans with --a and --b.")
    return rows, not cases.refused


def _compare(study: Comparison, detail: bool, csv: Path | None, as_json: bool) -> None:
    result = run_study(COMPARISON, study, csv).result
    assert isinstance(result, ComparisonResult)
    if not as_json:
        print(readable(summary(study, result), result.warnings))
    for group, values in zip(result.groups, split(study).values(), strict=True):
        if as_json:
            whole = group.model_copy(
                update={"warnings": tuple(dict.fromkeys(result.warnings + group.warnings))}
            )
            more = resample(values, study.seed).model_dump(mode="json") if detail else {}
            print(json_line({**whole.model_dump(mode="json"), "seed": study.seed, **more}))
        elif detail:
            blocks = (block for each in detail_sections(values, group, study) for block in each.blocks)
            sections = (Section(blocks=tuple(blocks)),)
            print(readable(Presentation(headline=group.sentence, sections=sections), heading=group.label))


def _fit(
    paths: list[Path], table: Path, options: LkbRequest, same_patient: bool, csv: Path | None, as_json: bool
) -> bool:
    """Print the fit, and return whether every patient is in it."""
    outcomes = read_outcomes(Source.from_path(table), options.endpoint)
    cases = read_cases(paths, partial(patient_dvh, options, outcomes), same_patient)
    print(printable(run_study(LKB, lkb_study(options, outcomes, cases), csv), as_json))
    return not cases.refused
