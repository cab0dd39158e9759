"""From a cohort's rows to a validated model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from app.errors import InputError, LimitError
from app.toolkit.dose_prediction.band import FEWEST_PATIENTS, Band
from app.toolkit.dose_prediction.curves import METRIC_COLUMNS, SCORED_COLUMNS, scored_mse
from app.toolkit.models.arrays import Array
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.liver.display.card import conditions
from app.tools.liver.method.applicability import measures
from app.tools.liver.method.predictor import Cases, Parameters, Predictor, forecast
from app.tools.liver.method.regressions import Patients
from app.tools.liver.method.rings import ring_distances
from app.tools.liver.method.structures import Definition, organ_of
from app.tools.liver.model import KIND, slot
from app.tools.liver.paper import STARTS
from app.tools.liver.training import report, validation
from app.tools.liver.training.rows import PlanRow, TrainingOptions, patients_of

MOST_PATIENTS = 2000
_FEWEST_STARTS, _MOST_PATIENTS_FOR_ALL_STARTS = 5, 200


def usual_starts(patients: int) -> int:
    """Starts of each network: the paper's 100, and fewer for a large cohort, where each costs more."""
    share = min(1, _MOST_PATIENTS_FOR_ALL_STARTS / patients) ** 2
    return max(round(STARTS * share), _FEWEST_STARTS)


def fit(rows: Sequence[PlanRow], options: TrainingOptions, progress: Progress) -> ModelFile[Parameters]:
    definition, fractions = _definition(rows, options), _fractions(rows, options)
    reasons = dict(enumerate(_reasons_to_leave_out(rows, definition, fractions), 1))
    numbers = [number for number, reason in reasons.items() if not reason]
    used = [rows[number - 1] for number in numbers]
    _require_size(len(used), [reason for reason in reasons.values() if reason])
    patients = patients_of(used)
    if np.ptp(patients.rings, axis=0).max() < 1e-6:
        raise InputError("Every patient has the same rings.", "Train on the plans of different patients.")
    contoured = np.array([row.geometry is not None for row in used])
    contoured &= contoured.sum() >= FEWEST_PATIENTS
    starts = options.starts or usual_starts(len(used))
    fitted = validation.fit_candidates(patients, contoured, starts, options.seed, progress)

    def predictor(comparison: validation.Comparison) -> Predictor:
        return Predictor(
            method=comparison.chosen,
            parts=tuple(fitted.parts[name] for name in validation.CANDIDATES[comparison.chosen]),
            band=Band.calibrate(comparison.nested, patients.curves[comparison.patients]),
        )

    prescriptions_gy = [row.prescription_gy for row in used]
    neighbours = np.array([np.partition(ring_distances(own, patients.rings), 1)[1] for own in patients.rings])
    parameters = Parameters(
        definition=definition,
        protocol=options.protocol,
        fractions=fractions,
        prescription_range_gy=(min(prescriptions_gy), max(prescriptions_gy)),
        from_rings=predictor(fitted.on_rings),
        from_contours=predictor(fitted.best) if fitted.best.chosen in validation.FROM_CONTOURS else None,
        cases=_cases(used, numbers, patients, 1.5 * float(np.quantile(neighbours, 0.95))),
    )
    assert parameters.cases
    figures = validation.figures(fitted, patients, parameters.cases, neighbours) | {"starts": starts}
    figures["left_out"] = [{"case": number, "reason": reason} for number, reason in reasons.items() if reason]
    return KIND.build(
        parameters,
        _check_inputs(used),
        name=options.name or f"Achievable dose: {slot(parameters)}"[:200],
        source="Trained by Foredose, after Zhang et al., World J Gastrointest Oncol 2024;16:4146-4156.",
        patients=len(used),
        input_ranges=_ranges(used),
        conditions=conditions(parameters),
        validation=figures,
        report=tuple(report.sections(figures, fitted, patients)),
    )


def remarks(model: ModelFile[Parameters]) -> list[tuple[int, str]]:
    """The index of each row that is an outlier or was left out, with the reason."""
    figures: Any = model.validation
    return [(plan["case"] - 1, plan["reason"]) for plan in (*figures["outliers"], *figures["left_out"])]


def score(model: ModelFile[Parameters], rows: Sequence[PlanRow]) -> dict[str, float]:
    """A model's errors on those of these plans that it is for."""
    parameters = model.parameters
    fitting = [row for row in rows if not _misfit(row, parameters.definition, parameters.fractions)]
    if not fitting:
        raise InputError(
            f"No plan of this cohort is of the kind “{slot(parameters)}”.", "Use another cohort."
        )
    found = [forecast(parameters, row.ring_fractions, row.geometry) for row in fitting]
    expected, low, high = (
        np.array([getattr(f, part) for f in found]) for part in ("expected", "low", "high")
    )
    achieved = patients_of(fitting).curves
    error_gy = (achieved - expected)[:, -1] * [row.prescription_gy for row in fitting]
    inside = ((low <= achieved) & (achieved <= high))[:, SCORED_COLUMNS]
    return {
        "Plans": len(fitting),
        "RMS error of D10% to D90% and the mean (% of the prescription)": 100
        * scored_mse(expected, achieved) ** 0.5,
        "Mean dose: absolute error (Gy)": float(np.abs(error_gy).mean()),
        "Mean dose: achieved minus predicted (Gy)": float(error_gy.mean()),
        "Inside the 90% band (%)": 100 * float(inside.mean()),
    }


