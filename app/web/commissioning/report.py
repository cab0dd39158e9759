"""How a run reads: on the page, in the terminal and as the PDF to sign."""

import math
from itertools import groupby

from app.toolkit.commands.terminal import readable
from app.toolkit.commissioning.checks import Check, Run, TrialResult
from app.toolkit.display.presentation import Facts, Presentation, Section, Table, Text

_COLUMNS = ("Check", "Expected", "Obtained", "Tolerance", "Result")
_SCOPE = (
    "Each phantom was written as DICOM RT and read back as an upload is, and each value came from the "
    "functions that compute patients' results. The published models and default limits were used.",
    "This shows that the installation calculates as specified. It is no evidence of clinical accuracy, and "
    "it doesn't cover the clinic's own models, its limits, or what its planning system exports.",
)


def _cells(check: Check) -> tuple[str, ...]:
    # One digit more than the tolerance has, so that a miss is never rounded into a pass.
    decimals = max(0, 1 - math.floor(math.log10(check.tolerance))) if check.tolerance else 0

    def shown(value: float | str | None) -> str:
        return f"{value:z.{decimals}f}" if isinstance(value, float) else value or "nothing"

    tolerance = f"± {shown(check.tolerance)}" if check.tolerance else "exact"
    name = f"{check.name} ({check.unit})" if check.unit else check.name
    return name, shown(check.expected), shown(check.obtained), tolerance, "Pass" if check.passed else "FAIL"


def _table(trial: TrialResult, prefix: str = "") -> Table:
    return Table(
        title=prefix + trial.title, columns=_COLUMNS, rows=tuple(map(_cells, trial.checks)), note=trial.basis
    )


def _parts(run: Run) -> dict[str, list[TrialResult]]:
    return {part: list(trials) for part, trials in groupby(run.trials, lambda trial: trial.part)}


def _summary(run: Run) -> list[Section]:
    rows = []
    for part, trials in _parts(run).items():
        passed = [check.passed for trial in trials for check in trial.checks]
        rows.append((part, str(len(passed)), str(passed.count(False)), "Pass" if all(passed) else "FAIL"))
    counts = Table(title="", columns=("Module", "Checks", "Failed", "Result"), rows=tuple(rows))
    missed = tuple((f"{trial.part}: {trial.title}", *_cells(check)[:-1]) for trial, check in run.misses)
    misses = Table(title="", columns=("Test", *_COLUMNS[:-1]), rows=missed)
    libraries = ", ".join(f"{name} {version}" for name, version in run.libraries.items())
    return [
        *([Section(title="Failed checks", blocks=(misses,))] if missed else []),
        Section(title="Summary", blocks=(counts, Text(paragraphs=_SCOPE))),
        Section(
            title="Installation", blocks=(Facts(items=(*run.installation.items(), ("Libraries", libraries))),)
        ),
    ]


def _details(run: Run, folded: bool) -> list[Section]:
    return [
        Section(title=part, blocks=tuple(map(_table, trials)), folded=folded)
        for part, trials in _parts(run).items()
    ]


def headline(run: Run) -> str:
    if run.misses:
        return f"Failed: {len(run.misses)} of {run.count} checks. Don't use this installation."
    return f"Passed: all {run.count} checks are within tolerance."


def as_text(run: Run) -> str:
    """The verdict comes last, where a terminal stops scrolling."""
    details = Section(blocks=tuple(_table(trial, f"{trial.part}: ") for trial in run.trials))
    whole = Presentation(headline="Commissioning", sections=(details, *_summary(run)))
    return f"{readable(whole)}\n{headline(run)}"


def present(run: Run) -> Presentation:
    sections = (*_summary(run), *_details(run, folded=True))
    return Presentation(
        headline=headline(run), tone="caution" if run.misses else "positive", sections=sections
    )


def pdf(run: Run, origin: str, clinic_name: str = "") -> bytes:
    """A run that failed has no line to sign."""
    from app.ui.rendering.pages import when
    from app.ui.rendering.pdf import Report, pdf_of

    named = {key: run.installation[key] for key in ("Foredose", "Code fingerprint", "Computer")}
    return pdf_of(
        Report(
            title="Commissioning report",
            ledger=True,
            clinic=clinic_name,
            identity=(*named.items(), ("Run", when(run.at))),
            banner="Commissioning failed." if run.misses else "",
            footer=origin,
            presentation=Presentation(headline=headline(run), sections=tuple(_details(run, folded=False))),
            first=tuple(_summary(run)),
            signer="" if run.misses else "Medical physicist",
        )
    )
