"""How this tool's numbers read."""

from app.toolkit.contract.results import Interval
from app.tools.liver.schemas import RingsResult


def gy_words(gy: float | None) -> str:
    return "Withheld" if gy is None else f"{gy:.2f}" if gy < 0.995 else f"{gy:.1f}"


def amount_words(value: float, unit: str) -> str:
    return gy_words(value) if unit == "Gy" else f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def range_words(band: Interval, unit: str = "Gy") -> str:
    return f"{amount_words(band.low, unit)} to {amount_words(band.high, unit)}"


def band_words(band: Interval, unit: str = "Gy") -> str:
    return f"{amount_words(band.value, unit)} ({range_words(band, unit)})"


def organ_words(result: RingsResult) -> str:
    """As it reads within a sentence."""
    if result.organ != "Liver":
        return result.organ
    return "uninvolved liver" if result.definition.leaves_out else "liver"
