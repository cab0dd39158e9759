"""A cohort's rows, from a table or from patients' plans before and after a spacer, and its treatment."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import median_low
from typing import ClassVar, Literal

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.metrics import evaluate
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.inputs import entry, validate
from app.toolkit.contract.mapping import map_structures
from app.toolkit.contract.regimen import (
    PRESCRIPTION_TOLERANCE,
    EffectiveDoseInputs,
    Regimen,
    plan_regimen,
    settle_regimen,
)
from app.toolkit.models.model_file import ModelDescription
from app.toolkit.models.trainer import Row
from app.tools.spacer.method.applicability import other_margins
from app.tools.spacer.method.equations import PAPER_LEVEL_GY, PUBLISHED, SpacerParameters, Treatment
from app.tools.spacer.method.facts import measure, measured_margins_mm, read_contours, spacer_name
from app.tools.spacer.paper import Quantity
from app.tools.spacer.schemas import Limits, Measurements, StructureChoices, TreatmentInputs
from app.tools.spacer.service import structure_needs

_HOTTEST = 1.1  # times the prescription: the highest dose level that can be stated
_AT_LEVEL = "V55Gy, or at the cohort's own dose level."
_EXPORT = "Export the structure set, plan and dose from both before and after the implant, and no others."


class CohortTreatment(TreatmentInputs):
    """How a cohort was planned, and the rectal dose level that it was measured at."""

    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="If none is stated, 60 Gy is assumed.", ge=15, le=200
    )
    dose_level_gy: float | None = entry(
        "Rectal dose level",
        None,
        unit="Gy",
        hint="Such as 70, to model V70Gy. If none is stated, it is 55.",
        ge=5,
        le=200,
    )


class CohortRow(Row, CohortTreatment, Measurements):
    pre_rv55_pct: float = entry("Rectal Vx before the spacer", unit="%", hint=_AT_LEVEL, ge=0, le=100)
    post_rv55_pct: float = entry("Rectal Vx after the spacer", unit="%", hint=_AT_LEVEL, ge=0, le=100)

    other_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "pre_rv55_pct": ("V55Gy before the spacer",),
        "post_rv55_pct": ("V55Gy after the spacer",),
    }

    @property
    def delta_rv55_pct(self) -> float:
        return self.pre_rv55_pct - self.post_rv55_pct

    def measured(self, quantity: Quantity) -> float:
        return self.pre_rv55_pct if quantity == "pre_rv55_pct" else self.delta_rv55_pct


class TrainingOptions(Limits, CohortTreatment, ModelDescription):
    """How to train. A model keeps the cut-offs, unless it is of V55Gy at 60 Gy in 20 like the paper's."""

    method: Literal["auto", "refit", "update"] = entry(
        "Method",
        "auto",
        labels={
            "auto": "Automatic: update for a small cohort, otherwise refit",
            "refit": "Refit by stepwise regression, as in the paper",
            "update": "Update the published model",
        },
    )


class ExtractionOptions(EffectiveDoseInputs, StructureChoices, CohortTreatment):
    """How to read a patient's files. A structure set or plan that is named is that before the implant."""


def cohort_treatment(*sources: TreatmentInputs) -> tuple[Treatment, list[str]]:
    """The one treatment that options and rows state, and the fields that none does, which are the paper's."""
    settled, assumed = PUBLISHED.treatment.model_dump(), []
    for name, info in TreatmentInputs.model_fields.items():
        stated = [value for source in sources if (value := getattr(source, name)) is not None]
        same = partial(math.isclose, rel_tol=PRESCRIPTION_TOLERANCE if name == "prescription_gy" else 0)
        if not stated:
            assumed.append(name)
        elif not same(median_low(stated), settled[name]):
            settled[name] = median_low(stated)
        if not all(same(value, settled[name]) for value in stated):
            listed = ", ".join(f"{value:g}" for value in sorted(set(stated))[:6])
            cause = f"{info.title} is not the same for the whole cohort: {listed}."
            raise InputError(cause, "Train on the patients of one regimen and one margin.", field=name)
    return Treatment(**settled), assumed


def cohort_level_gy(prescription_gy: float, *sources: CohortTreatment) -> float:
    """The one rectal dose level that options and rows state, or else the paper's."""
    stated = sorted({source.dose_level_gy for source in sources if source.dose_level_gy})
    if len(stated) > 1:
        listed = ", ".join(f"{gy:g}" for gy in stated[:6])
        cause = f"The rectal dose level is not the same for the whole cohort: {listed} Gy."
        raise InputError(cause, "Train on the patients of one dose level.", field="dose_level_gy")
    level_gy = stated[0] if stated else PAPER_LEVEL_GY
    if level_gy > prescription_gy * (_HOTTEST if stated else 1):
        cause = f"With a prescription of {prescription_gy:g} Gy, the rectum has no V{level_gy:g}Gy to model."
        remedy = "State the rectal dose level that the cohort was measured at, such as 33 for V33Gy."
        raise InputError(cause, remedy, field="dose_level_gy")
    return level_gy


