"""Whether one model may learn from plans of several fraction numbers, with doses over the prescription."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

from app.errors import InputError
from app.toolkit.display.numbers import formatted
from app.toolkit.display.presentation import Table
from app.toolkit.dose_prediction.curves import Floats

FEWEST_OF_A_COUNT = 3
_MOST_HYPOFRACTIONS = 10
_SIGNIFICANT, _MATERIAL = 0.05, 0.02  # a P value, and a difference in mean dose over the prescription
_SEPARATELY = "Train a model for each: give its number of fractions, and the other plans are left out."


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
    if (gap := np.ptp(list(biases.values()))) > _MATERIAL and stats.kruskal(
        *groups.values()
    ).pvalue < _SIGNIFICANT / tests:
        higher, lower = (pick(biases, key=biases.__getitem__) for pick in (max, min))
        cause = (
            f"Plans in {higher} fractions give {organ} a higher mean dose than those in {lower}, "
            f"by {gap:.0%} of the prescription for the same anatomy, so one model can't serve both."
        )
        raise InputError(cause, _SEPARATELY, field="fractions")
    return [
        {"organ": organ, "fractions": n, "plans": len(groups[n]), "bias": bias} for n, bias in biases.items()
    ]


def pooling_table(groups: Sequence[dict[str, Any]]) -> Iterator[Table]:
    if groups:
        yield Table(
            title="Plans of several fraction numbers",
            columns=(
                "Organ",
                "Fractions",
                "Plans",
                "Mean dose: achieved minus predicted (% of the prescription)",
            ),
            rows=tuple(
                (
                    each["organ"],
                    str(each["fractions"]),
                    str(each["plans"]),
                    formatted(100 * each["bias"], "+.1f"),
                )
                for each in groups
            ),
            note="They are pooled, since their errors don't differ by over 2% of the prescription "
            "with P < 0.05 (Kruskal-Wallis). A small group can hide a difference.",
        )
