"""The worklist: records that await a decision or an outcome."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response

from app.clinic.clinic import Clinic
from app.clinic.records import flags, standing, worklist
from app.clinic.records.flags import Flag
from app.clinic.records.standing import Standing
from app.clinic.records.worklist import MOST_COUNTED, Step
from app.clinic.storage.schema import now
from app.ui.access import TheClinic
from app.ui.analysis.api import flags_json, summary_json
from app.ui.rendering.pages import render
from app.ui.rendering.paging import PAGE_SIZE, Page, PageNumber, page_of
from app.ui.routing import Router

pages = Router(prefix="/worklist")
api = Router(prefix="/worklist", tags=["Records"])

ToolName = Annotated[str, Query(max_length=40)]
_STEPS: tuple[Step, ...] = ("decision", "outcome")


@dataclass(frozen=True)
class Listed:
    """One page of the worklist, with the number of records that await each step."""

    page: Page[Standing]
    flags: dict[str, list[Flag]]
    counts: dict[Step, int]

    def count_text(self, step: Step) -> str:
        return f"{self.counts[step]:,}{' or more' if self.counts[step] == MOST_COUNTED else ''}"

    @staticmethod
    def days_waiting(stands: Standing) -> int:
        return max((now() - stands.record.created_at).days, 0)


def listed(clinic: Clinic, step: Step, tool: str = "", page: int = 1, size: int = PAGE_SIZE) -> Listed:
    tool = tool and clinic.tool(tool).name
    with clinic.reading() as session:
        found = page_of(partial(worklist.longest_waiting, session, step, tool=tool), page, size)
        return Listed(
            Page(standing.of_each(session, found.rows), found.number, found.has_next),
            flags.of_each(clinic, session, found.rows),
            {each: worklist.count(session, each, tool) for each in _STEPS},
        )


@pages.get("")
def worklist_page(
    request: Request,
    clinic: TheClinic,
    awaiting: Step = "decision",
    tool: ToolName = "",
    page: PageNumber = 1,
) -> Response:
    work = listed(clinic, awaiting, tool, page)
    return render(request, "records/worklist.html", work=work, awaiting=awaiting, tool=tool)


@api.get("")
def list_what_waits(
    clinic: TheClinic, awaiting: Step = "decision", tool: ToolName = "", page: PageNumber = 1
) -> dict[str, Any]:
    """The longest waiting first. A count stops at 5,000."""
    work = listed(clinic, awaiting, tool, page)
    rows = [summary_json(each) | flags_json(work.flags[each.record.id]) for each in work.page.rows]
    return {"records": rows, "counts": work.counts, **work.page.place_json()}
