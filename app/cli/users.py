"""Managing users from the server's own terminal."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from app.cli.installation import installed_clinic
from app.clinic.accounts import accounts, credentials
from app.clinic.accounts.roles import COMMAND_LINE
from app.toolkit.contract.inputs import validate

app = typer.Typer(help="Add users, set their passwords, unlock them and issue API tokens.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that the user signs in with.")]


def _password() -> str:
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    return sys.stdin.readline().rstrip("\r\n")


@app.command()
def add(
    name: Name,
    role: Annotated[
        list[str], typer.Option(metavar="ROLE", help="oncologist, planner or admin. Repeat it for several.")
    ],
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    new = validate(accounts.NewUser, {"name": name, "roles": role, "password": _password()})
    with closing(installed_clinic()) as clinic:
        user = accounts.create(clinic, COMMAND_LINE, new)
    print(f"Added {user.name}: {', '.join(user.roles)}.", file=sys.stderr)


@app.command()
def password(name: Name) -> None:
    """Set a user's password, which ends their sign-ins, tokens and any lockout."""
    with closing(installed_clinic()) as clinic:
        with clinic.reading() as session:
            user = accounts.get(session, name)
        values = {"version": user.version, "password": _password()}
        accounts.change(clinic, COMMAND_LINE, name, validate(accounts.UserChange, values))
    print(f"Changed the password of {user.name}.", file=sys.stderr)


@app.command()
def unlock(name: Name) -> None:
    """Lift a user's lockout after too many wrong passwords."""
    with closing(installed_clinic()) as clinic:
        print(f"{accounts.unlock(clinic, COMMAND_LINE, name).name} can sign in again.", file=sys.stderr)


@app.command()
def token(
    name: Name,
    label: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "Command line",
    expires_in_days: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="By default it never expires.")
    ] = None,
) -> None:
    """Print a new API token for a user."""
    new = validate(credentials.NewToken, {"label": label, "expires_in_days": expires_in_days})
    with closing(installed_clinic()) as clinic:
        print(credentials.create_token(clinic, COMMAND_LINE, name, new.label, new.expires_in_days)[1])
