"""DVH metrics in the nomenclature of AAPM TG-263 (Mayo et al. 2018), such as D95%[Gy] and CV15Gy[cc]."""

import re
from dataclasses import dataclass

from app.dosimetry.dvh import MATERIAL_GY, Dvh, MetricUnavailable
from app.errors import InputError

__all__ = ["Metric", "MetricUnavailable", "evaluate", "parse_metric"]

MATERIAL_VOLUME_FRACTION = 0.001
_UNITS = {"gy": "Gy", "cgy": "cGy", "%": "%", "cc": "cc", "cm3": "cc", "cm³": "cc", "cm^3": "cc", "ml": "cc"}
_DOSE_UNITS, _VOLUME_UNITS = ("Gy", "cGy", "%"), ("%", "cc")
_UNIT = "|".join(map(re.escape, _UNITS))
_GRAMMAR = re.compile(
    rf"(?:(?:d_?)?(?P<whole>mean|min|max|median)(?:(?<=min|max)imum)?|(?P<volume>volume|vol)"
    rf"|(?P<kind>dc|cv|d|v)_?(?P<amount>[0-9]{{1,7}}(?:[.,][0-9]{{1,7}})?|[.,][0-9]{{1,7}})(?P<of>{_UNIT})?)"
    rf"(?:[\[(](?P<unit>{_UNIT})[\])])?"
)
_EXAMPLES = "Write it like Mean[Gy], D95%[Gy], D0.03cc[Gy], V55Gy[%], CV15Gy[cc] or DC700cc[Gy]."


@dataclass(frozen=True)
class Metric:
    kind: str  # Mean, Min, Max, Median, Volume, D, DC, V or CV
    unit: str
    amount: float = 0.0
    amount_unit: str = ""

    def __str__(self) -> str:
        amount = f"{self.amount:.7f}".rstrip("0").rstrip(".") if self.amount_unit else ""
        return f"{self.kind}{amount}{self.amount_unit}[{self.unit}]"

    @property
    def is_dose(self) -> bool:
        return self.kind not in ("V", "CV", "Volume")


def parse_metric(text: str) -> Metric:
    """The TG-263 metric in a text, in any letter case. Without a unit, doses are in Gy and volumes in %."""
    shown = text.strip()[:40]
    match = _GRAMMAR.fullmatch("".join(text.lower().split()))
    if not match:
        raise InputError(f"“{shown}” is not a DVH metric.", _EXAMPLES, field="metric")
    unit = _UNITS.get(match["unit"])
    if match["volume"]:
        metric, fits = Metric("Volume", "cc"), unit in (None, "cc")
    elif match["whole"]:
        metric = Metric(match["whole"].title(), unit or "Gy")
        fits = metric.unit in _DOSE_UNITS
    else:
        kind = match["kind"].upper()
        takes, gives = (_VOLUME_UNITS, _DOSE_UNITS) if kind[0] == "D" else (_DOSE_UNITS, _VOLUME_UNITS)
        if not match["of"] or re.fullmatch(r"[1-9][0-9]*,[0-9]{3}", match["amount"]):
            number = match["amount"].replace(",", "" if match["of"] else ".")
            readings = [kind + number + each for each in takes]
            raise InputError(
                f"The number in “{shown}” can be read in more than one way.",
                f"Write it with its unit and no separator of thousands: {' or '.join(readings)}.",
                field="metric",
            )
        metric = Metric(kind, unit or gives[0], float(match["amount"].replace(",", ".")), _UNITS[match["of"]])
        fits = metric.amount_unit in takes and metric.unit in gives
    if not fits:
        raise InputError(f"The units of “{shown}” don't fit that metric.", _EXAMPLES, field="metric")
    if metric.is_dose and metric.amount_unit == "%" and metric.amount > 100:
        raise InputError(f"“{shown}” asks for more than the whole volume.", "Use 0 to 100%.", field="metric")
    return metric


def evaluate(dvh: Dvh, metric: str | Metric, prescription_gy: float | None = None) -> float:
    """The metric in its own unit. It raises MetricUnavailable rather than give a doubtful number."""
    if isinstance(metric, str):
        metric = parse_metric(metric)
    if metric.kind == "Volume":
        return 1 / _fraction_per("cc", dvh, metric)
    if metric.is_dose:
        return _dose_gy(dvh, metric) / _gy_per(metric.unit, prescription_gy, metric)
    level_gy = metric.amount * _gy_per(metric.amount_unit, prescription_gy, metric)
    per_unit = _fraction_per(metric.unit, dvh, metric)

    def fraction(whole: Dvh) -> float:
        hot = float(whole.fraction_at(level_gy))
        return hot if metric.kind == "V" else 1 - hot

    return dvh.settled(str(metric), fraction, MATERIAL_VOLUME_FRACTION) / per_unit


def _dose_gy(dvh: Dvh, metric: Metric) -> float:
    if metric.kind == "Mean":
        return dvh.settled(str(metric), lambda whole: whole.covered_mean_gy, MATERIAL_GY)
    if metric.amount_unit:
        fraction = metric.amount * _fraction_per(metric.amount_unit, dvh, metric)
        if fraction > 1 + 1e-9:
            raise MetricUnavailable(
                f"{metric} is undefined: the structure has only {dvh.volume_cc:.4g} cc.",
                "Ask for a smaller volume.",
            )
        fraction = min(fraction, 1) if metric.kind == "D" else max(1 - fraction, 0)
    else:
        fraction = {"Max": 0, "Median": 0.5, "Min": 1}[metric.kind]
    return dvh.settled(str(metric), lambda whole: float(whole.dose_at(fraction)), MATERIAL_GY)


def _gy_per(unit: str, prescription_gy: float | None, metric: Metric) -> float:
    if unit != "%":
        return 1 if unit == "Gy" else 0.01
    if prescription_gy is None or not prescription_gy > 0:
        raise MetricUnavailable(
            f"{metric} is relative to the prescription, which is not known.",
            "Give the prescription, or ask for the metric in Gy.",
        )
    return prescription_gy / 100


def _fraction_per(unit: str, dvh: Dvh, metric: Metric) -> float:
    if unit == "%":
        return 0.01
    if not dvh.volume_cc:
        raise MetricUnavailable(
            f"{metric} needs the structure's volume, which this DVH doesn't state.",
            "Ask for the metric in %, or use the DICOM structure set and dose.",
        )
    return 1 / dvh.volume_cc
