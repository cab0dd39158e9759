"""What a plan achieved, for monitoring and for the next cohort."""

from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from app.errors import InputError
from app.toolkit.contract.analysis import Finding, Observation
from app.toolkit.contract.inputs import Inputs
from app.toolkit.contract.results import SIMULATED_CASE
from app.toolkit.display.presentation import Table, Text
from app.toolkit.dose_prediction.curves import from_metrics, short_name
from app.toolkit.dose_prediction.display import band_words, gy_words
from app.toolkit.dose_prediction.forecast import observation
from app.toolkit.protocols.display import metric_words
from app.tools.liver.method.planned import Planned
from app.tools.liver.method.structures import generalised
from app.tools.liver.paper import MEAN
from app.tools.liver.schemas import PlanCheck, Prediction
from app.tools.liver.training.rows import DOSE_FIELDS, PlanRow, dose_entries, require_a_dvh, row_of

MONITORED = (MEAN, "D20%[Gy]", "D50%[Gy]")

AchievedDvh: type[Inputs] = create_model(
    "AchievedDvh", __base__=Inputs, __module__=__name__, **dose_entries(None)
)


def _observations(result: Prediction, doses_gy: Mapping[str, float | None]) -> tuple[Observation, ...]:
    return tuple(
        observation("Mean dose" if metric == MEAN else short_name(metric), band, gy)
        for metric in MONITORED
        if (band := (result.predicted or {}).get(metric)) and (gy := doses_gy[metric]) is not None
    )


def of_check(result: PlanCheck, planned: Planned, simulated: bool, aliases: Mapping[str, str]) -> Finding:
    """A saved check as an outcome: its doses for monitoring, and its row for a cohort."""
    observations = _observations(result, result.planned)
    try:
        row = row_of(planned, generalised(result.definition, result.organ), aliases)
    except InputError as error:
        refusal = Text(paragraphs=(f"This plan can't train a model. {error.cause}",))
        return Finding(blocks=(refusal,), observations=observations)
    row = row.model_copy(update={"simulated": simulated, "fractions": result.fractions})
    return Finding(
        blocks=(Text(paragraphs=("This plan's doses are kept for training a model.",)),),
        observations=observations,
        row=row.model_dump(mode="json"),
    )


def review(inputs: Mapping[str, Any], outputs: Mapping[str, Any], achieved: Inputs) -> Finding:
    """A typed DVH as the outcome of a saved prediction."""
    result = Prediction.model_validate(outputs)
    if result.prescription_gy is None:
        cause = "This record has no prescription, so its doses can't be compared with any other."
        raise InputError(cause, "Save a new record with the prescription, or check the plan from its files.")
    typed = achieved.model_dump()
    require_a_dvh(typed, result.prescription_gy)
    doses_gy = {metric: typed[field] for field, metric in DOSE_FIELDS.items()}
    rows = []
    for metric, gy in doses_gy.items():
        if gy is not None:
            band = (result.predicted or {}).get(metric)
            place = "" if not band else "Above" if gy > band.high else "Below" if gy < band.low else "Inside"
            rows.append((metric_words(metric), gy_words(gy), band_words(band) if band else "None", place))
    row = None
    if None not in doses_gy.values():
        row = PlanRow(
            simulated=SIMULATED_CASE in result.warnings,
            prescription_gy=result.prescription_gy,
            fractions=result.fractions,
            organ_cc=result.organ_cc,
            ring_fractions=result.ring_fractions,
            doses_gy=tuple(from_metrics([typed[field] for field in DOSE_FIELDS]).tolist()),
            definition=generalised(result.definition, result.organ),
        )
    table = Table(
        title="Achieved doses",
        columns=("Metric", "Achieved (Gy)", "Predicted (Gy)", "Against the interval"),
        rows=tuple(rows),
        note="" if row else "With all twelve doses, the plan could also join a cohort.",
    )
    return Finding(
        blocks=(table,),
        observations=_observations(result, doses_gy),
        row=row.model_dump(mode="json") if row else None,
    )
