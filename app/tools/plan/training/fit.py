"""From a cohort's rows to a model of every organ that enough of them have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from app.errors import InputError
from app.toolkit.display.numbers import fixed
from app.toolkit.display.presentation import Block, Section, Text
from app.toolkit.dose_prediction.curves import Floats
from app.toolkit.dose_prediction.display import MSE_NOTE, table
from app.toolkit.dose_prediction.learning import calibration, cohort
from app.toolkit.dose_prediction.learning.calibration import FEWEST_PLANS
from app.toolkit.dose_prediction.learning.examples import Examples
from app.toolkit.dose_prediction.organ_model import dose_ceiling
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.plan.model import KIND, OrganFit, Parameters, conditions, slot
from app.tools.plan.training.rows import PlanRow, TrainingOptions

MOST_PLANS, MOST_ORGANS = 500, 40


def fit(rows: Sequence[PlanRow], options: TrainingOptions, progress: Progress) -> ModelFile[Parameters]:
    counts = cohort.fraction_counts([row.fractions for row in rows], options.fractions)
    misfits = (cohort.other_fractions(row.fractions, counts) for row in rows)
    reasons = cohort.left_out(misfits, (row.fingerprint for row in rows), "doses")
    used = [row for number, row in enumerate(rows, 1) if number not in reasons]
    cohort.require_at_most(MOST_PLANS, len(used))
    plans = Counter(name for row in used for name in row.organs)
    names = _organs_to_fit(plans)
    random, fits, organs, pooled = np.random.default_rng(options.seed), {}, {}, []
    for index, name in enumerate(names):
        progress(index / len(names), f"Cross-validating {name}")
        own = [row for row in used if name in row.organs]
        examples = examples_of(own, name)
        found = calibration.calibrate(examples, random)
        errors = (examples.curves - found.held_out)[:, -1]
        pooled += cohort.require_poolable([row.fractions for row in own], errors, name, len(names))
        fits[name] = OrganFit(
            plans=len(own),
            volume_range_cc=_range(row.organs[name].geometry.volumes_cc[2] for row in own),
            ceiling=dose_ceiling(any(row.stereotactic for row in own), examples.curves[:, 0]),
            calibration=found.calibration,
        )
        organs[name] = {
            "plans": len(own),
            **found.figures(examples, _prescriptions_gy(own)),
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
        "left_out": cohort.listed(reasons),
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


def score(model: ModelFile[Parameters], rows: Sequence[PlanRow]) -> dict[str, float]:
    """A model's errors on those of these plans that it is for, pooled over its organs."""
    parameters = model.parameters
    counts, organs = parameters.fraction_counts, parameters.organs
    fitting = [
        row
        for row in rows
        if row.organs.keys() & organs and not cohort.other_fractions(row.fractions, counts)
    ]
    found = [
        (organs[name].forecast(own.geometry, own.reference), own.doses_gy, row.prescription_gy)
        for row in fitting
        for name, own in row.organs.items()
        if name in organs
    ]
    return {"Plans": len(fitting), **cohort.scores(found, slot(parameters))}


def _organs_to_fit(plans: Counter[str]) -> list[str]:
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
            "Mean dose: absolute error (Gy)": fixed(own["mean_dose_error_gy"], 2),
            "Inside the interval": f"{own['coverage']:.0%}",
        }
        for name, own in organs.items()
    )
    yield table("Held-out errors", rows, MSE_NOTE)
    yield calibration.learning_chart({name: own["learning_curve"] for name, own in organs.items()})
    yield from cohort.pooling_table(figures)
    if few := ", ".join(f"{name} ({count})" for name, count in figures["too_few_plans"].items()):
        yield Text(paragraphs=(f"Too few plans, so left to the reference plan: {few}.",))
    yield from cohort.left_out_table(figures)
