from datetime import date
from typing import Annotated, Literal

import pytest
import typer
from typer.testing import CliRunner

from app.errors import InputError
from app.toolkit.commands.batch import Paths
from app.toolkit.commands.help import Command
from app.toolkit.commands.options import Options, with_options
from app.toolkit.contract.inputs import Inputs, entry


class Asked(Inputs):
    volume_cc: float = entry("Volume", unit="cc", hint="As D95%[bold].", gt=0)
    variant: Literal[1, 2] = entry("Variant", 2)
    grade: Literal["A", "B"] | None = entry("Grade", None)
    targets: tuple[str, ...] | None = entry("Targets", None)
    present: bool | None = entry("Present", None)
    day: date | None = entry("Day", None)


class Shared(Inputs):
    variant: Literal[1, 2] = entry("Variant", 1)
    hidden: int = entry("Hidden", 7)


def run(*words):
    app, taken = typer.Typer(rich_markup_mode=None), []

    @app.command()
    @with_options
    def command(
        asked: Annotated[Asked, Options(flags={"targets": ("--target",)})],
        shared: Annotated[Shared, Options(without={"hidden"})],
        plain: int = 3,
    ):
        taken.extend((asked, shared, plain))

    return taken, CliRunner().invoke(app, words, catch_exceptions=False).output


def test_what_is_not_given_takes_each_classs_own_default():
    assert run("--volume-cc", "42,5")[0] == [Asked(volume_cc=42.5), Shared(), 3]


def test_each_kind_of_field_has_its_option():
    words = (
        "--volume-cc 4 --variant 1 --grade b --target X --target Y --no-present --day 2027-03-31 --plain 5"
    )
    asked = Asked(volume_cc=4, variant=1, grade="B", targets=("X", "Y"), present=False, day=date(2027, 3, 31))
    assert run(*words.split())[0] == [asked, Shared(variant=1), 5]


def test_a_mistake_gets_the_pages_message():
    with pytest.raises(InputError, match="Volume must be more than 0 cc"):
        run("--volume-cc", "0")


def test_the_help_has_each_fields_title_unit_and_hint():
    shown = " ".join(run("--help")[1].split())
    assert "Volume, in cc. As D95%[bold]. Required." in shown
    assert "--hidden" not in shown


class Worded(Inputs):
    seed: int = entry("Random seed", 0)
    limit_pct: float = entry("Limit", 3.0, unit="%", hint="Left empty, the clinic's.")
    method: Literal["auto", "refit"] = entry("Method", "auto", labels={"auto": "By size", "refit": "Refit"})


def test_the_help_is_in_words():
    app = typer.Typer(rich_markup_mode=None)

    @app.command(cls=Command)
    @with_options
    def command(
        paths: Paths,
        worded: Worded,
        port: Annotated[int, typer.Option(min=0, metavar="N", help="Port.")] = 80,
    ):
        pass

    shown = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    assert shown.startswith("Usage: command [OPTIONS] PATH... Arguments: PATH Patients' files")
    assert "--seed NUMBER Random seed. Default: 0. --limit-pct" in shown
    assert "Limit, in %. If omitted, the clinic's. Default: 3. " in shown
    assert "--method auto|refit Method. auto = By size. Default: auto." in shown
    assert "--port N Port. Default: 80. --" in shown
