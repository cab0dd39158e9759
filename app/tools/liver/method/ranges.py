"""Whether a patient is like those that the model learned from."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.formats.names import standard_name
from app.formats.vocabulary import TARGET_CLASSES
from app.notices import Notice
from app.toolkit.contract.mapping import merged, named
from app.toolkit.models.model_file import ModelFile
from app.tools.liver.method.anatomy import Geometry
from app.tools.liver.method.curves import ring_distances
from app.tools.liver.method.predictor import Parameters
from app.tools.liver.method.structures import Contoured, Definition
from app.tools.liver.paper import Rings

LABELS = {
    "organ_cc": ("The organ's volume", "cc"),
    "target_cc": ("The target's volume", "cc"),
    "high_target_cc": ("The high-dose target's volume", "cc"),
    "first_four_rings_pct": ("The organ's share in the first four rings", "%"),
}
_MARGIN = 0.1  # one new patient in fifty is a little past the extremes of a hundred, and no less predictable
_SAME_VOLUME = 0.02
_UNTESTED = "The prediction is an extrapolation, and its band may be too narrow."


def measures(
    fractions: Sequence[float], organ_cc: float | None, geometry: Geometry | None
) -> dict[str, float]:
    found = {"first_four_rings_pct": 100 * sum(fractions[:4])}
    if organ_cc:
        found["organ_cc"] = organ_cc
    if geometry:
        found["target_cc"], high_cc, _ = geometry.volumes_cc
        if high_cc != found["target_cc"]:
            found["high_target_cc"] = high_cc
    return found


def unusual_anatomy(
    model: ModelFile[Parameters], rings: Rings, geometry: Geometry | None
) -> Iterator[Notice]:
    reasons = []
    for name, value in measures(rings.fractions, rings.organ_cc, geometry).items():
        low, high = model.input_ranges.get(name, (value, value))
        if not low * (1 - _MARGIN) <= value <= high * (1 + _MARGIN):
            label, unit = LABELS[name]
            unit = unit if unit == "%" else f" {unit}"
            reasons.append(
                f"{label}, {value:.1f}{unit}, is outside the model's {low:.1f} to {high:.1f}{unit}."
            )
    cases = model.parameters.cases
    if (
        cases
        and ring_distances(np.array(rings.fractions), cases.rings.values()).min()
        > cases.farthest_neighbour + 1e-6
    ):
        reasons.append("No training plan has rings like these.")
    if reasons:
        yield Notice(code="anatomy_outside_range", message=" ".join([*reasons, _UNTESTED]))


def other_targets(found: Contoured, wanted: Definition) -> Iterator[Notice]:
    """Rings around another kind of target look ordinary, and give a dose that is wrong."""
    used, anatomy, structure_set = found.definition, found.anatomy, found.structure_set
    for role, names, own, measured in (
        ("target", wanted.target, used.target, anatomy.target),
        ("high-dose target", named(wanted.high_target), named(used.high_target), anatomy.high_target),
    ):
        if not names or not measured:
            continue
        kinds, own_kinds = ({standard_name(name) for name in each} - {None} for each in (names, own))
        differs = bool(kinds and own_kinds and kinds.isdisjoint(own_kinds))
        # A class, such as PTV, stands for any of its structures. A name stands for one.
        if all(name in structure_set.names and name not in TARGET_CLASSES for name in names):
            models = merged(structure_set, names)
            differs |= bool(
                models and models.volume_cc and abs(measured.volume_cc / models.volume_cc - 1) > _SAME_VOLUME
            )
        if differs:
            message = f"The model's {role} is {', '.join(names)}, but this is {', '.join(own)}. {_UNTESTED}"
            yield Notice(code="target_outside_range", message=message)


def unusual_prescription(parameters: Parameters, prescription_gy: float) -> Iterator[Notice]:
    low, high = parameters.prescription_range_gy
    if not low - 0.005 <= prescription_gy <= high + 0.005:
        seen = f"{low:g} Gy" if low == high else f"{low:g} to {high:g} Gy"
        message = f"The prescription, {prescription_gy:g} Gy, is outside the model's {seen}. {_UNTESTED}"
        yield Notice(code="prescription_outside_range", message=message)