def with_cutoffs(parameters: SpacerParameters, limits: Limits) -> SpacerParameters:
    """The model with these cut-offs as its own, unless the clinic's settings are meant for its metric."""
    own = None if parameters.has_papers_metric else limits.pair
    return parameters.model_copy(update={"cutoffs_pct": own})


def require_alike(parameters: SpacerParameters, rows: Sequence[CohortRow]) -> None:
    """Refuse to try a model on patients of another regimen or dose level."""
    regimen = parameters.treatment.regimen
    for row in rows:
        if row.regimen.differs_from(regimen):
            cause = f"The model is for {regimen}, and the cohort has {row.regimen}."
        elif row.dose_level_gy not in (None, parameters.dose_level_gy):
            cause = f"The model predicts {parameters.metric}, and the cohort has V{row.dose_level_gy:g}Gy."
        else:
            continue
        raise InputError(cause, "Choose a model and a cohort of one regimen.", field="model_id")


def extract(case: Case, options: ExtractionOptions, aliases: Mapping[str, str]) -> CohortRow:
    """A row from a patient's two plans: one before the implant, and one after."""
    treatment, _ = cohort_treatment(options)
    needs = structure_needs()
    before, after = _before_and_after(case, options.structure_set)
    first = map_structures(options.model_copy(update={"structure_set": before.uid}), case, needs, aliases)
    second = map_structures(options.model_copy(update={"structure_set": after.uid}), case, needs[:1], aliases)
    contours = read_contours(before, first, treatment)
    if differing := other_margins(treatment, measured_margins_mm(contours), contours):
        raise InputError(differing, "State the cohort's own margins.")
    pre_pct, regimen = _volume_pct(case, before, first, options.regimen)
    post_pct, regimen = _volume_pct(case, after, second.model_copy(update={"plan": None}), regimen)
    planned = {"prescription_gy": regimen.prescription_gy, "fractions": regimen.fractions}
    planned["dose_level_gy"] = options.dose_level_gy or PAPER_LEVEL_GY
    values = measure(contours, with_wall=True).model_dump() | treatment.model_dump() | planned
    return validate(CohortRow, values | {"pre_rv55_pct": pre_pct, "post_rv55_pct": post_pct})


def before_implant(case: Case, options: ExtractionOptions) -> StructureSet:
    return _before_and_after(case, options.structure_set)[0]


def _before_and_after(case: Case, named_before: str | None) -> tuple[StructureSet, StructureSet]:
    """The two structure sets in order: by the user's word, else the spacer's contour, else the dates."""
    if len(case.structure_sets) != 2:
        raise InputError(
            f"Two structure sets are needed, and the files hold {len(case.structure_sets)}.", _EXPORT
        )
    first, second = case.structure_sets
    if named_before:
        return (first, second) if case.structure_set(named_before) is first else (second, first)
    if spacer_name(first) and spacer_name(second):
        raise InputError("Both structure sets have a spacer contoured.", _EXPORT)
    if spacer_name(first):
        return second, first
    if not spacer_name(second) and not "" < first.study_date < second.study_date:
        cause = "Neither a spacer's contour nor the scans' dates tell which structure set came first."
        raise InputError(cause, "Contour the spacer, and name it “Spacer”.")
    return first, second


def _volume_pct(
    case: Case, structure_set: StructureSet, options: ExtractionOptions, expected: Regimen
) -> tuple[float, Regimen]:
    """The rectum's volume at the dose level, and the expected regimen as the dose's plan completes it."""
    chosen = case.plan_dose(structure_set, options.plan)
    if chosen is None:
        raise InputError("A structure set has no dose.", _EXPORT)
    if str(expected) and (planned := plan_regimen(chosen.plan, highest_level=True)).differs_from(expected):
        raise InputError(f"A plan is {planned}, and not {expected}.", "Train each regimen on its own.")
    regimen, dose = settle_regimen(chosen.plan, expected, highest_level=True), chosen.grid()
    if regimen.fraction_groups and not regimen.fractions:
        raise InputError(f"A plan is {regimen}.", "State the cohort's number of fractions.")
    if dose.effective and not options.rbe_weighted:
        remedy = "Export the physical dose, or state that it is RBE-weighted and not converted."
        raise InputError("A dose is an effective dose, which may be in EQD2.", remedy)
    dvh = compute_dvh(structure_set.structure(str(options.rectum)), dose)
    level_gy = cohort_level_gy(regimen.prescription_gy or PUBLISHED.treatment.prescription_gy, options)
    return evaluate(dvh, f"V{level_gy:g}Gy[%]"), regimen
