"""A saved order as it reads after the clinician's decision: one quantity to order, or no order sheet."""

from collections.abc import Mapping
from typing import Any

from app.toolkit.display.presentation import Facts, Presentation, Section
from app.tools.seeds.display.result import COMPARISON, SHEET, quantity_number, quantity_rows
from app.tools.seeds.schemas import OrderResult


def as_decided(shown: Presentation, outputs: Mapping[str, Any], choice: str | None) -> Presentation:
    """The presentation with only the chosen order on its sheet. Before a decision, the recommended one."""
    sheet = next((each for each in shown.sections if each.title == SHEET), None)
    if sheet is None:
        return shown
    result = OrderResult.of_record(outputs)
    # The first release's sheet also has a table of every order.
    seed, *tables = sheet.blocks
    others = [each for each in shown.sections if each is not sheet]
    others += [Section(title=COMPARISON, blocks=tuple(tables), folded=True)] if tables else []
    headline = shown.headline
    if choice not in (None, "recommended"):
        headline = f"The recommended order was {headline.removeprefix('Order ')}"
    order = next((each for key, each in result.orders.items() if key == (choice or "recommended")), None)
    if order is None:
        return Presentation(
            headline=headline, sections=tuple(each for each in others if each.title != COMPARISON)
        )

    assert isinstance(seed, Facts)
    status = "As decided" if choice else "Recommended, and awaiting an oncologist’s decision"
    rows = {"Quantity to order": ""} | dict(seed.items) | quantity_rows(result, order) | {"Status": status}
    sheet = Section(title=SHEET, blocks=(Facts(items=tuple(rows.items())),))
    numbers = [each for each in shown.numbers if not (each.unit == "seeds" and each.label.endswith("order"))]
    return Presentation(
        headline=headline,
        tone=shown.tone,
        numbers=(quantity_number(order), *numbers),
        sections=(sheet, *others),
    )
