"""Admins manage users."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.clinic.accounts import accounts, credentials, orm
from app.clinic.accounts.accounts import NewUser, UserChange
from app.clinic.clinic import Clinic
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.web.accounts.account import token_json

pages = APIRouter(prefix="/admin/users")
api = APIRouter(prefix="/users", tags=["Users"])


def _show_all(request: Request, clinic: Clinic, form: Form[NewUser]) -> Response:
    with clinic.reading() as session:
        return render(request, "admin/users.html", form.status, users=accounts.users(session), form=form)


def _show_one(request: Request, clinic: Clinic, name: str, form: Form[UserChange] | None = None) -> Response:
    with clinic.reading() as session:
        user = accounts.get(session, name)
        tokens = credentials.tokens(session, user.name)
    form = form or Form(UserChange, {"roles": user.roles, "active": user.active})
    return render(request, "admin/user.html", form.status, user=user, tokens=tokens, form=form)


@pages.get("")
def users_page(request: Request, clinic: TheClinic, _: Admin) -> Response:
    return _show_all(request, clinic, Form(NewUser))


@pages.post("")
def new_user_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(NewUser, posted)
    with form.catching():
        return redirect(
            "/admin/users", f"{accounts.create(clinic, actor, form.parse()).name} can now sign in."
        )
    return _show_all(request, clinic, form)


@pages.get("/{name}")
def user_page(name: str, request: Request, clinic: TheClinic, _: Admin) -> Response:
    return _show_one(request, clinic, name)


@pages.post("/{name}")
def user_form(name: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(UserChange, posted)
    with form.catching():
        return redirect(
            "/admin/users", f"{accounts.change(clinic, actor, name, form.parse()).name} is changed."
        )
    return _show_one(request, clinic, name, form)


def _user_json(user: orm.User) -> dict[str, Any]:
    return {"name": user.name, "roles": user.roles, "active": user.active}


@api.get("")
def list_users(clinic: TheClinic, _: Admin) -> list[dict[str, Any]]:
    with clinic.reading() as session:
        return [
            _user_json(user)
            | {"tokens": [token_json(each) for each in credentials.tokens(session, user.name)]}
            for user in accounts.users(session)
        ]


@api.post("", status_code=201)
def create_a_user(new: NewUser, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return _user_json(accounts.create(clinic, actor, new))


@api.put("/{name}")
def change_a_user(name: str, change: UserChange, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return _user_json(accounts.change(clinic, actor, name, change))
