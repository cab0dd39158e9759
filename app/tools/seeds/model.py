"""The seed tool's kind of model file, and the published model."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from app.toolkit.models.model_file import Check, ModelFile, ModelKind
from app.tools.seeds.display.card import card
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import CITATION, IMPLANTS, PUBLISHED, margin_order, seed_strength_u
from app.tools.seeds.schemas import Abacus

_PAPER_CONDITIONS = {
    "Technique": "Intraoperative planning on transrectal ultrasound",
    "Contouring rules": "The prostate as an ellipsoid from three axes, with no margin",
    "Hospital": "The centre of Boussion et al.",
}


def predict(abacus: Abacus, inputs: Mapping[str, Any]) -> dict[str, float]:
    """A check case's outputs."""
    volume_cc = float(inputs["volume_cc"])
    demand = Demand.of(abacus, volume_cc)
    outputs = {
        "expected_seeds": demand.expected_seeds,
        "sd_seeds": demand.sd_seeds,
        "recommended_order": demand.recommended_order(0.05),
    }
    if (strength_u := seed_strength_u(abacus, volume_cc)) is not None:
        outputs["strength_u"] = strength_u
    if abacus.margin_pct is not None:
        outputs["published_order"] = margin_order(abacus, volume_cc)
    return outputs


def _scope(abacus: Abacus) -> dict[str, Any]:
    """A model file's statement of where it applies."""
    known = abacus.prescription_gy is not None
    return {
        "input_ranges": {"volume_cc": (abacus.rows[0].volume_cc, abacus.largest_cc)},
        "conditions": {"Isotope": "I-125", "Prescription": abacus.prescription if known else "Not recorded"},
    }


def build(abacus: Abacus, **fields: Any) -> ModelFile[Abacus]:
    low_cc, high_cc = abacus.rows[0].volume_cc, abacus.largest_cc
    checks = [{"volume_cc": low_cc + (high_cc - low_cc) * step / 16} for step in range(17)]
    return KIND.build(abacus, checks, **_scope(abacus), **fields)


@cache
def published() -> ModelFile[Abacus]:
    return KIND.schema(
        kind=KIND.name,
        name="Boussion 2021 abacus",
        origin="published",
        source=CITATION,
        patients=IMPLANTS,
        parameters=PUBLISHED,
        checks=tuple(
            Check(
                inputs={"volume_cc": row.volume_cc},
                outputs={"expected_seeds": row.seeds, "strength_u": row.strength_u},
            )
            for row in PUBLISHED.rows
        ),
        **_scope(PUBLISHED),
    )


def slot(abacus: Abacus) -> str:
    """What the model is for. One model is active for each prescription."""
    return abacus.prescription if abacus.prescription_gy else ""


def purpose(model: ModelFile[Abacus]) -> dict[str, str]:
    """What the model is for. Its parameters overrule the `conditions`, which are only words."""
    abacus = model.parameters
    stated = {
        "Prescription": slot(abacus) or "Not stated",
        "Isotope": "I-125",
        "Prostate volumes": abacus.span,
    }
    return stated | (_PAPER_CONDITIONS if abacus == PUBLISHED else {}) | model.conditions | stated


def with_prescription(model: ModelFile[Abacus], prescription_gy: float) -> ModelFile[Abacus]:
    """A model whose cohort recorded no prescription, with the one that an admin has since stated."""
    abacus = model.parameters.model_copy(update={"prescription_gy": prescription_gy})
    stated = f"{model.source[:1900]} Its prescription was stated after training.".strip()
    conditions = model.conditions | _scope(abacus)["conditions"]
    return model.model_copy(update={"parameters": abacus, "conditions": conditions, "source": stated})


KIND = ModelKind(
    "seeds", Abacus, predict, card, published, slot, purpose=purpose, with_prescription=with_prescription
)
