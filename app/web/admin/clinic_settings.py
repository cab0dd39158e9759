"""Admins set the clinic's limits and goals, and look after its structure names."""

from typing import Annotated, Any

from fastapi import Body, Request, Response, UploadFile

from app.clinic import policies
from app.clinic.cases import aliases
from app.clinic.cases.aliases import NewAlias
from app.clinic.clinic import Clinic
from app.formats.alias_files import read_aliases, write_aliases
from app.toolkit.contract.inputs import validate
from app.ui.access import Admin, Posted, TheClinic
from app.ui.analysis.record_facts import labelled
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import download, redirect, render
from app.ui.routing import Router

pages = Router(prefix="/admin")
api = Router(tags=["Settings"])


def _show(
    request: Request,
    clinic: Clinic,
    scope: str,
    form: Form[Any] | None = None,
    alias: Form[NewAlias] | None = None,
) -> Response:
    with clinic.reading() as session:
        current = policies.in_force(clinic, session, scope)
        history = [
            (each, labelled(type(current.values), each.values)) for each in policies.history(session, scope)
        ]
        values = {"version": current.number, "history": history, "aliases": aliases.known(session)}
    form = form or Form(type(current.values), current.values.model_dump(mode="json"))
    scopes = {
        name: clinic.tools[name].title if name in clinic.tools else "Clinic"
        for name in policies.schemas(clinic)
    }
    alias = alias or Form(NewAlias, prefix="alias-")
    values |= {"scope": scope, "scopes": scopes, "form": form, "alias": alias}
    return render(request, "admin/settings.html", max(form.status, alias.status), **values)


@pages.get("/settings/{scope}")
def settings_page(scope: str, request: Request, clinic: TheClinic, _: Admin) -> Response:
    return _show(request, clinic, scope)


@pages.post("/settings/{scope}")
def settings_form(scope: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(policies.schema_of(clinic, scope), posted)
    with form.catching():
        version = str(posted.get("version", ""))[:9]
        policies.change(clinic, actor, scope, form.parse(), int(version) if version.isdecimal() else None)
        return redirect(
            f"/admin/settings/{scope}", "These settings apply from now on. Saved records keep theirs."
        )
    return _show(request, clinic, scope, form)


@pages.post("/aliases")
def new_alias_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(NewAlias, posted, "alias-")
    with form.catching():
        given = form.parse()
        return _added(aliases.add(clinic, actor, {given.name: given.standard}))
    return _show(request, clinic, policies.CLINIC, alias=form)


@pages.post("/aliases/import")
def alias_import_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(NewAlias, prefix="alias-")
    with form.catching(), uploaded(posted.getlist("alias-file"), "file") as (source, *_):
        return _added(aliases.add(clinic, actor, read_aliases(source)))
    return _show(request, clinic, policies.CLINIC, alias=form)


def _added(count: int) -> Response:
    return redirect(f"/admin/settings/{policies.CLINIC}#aliases", f"Aliases added: {count}.")


@pages.get("/aliases/export")
@api.get("/aliases/export", response_class=Response)
def export_structure_aliases(clinic: TheClinic, _: Admin) -> Response:
    """As a CSV file, for another installation or for the commands' `--aliases`."""
    with clinic.reading() as session:
        return download(write_aliases(aliases.known(session)), "aliases.csv", "text/csv")


@pages.post("/aliases/forget")
def alias_form(clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    aliases.forget(clinic, actor, str(posted.get("name", "")))
    return redirect(f"/admin/settings/{policies.CLINIC}", "The alias is removed.")


def _policy_json(current: policies.InForce) -> dict[str, Any]:
    return {"version": current.number, "values": current.values.model_dump(mode="json")}


@api.get("/settings/{scope}")
def read_settings(scope: str, clinic: TheClinic) -> dict[str, Any]:
    """The scope is a tool's name, or `clinic`."""
    with clinic.reading() as session:
        past = [
            {"version": each.number, "values": each.values, "user": each.user_name, "at": each.at}
            for each in policies.history(session, scope)
        ]
        return _policy_json(policies.in_force(clinic, session, scope)) | {"history": past}


@api.put("/settings/{scope}")
def change_settings(
    scope: str, values: Annotated[dict[str, Any], Body()], clinic: TheClinic, actor: Admin
) -> dict[str, Any]:
    """What is left out keeps its value."""
    with clinic.reading() as session:
        current = policies.in_force(clinic, session, scope)
    wanted = validate(type(current.values), current.values.model_dump() | values)
    return _policy_json(policies.change(clinic, actor, scope, wanted, current.number))


@api.get("/aliases")
def list_structure_aliases(clinic: TheClinic) -> dict[str, str]:
    with clinic.reading() as session:
        return aliases.known(session)


@api.post("/aliases")
def add_a_structure_alias(given: NewAlias, clinic: TheClinic, actor: Admin) -> dict[str, int]:
    return {"added": aliases.add(clinic, actor, {given.name: given.standard})}


@api.post("/aliases/import")
def import_structure_aliases(file: UploadFile, clinic: TheClinic, actor: Admin) -> dict[str, int]:
    """From a table of each name and its standard name. If one row is refused, none is added."""
    with uploaded([file], "file") as (source,):
        return {"added": aliases.add(clinic, actor, read_aliases(source))}


@api.post("/aliases/forget", status_code=204)
def forget_a_structure_alias(name: Annotated[str, Body(embed=True)], clinic: TheClinic, actor: Admin) -> None:
    aliases.forget(clinic, actor, name)
