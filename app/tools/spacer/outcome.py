"""The outcome of an assessment: the planned V55Gy, set beside the prediction."""

from collections.abc import Mapping
from typing import Any

from app.toolkit.contract.analysis import Finding, Observation, Outcome
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.numbers import formatted
from app.toolkit.display.presentation import Block, Facts, Table, Text
from app.tools.spacer import paper
from app.tools.spacer.method.equations import clip_pct
from app.tools.spacer.paper import QUANTITIES, Quantity
from app.tools.spacer.schemas import MEASUREMENTS


class MeasuredDose(Inputs):
    pre_rv55_pct: float = entry(
        "V55Gy before the spacer",
        unit="%",
        hint="Of the whole rectum, planned without a spacer.",
        ge=0,
        le=100,
    )
    post_rv55_pct: float | None = entry(
        "V55Gy after the spacer", None, unit="%", hint="Leave it empty if none was implanted.", ge=0, le=100
    )


def review(inputs: Mapping[str, Any], outputs: Mapping[str, Any], dose: MeasuredDose) -> Finding:
    pre_pct, post_pct = dose.pre_rv55_pct, dose.post_rv55_pct
    if outputs["decision"] == "not_applicable":
        items = [("Before the spacer", f"{pre_pct:g}%")]
        if post_pct is not None:
            items.append(("After the spacer", f"{post_pct:g}%"))
        why = Text(paragraphs=("The model didn't apply, so this counts in neither monitoring nor cohorts.",))
        return Finding(blocks=(Facts(title="Measured V55Gy", items=tuple(items)), why))

    measured: dict[Quantity, float] = {"pre_rv55_pct": pre_pct}
    if post_pct is not None:
        measured["delta_rv55_pct"] = pre_pct - post_pct
    observations, rows = [], []
    for quantity, value in measured.items():
        name = QUANTITIES[quantity]
        predicted, low, high = map(outputs[quantity].get, ("value", "low", "high"))
        observations.append(
            Observation(
                quantity=name, unit="%", predicted=predicted, observed=value, low=low, high=high, level=0.95
            )
        )
        where = "within" if low <= value <= high else "outside"
        rows.append((name, formatted(value, ".1f"), f"{predicted:.1f}", f"{where} {low:.1f} to {high:.1f}"))
    if post_pct is not None and (target_pct := outputs["target_rv55_pct"]) is not None:
        met = "target met" if round(post_pct, 1) <= round(target_pct, 1) else "above the target"
        rows.append(("After the implant", f"{post_pct:.1f}", f"{target_pct:.1f}", met))
    columns = ("V55Gy", "Measured (%)", "Predicted (%)", "Against the prediction")
    blocks: list[Block] = [Table(title="Measured against predicted", columns=columns, rows=tuple(rows))]
    if post_pct is None:
        return Finding(blocks=tuple(blocks), observations=tuple(observations))

    step = paper.stopped_at(
        pre_pct, clip_pct(pre_pct - post_pct), outputs["omega1_pct"], outputs["omega2_pct"]
    )
    agrees = (step is None) == (outputs["decision"] == "spacer")
    verdict = f"On the measured values the flowchart gives “{'no spacer' if step else 'spacer'}”"
    blocks.append(Text(paragraphs=(f"{verdict}, {'as advised' if agrees else 'unlike the advice'}.",)))
    regimen = {name: outputs[name] for name in ("prescription_gy", "fractions")}
    return Finding(
        blocks=tuple(blocks),
        observations=tuple(observations),
        tallies={"Fall in V55Gy (points)": pre_pct - post_pct, "Advice borne out (%)": 100.0 * agrees},
        row={name: outputs[name] for name in MEASUREMENTS} | regimen | dose.model_dump(),
    )


OUTCOME = Outcome("Measured rectal V55Gy", MeasuredDose, review)
