"""From a cohort's rows to a model of every organ that enough of them have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from app.errors import InputError, LimitError
from app.toolkit.display.numbers import fixed
from app.toolkit.display.presentation import Block, Section, Text
from app.toolkit.dose_prediction.curves import Floats
from app.toolkit.dose_prediction.display import table
from app.toolkit.dose_prediction.forecast import scores
from app.toolkit.dose_prediction.learning import calibration
from app.toolkit.dose_prediction.learning.calibration import FEWEST_PLANS
from app.toolkit.dose_prediction.learning.examples import Examples
from app.toolkit.dose_prediction.learning.fractions import fraction_counts, pooling_table, require_poolable
from app.toolkit.dose_prediction.organ_model import dose_ceiling, fractions_words
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.plan.model import KIND, OrganFit, Parameters, conditions, slot
from app.tools.plan.training.rows import PlanRow, TrainingOptions

MOST_PLANS, MOST_ORGANS = 500, 40


def fit(rows: Sequence[PlanRow], options: TrainingOptions, progress: Progress) -> ModelFile[Parameters]:
    counts = fraction_counts([row.fractions for row in rows], options.fractions)
    reasons = dict(enumerate(_reasons_to_leave_out(rows, counts), 1))
    used = [rows[number - 1] for number, reason in reasons.items() if not reason]
    plans = Counter(name for row in used for name in row.organs)
    names = _organs_to_fit(plans, len(used))
    random, fits, organs, pooled = np.random.default_rng(options.seed), {}, {}, []
    for index, name in enumerate(names):
        progress(index / len(names), f"Cross-validating {name}")
        own = [row for row in used if name in row.organs]
        examples = examples_of(own, name)
        found = calibration.calibrate(examples, random)
        errors = (examples.curves - found.held_out)[:, -1]
        pooled += require_poolable([row.fractions for row in own], errors, name, len(names))
        fits[name] = OrganFit(
            plans=len(own),
            volume_range_cc=_range(row.organs[name].geometry.volumes_cc[2] for row in own),
            ceiling=dose_ceiling(any(row.stereotactic for row in own), examples.curves[:, 0]),
            calibration=found.calibration,
        )
        organs[name] = {
            "plans": len(own),
            "chosen": found.calibration.method,
            **calibration.summary(examples, found.held_out, _prescriptions_gy(own)),
            "learning_curve": calibration.learning_curve(examples, found.held_out, random),
        }
    checked_under = {row.protocol for row in used}
    parameters = Parameters(
        protocol=(options.protocol or (checked_under.pop() if len(checked_under) == 1 else ""))[:100],
        fraction_counts=counts,
        prescription_range_gy=_range(row.prescription_gy for row in used),
        target_range_cc=_range(row.target_cc for row in used),
        organs=fits,
    )
    figures: dict[str, Any] = {
        "organs": organs,
        "too_few_plans": {name: count for name, count in plans.items() if name not in fits},
        "by_fractions": pooled,
        "left_out": [{"case": number, "reason": reason} for number, reason in reasons.items() if reason],
    }
    return KIND.build(
        parameters,
        (_check_inputs(used, name) for name in names),
        name=options.name or f"Achievable doses: {slot(parameters)}"[:200],
        source="Trained by Foredose, as a correction to its reference plan.",
        patients=len(used),
        input_ranges={
            "prescription_gy": parameters.prescription_range_gy,
            "target_cc": parameters.target_range_cc,
        },
        conditions=conditions(parameters),
        validation=figures,
        report=(Section(title="Cross-validation", blocks=tuple(_report(figures))),),
    )


def examples_of(rows: Sequence[PlanRow], name: str) -> Examples:
    own, gy = [row.organs[name] for row in rows], _prescriptions_gy(rows)[:, None]
    return Examples.gather(
        [each.geometry for each in own],
        [each.reference for each in own],
        np.maximum([each.doses_gy for each in own], 0) / gy,
        np.array([each.point_doses_gy.values() for each in own]) / gy,
    )


def remarks(model: ModelFile[Parameters]) -> list[tuple[int, str]]:
    """The index of each row that was left out, with the reason."""
    figures: Any = model.validation
    return [(plan["case"] - 1, plan["reason"]) for plan in figures.get("left_out", ())]


def score(model: ModelFile[Parameters], rows: Sequence[PlanRow]) -> dict[str, float]:
    """A model's errors on those of these plans that it is for, pooled over its organs."""
    parameters = model.parameters
    fitting = [
        row
        for row in rows
        if not _misfit(row, parameters.fraction_counts) and row.organs.keys() & parameters.organs
    ]
    if not fitting:
        raise InputError(
            f"No plan of this cohort is of the kind “{slot(parameters)}”.", "Use another cohort."
        )
    found = [
        (parameters.organs[name].forecast(own.geometry, own.reference), own.doses_gy, row.prescription_gy)
        for row in fitting
        for name, own in row.organs.items()
        if name in parameters.organs
    ]
    return {"Plans": len(fitting), **scores(found)}


