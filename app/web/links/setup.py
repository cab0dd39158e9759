"""Admins set up, test and remove links."""

from typing import Annotated, Any

from fastapi import Body, Request, Response
from starlette.datastructures import FormData

from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.kinds import KINDS, kind_named
from app.clinic.links.link import Kind
from app.clinic.links.orm import StoredLink
from app.ui.access import Admin, Posted, TheClinic, own_url
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router

pages = Router(prefix="/admin/links")
api = Router(tags=["Links"])

Values = Annotated[dict[str, Any], Body(embed=True)]


def _find(clinic: Clinic, link_id: str) -> tuple[Kind[Any], StoredLink]:
    with clinic.reading() as session:
        row = links.get(session, link_id)
    return kind_named(row.kind), row


def _link_json(clinic: Clinic, row: StoredLink) -> dict[str, Any]:
    test = {"at": row.tested_at, "passed": row.test_passed, "message": row.test_message}
    return {
        "id": row.id,
        "kind": row.kind,
        "state": links.state(clinic, row),
        "version": row.version,
        "settings": row.settings,
        "stored_secrets": list(links.secrets_of(clinic, row) or ()),
        "last_test": test if row.tested_at else None,
    }


def _edit(
    request: Request, kind: Kind[Any], row: StoredLink | None, posted: FormData | None = None
) -> Response:
    """The page of a link, or of a new one. What was `posted` is saved first."""
    clinic, actor = request.app.state.clinic, request.state.actor
    form, version = Form(kind.settings, row.settings if row else None), row.version if row else ""
    if posted is not None:
        form, version = Form(kind.settings, posted), str(posted.get("version", ""))
        with form.catching():
            saved = links.save(clinic, actor, kind, _typed(form, posted), row.id if row else None, version)
            return redirect(f"/admin/links/{saved.id}", "The link is saved. Now test the connection.")
    values = {"kind": kind, "link": row and _link_json(clinic, row), "form": form, "version": version}
    return render(request, "links/link.html", form.status, own_url=own_url(request), **values)


def _typed(form: Form[Any], posted: FormData) -> dict[str, Any]:
    """What was typed. An empty box keeps its stored secret, unless that is ticked to be removed."""
    values = {name: form[name].text for name in form.specs} | form.values()
    kept = set(form.schema.secret_fields()).difference(posted.getlist("forget"))
    return {name: value for name, value in values.items() if value or name not in kept}


@pages.get("")
def links_page(request: Request, clinic: TheClinic, actor: Admin) -> Response:
    return render(request, "links/list.html", kinds=KINDS, links=list_links(clinic, actor))


@pages.get("/new/{kind_name}")
def new_link_page(kind_name: str, request: Request, _: Admin) -> Response:
    return _edit(request, kind_named(kind_name), None)


@pages.post("/new/{kind_name}")
def new_link_form(kind_name: str, request: Request, _: Admin, posted: Posted) -> Response:
    return _edit(request, kind_named(kind_name), None, posted)


@pages.get("/{link_id}")
def link_page(link_id: str, request: Request, clinic: TheClinic, _: Admin) -> Response:
    return _edit(request, *_find(clinic, link_id))


@pages.post("/{link_id}")
def link_form(link_id: str, request: Request, clinic: TheClinic, _: Admin, posted: Posted) -> Response:
    return _edit(request, *_find(clinic, link_id), posted)


@pages.post("/{link_id}/test")
def try_form(link_id: str, clinic: TheClinic, actor: Admin) -> Response:
    return redirect(f"/admin/links/{links.try_out(clinic, actor, _find(clinic, link_id)[0], link_id).id}")


@pages.post("/{link_id}/remove")
def remove_form(link_id: str, clinic: TheClinic, actor: Admin) -> Response:
    links.remove(clinic, actor, link_id)
    return redirect("/admin/links", "The link is removed, with its secrets.")


@api.get("/link-kinds")
def list_kinds_of_link(_: Admin) -> list[dict[str, Any]]:
    """Each with the JSON Schema of its settings."""
    return [
        {"kind": k.name, "title": k.title, "several": k.several, "settings": k.settings.model_json_schema()}
        for k in KINDS
    ]


@api.get("/links")
def list_links(clinic: TheClinic, _: Admin) -> list[dict[str, Any]]:
    """A link's `state` is `on`, `off` or, until it is saved again after a restore, `restored`."""
    with clinic.reading() as session:
        return [_link_json(clinic, row) for row in links.stored(session)]


@api.post("/links", status_code=201)
def set_up_a_link(
    kind: Annotated[str, Body()], settings: Values, clinic: TheClinic, actor: Admin
) -> dict[str, Any]:
    return _link_json(clinic, links.save(clinic, actor, kind_named(kind), settings))


@api.put("/links/{link_id}")
def change_a_link(
    link_id: str,
    settings: Values,
    clinic: TheClinic,
    actor: Admin,
    version: Annotated[str | None, Body()] = None,
) -> dict[str, Any]:
    """A setting or secret that is left out keeps its value, and null resets it."""
    kind = _find(clinic, link_id)[0]
    return _link_json(clinic, links.save(clinic, actor, kind, settings, link_id, version))


@api.post("/links/{link_id}/test")
def try_the_connection(link_id: str, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    """The outcome is in `last_test`."""
    return _link_json(clinic, links.try_out(clinic, actor, _find(clinic, link_id)[0], link_id))


@api.delete("/links/{link_id}", status_code=204)
def remove_a_link(link_id: str, clinic: TheClinic, actor: Admin) -> None:
    links.remove(clinic, actor, link_id)
