"""A plan check as rows of a table: one for each goal, and one for each plan in a batch."""

from collections.abc import Sequence

from app.formats.tables.csv_export import write_csv
from app.toolkit.dose_prediction.marks import marked_csv, marks_of
from app.toolkit.protocols.across import goal_cells, goal_columns, goal_titles
from app.tools.plan.schemas import PlanCheck

_KEYS = ("structure", "metric", "sign", "limit", "variation", "unit", "value", "margin", "status", "withheld")


def _protocol(result: PlanCheck) -> str:
    return result.protocol.label if result.protocol else ""


def files(result: PlanCheck, simulated: bool) -> dict[str, bytes]:
    rows = (
        (plan.plan, _protocol(result), *(getattr(goal, key) for key in _KEYS))
        for plan in (result, result.compared)
        if plan
        for goal in plan.goals
    )
    return {"goals.csv": marked_csv(("plan", "protocol", *_KEYS), rows, marks_of(simulated), decimals=12)}


def batch_csv(checks: Sequence[tuple[str, PlanCheck | str]]) -> bytes:
    """A row for each patient's result, or error. Each goal's value and status have a column."""
    cells = [goal_columns(each.goals) if isinstance(each, PlanCheck) else {} for _, each in checks]
    columns = list(dict.fromkeys(column for row in cells for column in row))
    header = ["patient_id", "plan", "protocol", "prescription_gy", "fractions", "verdict"]
    rows = []
    for (patient_id, each), goals in zip(checks, cells, strict=True):
        row: list[object] = [patient_id, "", "", "", "", "error"]
        note = each
        if isinstance(each, PlanCheck):
            row[1:] = each.plan, _protocol(each), each.prescription_gy, each.fractions, each.verdict
            note = " ".join(notice.message for notice in each.warnings if notice.severity == "caution")
        rows.append([*row, *goal_cells(goals, columns), note])
    return write_csv([*header, *goal_titles(columns), "cautions"], rows)
