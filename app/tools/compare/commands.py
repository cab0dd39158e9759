"""`foredose compare`: a table of paired values, pairs of plans, or plans with outcomes."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Option

from app.errors import ForedoseError, InputError
from app.formats.sources import Source
from app.toolkit.commands.running import Json, printable
from app.toolkit.commands.terminal import json_line, readable, say
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import InvalidFields, validate
from app.toolkit.display.presentation import Presentation, Section, Table
from app.tools.compare.display.provenance import case_left_out
from app.tools.compare.lkb_schemas import LkbSource, LkbStudy
from app.tools.compare.schemas import Columns, LeftOut, PairedRows, PlanOptions, Settings, Study, StudyResult
from app.tools.compare.tool import LKB, STUDY

if TYPE_CHECKING:
    from app.formats.cases.case import Case

T = TypeVar("T")
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"}
_table = partial(Option, rich_help_panel="Tables")
_plans = partial(Option, rich_help_panel="Plans")
_lkb = partial(Option, rich_help_panel="LKB fit")


def app(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="A table (- for standard input), or plans as files, folders or zips.", metavar="PATH…"
        ),
    ],
    a: Annotated[
        str | None, Option("--a", help="The present method: its column, or its plans' label.")
    ] = None,
    b: Annotated[str | None, Option("--b", help="The new method. Percentages are of B.")] = None,
    margin_pct: Annotated[
        float | None, Option(help="The largest mean difference that wouldn't matter.")
    ] = None,
    seed: Annotated[int | None, Option(help="The random seed of the resamples; 1 by default.")] = None,
    detail: Annotated[bool, Option("--detail", help="Add the paper's bootstrap for each group.")] = False,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the results to a new CSV file.")
    ] = None,
    as_json: Json = False,
    patient: Annotated[str | None, _table(metavar="COL", help="The patients' column, or “(none)”.")] = None,
    by: Annotated[
        list[str] | None, _table(metavar="COL", help="A column to group by. Repeat for more.")
    ] = None,
    unit: Annotated[str | None, _table(help="The values' unit, if the table doesn't say.")] = None,
    structure: Annotated[
        list[str] | None, _plans(help="A structure; all by default. Repeat for more.")
    ] = None,
    metric: Annotated[
        list[str] | None, _plans(help="Such as D95%, Rectum:V55Gy, EUD(a=-10) or NTCP.")
    ] = None,
    prescription_gy: Annotated[float | None, _plans(help="Where a plan doesn't state it.")] = None,
    fractions: Annotated[int | None, _plans(help="Where a plan doesn't state them.")] = None,
    yes: Annotated[bool, _plans("--yes", help="Accept the proposed A and B.")] = False,
    same_target: Annotated[
        bool, _plans("--same-target", help="Pair plans that seem to differ in target.")
    ] = False,
    outcomes: Annotated[
        Path | None, _lkb(metavar="TABLE", help="Patients' outcomes: fit --structure.")
    ] = None,
    plan: Annotated[str | None, _lkb(help="The treated plan's label, where there are several.")] = None,
    alpha_beta_gy: Annotated[float | None, _lkb(help="For doses in 2 Gy fractions; 3 by default.")] = None,
    fixed_n: Annotated[float | None, _lkb(help="Hold n at this value.")] = None,
) -> None:
    """Compare two planning methods: differs, equivalent, or too few patients to tell."""
    if csv and csv.exists():
        raise InputError(f"{csv.name} already exists.", "Give --csv another name, or remove it.")
    for_tables = {"patient": patient, "by": by, "unit": unit}
    for_plans = {"metric": metric, "prescription_gy": prescription_gy, "yes": yes, "same_target": same_target}
    for_lkb = {"plan": plan, "alpha_beta_gy": alpha_beta_gy, "fixed_n": fixed_n}
    if outcomes:
        _refuse("an LKB fit", a=a, b=b, margin_pct=margin_pct, detail=detail, **for_tables, **for_plans)
        if len(structure or ()) != 1:
            raise InputError("An LKB fit is for one organ.", "Name it with --structure.")
        values = {"structure": structure and structure[0], "fractions": fractions, "seed": seed, **for_lkb}
        return _fit(paths, outcomes, validate(LkbSource, values), csv, as_json)

    settings, complete = validate(Settings, {"margin_pct": margin_pct, "seed": seed}), True
    if source := _as_table(paths):
        from app.tools.compare.reading.table_rows import open_table, table_rows

        _refuse("a table", structure=structure, fractions=fractions, **for_plans, **for_lkb)
        columns = validate(Columns, {"a": a, "b": b, **for_tables})
        rows = table_rows(source, open_table(source, columns), columns)
    else:
        _refuse("pairs of plans", **for_tables, **for_lkb)
        values = {
            "structures": structure,
            "metrics": metric,
            "fractions": fractions,
            "same_target": same_target,
        }
        options = validate(PlanOptions, {"a": a, "b": b, "prescription_gy": prescription_gy, **values})
        rows, complete = _plan_rows(paths, options, confirmed=yes or bool(a or b))
    _report(validate(Study, dict(rows) | dict(settings)), detail, csv, as_json)
    if not complete:
        raise typer.Exit(1)
    return None


def _refuse(what: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} doesn't apply to {what}.", "Leave it out.")


def _as_table(paths: list[Path]) -> Source | None:
    first = paths[0]
    if len(paths) > 1 or first.is_dir():
        return None
    if str(first) == "-":
        from app.formats.limits import TABLE_BYTES

        return Source.from_bytes("Standard input", sys.stdin.buffer.read(TABLE_BYTES.most + 1))
    if first.suffix.lower() not in _TABLE_SUFFIXES:
        from app.formats.cases.intake import find_cases

        # A text file may be a DVH export, which only its content tells.
        if not find_cases(paths).skipped or first.suffix.lower() == ".zip":
            return None
    return Source.from_path(first)


def _each_case(paths: list[Path], work: Callable[["Case"], T]) -> tuple[list[T], list[LeftOut]]:
    from app.formats.cases.intake import find_cases
    from app.toolkit.commands.batch import map_cases

    intake = find_cases(paths)
    if not intake.cases:
        raise InvalidFields(intake.errors)
    done, refused = [], [LeftOut(where="A file", why=str(error)[:2000]) for error in intake.errors]
    for case, outcome in map_cases(work, intake.cases):
        if isinstance(outcome, ForedoseError):
            refused.append(case_left_out(case, outcome))
        else:
            done.append(outcome)
    return done, refused


def _plan_rows(paths: list[Path], options: PlanOptions, confirmed: bool) -> tuple[PairedRows, bool]:
    """The rows, and whether every patient is in them."""
    from app.tools.compare.reading.plan_rows import combine, patient_rows, quantities_of

    quantities_of(options)  # a mistyped metric stops before any file is read
    patients, refused = _each_case(paths, partial(patient_rows, options, {}))
    rows = combine(options, patients, refused)
    listed = tuple((each.origins[0].name, *each.labels, each.compared) for each in patients)
    table = Table(title="", columns=("Patient of", "A", "B", ""), rows=listed)
    say(readable(Presentation(headline="Pairing", sections=(Section(blocks=(table,)),))))
    if not confirmed:
        remedy = "Add --yes if it is right, or name the plans with --a and --b."
        raise InputError(
            "The pairing above is only proposed: the files don't say which method is new.", remedy
        )
    return rows, not refused


def _finish(left_out: tuple[LeftOut, ...], csv: Path | None, export: Callable[[], bytes]) -> None:
    for each in left_out:
        say(f"Left out: {each.where}. {each.why}")
    if csv:
        with csv.open("xb") as file:
            file.write(export())


def _report(study: Study, detail: bool, csv: Path | None, as_json: bool) -> None:
    from app.tools.compare.display.exports import results_csv
    from app.tools.compare.method.groups import split
    from app.tools.compare.method.resampling import resample

    result = STUDY.evaluate(study, Context())[1].result
    assert isinstance(result, StudyResult)
    _finish(study.left_out, csv, partial(results_csv, study, result))
    arrays = split(study) if detail else []
    if not as_json:
        from app.tools.compare.display.detail import detail_sections
        from app.tools.compare.display.result import summary

        print(readable(summary(study, result), result.warnings))
        for group, values in zip(result.groups, arrays, strict=False):
            shown = Presentation(
                headline=group.sentence, sections=tuple(detail_sections(values, group, study))
            )
            print(readable(shown, heading=group.label))
        return
    for index, group in enumerate(result.groups):
        whole = group.model_copy(
            update={"warnings": tuple(dict.fromkeys((*result.warnings, *group.warnings)))}
        )
        more: Mapping[str, Any] = (
            resample(arrays[index], study.seed).model_dump(mode="json") if detail else {}
        )
        print(json_line({**whole.model_dump(mode="json"), "seed": study.seed, **more}))


def _fit(paths: list[Path], table: Path, options: LkbSource, csv: Path | None, as_json: bool) -> None:
    from app.tools.compare.reading.lkb_rows import lkb_values, patient_dvh, read_outcomes

    outcomes = read_outcomes(Source.from_path(table))
    patients, refused = _each_case(paths, partial(patient_dvh, options, outcomes, {}))
    study = validate(LkbStudy, options.settings() | lkb_values(outcomes, patients, refused))
    answer = LKB.evaluate(study, Context())[1]
    _finish(study.left_out, csv, lambda: answer.files()["parameters.csv"])
    print(printable(answer, as_json))
    if refused:
        raise typer.Exit(1)
