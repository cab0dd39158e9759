"""Admins manage users."""

from typing import Any

from fastapi import Request, Response

from app.clinic.accounts import accounts, credentials, lockout, orm
from app.clinic.accounts.accounts import NewUser, UserChange
from app.clinic.clinic import Clinic
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.accounts.account import token_json

pages = Router(prefix="/admin/users")
api = Router(prefix="/users", tags=["Users"])


def _show_all(request: Request, clinic: Clinic, form: Form[NewUser]) -> Response:
    with clinic.reading() as session:
        users = accounts.users(session)
        locked = {user.name for user in users if lockout.is_locked(session, user.name)}
    return render(request, "admin/users.html", form.status, users=users, locked=locked, form=form)


def _show_one(request: Request, clinic: Clinic, name: str, form: Form[UserChange] | None = None) -> Response:
    with clinic.reading() as session:
        user = accounts.get(session, name)
        values = {
            "tokens": credentials.tokens(session, user.name),
            "locked": lockout.is_locked(session, user.name),
        }
    form = form or Form(UserChange)
    # A stale page comes back with the user as they are now, so that saving again doesn't undo that unseen.
    if form["version"].text != user.version:
        for field in "roles", "active", "version":
            form.set(field, getattr(user, field))
    return render(request, "admin/user.html", form.status, user=user, form=form, **values)


@pages.get("")
def users_page(request: Request, clinic: TheClinic, _: Admin) -> Response:
    return _show_all(request, clinic, Form(NewUser))


@pages.post("")
def new_user_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(NewUser, posted)
    with form.catching():
        user = accounts.create(clinic, actor, form.parse())
        return redirect("/admin/users", f"{user.name} can now sign in.")
    return _show_all(request, clinic, form)


@pages.get("/{name}")
def user_page(name: str, request: Request, clinic: TheClinic, _: Admin) -> Response:
    return _show_one(request, clinic, name)


@pages.post("/{name}")
def user_form(name: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(UserChange, posted)
    with form.catching():
        user = accounts.change(clinic, actor, name, form.parse())
        return redirect("/admin/users", f"The changes to {user.name} are saved.")
    return _show_one(request, clinic, name, form)


@pages.post("/{name}/unlock")
def unlock_form(name: str, clinic: TheClinic, actor: Admin) -> Response:
    return redirect("/admin/users", f"{accounts.unlock(clinic, actor, name).name} can sign in again.")


def _user_json(user: orm.User) -> dict[str, Any]:
    source = user.identity.link if user.identity else "local"
    return {name: getattr(user, name) for name in ("name", "roles", "active", "version")} | {"source": source}


@api.get("")
def list_users(clinic: TheClinic, _: Admin) -> list[dict[str, Any]]:
    with clinic.reading() as session:
        return [
            _user_json(user)
            | {"locked_out": lockout.is_locked(session, user.name)}
            | {"tokens": [token_json(each) for each in credentials.tokens(session, user.name)]}
            for user in accounts.users(session)
        ]


@api.post("", status_code=201)
def create_a_user(new: NewUser, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return _user_json(accounts.create(clinic, actor, new))


@api.put("/{name}")
def change_a_user(name: str, change: UserChange, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return _user_json(accounts.change(clinic, actor, name, change))


@api.post("/{name}/unlock", status_code=204)
def unlock_a_user(name: str, clinic: TheClinic, actor: Admin) -> None:
    """Lifts a lockout after too many wrong passwords."""
    accounts.unlock(clinic, actor, name)
