"""From a cohort's rows to a validated model."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from app.errors import InputError
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Section
from app.toolkit.dose_prediction.band import FEWEST_PATIENTS, LEVEL, Band
from app.toolkit.dose_prediction.curves import METRIC_COLUMNS
from app.toolkit.dose_prediction.learning import calibration, cohort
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
from app.tools.liver.paper import STARTS, Floats, Mask
from app.tools.liver.training import report, validation
from app.tools.liver.training.rows import PlanRow, TrainingOptions, patients_of

MOST_PATIENTS = 2000
_FEWEST_STARTS, _MOST_PATIENTS_FOR_ALL_STARTS = 5, 200


def usual_starts(patients: int) -> int:
    """Starts of each network: the paper's 100, and fewer for a large cohort, where each costs more."""
    share = min(1, _MOST_PATIENTS_FOR_ALL_STARTS / patients) ** 2
    return max(round(STARTS * share), _FEWEST_STARTS)


@dataclass(frozen=True)
class _Learnt:
    """A cohort's predictors, and how they did on patients that they didn't see."""

    from_rings: Predictor | None
    from_contours: Predictor | None
    tested: Mask  # the patients of `held_out`
    held_out: Floats
    figures: dict[str, Any]
    sections: Callable[[dict[str, Any]], Iterable[Section]]  # from all the figures


def fit(rows: Sequence[PlanRow], options: TrainingOptions, progress: Progress) -> ModelFile[Parameters]:
    definition = _definition(rows, options)
    stated = [row.fractions for row in rows if not _misfit(row, definition, ())]
    counts = cohort.fraction_counts(stated, options.fractions)
    reasons = _reasons_to_leave_out(rows, definition, counts)
    numbers = [number for number in range(1, len(rows) + 1) if number not in reasons]
    used = [rows[number - 1] for number in numbers]
    _require_size(used, list(reasons.values()))
    patients = patients_of(used)
    if np.ptp(patients.rings, axis=0).max() < 1e-6:
        raise InputError("Every patient has the same rings.", "Train on the plans of different patients.")
    neighbours = np.array([np.partition(ring_distances(own, patients.rings), 1)[1] for own in patients.rings])
    cases = _cases(used, numbers, patients, 1.5 * float(np.quantile(neighbours, 0.95)))
    if len(used) < FEWEST_PATIENTS:
        learnt = _from_few(patients, cases, options)
    else:
        learnt = _from_many(used, patients, cases, neighbours, options, progress)
    parameters = Parameters(
        definition=definition,
        protocol=options.protocol,
        fractions=counts[0] if counts else None,
        other_fractions=counts[1:],
        prescription_range_gy=(min(cases.prescriptions_gy), max(cases.prescriptions_gy)),
        from_rings=learnt.from_rings,
        from_contours=learnt.from_contours,
        cases=cases,
    )
    figures = learnt.figures | _evidence(learnt, used, patients, definition, options.seed)
    figures["left_out"] = cohort.listed(reasons)
    return KIND.build(
        parameters,
        _check_inputs(used, parameters),
        name=options.name or f"Achievable dose: {slot(parameters)}"[:200],
        source="Trained by Foredose, after Zhang et al., World J Gastrointest Oncol 2024;16:4146-4156.",
        patients=len(used),
        input_ranges=_ranges(used),
        conditions=conditions(parameters),
        validation=figures,
        report=tuple(learnt.sections(figures)),
    )


def _from_few(patients: Patients, cases: Cases, options: TrainingOptions) -> _Learnt:
    """A correction to the reference plan, which is all that so few plans can teach."""
    found = calibration.calibrate(patients, np.random.default_rng(options.seed))
    figures = found.figures(patients, np.array(cases.prescriptions_gy))
    figures |= {"compared_on": len(patients), "band_level": LEVEL, "outliers": []}
    predictor, everyone = Predictor(**dict(found.calibration)), np.ones(len(patients), bool)
    return _Learnt(None, predictor, everyone, found.held_out, figures, report.few_sections)


def _from_many(
    rows: Sequence[PlanRow],
    patients: Patients,
    cases: Cases,
    neighbours: Floats,
    options: TrainingOptions,
    progress: Progress,
) -> _Learnt:
    """The candidates that cross-validation picks, for typed rings and for contours."""
    contoured = np.array([row.geometry is not None for row in rows])
    contoured &= contoured.sum() >= FEWEST_PATIENTS
    starts = options.starts or usual_starts(len(rows))
    fitted = validation.fit_candidates(patients, contoured, starts, options.seed, progress)

    def predictor(comparison: validation.Comparison) -> Predictor:
        return Predictor(
            method=comparison.chosen,
            parts=tuple(fitted.parts[name] for name in validation.CANDIDATES[comparison.chosen]),
            band=Band.calibrate(comparison.nested, patients.curves[comparison.patients]),
        )

    best = fitted.best
    return _Learnt(
        predictor(fitted.on_rings),
        None if best.chosen in validation.FROM_RINGS else predictor(best),
        best.patients,
        best.nested,
        validation.figures(fitted, patients, cases, neighbours) | {"starts": starts},
        partial(report.sections, fitted=fitted, patients=patients),
    )


