"""Comparing a cohort's patients before training: their regimens, who is unlike the rest, and outliers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.toolkit.contract.regimen import Regimen
from app.toolkit.models.trainer import Traits

NOT_STATED = "No stated regimen"

# Iglewicz and Hoaglin's rule: a modified z-score, from the median absolute deviation, above 3.5.
_OUTLYING_Z, _MAD_TO_SD = 3.5, 1.4826
_FEWEST_FOR_OUTLIERS = 8
_LEAST_SPREAD = 0.01  # of the median, so that a value that hardly varies doesn't make outliers of rounding


@dataclass
class Verdict:
    regimen: str  # the label of the patients that one model is trained on
    reason: str = ""  # why the patient can't be trained on with them
    outlier: str = ""


def screen(patients: Sequence[Traits], places: Sequence[str]) -> list[Verdict]:
    """A verdict on each patient, who is compared with the others of the same regimen."""
    verdicts = [Verdict(label) for label in regimen_labels(patients)]
    groups: dict[str, list[int]] = defaultdict(list)
    for index, verdict in enumerate(verdicts):
        groups[verdict.regimen].append(index)
    for group in groups.values():
        definitions = Counter(patients[index].definition for index in group if patients[index].definition)
        usual = max(definitions, key=definitions.__getitem__, default="")
        first: dict[str, int] = {}
        for index in group:
            own = patients[index]
            if own.definition not in ("", usual):
                measured = f"It is measured on {own.definition}, and most patients on {usual}."
                verdicts[index].reason = f"{measured} Check its structures."
            elif own.fingerprint and (twin := first.setdefault(own.fingerprint, index)) != index:
                verdicts[index].reason = f"It has the same anatomy and doses as {places[twin]}."
        kept = [index for index in group if not verdicts[index].reason]
        for index, text in zip(kept, outliers([patients[index].measures for index in kept]), strict=True):
            verdicts[index].outlier = text
    return verdicts


def regimen_labels(patients: Sequence[Traits]) -> list[str]:
    """Each patient's regimen. One that is stated only in part joins the only other that it could be."""
    counts = Counter((each.organ, each.regimen) for each in patients)
    leaders: list[tuple[str, Regimen]] = []
    leader_of = {}
    for organ, regimen in sorted(counts, key=lambda key: (-_stated(key[1]), -counts[key], str(key))):
        fitting = [each for each in leaders if each[0] == organ and not each[1].differs_from(regimen)]
        alike = [each for each in fitting if _stated(each[1]) == _stated(regimen)]
        if not alike and len(fitting) != 1:
            alike = [(organ, regimen)]
            leaders += alike
        leader_of[organ, regimen] = (alike or fitting)[0]
    several_organs = len({organ for organ, _ in leaders}) > 1
    labels = {
        key: (f"{organ}, " if several_organs and organ else "") + (str(regimen) or NOT_STATED)
        for key, (organ, regimen) in leader_of.items()
    }
    return [labels[each.organ, each.regimen] for each in patients]


def _stated(regimen: Regimen) -> int:
    return bool(regimen.prescription_gy) + bool(regimen.fractions)


def outliers(measures: Sequence[Mapping[str, float]]) -> list[str]:
    """For each patient, a sentence on each measure that lies far from the others', or nothing.

    They are compared by cube root, since volumes and doses are skewed, and some are zero.
    """
    found: list[list[str]] = [[] for _ in measures]
    for label in dict.fromkeys(label for each in measures for label in each):
        having = [index for index, each in enumerate(measures) if label in each]
        if len(having) < _FEWEST_FOR_OUTLIERS:
            continue
        values = np.array([measures[index][label] for index in having])
        roots, median = np.cbrt(values), float(np.median(values))
        deviations = np.abs(roots - np.median(roots))
        spread = max(_MAD_TO_SD * np.median(deviations), _LEAST_SPREAD * abs(np.median(roots)))
        for at in np.flatnonzero(deviations > _OUTLYING_Z * spread) if spread else ():
            found[having[at]].append(f"{label} is {values[at]:.4g}, against a median of {median:.4g}.")
    return [" ".join(each) for each in found]
