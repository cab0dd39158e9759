"""Whether a model applies to a patient: its regimen, its structures, and the anatomy it was trained on."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.errors import InputError
from app.formats.names import standard_name
from app.formats.vocabulary import TARGET_CLASSES
from app.notices import Notice
from app.toolkit.contract.mapping import merged, named
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.anatomy import Geometry
from app.toolkit.dose_prediction.organ_model import (
    UNTESTED,
    fractions_words,
    other_prescription,
    volume_margin,
)
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.ranges import outside_range
from app.tools.liver.method.predictor import Parameters
from app.tools.liver.method.rings import ring_distances
from app.tools.liver.method.structures import Contoured, Definition, organ_of
from app.tools.liver.paper import Rings

_LABELS = {
    "organ_cc": ("The organ's volume", "cc"),
    "target_cc": ("The target's volume", "cc"),
    "high_target_cc": ("The high-dose target's volume", "cc"),
    "first_four_rings_pct": ("The organ's share in the first four rings", "%"),
}
_SAME_VOLUME = 0.02


def measures(
    fractions: Sequence[float], organ_cc: float | None, geometry: Geometry | None
) -> dict[str, float]:
    """The values of a patient's anatomy whose ranges a model keeps."""
    found = {"first_four_rings_pct": 100 * sum(fractions[:4])}
    if organ_cc:
        found["organ_cc"] = organ_cc
    if geometry:
        found["target_cc"], high_cc, _ = geometry.volumes_cc
        if high_cc != found["target_cc"]:
            found["high_target_cc"] = high_cc
    return found


def misfits(parameters: Parameters, fractions: int | None, found: Contoured | None) -> Iterator[Notice]:
    """The reasons, if any, why the model's dose would be wrong for this patient, so that none is given."""
    if parameters.fractions and fractions not in parameters.fraction_counts:
        own = fractions_words(parameters.fraction_counts)
        message = f"The model is for {own}, and doesn't apply to {fractions}."
        yield Notice(code="other_fractionation", message=f"{message} Without it, the reference plan is used.")
    elif not found and not parameters.from_rings:
        message = "The model was trained on too few plans to predict from typed rings. Give the contours."
        yield Notice(code="needs_contours", message=message)
    elif found:
        found.require_sound()
        _require_same_structures(found, parameters.definition)
        yield from _other_targets(found, parameters.definition)


def _require_same_structures(found: Contoured, wanted: Definition) -> None:
    if found.organ.casefold() != organ_of(wanted.organ).casefold():
        cause = f"The model is for the organ {wanted.organ}, not “{found.definition.organ}”."
        raise InputError(cause, "Choose that organ, or a model for this one.", field="organ")
    if wanted.high_target and not found.definition.high_target:
        remedy = "Name it. With one dose level, name the target itself."
        raise InputError("The model needs the high-dose target.", remedy, field="high_target")


def _other_targets(found: Contoured, wanted: Definition) -> Iterator[Notice]:
    """A notice for each target that isn't the model's. Its rings would look ordinary, and mislead."""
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
            if models and models.volume_cc:
                differs |= abs(measured.volume_cc / models.volume_cc - 1) > _SAME_VOLUME
        if differs:
            message = f"The model's {role} is {', '.join(names)}, but this is {', '.join(own)}."
            yield Notice(code="target_outside_range", message=message)


def unusual_anatomy(
    model: ModelFile[Parameters], rings: Rings, geometry: Geometry | None
) -> Iterator[Notice]:
    """A caution if a volume is outside the training range, or the rings are a geometric outlier."""
    reasons = []
    for name, value in measures(rings.fractions, rings.organ_cc, geometry).items():
        label, unit = _LABELS[name]
        trained = model.input_ranges.get(name, (value, value))
        if reason := outside_range(label, value, trained, unit, volume_margin(model.patients)):
            reasons.append(reason)
    if cases := model.parameters.cases:
        nearest = ring_distances(np.array(rings.fractions), cases.rings.values()).min()
        if nearest > cases.farthest_neighbour + 1e-6:
            reasons.append("It is a geometric outlier among the training plans.")
    if reasons:
        yield Notice(code="anatomy_outside_range", message=" ".join([*reasons, UNTESTED]))


def cautions(
    model: ModelFile[Parameters], rings: Rings, given: Regimen, found: Contoured | None
) -> Iterator[Notice]:
    """The ways in which a patient's anatomy, regimen or structures are not those of the training plans."""
    parameters = model.parameters
    assert given.prescription_gy
    yield from unusual_anatomy(model, rings, found.anatomy.geometry if found else None)
    yield from other_prescription(parameters.prescription_range_gy, given.prescription_gy)
    wanted = parameters.definition
    used = found.definition if found else wanted
    if used.leaves_out != wanted.leaves_out:
        message = f"The model is of {wanted.organ_words}, but this is {used.organ_words}. {UNTESTED}"
        yield Notice(code="definition_outside_range", message=message)
    if len(wanted.target) > max(1, len(used.target)):
        message = f"The model merges {', '.join(wanted.target)}. Check that no target is missing here."
        yield Notice(code="fewer_targets", message=message)
    if parameters.fractions and not given.fractions:
        message = f"The model's own {parameters.fractions} fractions are assumed."
        yield Notice(code="fractions_assumed", message=message, severity="note")
    if given.fractions and not parameters.fractions:
        message = (
            f"The model doesn't state its number of fractions. Check that its plans had {given.fractions}."
        )
        yield Notice(code="model_fractions_unknown", message=message)
