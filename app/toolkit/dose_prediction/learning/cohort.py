"""Which of a cohort's plans one model learns from, and how a model scores on them.

Doses are taken over the prescription, so plans of several fraction numbers may share a model.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from app.errors import InputError, LimitError
from app.toolkit.contract.inputs import entry
from app.toolkit.display.numbers import formatted
from app.toolkit.display.presentation import Table
from app.toolkit.dose_prediction.curves import SCORED_COLUMNS, Floats, scored_mse
from app.toolkit.dose_prediction.display import table
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.models.model_file import ModelDescription, ModelFile

FEWEST_OF_A_COUNT = 3
_MOST_HYPOFRACTIONS = 10
_SIGNIFICANT, _MATERIAL = 0.05, 0.02  # a P value, and a difference in mean dose over the prescription
_SEPARATELY = "Train a model for each: give its number of fractions, and the other plans are left out."


class CohortOptions(ModelDescription):
    """The training options that every dose model has."""

    fractions: int | None = entry(
        "Fractions",
        None,
        hint="Plans with another number are left out. If empty, they may be pooled.",
        ge=1,
        le=100,
    )
    seed: int = entry("Random seed", 0, ge=0, le=2**31)


def other_fractions(fractions: int | None, counts: Sequence[int]) -> str:
    """Why a plan's number of fractions isn't a model's, or "" if it is or isn't known."""
    is_other = counts and fractions and fractions not in counts
    return f"It has {fractions} fractions, not {' or '.join(map(str, counts))}." if is_other else ""


def left_out(misfits: Iterable[str], contents: Iterable[Hashable], what: str) -> dict[int, str]:
    """Why plans are left out, by case number: for a misfit, or as a copy, which would be tested on itself."""
    first: dict[Hashable, int] = {}
    reasons = {}
    for number, (misfit, content) in enumerate(zip(misfits, contents, strict=True), 1):
        if misfit:
            reasons[number] = misfit
        elif first.setdefault(content, number) != number:
            reasons[number] = f"It has the same {what} as case {first[content]}."
    return reasons


def listed(reasons: Mapping[int, str]) -> list[dict[str, Any]]:
    """The validation report's `left_out`."""
    return [{"case": number, "reason": reasons[number]} for number in sorted(reasons)]


def left_out_table(figures: Mapping[str, Any]) -> Iterator[Table]:
    if rows := [{"Case": str(own["case"]), "Why": own["reason"]} for own in figures["left_out"]]:
        yield table("Plans that were left out", rows)


def remarks(model: ModelFile[Any]) -> list[tuple[int, str]]:
    """The index of each row that is an outlier or was left out, with the reason."""
    figures: Any = model.validation
    plans = (*figures.get("outliers", ()), *figures.get("left_out", ()))
    return [(plan["case"] - 1, plan["reason"]) for plan in plans]


def require_at_most(most: int, plans: int) -> None:
    if plans > most:
        raise LimitError(
            f"The cohort has {plans:,} plans, and the limit is {most:,}.", "Keep the most recent."
        )


def fraction_counts(stated: Sequence[int | None], asked: int | None) -> tuple[int, ...]:
    """The numbers of fractions that a model is to cover, the commonest first."""
    counts = Counter(each for each in stated if each).most_common()
    if asked or len(counts) < 2:
        return (asked,) if asked else tuple(count for count, _ in counts)
    kept = tuple(count for count, _ in counts)
    if counts[-1][1] < FEWEST_OF_A_COUNT or min(kept) <= _MOST_HYPOFRACTIONS < max(kept):
        listed = ", ".join(f"{plans} in {count}" for count, plans in counts)
        cause = f"The plans have different numbers of fractions ({listed}), too few or too unlike to pool."
        raise InputError(cause, _SEPARATELY, field="fractions")
    return kept


def require_poolable(
    stated: Sequence[int | None], errors: Floats, organ: str, tests: int = 1
) -> list[dict[str, Any]]:
    """Each fraction number's mean error, unless they differ both materially and by a Kruskal-Wallis test.

    `errors` are the achieved less the held-out predicted mean doses, over the prescription. `tests` is how
    many organs are tested, for Bonferroni's correction.
    """
    groups = {
        count: errors[[each == count for each in stated]] for count in sorted(set(filter(None, stated)))
    }
    if len(groups) < 2:
        return []
    biases = {count: float(own.mean()) for count, own in groups.items()}
    gap = np.ptp(list(biases.values()))
    if gap > _MATERIAL and scipy.stats.kruskal(*groups.values()).pvalue < _SIGNIFICANT / tests:
        higher, lower = (pick(biases, key=biases.__getitem__) for pick in (max, min))
        cause = (
            f"Plans in {higher} fractions give {organ} a higher mean dose than those in {lower}, "
            f"by {gap:.0%} of the prescription for the same anatomy, so one model can't serve both."
        )
        raise InputError(cause, _SEPARATELY, field="fractions")
    return [
        {"organ": organ, "fractions": n, "plans": len(groups[n]), "bias": bias} for n, bias in biases.items()
    ]


def pooling_table(figures: Mapping[str, Any]) -> Iterator[Table]:
    rows = [
        {
            "Organ": each["organ"],
            "Fractions": str(each["fractions"]),
            "Plans": str(each["plans"]),
            "Mean dose: achieved minus predicted (% of the prescription)": formatted(
                100 * each["bias"], "+.1f"
            ),
        }
        for each in figures["by_fractions"]
    ]
    note = (
        "They are pooled, since their errors don't differ by over 2% of the prescription with P < 0.05 "
        "(Kruskal-Wallis). A small group can hide a difference."
    )
    if rows:
        yield table("Plans of several fraction numbers", rows, note)


def scores(found: Sequence[tuple[Forecast, Sequence[float], float]], slot: str) -> dict[str, float]:
    """A model's errors by label, from each forecast with the real curve in Gy and its prescription."""
    if not found:
        raise InputError(f"No plan of this cohort is of the kind “{slot}”.", "Use another cohort.")
    expected, low, high = np.stack([[each.expected, each.low, each.high] for each, _, _ in found], axis=1)
    prescriptions_gy = np.array([gy for _, _, gy in found])
    achieved = np.maximum([doses_gy for _, doses_gy, _ in found], 0) / prescriptions_gy[:, None]
    error_gy = (achieved - expected)[:, -1] * prescriptions_gy
    inside = ((low <= achieved) & (achieved <= high))[:, SCORED_COLUMNS]
    rms_pct = 100 * scored_mse(expected, achieved) ** 0.5
    return {
        "RMS error of D10% to D90% and the mean (% of the prescription)": rms_pct,
        "Mean dose: absolute error (Gy)": float(np.abs(error_gy).mean()),
        "Mean dose: achieved minus predicted (Gy)": float(error_gy.mean()),
        "Inside the 90% interval (%)": 100 * float(inside.mean()),
    }
