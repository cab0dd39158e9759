"""`foredose commission`."""

from pathlib import Path
from typing import Annotated

import typer

from app.toolkit.commands.terminal import json_line, say


def commission(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.pdf", dir_okay=False, help="Write the report to sign.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the run as one JSON object.")] = False,
) -> None:
    """Check this installation against phantoms and the papers' values. Any miss exits non-zero."""
    from app.web.commissioning import report, running

    run = running.commission()
    print(json_line(run.as_json()) if as_json else report.as_text(run))
    if out:
        out.write_bytes(report.pdf(run, "Run from the command line."))
    say(f"Wrote {out}." if out else "Give --out FILE.pdf for the report to sign.")
    if run.misses:
        raise typer.Exit(1)
