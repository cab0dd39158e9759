"""What the planning system has sent: each case, what it still lacks, and the tools that it can feed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Body, Request, Response
from sqlalchemy import exists, func, select

from app.clinic.accounts.roles import Actor
from app.clinic.cases import cases, inbox
from app.clinic.cases.orm import SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records.answering import prepare
from app.clinic.records.orm import Record
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.schema import now
from app.errors import AmbiguousError, InputError
from app.toolkit.contract.analysis import Analysis
from app.toolkit.display.numbers import counted
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis.api import patient_json
from app.ui.rendering.pages import redirect, render
from app.ui.rendering.paging import PageNumber, page_of
from app.ui.routing import Router
from app.web.cases.cases import case_json, fed_by

pages = Router(prefix="/inbox")
api = Router(prefix="/inbox", tags=["Cases"])

_PAGE_SIZE = 10  # each case's files are read
_NEW_FOR = timedelta(days=7)


class Offer(NamedTuple):
    """A way to open an analysis that suits a case, such as the protocol that fits its plan."""

    kind: str
    label: str
    url: str


def waiting(clinic: Clinic, _: Actor) -> Iterable[tuple[str, str]]:
    unused = select(func.count()).where(
        StoredCase.origin == inbox.RECEIVED,
        StoredCase.updated_at > now() - _NEW_FOR,
        ~exists().where(Record.case_id == StoredCase.id),
    )
    with clinic.reading() as session:
        new, aside = session.scalar(unused), session.scalar(select(func.count()).select_from(SetAside))
    if new:
        yield f"New from the planning system: {counted(new, 'case')}", "/inbox"
    if aside:
        yield f"Sent again with changes, and set aside: {counted(aside, 'object')}", "/inbox"


def _contents(clinic: Clinic, number: int) -> dict[str, Any]:
    with clinic.reading() as session:
        page = page_of(partial(cases.newest, session, origin=inbox.RECEIVED), number, _PAGE_SIZE)
        aside = inbox.set_aside(session)
    return {"page": page, "rows": [_row(clinic, stored) for stored in page.rows], "aside": aside}


def _row(clinic: Clinic, stored: StoredCase) -> tuple[StoredCase, list[str], list[Analysis], list[Offer]]:
    """The case, what it lacks, the analyses that it can feed, and what they offer for it."""
    try:
        fed = fed_by(clinic, stored)
        return stored, inbox.lacking(clinic, stored), fed, list(_offers(clinic, stored, fed))
    except (DamagedFileError, InputError) as error:
        return stored, [str(error)], [], []


def _offers(clinic: Clinic, stored: StoredCase, fed: Iterable[Analysis]) -> Iterator[Offer]:
    for analysis in fed:
        if analysis.offers:
            with suppress(AmbiguousError):  # the tool's page asks what is meant
                for label, fields in analysis.offers(prepare(clinic, analysis, stored.id).context).items():
                    yield Offer(
                        analysis.kind, label, f"{analysis.page}?{urlencode({'case': stored.id, **fields})}"
                    )


@pages.get("")
def inbox_page(request: Request, clinic: TheClinic, page: PageNumber = 1) -> Response:
    return render(request, "cases/inbox.html", **_contents(clinic, page))


@pages.post("/set-aside/{sha256}")
def set_aside_form(sha256: str, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    if posted.get("action") == "discard":
        inbox.settle(clinic, actor, sha256, keep=False)
        return redirect("/inbox", "The changed object is discarded.")
    inbox.settle(clinic, actor, sha256, keep=True)
    return redirect("/inbox", "The changed object is in its patient's case, beside the first version.")


@api.get("")
def read_the_inbox(clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    contents = _contents(clinic, page)
    return {
        "cases": [
            case_json(stored)
            | {"lacks": lacks, "feeds": [analysis.kind for analysis in fed]}
            | {"offers": [offer._asdict() for offer in offers]}
            for stored, lacks, fed, offers in contents["rows"]
        ],
        "set_aside": [
            {key: getattr(each, key) for key in ("sha256", "case_id", "name", "sender", "at")}
            | patient_json(each)
            for each in contents["aside"]
        ],
        "page": page,
        "has_next": contents["page"].has_next,
    }


@api.post("/set-aside/{sha256}")
def keep_or_discard_a_changed_object(
    sha256: str, keep: Annotated[bool, Body(embed=True)], clinic: TheClinic, actor: User
) -> dict[str, Any] | None:
    """With `keep`, it answers with the case that the object joined."""
    stored = inbox.settle(clinic, actor, sha256, keep)
    return case_json(stored) if stored else None
