"""The seed model as a model file: the published one, and what check cases go through."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from app.toolkit.display.presentation import Section
from app.toolkit.models.model_file import Check, ManualEntry, ModelFile, ModelKind
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import PUBLISHED, margin_order, seed_strength_u
from app.tools.seeds.schemas import Abacus, TypedAbacus

CITATION = "Boussion et al. J Contemp Brachytherapy 2021;13(5):541-548. doi:10.5114/jcb.2021.109789"


def predict(abacus: Abacus, inputs: Mapping[str, Any]) -> dict[str, float]:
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


def scope(abacus: Abacus) -> dict[str, Any]:
    """A model file's statement of where it applies."""
    return {
        "input_ranges": {"volume_cc": (abacus.rows[0].volume_cc, abacus.largest_cc)},
        "conditions": {"Isotope": "I-125", "Prescription": f"{abacus.prescription_gy:g} Gy"},
    }


def build(abacus: Abacus, **fields: Any) -> ModelFile[Abacus]:
    low_cc, high_cc = abacus.rows[0].volume_cc, abacus.largest_cc
    checks = [{"volume_cc": low_cc + (high_cc - low_cc) * step / 16} for step in range(17)]
    return KIND.build(abacus, checks, **scope(abacus), **fields)


@cache
def published() -> ModelFile[Abacus]:
    return KIND.schema(
        kind=KIND.name,
        name="Boussion 2021 abacus",
        origin="published",
        source=CITATION,
        patients=409,
        parameters=PUBLISHED,
        checks=tuple(
            Check(
                inputs={"volume_cc": row.volume_cc},
                outputs={"expected_seeds": row.seeds, "strength_u": row.strength_u},
            )
            for row in PUBLISHED.rows
        ),
        **scope(PUBLISHED),
    )


def describe(model: ModelFile[Abacus]) -> Sequence[Section]:
    from app.tools.seeds.display.card import card

    return card(model)


def from_typed(typed: TypedAbacus) -> ModelFile[Abacus]:
    from app.tools.seeds.training.typed_abacus import read_abacus

    return build(read_abacus(typed), name=typed.name, source=typed.source, patients=typed.patients)


KIND = ModelKind(
    name="seeds",
    parameters=Abacus,
    predict=predict,
    describe=describe,
    published=published,
    manual_entry=ManualEntry("Enter an abacus table", TypedAbacus, from_typed),
)