def _evidence(
    learnt: _Learnt, rows: Sequence[PlanRow], patients: Patients, definition: Definition, seed: int
) -> dict[str, Any]:
    """The check that the fraction numbers may be pooled, and the error against the number of plans."""
    tested, own = patients[learnt.tested], list(compress(rows, learnt.tested))
    errors = (tested.curves - learnt.held_out)[:, -1]
    pooled = cohort.require_poolable([row.fractions for row in own], errors, definition.organ_words)
    has_reference, random = all(row.reference for row in own), np.random.default_rng(seed)
    curve = calibration.learning_curve(tested, learnt.held_out, random) if has_reference else []
    return {"by_fractions": pooled, "learning_curve": curve}


def score(model: ModelFile[Parameters], rows: Sequence[PlanRow]) -> dict[str, float]:
    """A model's errors on those of these plans that it is for."""
    parameters = model.parameters
    fitting = [
        row
        for row in rows
        if not _misfit(row, parameters.definition, parameters.fraction_counts)
        and (parameters.from_rings or row.reference)
    ]
    found = []
    for row in fitting:
        predicted = forecast(parameters, row.ring_fractions, row.geometry, row.reference)
        found.append((predicted, row.doses_gy, row.prescription_gy))
    return {"Plans": len(fitting), **cohort.scores(found, slot(parameters))}


def _definition(rows: Sequence[PlanRow], options: TrainingOptions) -> Definition:
    """The definition of the organ that most of the plans have."""
    defined = [row.definition for row in rows if row.definition]
    if options.organ:
        wanted = organ_of(options.organ).casefold()
        defined = [each for each in defined if organ_of(each.organ).casefold() == wanted]
    elif len(organs := {organ_of(each.organ) for each in defined}) > 1:
        cause = f"The cohort has several organs ({', '.join(sorted(organs))})."
        raise InputError(cause, "Name the one to train for.", field="organ")
    if defined:
        return Counter(defined).most_common(1)[0][0]
    return Definition.of_table(options.organ)


def _reasons_to_leave_out(
    rows: Sequence[PlanRow], definition: Definition, counts: Sequence[int]
) -> dict[int, str]:
    """Why rows are left out, by their numbers."""
    misfits = (_misfit(row, definition, counts) for row in rows)
    reasons = cohort.left_out(misfits, (row.ring_fractions + row.doses_gy for row in rows), "rings and doses")
    lacking = [number for number, row in enumerate(rows, 1) if number not in reasons and not row.reference]
    usable = len(rows) - len(reasons)
    if usable < FEWEST_PATIENTS and usable - len(lacking) >= calibration.FEWEST_PLANS:
        why = f"In a cohort under {FEWEST_PATIENTS}, each plan must be read from its RTSTRUCT and RTDOSE."
        reasons |= dict.fromkeys(lacking, why)
    return reasons


def _misfit(row: PlanRow, definition: Definition, counts: Sequence[int]) -> str:
    if reason := cohort.other_fractions(row.fractions, counts):
        return reason
    if own := row.definition:
        same = organ_of(own.organ).casefold() == organ_of(definition.organ).casefold()
        if not same or own.leaves_out != definition.leaves_out:
            return f"Its organ is {own.organ_words}, not {definition.organ_words}."
        if bool(own.high_target) != bool(definition.high_target):
            return f"It has {'a' if own.high_target else 'no'} high-dose target, unlike the others."
    return ""


def _require_size(rows: Sequence[PlanRow], left_out: Sequence[str]) -> None:
    cohort.require_at_most(MOST_PATIENTS, len(rows))
    if len(rows) < (calibration.FEWEST_PLANS if all(row.reference for row in rows) else FEWEST_PATIENTS):
        cause = (
            f"The cohort has {counted(len(rows), 'usable patient')}, too few for a 90% band. It needs "
            f"{FEWEST_PATIENTS}, or {calibration.FEWEST_PLANS} that are read from their RTSTRUCT and RTDOSE."
        )
        if left_out:
            cause += f" {len(left_out)} more can't be used. The first: {left_out[0]}"
        raise InputError(cause, "Add more plans.")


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
        own = measures(row.ring_fractions, row.organ_cc, row.geometry)
        own["prescription_gy"] = row.prescription_gy
        if row.target_cover_gy is not None:
            own["target_d95_pct"] = 100 * row.target_cover_gy / row.prescription_gy
        for name, value in own.items():
            seen.setdefault(name, []).append(value)
    return {name: (min(values), max(values)) for name, values in seen.items()}


def _check_inputs(rows: Sequence[PlanRow], parameters: Parameters) -> Iterator[dict[str, Any]]:
    by_dose = sorted(rows, key=lambda row: row.doses_gy[-1] / row.prescription_gy)
    for row in (by_dose[0], by_dose[len(rows) // 2], by_dose[-1]) if parameters.from_rings else ():
        yield {"ring_fractions": list(row.ring_fractions), "prescription_gy": row.prescription_gy}
    for row in [row for row in rows if row.geometry][:1]:
        yield row.model_dump(
            mode="json", include={"ring_fractions", "prescription_gy", "geometry", "reference"}
        )
