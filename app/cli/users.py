"""Managing users from the server's own terminal."""

import sys
from contextlib import closing
from typing import Annotated

import typer

app = typer.Typer(help="Add users, set their passwords and issue API tokens.")


def _password() -> str:
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    return sys.stdin.readline().rstrip("\r\n")


@app.command()
def add(
    name: str,
    role: Annotated[list[str], typer.Option(help="oncologist, planner or admin. Repeat it for several.")],
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from app.cli.installation import installed_clinic
    from app.clinic.accounts import accounts
    from app.clinic.accounts.roles import COMMAND_LINE
    from app.toolkit.contract.inputs import validate

    new = validate(accounts.NewUser, {"name": name, "roles": role, "password": _password()})
    with closing(installed_clinic()) as clinic:
        user = accounts.create(clinic, COMMAND_LINE, new)
    print(f"Added {user.name}: {', '.join(user.roles)}.", file=sys.stderr)


@app.command()
def password(name: str) -> None:
    """Set a user's password, which ends their sign-ins and tokens."""
    from app.cli.installation import installed_clinic
    from app.clinic.accounts import accounts
    from app.clinic.accounts.roles import COMMAND_LINE
    from app.toolkit.contract.inputs import validate

    with closing(installed_clinic()) as clinic:
        with clinic.reading() as session:
            user = accounts.get(session, name)
        values = {"roles": user.roles, "active": user.active, "password": _password()}
        accounts.change(clinic, COMMAND_LINE, name, validate(accounts.UserChange, values))
    print(f"Changed the password of {user.name}.", file=sys.stderr)


@app.command()
def token(name: str, label: Annotated[str, typer.Option(help="What it is for.")] = "Command line") -> None:
    """Print a new API token for a user."""
    from app.cli.installation import installed_clinic
    from app.clinic.accounts import credentials
    from app.clinic.accounts.roles import COMMAND_LINE

    with closing(installed_clinic()) as clinic:
        print(credentials.create_token(clinic, COMMAND_LINE, name, label)[1])
