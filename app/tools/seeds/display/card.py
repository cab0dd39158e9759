"""The model card of a seed model."""

from collections.abc import Iterator

from app.toolkit.display.presentation import Section, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.seeds.display.abacus import abacus_chart, order_table, published_name
from app.tools.seeds.schemas import Abacus

_DERIVED = (
    "The paper prints nine rows. Between them, total strength is interpolated and not the count: the count "
    "is flat from 20 to 25, 35 to 40 and 45 to 50 cc only because the seeds get stronger there, and "
    "interpolating it would be 6 seeds short at 24 cc. Past 60 cc, T continues at the table's overall slope "
    "of 0.7041 U per cc.",
    "The paper reports no shortfalls. Its one measure of spread is an SD of 4 seeds in 38 patients, and the "
    "risks assume the upper 95% confidence limit of that, 5 seeds.",
    "At another prescription with no model, T is scaled in proportion to it. That is an extrapolation, "
    "for which no risk is stated.",
    "The paper's 10% margin on the volume is uneven: 1 seed at 50 cc and 6 at 45 cc. The recommended order "
    "evens out the risk.",
)
_EVIDENCE = (
    "The nomogram comes from 409 implants at one centre, planned in theatre. In 38 further patients it left "
    "10 ± 4 seeds each, where the manufacturer's table would have left 23 ± 4.",
    "The paper's R² of 0.948 uses features that are known only after the implant. It is not the accuracy of "
    "an order.",
)
_LIMITS = (
    "Seed counts depend on a team's technique, dose goals and way of measuring the prostate. Check the model "
    "against your own implants, and train a local one when you have 5 or more.",
    "The risk is an average over patients like the model's. It can't foresee a gland that has grown or "
    "shrunk since it was measured.",
)


def card(model: ModelFile[Abacus]) -> list[Section]:
    abacus = model.parameters
    sections = [
        Section(title="Orders at 5% risk", blocks=(abacus_chart(abacus, 5), order_table(abacus, 5))),
        Section(title="Equations", blocks=(Text(paragraphs=tuple(_equations(abacus)), verbatim=True),)),
    ]
    if model.origin == "published":
        sections.append(Section(title="Derived, and not in the paper", blocks=(Text(paragraphs=_DERIVED),)))
        sections.append(Section(title="Evidence", blocks=(Text(paragraphs=_EVIDENCE),)))
    return [*sections, Section(title="Limits", blocks=(Text(paragraphs=_LIMITS),))]


def _equations(abacus: Abacus) -> Iterator[str]:
    yield "T(v) = seeds × strength, linear between the rows"
    yield "Expected seeds = T(v) / strength"
    first, last = abacus.rows[0], abacus.rows[-1]
    growing = f" at {first.volume_cc:g} cc, and {last.sd_seeds:.3g} at {last.volume_cc:g} cc"
    yield f"SD = {first.sd_seeds:.3g} seeds{growing if last.sd_seeds != first.sd_seeds else ''}"
    normal = "1 − Φ((order + 0.5 − expected) / SD)"
    if abacus.skewness:
        normal += f", corrected for a skewness of {abacus.skewness:.2f}"
    if abacus.degrees_of_freedom:
        yield f"Risk = P(t > (order + 0.5 − expected) / SD), df = {abacus.degrees_of_freedom}"
    elif abacus.scores:
        yield f"Score = (needed − expected) / SD, for each of {len(abacus.scores)} implants, held out"
        yield "Conformal risk = (1 + scores of at least (order + 1 − expected) / SD) / (1 + all scores)"
        yield f"Risk = the larger of the conformal risk and {normal}"
    else:
        enlarged = 1 + (abacus.margin_pct or 0) / 100
        yield f"Risk = {normal}"
        yield f"{published_name(abacus)} = T({enlarged:g} v) / the strength for v, rounded up"
    floor = "" if abacus.fitted else f", and at least the order for v + {abacus.margin_pct:g}%"
    yield f"Recommended order = the smallest within the accepted risk{floor}"
