"""A past plan as a row of a cohort, with every one of its organs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Self

from pydantic import Field, model_validator

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import compute_dvh
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import PlanDvhs, plan_dvhs
from app.notices import Notice, report
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.anatomy import POINT_COUNT, Geometry
from app.toolkit.dose_prediction.curves import OUTPUTS, curve_of
from app.toolkit.dose_prediction.learning.cohort import CohortOptions
from app.toolkit.dose_prediction.learning.examples import ReferenceDoses
from app.toolkit.dose_prediction.learning.kernels import require_shapes
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.models.arrays import Array
from app.toolkit.models.trainer import Row, Traits
from app.tools.plan.method.intent import Intent, read_intent, with_named_organs
from app.tools.plan.model import anatomy_of
from app.tools.plan.schemas import PlanningInputs

_USUALLY_DERIVED = ("Liver-GTV", "Kidneys")
# A target's median dose over its prescription. A lower level may take in the higher ones.
_LEAST_MEDIAN, _MOST_MEDIAN, _MOST_STEREOTACTIC_MEDIAN = 0.9, 1.15, 1.7
_WHOLLY_COVERED = 0.995


class OrganRow(Frozen):
    geometry: Geometry
    reference: ReferenceDoses
    doses_gy: tuple[float, ...] = Field(min_length=len(OUTPUTS), max_length=len(OUTPUTS))
    point_doses_gy: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(point_doses_gy=(self.point_doses_gy, (POINT_COUNT,)))
        return self


class PlanRow(Row):
    prescription_gy: float = entry("Prescription", unit="Gy", gt=0, le=300)
    fractions: int | None = entry("Fractions", None, ge=1, le=100)
    protocol: str = entry("Protocol", "", max_length=100)
    target_cc: float = entry("Targets' volume", unit="cc", gt=0)
    stereotactic: bool = entry("Stereotactic", False)
    organs: dict[Annotated[str, Field(max_length=450)], OrganRow] = entry(
        "Organs", min_length=1, max_length=100
    )

    def traits(self) -> Traits:
        """Plans are grouped by protocol and fractions, since doses are modelled over the prescription."""
        percent = 100 / self.prescription_gy
        means = {
            f"{name}: mean dose (% of the prescription)": percent * own.doses_gy[-1]
            for name, own in self.organs.items()
        }
        return Traits(
            regimen=Regimen(fractions=self.fractions),
            organ=self.protocol,
            fingerprint=self.fingerprint,
            measures={"Targets' volume (cc)": self.target_cc, **means},
        )

    @property
    def fingerprint(self) -> str:
        return sha256(
            repr(sorted((name, own.doses_gy) for name, own in self.organs.items())).encode()
        ).hexdigest()


class TrainingOptions(CohortOptions):
    protocol: str = entry(
        "Protocol", "", hint="Its name. The model is then not used under another protocol.", max_length=1000
    )


def extract(case: Case, options: PlanningInputs, aliases: Mapping[str, str]) -> PlanRow:
    intent = read_intent(case, options, aliases)
    return row_of(intent, plan_dvhs(case, intent.matcher.structure_set, options.plan), options.organ)


def row_of(intent: Intent, dvhs: PlanDvhs, wanted: Sequence[str], protocol: str = "") -> PlanRow:
    """A plan's row, with those of the wanted organs that it has. The default is all that are recognised."""
    dose = _trainable_dose(intent, dvhs)
    case, names = intent.case, {}
    for standard in wanted or (*dict.fromkeys(case.standards.values()), *_USUALLY_DERIVED):
        with suppress(InputError):
            case, (name,) = with_named_organs(case, intent.matcher, [standard])
            names[case.standards[name]] = name
    organs = {standard: own for standard, name in names.items() if (own := _organ_row(case, name, dose))}
    if not organs:
        raise InputError(
            "No organ at risk was found within the dose grid.", "Name the organs.", field="organ"
        )
    return PlanRow(
        prescription_gy=case.top_gy,
        fractions=case.regimen.fractions,
        protocol=protocol,
        target_cc=case.target.volume_cc,
        stereotactic=case.stereotactic,
        organs=organs,
    )


def _trainable_dose(intent: Intent, dvhs: PlanDvhs) -> DoseGrid:
    """The plan's dose grid, provided that it is of photons, and bears out each target's dose."""
    case, dose, plan = intent.case, dvhs.grid, dvhs.plan
    if dose is None:
        raise InputError(
            "A model of every organ learns from the dose grid.", "Give the RTDOSE, not a DVH export."
        )
    if dose.effective or (plan and (plan.is_brachy or plan.radiation_types - {"PHOTON"})):
        raise InputError("Only the physical dose of photon plans can be learnt from.", "Leave this plan out.")
    most = _MOST_STEREOTACTIC_MEDIAN if case.stereotactic else _MOST_MEDIAN
    for target in case.targets:
        name, dvh = target.structure.name, compute_dvh(target.structure, dose)
        median_gy = float(dvh.dose_at(dvh.covered_fraction / 2))
        if not _LEAST_MEDIAN * target.dose_gy <= median_gy <= most * case.top_gy:
            cause = f"“{name}” gets a median of {median_gy:.1f} Gy, not about {target.dose_gy:g} Gy."
            raise InputError(
                cause, "Check the targets' doses, and that the dose is the whole course's.", field="target"
            )
    return dose


def _organ_row(case: PlanningCase, name: str, dose: DoseGrid) -> OrganRow | None:
    anatomy = anatomy_of(case, name)
    dvh = compute_dvh(anatomy.organ, dose)
    if dvh.covered_fraction < _WHOLLY_COVERED:
        message = f"“{name}” is partly outside the dose grid, so nothing is learnt from it."
        report(Notice(code="outside_dose_grid", message=message, severity="note"))
        return None
    return OrganRow(
        geometry=anatomy.geometry,
        reference=ReferenceDoses.of(case, anatomy),
        doses_gy=tuple(curve_of(dvh).tolist()),
        point_doses_gy=Array.of(dose.nearest(anatomy.points_mm)[0], "<f4"),
    )
