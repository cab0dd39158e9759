"""Which regimen a patient has, and which model speaks for it."""

from collections.abc import Mapping

from app.errors import AmbiguousError
from app.toolkit.contract.regimen import Regimen
from app.tools.spacer.method.equations import CONVENTIONAL_LEVEL_GY, SpacerParameters

# From 74 Gy in 37 to 81 Gy in 45, with room for a plan's reference point.
_CONVENTIONAL_GY = (73.2, 81.8)
_CONVENTIONAL_FRACTION_GY = (1.78, 2.02)


def completed(stated: Regimen, default: Regimen) -> Regimen:
    """What is stated, completed from the clinic's default unless it contradicts that."""
    if stated.fraction_groups or stated.differs_from(default):
        return stated
    return Regimen(stated.prescription_gy or default.prescription_gy, stated.fractions or default.fractions)


def is_conventional(regimen: Regimen) -> bool:
    if not (regimen.prescription_gy and regimen.fractions):
        return False
    (low_gy, high_gy), (least_gy, most_gy) = _CONVENTIONAL_GY, _CONVENTIONAL_FRACTION_GY
    fraction_gy = regimen.prescription_gy / regimen.fractions
    return low_gy <= regimen.prescription_gy <= high_gy and least_gy <= fraction_gy <= most_gy


def stands_in(parameters: SpacerParameters, regimen: Regimen) -> bool:
    """Whether the model's V55Gy at 60 Gy in 20 stands for this regimen's V70Gy, as the paper chose it to."""
    return parameters.has_papers_metric and is_conventional(regimen)


def read_for(parameters: SpacerParameters, regimen: Regimen) -> SpacerParameters:
    """The parameters as a result names them: with V70Gy, where they stand in for it."""
    if stands_in(parameters, regimen):
        return parameters.model_copy(update={"dose_level_gy": CONVENTIONAL_LEVEL_GY})
    return parameters


def fitting_slots(regimen: Regimen, active: Mapping[str, SpacerParameters]) -> list[str]:
    """The slot of the regimen's own model, or else of one that stands in for it."""
    own = {
        slot: each.treatment
        for slot, each in active.items()
        if not regimen.differs_from(each.treatment.regimen)
    }
    if len(own) > 1 and not (regimen.prescription_gy and regimen.fractions):
        field = "fractions" if regimen.prescription_gy else "prescription_gy"
        cause = f"The treatment is {regimen}, which could be {' or '.join(own)}."
        raise AmbiguousError(cause, "Enter both the prescription and the fractions.", field=field)
    nearest = sorted(own, key=lambda slot: abs(own[slot].prescription_gy - (regimen.prescription_gy or 0)))
    return (nearest or [slot for slot, each in active.items() if stands_in(each, regimen)])[:1]
