"""`foredose simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from app.errors import InputError
from app.toolkit.display.numbers import counted
from app.tools import TOOL_NAMES, tool_module


def simulate(
    tool: Annotated[
        str, typer.Argument(metavar="TOOL", help=f"One of: {', '.join(TOOL_NAMES)}. Default: liver.")
    ] = "liver",
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty folder.")] = Path("simulated"),
    count: Annotated[
        int | None,
        typer.Option(
            "--patients",
            "--count",
            metavar="NUMBER",
            min=1,
            max=100_000,
            help="As in the paper if not given.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="NUMBER", min=0, help="The same seed gives the same files.")
    ] = 0,
) -> None:
    """Write a cohort of simulated patients for a tool. They are no evidence of clinical accuracy."""
    if tool not in TOOL_NAMES:
        raise InputError("There is no simulator for that.", f"Name one of: {', '.join(TOOL_NAMES)}.")
    if out.exists() and any(out.iterdir()):
        raise InputError("The folder is not empty.", "Give a new one with --out.", file=str(out))
    out.mkdir(parents=True, exist_ok=True)
    simulator = tool_module(tool, "simulate")
    count = count or simulator.PAPER_PATIENTS
    simulator.write_samples(out, count, seed)
    print(f"Wrote {counted(count, 'simulated patient')} to {out}")