def _misfit(row: PlanRow, counts: Sequence[int]) -> str:
    is_other = counts and row.fractions and row.fractions not in counts
    return (
        f"It has {row.fractions} fractions, and the model is for {fractions_words(counts)}."
        if is_other
        else ""
    )


def _reasons_to_leave_out(rows: Sequence[PlanRow], counts: Sequence[int]) -> Iterator[str]:
    """Why each row is left out, or "". A copy is, since one fold would test what another trained on."""
    first: dict[str, int] = {}
    for number, row in enumerate(rows, 1):
        reason = _misfit(row, counts)
        if not reason and (own := first.setdefault(row.fingerprint, number)) != number:
            reason = f"It has the same doses as case {own}."
        yield reason


def _organs_to_fit(plans: Counter[str], patients: int) -> list[str]:
    if patients > MOST_PLANS:
        raise LimitError(
            f"The cohort has {patients:,} plans, and the limit is {MOST_PLANS}.", "Keep the most recent."
        )
    names = sorted(name for name, count in plans.most_common(MOST_ORGANS) if count >= FEWEST_PLANS)
    if not names:
        most = max(plans.values(), default=0)
        raise InputError(
            f"An organ needs {FEWEST_PLANS} usable plans, and none has more than {most}.", "Add more plans."
        )
    return names


def _prescriptions_gy(rows: Sequence[PlanRow]) -> Floats:
    return np.array([row.prescription_gy for row in rows])


def _range(values: Iterable[float]) -> tuple[float, float]:
    listed = list(values)
    return min(listed), max(listed)


def _check_inputs(rows: Sequence[PlanRow], name: str) -> dict[str, Any]:
    row = next(row for row in rows if name in row.organs)
    features = row.organs[name].model_dump(mode="json", include={"geometry", "reference"})
    return {"organ": name, "prescription_gy": row.prescription_gy, **features}


def _report(figures: Mapping[str, Any]) -> Iterator[Block]:
    organs = figures["organs"]
    rows = (
        {
            "Organ": name,
            "Plans": str(own["plans"]),
            "MSE": fixed(own["mse"], 4),
            "Reference plan's MSE": fixed(own["uncorrected_mse"], 4),
            "Mean dose: error (Gy)": fixed(own["mean_dose_error_gy"], 2),
            "Inside the band": f"{own['coverage']:.0%}",
        }
        for name, own in organs.items()
    )
    yield table("Held-out errors", rows, "MSE is of D10% to D90% and the mean, over the prescription.")
    curves = (
        calibration.learning_series(name, own["learning_curve"], i)
        for i, (name, own) in enumerate(organs.items())
    )
    yield calibration.learning_chart(list(curves))
    yield from pooling_table(figures["by_fractions"])
    if few := ", ".join(f"{name} ({count})" for name, count in figures["too_few_plans"].items()):
        yield Text(paragraphs=(f"Too few plans, so left to the reference plan: {few}.",))
    if left_out := [{"Case": str(own["case"]), "Why": own["reason"]} for own in figures["left_out"]]:
        yield table("Plans that were left out", left_out)
