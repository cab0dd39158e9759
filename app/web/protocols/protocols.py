"""The list of protocols, one protocol's goals and versions, and its confirmation and retirement."""

from typing import Annotated, Any

from fastapi import Body, Query, Request, Response

from app.clinic.protocols import protocols
from app.clinic.protocols.protocols import Version
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.protocols.table import protocol_csv
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import download, redirect, render
from app.ui.routing import Router

pages = Router(prefix="/protocols")
api = Router(prefix="/protocols", tags=["Protocols"])

VersionNumber = Annotated[int | None, Query(ge=1, le=10**6)]


class BasedOn(Inputs):
    based_on: int | None = entry(
        "Version seen", None, hint="If another is the newest by now, nothing changes.", ge=1, le=10**6
    )


def version_json(version: Version) -> dict[str, Any]:
    saved = {"retired": version.retired, "user": version.user_name or None, "at": version.at}
    return version.protocol.model_dump(mode="json") | {"covers": version.protocol.whom} | saved


@pages.get("")
def list_page(request: Request, clinic: TheClinic) -> Response:
    with clinic.reading() as session:
        versions = protocols.newest(session)
    return render(request, "protocols/list.html", versions=sorted(versions, key=lambda each: each.retired))


@api.get("")
def list_protocols(clinic: TheClinic) -> dict[str, Any]:
    with clinic.reading() as session:
        return {"protocols": [version_json(each) for each in protocols.newest(session)]}


@pages.get("/{key}")
def protocol_page(key: str, request: Request, clinic: TheClinic, version: VersionNumber = None) -> Response:
    versions = protocols.read_history(clinic, key)
    shown = protocols.numbered(versions, version)
    return render(request, "protocols/protocol.html", shown=shown, versions=versions)


@api.get("/{key}")
def read_a_protocol(key: str, clinic: TheClinic, version: VersionNumber = None) -> dict[str, Any]:
    """The newest version or the one asked for, and the numbers of all."""
    versions = protocols.read_history(clinic, key)
    numbers = [each.protocol.version for each in versions]
    return version_json(protocols.numbered(versions, version)) | {"versions": numbers}


@pages.get("/{key}/protocol.csv")
@api.get("/{key}/protocol.csv", response_class=Response)
def export_a_protocol(key: str, clinic: TheClinic, version: VersionNumber = None) -> Response:
    """The editor imports this file, and `foredose plan check --protocol` takes it."""
    protocol = protocols.numbered(protocols.read_history(clinic, key), version).protocol
    return download(protocol_csv(protocol), f"{protocol.name}-v{protocol.version}.csv", "text/csv")


@pages.post("/{key}/confirmation")
def confirmation_form(key: str, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    protocols.confirm(clinic, actor, key, Form(BasedOn, posted).parse().based_on)
    return redirect(f"/protocols/{key}", "The protocol is confirmed.")


@api.post("/{key}/confirmation", status_code=201)
def confirm_a_protocol(
    key: str, clinic: TheClinic, actor: Admin, seen: BasedOn | None = None
) -> dict[str, Any]:
    """An admin's word that every limit has been checked against the source."""
    return version_json(protocols.confirm(clinic, actor, key, seen.based_on if seen else None))


@pages.post("/{key}/retirement")
def retirement_form(key: str, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    retired = posted.get("retired") == "true"
    protocols.set_retired(clinic, actor, key, retired)
    return redirect(
        f"/protocols/{key}", "The protocol is retired." if retired else "The protocol is in use again."
    )


@api.post("/{key}/retirement", status_code=201)
def retire_a_protocol(
    key: str, clinic: TheClinic, actor: Admin, retired: Annotated[bool, Body(embed=True)] = True
) -> dict[str, Any]:
    """With `retired` false, it is brought back into use."""
    return version_json(protocols.set_retired(clinic, actor, key, retired))
