"""What the planning system has sent: each case, what it still lacks, and the tools that it can feed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Request, Response
from sqlalchemy import exists, func, select

from app.clinic.accounts.roles import Actor
from app.clinic.cases import cases, inbox, set_aside
from app.clinic.cases.orm import SetAside, StoredCase
from app.clinic.cases.set_aside import Action, Changed
from app.clinic.clinic import Clinic
from app.clinic.records.answering import prepare
from app.clinic.records.orm import Record
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.schema import now
from app.errors import AmbiguousError, InputError, NotFoundError
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.numbers import counted
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis.api import patient_json
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.rendering.paging import Page, PageNumber, page_of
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


class Row(NamedTuple):
    """A received case. What it lacks and can feed is judged on its newest scan."""

    case: StoredCase
    scan: str  # named where the case has several
    lacks: Sequence[str]
    fed: Sequence[Analysis] = ()
    offers: Sequence[Offer] = ()


class Choice(Inputs):
    keep: bool = entry("Keep it", hint="Otherwise it is discarded.")
    replace: bool = entry("Use it in place of the earlier version", False)

    @property
    def action(self) -> Action:
        return "discard" if not self.keep else "replace" if self.replace else "keep"


class Button(Inputs):
    action: Action = entry("Action")


def waiting(clinic: Clinic, _: Actor) -> Iterable[tuple[str, str]]:
    unused = select(func.count()).where(
        StoredCase.origin == cases.RECEIVED,
        StoredCase.in_use(),
        StoredCase.updated_at > now() - _NEW_FOR,
        ~exists().where(Record.case_id == StoredCase.id),
    )
    with clinic.reading() as session:
        new, aside = session.scalar(unused), session.scalar(select(func.count()).select_from(SetAside))
    if new:
        yield f"New from the planning system: {counted(new, 'case')}", "/inbox"
    if aside:
        yield f"Sent again with changes, awaiting review: {counted(aside, 'file')}", "/inbox"


def _contents(clinic: Clinic, number: int) -> tuple[Page[Row], list[Changed]]:
    with clinic.reading() as session:
        page = page_of(partial(cases.newest, session, origin=cases.RECEIVED), number, _PAGE_SIZE)
        waiting = session.scalars(select(SetAside).order_by(SetAside.at)).all()
    rows = [_row(clinic, stored) for stored in page.rows]
    return Page(rows, number, page.has_next), [set_aside.compared(clinic, each) for each in waiting]


def _row(clinic: Clinic, stored: StoredCase) -> Row:
    try:
        case = cases.load(clinic, stored)
        newest = case.newest_first[:1]
        fed = fed_by(clinic, stored, newest)
        if newest and not (case.dvh_exports or inbox.doses_on(case, newest[0])):
            fed = [analysis for analysis in fed if not analysis.needs_dose]
        scan = f"{newest[0].label} {newest[0].date}".strip() if len(case.structure_sets) > 1 else ""
        return Row(stored, scan, inbox.lacking(case), fed, list(_offers(clinic, stored, fed)))
    except (DamagedFileError, InputError) as error:
        return Row(stored, "", [str(error)])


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
    found, aside = _contents(clinic, page)
    return render(request, "cases/inbox.html", page=found, aside=aside)


@pages.post("/set-aside/{sha256}")
def set_aside_form(sha256: str, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    action = Form(Button, posted).parse().action
    try:
        stored = set_aside.settle(clinic, actor, sha256, action)
    except NotFoundError:
        return redirect("/inbox", "Nothing was changed: a colleague has already dealt with that file.")
    if stored is None:
        return redirect("/inbox", "The changed file is discarded.")
    done = "The new version is in use." if action == "replace" else "The changed file is kept."
    undo = " You can undo that under Files." if stored.undoable else ""
    return redirect(f"/cases/{stored.id}", done + undo)


@pages.post("/kept/{case_id}/{sha256}/undo")
def undo_form(case_id: str, sha256: str, clinic: TheClinic, actor: User, _: Posted) -> Response:
    set_aside.undo(clinic, actor, case_id, sha256)
    return redirect("/inbox", "The changed file is back in the inbox, and the earlier version is in use.")


@api.get("")
def read_the_inbox(clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    """`lacks` and `feeds` are for each case's newest scan."""
    found, aside = _contents(clinic, page)
    return {
        "cases": [
            case_json(row.case)
            | {"lacks": row.lacks, "feeds": [analysis.kind for analysis in row.fed]}
            | {"offers": [offer._asdict() for offer in row.offers]}
            for row in found.rows
        ],
        "set_aside": [
            {key: getattr(each.aside, key) for key in ("sha256", "case_id", "name", "sender", "at")}
            | {"changes": each.changes, "can_replace": each.can_replace}
            | patient_json(each.aside)
            for each in aside
        ],
        **found.place_json(),
    }


@api.post("/set-aside/{sha256}")
def keep_or_discard_a_changed_object(
    sha256: str, choice: Choice, clinic: TheClinic, actor: User
) -> dict[str, Any] | None:
    """With `keep`, it answers with the case that the object joined."""
    stored = set_aside.settle(clinic, actor, sha256, choice.action)
    return case_json(stored) if stored else None


@api.post("/kept/{case_id}/{sha256}/undo")
def set_a_kept_object_aside_again(
    case_id: str, sha256: str, clinic: TheClinic, actor: User
) -> dict[str, Any]:
    """Any version that it replaced is in use again."""
    return case_json(set_aside.undo(clinic, actor, case_id, sha256))
