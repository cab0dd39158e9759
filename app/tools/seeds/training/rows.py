"""The columns of a cohort of implants, and the options for training on it."""

import math
from typing import Any, ClassVar, Literal

from app.errors import InputError
from app.toolkit.contract.inputs import entry
from app.toolkit.models.model_file import ModelDescription
from app.toolkit.models.trainer import Row
from app.tools.seeds.paper import U_PER_MCI
from app.tools.seeds.schemas import MAX_SEEDS, PRESCRIPTION_GY, STRENGTH_U, VOLUME_CC

_COUNT: dict[str, Any] = {"ge": 0, "le": MAX_SEEDS}
_CC: dict[str, Any] = {"unit": "cc", "ge": 0, "le": 250}
_GY: dict[str, Any] = {"unit": "Gy", "ge": 0, "le": 1000}


class ImplantRow(Row):
    """One past implant. Hints give the symbols of the paper's Table 1."""

    volume_cc: float = entry("Prostate volume", unit="cc", hint="Vpi: as known when ordering.", **VOLUME_CC)
    implanted_seeds: int = entry("Seeds implanted", hint="St", ge=10, le=MAX_SEEDS)
    strength_u: float | None = entry("Seed strength", None, unit="U", hint="On the day.", **STRENGTH_U)
    seeds_short: int = entry("Seeds short", 0, hint="Needed beyond those implanted.", ge=0, le=100)
    prescription_gy: float | None = entry("Prescription", None, unit="Gy", **PRESCRIPTION_GY)
    maker_seeds: int | None = entry("Maker's seeds", None, hint="Ns_th: by the maker's table.", **_COUNT)
    maker_strength_u: float | None = entry("Maker's strength", None, unit="U", hint="As_th", **STRENGTH_U)
    delivered_seeds: int | None = entry("Seeds delivered", None, hint="Sdel", **_COUNT)
    measured_volume_cc: float | None = entry("Measured volume", None, hint="Vt: in theatre.", **_CC)
    peripheral_needles: int | None = entry("Peripheral needles", None, hint="Np", ge=0, le=100)
    internal_needles: int | None = entry("Internal needles", None, hint="Ni", ge=0, le=100)
    prostate_d90_gy: float | None = entry("Prostate D90", None, **_GY)
    prostate_v200_cc: float | None = entry("Prostate V200", None, **_CC)
    prostate_v150_cc: float | None = entry("Prostate V150", None, **_CC)
    prostate_v100_cc: float | None = entry("Prostate V100", None, **_CC)
    prostate_v90_cc: float | None = entry("Prostate V90", None, **_CC)
    urethra_d10_gy: float | None = entry("Urethra D10", None, **_GY)
    urethra_d30_gy: float | None = entry("Urethra D30", None, **_GY)
    rectum_d2cc_gy: float | None = entry("Rectum D2cc", None, **_GY)
    rectum_d01cc_gy: float | None = entry("Rectum D0.1cc", None, **_GY)
    rectum_v100_cc: float | None = entry("Rectum V100", None, **_CC)

    other_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "volume_cc": ("pre-implant volume", "pre-implant prostate volume", "Vpi"),
        "implanted_seeds": ("implanted", "seeds used", "number of seeds", "seed count", "seeds", "St"),
        "strength_u": ("air kerma strength",),
        "activity_mci": ("activity per seed", "As"),
        "maker_seeds": ("manufacturer seeds", "manufacturer's seeds", "Ns_th"),
        "delivered_seeds": ("Sdel", "seeds received", "seeds ordered", "ordered seeds"),
        "measured_volume_cc": ("Vt",),
        "peripheral_needles": ("Np",),
        "internal_needles": ("Ni",),
    }

    @property
    def needed_seeds(self) -> int:
        return self.implanted_seeds + self.seeds_short


class TableRow(ImplantRow):
    """An implant as a table has it. A column headed "activity" is in mCi: as U, it would be 21% weak."""

    activity_mci: float | None = entry(
        "Seed activity", None, unit="mCi", hint="As: in place of the strength.", ge=0.08, le=1.57
    )


def from_table(row: TableRow) -> ImplantRow:
    values = row.model_dump(exclude={"activity_mci"})
    if row.activity_mci:
        strength_u = round(row.activity_mci * U_PER_MCI, 6)
        if row.strength_u and not math.isclose(row.strength_u, strength_u, rel_tol=0.02):
            cause = (
                f"{row.activity_mci:g} mCi is {strength_u:.3f} U, but the strength is {row.strength_u:g} U."
            )
            raise InputError(cause, "Correct one of them.", field="activity_mci")
        values["strength_u"] = row.strength_u or strength_u
    return ImplantRow(**values)


class TrainingOptions(ModelDescription):
    name: str = entry("Model's name", "Local seed model", min_length=1, max_length=200)
    method: Literal["auto", "quantile", "scale", "paper"] = entry(
        "Method",
        "auto",
        labels={
            "auto": "Automatic: the quantile model from 19 implants, otherwise a scale",
            "quantile": "The quantile model: a curve with a bound on the risk",
            "scale": "One scale on the published total strength, from 5 implants",
            "paper": "The paper's recipe, with 10% on the volume",
        },
    )
    compare_algorithms: bool = entry("Compare the paper's algorithms", True)
    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="For implants that have none in the table.", **PRESCRIPTION_GY
    )
    strength_u: float | None = entry(
        "Seed strength", None, unit="U", hint="For implants that have none in the table.", **STRENGTH_U
    )
    accepted_risk_pct: float = entry("Risk of running short to validate at", 5, unit="%", ge=1, le=25)