def _definition(rows: Sequence[PlanRow], options: TrainingOptions) -> Definition:
    """The definition of the organ that most of the plans have."""
    defined = Counter(row.definition for row in rows if row.definition)
    if options.organ:
        wanted = organ_of(options.organ).casefold()
        defined = Counter(
            {d: count for d, count in defined.items() if organ_of(d.organ).casefold() == wanted}
        )
    elif len(organs := {organ_of(each.organ) for each in defined}) > 1:
        cause = f"The cohort has several organs ({', '.join(sorted(organs))})."
        raise InputError(cause, "Name the one to train for.", field="organ")
    if defined:
        return defined.most_common(1)[0][0]
    return Definition.of_table(options.organ)


def _fractions(rows: Sequence[PlanRow], options: TrainingOptions) -> int | None:
    counts = Counter(row.fractions for row in rows if row.fractions)
    if not options.fractions and len(counts) > 1:
        listed = ", ".join(f"{plans} in {fractions}" for fractions, plans in counts.most_common())
        cause = f"The plans have different numbers of fractions ({listed})."
        raise InputError(
            cause, "A model is for one number: give it, and the rest are left out.", field="fractions"
        )
    return options.fractions or next(iter(counts), None)


def _reasons_to_leave_out(
    rows: Sequence[PlanRow], definition: Definition, fractions: int | None
) -> Iterator[str]:
    """Why each row is left out, or "". A copy is, since one fold would test what another trained on."""
    first: dict[tuple[float, ...], int] = {}
    for number, row in enumerate(rows, 1):
        reason = _misfit(row, definition, fractions)
        if not reason and (own := first.setdefault(row.ring_fractions + row.doses_gy, number)) != number:
            reason = f"It has the same rings and doses as case {own}."
        yield reason


def _misfit(row: PlanRow, definition: Definition, fractions: int | None) -> str:
    if fractions and row.fractions not in (None, fractions):
        return f"It has {row.fractions} fractions, not {fractions}."
    if own := row.definition:
        same = organ_of(own.organ).casefold() == organ_of(definition.organ).casefold()
        if not same or own.leaves_out != definition.leaves_out:
            return f"Its organ is {own.organ_words}, not {definition.organ_words}."
        if bool(own.high_target) != bool(definition.high_target):
            return f"It has {'a' if own.high_target else 'no'} high-dose target, unlike the others."
    return ""


def _require_size(count: int, left_out: Sequence[str]) -> None:
    if count < FEWEST_PATIENTS:
        cause = (
            f"The cohort has {count} usable patients, too few for a 90% band, which needs {FEWEST_PATIENTS}."
        )
        if left_out:
            cause += f" {len(left_out)} more can't be used. The first: {left_out[0]}"
        raise InputError(cause, "Add more plans.")
    if count > MOST_PATIENTS:
        cause = f"The cohort has {count:,} patients, and the limit is {MOST_PATIENTS:,}."
        raise LimitError(cause, "Keep the most recent plans.")


def _cases(rows: Sequence[PlanRow], numbers: Sequence[int], patients: Patients, farthest: float) -> Cases:
    return Cases(
        numbers=tuple(numbers),
        rings=Array.of(patients.rings, "<f4"),
        doses=Array.of(patients.curves[:, METRIC_COLUMNS], "<f4"),
        prescriptions_gy=tuple(row.prescription_gy for row in rows),
        organs_cc=tuple(row.organ_cc for row in rows),
        farthest_neighbour=farthest,
    )


def _ranges(rows: Sequence[PlanRow]) -> dict[str, tuple[float, float]]:
    seen: dict[str, list[float]] = {}
    for row in rows:
        own = measures(row.ring_fractions, row.organ_cc, row.geometry) | {
            "prescription_gy": row.prescription_gy
        }
        if row.target_cover_gy is not None:
            own["target_d95_pct"] = 100 * row.target_cover_gy / row.prescription_gy
        for name, value in own.items():
            seen.setdefault(name, []).append(value)
    return {name: (min(values), max(values)) for name, values in seen.items()}


def _check_inputs(rows: Sequence[PlanRow]) -> Iterator[dict[str, Any]]:
    by_dose = sorted(rows, key=lambda row: row.doses_gy[-1] / row.prescription_gy)
    for row in by_dose[0], by_dose[len(rows) // 2], by_dose[-1]:
        yield {"ring_fractions": list(row.ring_fractions), "prescription_gy": row.prescription_gy}
    for row in [row for row in rows if row.geometry][:1]:
        yield row.model_dump(mode="json", include={"ring_fractions", "prescription_gy", "geometry"})
