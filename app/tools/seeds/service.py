"""From a typed size or a contour to a seed order."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.notices import Notice, report
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import StructureNeed, merged
from app.toolkit.contract.regimen import Regimen
from app.toolkit.models.model_file import ModelFile
from app.tools.seeds.display.result import choices, present
from app.tools.seeds.method.order import scaled_to, with_order
from app.tools.seeds.paper import PRESCRIPTION_GY, ellipsoid_cc
from app.tools.seeds.schemas import Abacus, OrderInputs, OrderResult, SeedPolicy

_CONTOUR = Notice(
    code="contoured_volume",
    message="The volume is a contour's. The published nomogram was built on ellipsoid estimates from "
    "ultrasound, and another way of measuring can give another volume.",
    severity="note",
)


def structure_needs(model: ModelFile[Any] | None) -> list[StructureNeed]:
    return [StructureNeed("prostate", "Prostate", "Prostate")]


def slots_for(inputs: OrderInputs, context: Context, active: Mapping[str, Abacus]) -> list[str]:
    """The active model of the order's prescription."""
    prescription_gy = _prescription_gy(inputs, context.case) or context.policy.default_prescription_gy
    if prescription_gy is None and "" in active:  # activated before a model had to state its prescription
        return [""]
    return [slot for slot, abacus in active.items() if abacus.is_for(prescription_gy or PRESCRIPTION_GY)][:1]


def run(inputs: OrderInputs, context: Context) -> Answer:
    assert context.model is not None
    model: Abacus = context.model.parameters
    policy: SeedPolicy = context.policy or SeedPolicy()
    case = context.case
    prostate = merged(case.structure_set(inputs.structure_set), inputs.prostate) if case else None
    volume_cc, volume_from = _volume(inputs, prostate)
    prescription_gy = (
        _prescription_gy(inputs, case) or policy.default_prescription_gy or model.prescription_gy
    )
    abacus = scaled_to(model, prescription_gy) if inputs.isotope == "I-125" else model
    implant = OrderResult(
        applicable=False,
        extrapolation=abacus is not model,
        volume_cc=volume_cc,
        volume_from=volume_from,
        isotope=inputs.isotope,
        prescription_gy=prescription_gy,
        accepted_risk_pct=policy.accepted_risk_pct,
        warnings=(_CONTOUR,) if case else (),
    )
    result = with_order(implant, abacus, inputs, policy)
    shown = partial(present, inputs, result, abacus, prostate)
    return Answer(result, shown, choices=choices(result), advice="recommended" if result.applicable else None)


def recorded_regimen(outputs: Mapping[str, Any], _model: ModelFile[Any] | None) -> Regimen:
    """The implant that a saved order is for."""
    return Regimen(outputs["prescription_gy"], brachytherapy=True)


def _volume(inputs: OrderInputs, prostate: Structure | None) -> tuple[float, Any]:
    """The prostate's volume, and where it comes from.

    One that is worked out is rounded as it is shown, so that 24.96 cc doesn't read 25.0 at 24's strength.
    """
    if prostate is not None:
        if inputs.volume_cc is not None or inputs.length_cm is not None:
            field = "volume_cc" if inputs.volume_cc is not None else "length_cm"
            raise InputError("Both a case and a typed size are given.", "Give one of them.", field=field)
        return round(prostate.volume_cc, 1), "contour"
    for field in ("prostate", "structure_set", "plan"):
        if getattr(inputs, field) is not None:
            cause = f"{OrderInputs.model_fields[field].title} is named, but there are no files."
            raise InputError(cause, "Give the patient's files, or leave it out.", field=field)
    if inputs.volume_cc is not None:
        return inputs.volume_cc, "typed"
    if inputs.length_cm and inputs.width_cm and inputs.height_cm:
        return round(ellipsoid_cc(inputs.length_cm, inputs.width_cm, inputs.height_cm), 1), "axes"
    raise InputError("Prostate volume is missing.", "Enter it, or the three axes.", field="volume_cc")


def _prescription_gy(inputs: OrderInputs, case: Case | None) -> float | None:
    """The typed prescription, or else a brachytherapy plan's. An external-beam plan's is ignored."""
    typed_gy = inputs.prescription_gy
    if case is None:
        return typed_gy
    structure_set = case.structure_set(inputs.structure_set)
    plans = [case.plan(structure_set, inputs.plan)] if inputs.plan else case.plans_for(structure_set)
    planned_gy = sorted({gy for plan in plans if plan and plan.is_brachy for gy in plan.prescriptions_gy})
    stated = f"The implant is planned to {' and '.join(f'{gy:g}' for gy in planned_gy)} Gy."
    if not typed_gy and len(planned_gy) > 1:
        raise AmbiguousError(stated, "Enter the prostate's prescription.", field="prescription_gy")
    if typed_gy and planned_gy and typed_gy not in planned_gy:
        report(Notice(code="plan_overridden", message=f"{stated} The entered {typed_gy:g} Gy is used."))
    return typed_gy or max(planned_gy, default=None)
