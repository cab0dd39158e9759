"""A cohort's rows, from a table or from patients' plans before and after a spacer, and its treatment."""

import math
from collections.abc import Mapping
from functools import partial
from statistics import median_low
from typing import Literal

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
from app.toolkit.models.trainer import Row
from app.tools.spacer.method.applicability import other_margins
from app.tools.spacer.method.equations import PUBLISHED, Treatment
from app.tools.spacer.method.facts import measure, measured_margins_mm, read_contours, spacer_name
from app.tools.spacer.paper import Quantity
from app.tools.spacer.schemas import Limits, Measurements, StructureChoices, TreatmentInputs
from app.tools.spacer.service import structure_needs

_EXPORT = "Export the structure set, plan and dose from both before and after the implant, and no others."


class CohortTreatment(TreatmentInputs):
    """How a cohort was planned. Below 55 Gy, there is no V55Gy to model."""

    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="If nothing states it, 60 Gy in 20 is assumed.", ge=55, le=200
    )


class CohortRow(Row, CohortTreatment, Measurements):
    pre_rv55_pct: float = entry("V55Gy before the spacer", unit="%", ge=0, le=100)
    post_rv55_pct: float = entry("V55Gy after the spacer", unit="%", ge=0, le=100)

    @property
    def delta_rv55_pct(self) -> float:
        return self.pre_rv55_pct - self.post_rv55_pct

    def measured(self, quantity: Quantity) -> float:
        return self.pre_rv55_pct if quantity == "pre_rv55_pct" else self.delta_rv55_pct


class TrainingOptions(Limits, CohortTreatment):
    """How to train. The limits only illustrate the report: a model doesn't depend on them."""

    name: str | None = entry("Model's name", None, min_length=1, max_length=200)
    method: Literal["auto", "refit", "update"] = entry(
        "Method",
        "auto",
        labels={
            "auto": "Automatic: update for a small cohort, else refit",
            "refit": "Refit afresh, by the paper's recipe",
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


def extract(case: Case, options: ExtractionOptions, aliases: Mapping[str, str]) -> CohortRow:
    """A row from a patient's two plans: one before the implant, and one after."""
    treatment, _ = cohort_treatment(options)
    needs = structure_needs()
    before, after = _before_and_after(case, options.structure_set)
    first = map_structures(options.model_copy(update={"structure_set": before.uid}), case, needs, aliases)
    second = map_structures(options.model_copy(update={"structure_set": after.uid}), case, needs[:1], aliases)
    contours = read_contours(before, first, treatment)
    for notice in other_margins(treatment, measured_margins_mm(contours), contours):
        raise InputError(notice.message.partition(". The")[0] + ".", "State the cohort's own margins.")
    pre_pct, regimen = _v55_pct(case, before, first, options.regimen)
    post_pct, regimen = _v55_pct(case, after, second.model_copy(update={"plan": None}), regimen)
    planned = {"prescription_gy": regimen.prescription_gy, "fractions": regimen.fractions}
    values = measure(contours, with_wall=True).model_dump() | treatment.model_dump() | planned
    return validate(CohortRow, values | {"pre_rv55_pct": pre_pct, "post_rv55_pct": post_pct})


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


def _v55_pct(
    case: Case, structure_set: StructureSet, options: ExtractionOptions, expected: Regimen
) -> tuple[float, Regimen]:
    """The rectum's V55Gy, and the expected regimen as the dose's plan completes it."""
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
    return evaluate(dvh, "V55Gy[%]"), regimen
