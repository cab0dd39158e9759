"""A protocol's goals across the clinic's saved checks, and where one plan lies among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query, Request, Response

from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.protocols import protocols, saved_checks
from app.clinic.protocols.saved_checks import Selection
from app.toolkit.display.charts import Axis, Chart, Guide, Series
from app.toolkit.display.numbers import ABSENT, significant
from app.toolkit.display.presentation import Block, Table
from app.toolkit.protocols.across import (
    Distribution,
    SavedCheck,
    distributions,
    goal_cells,
    goal_titles,
    judged_value,
)
from app.toolkit.protocols.protocol import Protocol
from app.ui.access import TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import download_csv, render
from app.ui.routing import Router

pages = Router(prefix="/protocols/{key}")
api = Router(prefix="/protocols/{key}", tags=["Protocols"])

_MOST_CHARTED_GOALS, _MOST_CHARTED_PLANS = 60, 300
_WIDEST_PCT = 200
_FEWEST_RANKED = 5
_STATUSES = {"met": "Met", "variation": "Variation", "not_met": "Not met", "not_evaluable": "Not evaluable"}


@dataclass(frozen=True)
class Across:
    """A protocol's checks in a period."""

    protocol: Protocol
    checks: Sequence[SavedCheck]
    this: SavedCheck | None
    goals: Sequence[Distribution]

    @classmethod
    def of(cls, clinic: Clinic, key: str, selection: Selection) -> "Across":
        with clinic.reading() as session:
            protocol = protocols.history(session, key)[0].protocol
            checks = saved_checks.of_protocol(clinic, session, key, selection)
            this = (
                saved_checks.of_record(clinic, session, key, selection.record) if selection.record else None
            )
        return cls(protocol, checks, this, distributions(checks, this))

    @property
    def simulated(self) -> bool:
        return any(check.simulated for check in self.checks)

    def blocks(self) -> list[Block]:
        judged = [goal for goal in self.goals if goal.quartiles]
        return [self._table(judged), self._chart(judged[:_MOST_CHARTED_GOALS])] if judged else []

    def _table(self, judged: Sequence[Distribution]) -> Table:
        """A row for each goal that some plan was judged on. The note names the others."""
        cells = [_cells(goal, placed=self.this is not None) for goal in judged]
        never = ", ".join(goal.goal for goal in self.goals if not goal.quartiles)
        note = f"Quartiles and ranks need {_FEWEST_RANKED} plans." + (
            never and f" Not evaluable in any: {never}."
        )
        return Table(
            title="", columns=tuple(cells[0]), rows=tuple(tuple(c.values()) for c in cells), note=note
        )

    def _chart(self, goals: Sequence[Distribution]) -> Chart:
        headings = [goal.goal for goal in goals]
        series = [
            _series("Saved plans", self.checks[-_MOST_CHARTED_PLANS:], headings, mark="points", ink="grey")
        ]
        if self.this:
            series.append(_series("This plan", [self.this], headings, mark="highlight", ink="orange"))
        newest = f", in the newest {_MOST_CHARTED_PLANS} plans" * (len(self.checks) > _MOST_CHARTED_PLANS)
        top_pct = max([100, *(x for each in series for x in each.x)]) + 3
        return Chart(
            title=f"Each value as a percentage of its limit{newest}",
            description="For each goal, every plan's value in per cent of its limit.",
            x=Axis(label=f"Value (% of the limit; capped at {_WIDEST_PCT}%)", low=-3, high=top_pct),
            y=Axis(label="", categories=tuple(headings)),
            series=tuple(series),
            guides=(Guide(axis="x", value=100, label="Limit"),),
            size_px=(860, 160 + 28 * max(len(headings), 3)),
        )


def _cells(goal: Distribution, placed: bool) -> dict[str, str]:
    """A goal's row, by heading. With `placed`, it shows where one plan lies."""
    counts = {title: goal.counts.get(status, 0) for status, title in _STATUSES.items()}
    plans = sum(counts.values()) - counts["Not evaluable"]
    least, lower, median, upper, most = map(significant, goal.quartiles)
    is_ranked = plans >= _FEWEST_RANKED and goal.better_than_pct is not None
    rank = f"{goal.better_than_pct:.0f}% of the others" if is_ranked else ABSENT
    return {
        "Goal": goal.goal,
        **({"This plan": significant(goal.this_plan), "Better than": rank} if placed else {}),
        "Plans": str(plans),
        "Median": median,
        "Quartiles": f"{lower} to {upper}" if plans >= _FEWEST_RANKED else ABSENT,
        "Range": f"{least} to {most}",
        **{title: str(count) for title, count in counts.items()},
    }


def _series(label: str, checks: Sequence[SavedCheck], headings: Sequence[str], **look: Any) -> Series:
    points = [
        (round(min(100 * value / limit, _WIDEST_PCT), 1), row)
        for check in checks
        for row, heading in enumerate(headings)
        if (value := judged_value(check, heading)) is not None and (limit := check.goals[heading].limit)
    ]
    return Series(label=label, x=tuple(x for x, _ in points), y=tuple(y for _, y in points), **look)


@pages.get("/patients")
def patients_page(key: str, request: Request, clinic: TheClinic) -> Response:
    form, selection = Form(Selection, request.query_params), None
    with form.catching():
        selection = form.parse()
    across = Across.of(clinic, key, selection or Selection())
    return render(request, "protocols/patients.html", form.status, form=form, across=across, chosen=selection)


@api.get("/patients")
def read_the_goals_across_patients(
    key: str, selection: Annotated[Selection, Query()], clinic: TheClinic
) -> dict[str, Any]:
    """Each goal's distribution over the newest check of each plan."""
    across = Across.of(clinic, key, selection)
    goals = [goal.model_dump(mode="json") for goal in across.goals]
    return {"plans": len(across.checks), "simulated": across.simulated, "goals": goals}


@pages.get("/patients.csv")
@api.get("/patients.csv", response_class=Response)
def export_the_goals_across_patients(
    key: str, selection: Annotated[Selection, Query()], clinic: TheClinic, actor: User
) -> Response:
    """A row for each plan, with each goal's value and status. It names patients, so it is audited."""
    across = Across.of(clinic, key, selection)
    headings = [goal.goal for goal in across.goals]
    with clinic.transaction() as session:
        audit.log(session, actor, "protocol.export_checks", key, plans=len(across.checks))
    rows = (
        [
            *(check.record_id, check.patient_id, check.plan, check.saved_at.isoformat(timespec="seconds")),
            *(check.version, "SIMULATED" * check.simulated),
            *goal_cells(check.goals, headings),
        ]
        for check in across.checks
    )
    header = ["record", "patient_id", "plan", "saved_at", "protocol_version", "note", *goal_titles(headings)]
    return download_csv(header, rows, f"{across.protocol.name}-checks.csv")
