"""The entry point. It imports only the command that was asked for, and turns errors into messages."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

from app import __version__
from app.errors import ForedoseError
from app.tools import TOOL_NAMES

# Each is a function or a Typer application.
COMMANDS = {
    **{name: f"app.tools.{name}.commands:app" for name in TOOL_NAMES},
    "dvh": "app.cli.dvh:dvh",
    "serve": "app.cli.serve:serve",
    "demo": "app.cli.demo:demo",
    "simulate": "app.cli.simulate:simulate",
    "users": "app.cli.users:app",
    "worker": "app.cli.worker:worker",
    "listen": "app.cli.listen:listen",
    "backup": "app.cli.backup:backup",
    "restore": "app.cli.backup:restore",
    "verify": "app.cli.backup:verify",
    "commission": "app.cli.commission:commission",
}


def _tune_process() -> None:
    # The arrays are small and batches use a process a core, so BLAS threads would only contend.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # A pydantic plugin would see every patient's values, and looking for one takes 10 ms.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Collecting garbage among the modules, as they load and again at exit, was a third of a short command.
    gc.disable()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        print(f"foredose {__version__}")
        return
    _tune_process()
    import typer

    from app.toolkit.commands.help import Command, Group

    # A pretty traceback would print local variables, which hold patients' names.
    app = typer.Typer(
        cls=Group,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(help="Radiotherapy decision support. Not a certified medical device.")(lambda: None)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module, _, attribute = COMMANDS[name].partition(":")
        command = getattr(import_module(module), attribute)
        if isinstance(command, typer.Typer):
            for each in command.registered_commands:
                each.cls = Command
            app.add_typer(command, name=name, cls=Group, no_args_is_help=True)
        else:
            app.command(name, cls=Command)(command)
    gc.freeze()
    gc.enable()
    try:
        app(arguments, prog_name="foredose")
    except (ForedoseError, OSError) as error:
        _fail(error)
    except Exception as error:
        from app.clinic.storage.outages import outage_of

        if outage := outage_of(error):
            _fail(outage)
        raise


def _fail(error: Exception) -> NoReturn:
    from app.toolkit.commands.terminal import say

    say(f"Error: {error}")
    sys.exit(1)
