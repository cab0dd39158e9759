"""The outcome of an assessment: the planned rectal dose, set beside the prediction."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from app.errors import InputError
from app.toolkit.contract.analysis import Finding, Observation, Outcome
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.numbers import formatted
from app.toolkit.display.presentation import Block, Facts, Table, Text
from app.tools.spacer import paper
from app.tools.spacer.display.text import rounded
from app.tools.spacer.method.equations import PAPER_LEVEL_GY, clip_pct, quantity_names
from app.tools.spacer.paper import Quantity
from app.tools.spacer.schemas import MEASUREMENTS, Limits

_ROWS = {"pre_rv55_pct": "Without a spacer", "delta_rv55_pct": "Reduction (percentage points)"}


class MeasuredDose(Inputs):
    pre_rv55_pct: float = entry(
        "Without a spacer",
        unit="%",
        hint="The metric that was predicted, such as V55Gy, in % of the whole rectum.",
        ge=0,
        le=100,
    )
    post_rv55_pct: float | None = entry(
        "With the spacer", None, unit="%", hint="Leave it empty if none was implanted.", ge=0, le=100
    )
    rise_confirmed: bool = entry("Accept a higher value with the spacer than without", False)

    @model_validator(mode="after")
    def _not_swapped(self) -> Self:
        if (self.post_rv55_pct or 0) > self.pre_rv55_pct and not self.rise_confirmed:
            cause = "The rectal dose is higher with the spacer than without it."
            remedy = "Check that the two aren't swapped. If they are right, accept the higher value."
            raise InputError(cause, remedy, field="post_rv55_pct")
        return self


def review(inputs: Mapping[str, Any], outputs: Mapping[str, Any], dose: MeasuredDose) -> Finding:
    pre_pct, post_pct = dose.pre_rv55_pct, dose.post_rv55_pct
    level_gy = outputs.get("dose_level_gy", PAPER_LEVEL_GY)  # older records have none
    metric = f"V{level_gy:g}Gy"
    if outputs["decision"] == "not_applicable":
        items = [("Without a spacer", f"{pre_pct:g}%")]
        if post_pct is not None:
            items.append(("With the spacer", f"{post_pct:g}%"))
        why = Text(paragraphs=("The model didn't apply, so this counts in neither monitoring nor cohorts.",))
        return Finding(blocks=(Facts(title="Planned", items=tuple(items)), why))

    measured: dict[Quantity, float] = {"pre_rv55_pct": pre_pct}
    if post_pct is not None:
        measured["delta_rv55_pct"] = pre_pct - post_pct
    observations, rows = [], []
    for quantity, value in measured.items():
        name = quantity_names(level_gy)[quantity]
        predicted, low, high = map(outputs[quantity].get, ("value", "low", "high"))
        observations.append(
            Observation(
                quantity=name, unit="%", predicted=predicted, observed=value, low=low, high=high, level=0.95
            )
        )
        where = "within" if low <= value <= high else "outside"
        rows.append(
            (_ROWS[quantity], formatted(value, ".1f"), f"{predicted:.1f}", f"{where} {low:.1f} to {high:.1f}")
        )
    limits = Limits(omega1_pct=outputs["omega1_pct"], omega2_pct=outputs["omega2_pct"])
    goal = rounded(outputs["pre_rv55_pct"]["value"], outputs["delta_rv55_pct"]["value"], limits).goal
    if post_pct is not None and goal is not None:
        met = "goal met" if round(post_pct, 1) <= round(float(goal), 1) else "above the goal"
        rows.append(("With the spacer", f"{post_pct:.1f}", goal, met))
    columns = (metric, "Planned (%)", "Predicted (%)", "Against the prediction")
    blocks: list[Block] = [Table(title="Planned against predicted", columns=columns, rows=tuple(rows))]
    if post_pct is None:
        return Finding(blocks=tuple(blocks), observations=tuple(observations))

    step = paper.stopped_at(pre_pct, clip_pct(pre_pct - post_pct), *limits.pair)
    agrees = (step is None) == (outputs["decision"] == "spacer")
    verdict = f"On the planned values the flowchart gives “{'no spacer' if step else 'spacer'}”"
    blocks.append(Text(paragraphs=(f"{verdict}, {'as advised' if agrees else 'unlike the advice'}.",)))
    regimen = {name: outputs[name] for name in ("prescription_gy", "fractions")}
    if level_gy != PAPER_LEVEL_GY:
        regimen["dose_level_gy"] = level_gy
    return Finding(
        blocks=tuple(blocks),
        observations=tuple(observations),
        tallies={f"Fall in {metric} (points)": pre_pct - post_pct, "Advice borne out (%)": 100.0 * agrees},
        row={name: outputs[name] for name in MEASUREMENTS}
        | regimen
        | dose.model_dump(exclude={"rise_confirmed"}),
    )


def contradiction(choice: str, dose: MeasuredDose) -> str | None:
    if choice == "no_spacer" and dose.post_rv55_pct is not None:
        return "The decision is for no spacer, but a rectal dose with the spacer is given."
    return None


OUTCOME = Outcome("Planned rectal dose", MeasuredDose, review, contradiction)
