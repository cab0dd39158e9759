"""Dose metrics in the nomenclature of AAPM TG-263 (Mayo et al. 2018), and their values on a DVH."""

import re
import unicodedata
from dataclasses import dataclass, replace

from app.dosimetry.dvh import MATERIAL_GY, Dvh, MetricUnavailable
from app.dosimetry.radiobiology import Conversion, Lkb, geud, require_convertible
from app.errors import InputError

__all__ = ["METRIC_EXAMPLES", "Metric", "MetricUnavailable", "evaluate", "parse_metric", "split_metrics"]

METRIC_EXAMPLES = (
    "Mean[Gy], D95%[Gy], D0.03cc[Gy], V55Gy[%], CV15Gy[cc], DC700cc[Gy], gEUD(a=4), Mean(α/β=3)[EQD2Gy], "
    "CI, CI_Paddick, R50%, D2cm or HI"
)
MATERIAL_VOLUME_FRACTION = 0.001
ISODOSE_INDICES = ("CI_RTOG", "CI_Paddick", "R50%", "GI")
_INDEX_SPELLINGS = {
    "CI_RTOG": "(rtog)?(ci|conformity(index)?)(rtog)?|r100%?|pitv",
    "CI_Paddick": "paddick(ci|conformity)?(index)?|(ci|conformity(index)?)paddick|pci|cn|conformationnumber",
    "R50%": "r50%?",
    "GI": "(paddick)?(gi|gradientindex)(paddick)?",
    "HI": "(icru(83)?)?(hi|homogeneity(index)?)(icru(83)?)?",
    "HI_RTOG": "rtog(hi|homogeneity(index)?)|(hi|homogeneity(index)?)rtog|mdpd",
}
_UNITS = {"gy": "Gy", "cgy": "cGy", "%": "%", "cc": "cc", "cm3": "cc", "cm^3": "cc", "ml": "cc"}
_DOSE_UNITS, _VOLUME_UNITS = ("Gy", "cGy", "%"), ("%", "cc")
_UNIT = "|".join(map(re.escape, _UNITS))
_NUMBER = r"(?:[0-9]{1,7}(?:[.,][0-9]{1,7})?|[.,][0-9]{1,7})"
_GRAMMAR = re.compile(
    rf"(?:(?:d_?)?(?P<whole>mean|min|max|median)(?:(?<=min|max)imum)?|(?P<volume>volume|vol)"
    rf"|(?P<falloff>d_?(?:2cm|20mm))|g?eud[\[(]?(?:a[=:]?)?(?P<a>[-+]?{_NUMBER})[\])]?"
    rf"|(?P<kind>dc|cv|d|v)_?(?P<amount>{_NUMBER})(?P<of>{_UNIT})?)"
    rf"(?:[\[(](?P<unit>{_UNIT})[\])])?"
)
_ALPHA_BETA = "(?:α/?β|a/?b|alpha[/_-]?beta)"
# α/β is named, or follows its scale as in BED10, or stands alone in brackets as TG-263 has it.
_RATIOS = (
    re.compile(rf"{_ALPHA_BETA}[=:]?({_NUMBER})(?:gy)?"),
    re.compile(rf"(?:(?<=eqd2_)|(?<=bed_)|(?<=bed))({_NUMBER})"),
    re.compile(rf"(?<!eud)\(({_NUMBER})(?:gy)?\)"),
)
_NTCP = re.compile(r"ntcp(?:\((.*)\))?(?:\[%\])?")
# A comma before a digit is a decimal mark, and a space may be inside a metric. Brackets hold both.
_BETWEEN = re.compile(
    r"(?:[;\n]|,(?!\d)|\s(?=(?:dc?|c?v|r) ?[\d.]|d?m(?:ean|in|ax|edian)|vol|g?eud|ntcp)"
    r"|(?<!\bpaddick)(?<!\brtog)\s(?=[cgh]i(?![a-z])))"
    r"(?![^\[(]*[\])])",
    re.IGNORECASE,
)
_REMEDY = f"Write it like {METRIC_EXAMPLES}."
_MOST_ALPHA_BETA_GY = 100


@dataclass(frozen=True)
class Metric:
    """One number that describes a structure's dose. Its text is TG-263's, and parses back."""

    kind: str  # Mean, Min, Max, Median, Volume, D, DC, V, CV, gEUD, NTCP, D2cm or an index
    unit: str  # empty for an index
    amount: float = 0.0  # for gEUD, the exponent
    amount_unit: str = ""
    conversion: Conversion | None = None
    lkb: Lkb | None = None

    def __str__(self) -> str:
        if self.is_index:
            return self.kind
        if lkb := self.lkb:
            return f"NTCP(n={lkb.n:g}, m={lkb.m:g}, TD50={lkb.td50_gy:g}, ab={lkb.alpha_beta_gy:g})"
        amount = f"{self.amount:.7f}".rstrip("0").rstrip(".")
        of, unit = self.amount_unit, self.unit
        parameters = [f"a={amount}"] if self.kind == "gEUD" else []
        if self.conversion:
            parameters.append(f"α/β={self.conversion.alpha_beta_gy:g}")
            of, unit = (self.conversion.kind + u if u.endswith("Gy") else u for u in (of, unit))
        listed = f"({', '.join(parameters)})" if parameters else ""
        return f"{self.kind}{amount + of if of else ''}{listed}[{unit}]"

    @property
    def is_index(self) -> bool:
        return self.kind in _INDEX_SPELLINGS

    @property
    def is_dose(self) -> bool:
        return not self.is_index and self.kind not in ("V", "CV", "Volume", "NTCP")

    @property
    def needs_surroundings(self) -> bool:
        """Whether it depends on the dose outside the structure, so that the structure's DVH can't give it."""
        return self.kind in (*ISODOSE_INDICES, "D2cm")

    @property
    def needs_prescription(self) -> bool:
        if self.is_index:
            return self.kind != "HI"
        return (self.unit if self.is_dose else self.amount_unit) == "%"

    @property
    def lies_on_dvh(self) -> bool:
        """Whether it is a point of the DVH of physical dose."""
        return not self.conversion and (bool(self.amount_unit) or self.kind in ("Min", "Max", "Median"))

    @property
    def shown_unit(self) -> str:
        return f"{self.unit} {self.conversion.kind}" if self.conversion and self.is_dose else self.unit


def split_metrics(text: str) -> list[str]:
    """The metrics in a typed list."""
    return [part.strip() for part in _BETWEEN.split(text) if part.strip()]


def parse_metric(text: str) -> Metric:
    """The metric in a text, in any letter case. Without a unit, doses are in Gy and volumes in %."""
    shown = text.strip()[:40]
    plain = "".join(unicodedata.normalize("NFKC", text[:200]).lower().split()).replace("−", "-")
    name = re.sub(r"\[(?:|-|1|ratio)\]$|[-_()\[\]]", "", plain)
    for index, spelling in _INDEX_SPELLINGS.items():
        if re.fullmatch(spelling, name):
            return Metric(index, "")
    if found := _NTCP.fullmatch(plain):
        return ntcp_metric(_lkb(found[1] or ""))
    conversion, plain = _split_conversion(plain, shown)
    metric = replace(_physical(plain, shown), conversion=conversion)
    if conversion and (metric.needs_prescription or metric.kind == "Volume"):
        cause = f"“{shown}” has no dose in Gy to give in {conversion.kind}."
        raise InputError(cause, "Write it like D95%(α/β=10)[EQD2Gy] or V60EQD2Gy(α/β=3)[%].", field="metric")
    return metric


def ntcp_metric(lkb: Lkb) -> Metric:
    """The NTCP in %, by the Lyman-Kutcher-Burman model with these parameters."""
    return Metric("NTCP", "%", conversion=Conversion("EQD2", lkb.alpha_beta_gy), lkb=lkb)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _lkb(text: str) -> Lkb:
    """NTCP's parameters. They must be named, since papers give them in different orders."""
    parts = re.split(r"[;,](?=[a-z])", re.sub(_ALPHA_BETA, "ab", text))
    pairs = (re.fullmatch(rf"(n|m|td50|ab)=({_NUMBER})(?:gy)?", part) for part in parts)
    given = {pair[1]: _number(pair[2]) for pair in pairs if pair}
    if not len(given) == len(parts) == 4 or not all(given.values()):
        raise InputError(
            "NTCP needs a number other than 0 for n, m, td50, ab.",
            "Write it like NTCP(n=0.09, m=0.13, TD50=76.9, ab=3).",
            field="metric",
        )
    return Lkb(given["n"], given["m"], given["td50"], given["ab"])


def _split_conversion(plain: str, shown: str) -> tuple[Conversion | None, str]:
    """The conversion that a text asks for, and the text without it."""
    scales = set(re.findall("eqd2|bed", plain))
    pattern = next((each for each in _RATIOS[: None if scales else 1] if each.search(plain)), None)
    if not scales and not pattern:
        return None, plain
    ratios_gy = [_number(each) for each in pattern.findall(plain)] if pattern else []
    if not pattern or len(scales) != 1 or len(ratios_gy) != 1 or not 0 < ratios_gy[0] <= _MOST_ALPHA_BETA_GY:
        raise InputError(
            f"“{shown}” needs either EQD2 or BED, and an α/β above 0 and up to {_MOST_ALPHA_BETA_GY} Gy.",
            "Write it like Mean(α/β=3)[EQD2Gy], D95%(α/β=10)[BEDGy] or V60EQD2Gy(α/β=3)[%].",
            field="metric",
        )
    rest = re.sub("_?(?:eqd2|bed)_?", "", pattern.sub("", plain))
    rest = re.sub(r"(?<=[\[(])[,;]+(?!\d)|[,;]+(?=[\])]|$)", "", rest)
    rest = re.sub(r"\(\)|\[\]", "", rest)
    rest = re.sub(r"^\((.*)\)(\[\w+\])?$", r"\1\2", rest)
    return Conversion("BED" if "bed" in scales else "EQD2", ratios_gy[0]), rest


def _physical(plain: str, shown: str) -> Metric:
    match = _GRAMMAR.fullmatch(plain)
    if "eud" in plain and not (match and _number(match["a"])):
        cause = "gEUD needs a number other than 0 for a."
        raise InputError(cause, "Write it like gEUD(a=4) or gEUD(a=-10).", field="metric")
    if not match:
        raise InputError(f"“{shown}” is not a DVH metric.", _REMEDY, field="metric")
    unit = _UNITS.get(match["unit"])
    if match["volume"]:
        metric, fits = Metric("Volume", "cc"), unit in (None, "cc")
    elif match["kind"]:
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
        metric = Metric(kind, unit or gives[0], _number(match["amount"]), _UNITS[match["of"]])
        fits = metric.amount_unit in takes and metric.unit in gives
    else:
        if match["falloff"]:
            metric = Metric("D2cm", unit or "%")
        elif match["a"]:
            metric = Metric("gEUD", unit or "Gy", _number(match["a"]))
        else:
            metric = Metric(match["whole"].title(), unit or "Gy")
        fits = metric.unit in _DOSE_UNITS
    if not fits:
        raise InputError(f"The units of “{shown}” don't fit that metric.", _REMEDY, field="metric")
    if metric.is_dose and metric.amount_unit == "%" and metric.amount > 100:
        raise InputError(f"“{shown}” asks for more than the whole volume.", "Use 0 to 100%.", field="metric")
    return metric


def evaluate(
    dvh: Dvh, metric: str | Metric, prescription_gy: float | None = None, fractions: int | None = None
) -> float:
    """The metric in its own unit. It raises MetricUnavailable rather than give a doubtful number."""
    if isinstance(metric, str):
        metric = parse_metric(metric)
    if metric.needs_surroundings:
        raise MetricUnavailable(
            f"{metric} depends on the dose round the target, which its DVH doesn't show.",
            "Use the plan's RTDOSE and structure set.",
        )
    if metric.conversion:
        require_convertible(dvh)
        if not fractions:
            name = "NTCP" if metric.lkb else metric.conversion.kind
            cause = f"{name} needs the number of fractions, which the files don't state."
            raise MetricUnavailable(cause, "Enter it.", field="fractions")
    if metric.kind == "Volume":
        return 1 / _fraction_per("cc", dvh, metric)
    if metric.is_index:
        return _homogeneity(dvh, metric, prescription_gy)
    if metric.lkb:
        return 100 * metric.lkb.probability(_geud_gy(dvh, 1 / metric.lkb.n, metric.conversion, fractions))
    if metric.is_dose:
        return _dose_gy(dvh, metric, fractions) / gy_per(metric.unit, prescription_gy, metric)
    level_gy = metric.amount * gy_per(metric.amount_unit, prescription_gy, metric)
    if metric.conversion and fractions:
        level_gy = metric.conversion.physical_gy(level_gy, fractions)
    per_unit = _fraction_per(metric.unit, dvh, metric)

    def fraction(whole: Dvh) -> float:
        hot = float(whole.fraction_at(level_gy))
        return hot if metric.kind == "V" else 1 - hot

    return dvh.settled(str(metric), fraction, MATERIAL_VOLUME_FRACTION) / per_unit


def gy_per(unit: str, prescription_gy: float | None, metric: Metric) -> float:
    """The Gy in one Gy, cGy or % of the prescription."""
    if unit != "%":
        return 1 if unit == "Gy" else 0.01
    if prescription_gy is None or not prescription_gy > 0:
        raise MetricUnavailable(
            f"{metric} is relative to the prescription, which is not known.",
            "Give the prescription."
            if metric.is_index
            else "Give the prescription, or ask for the metric in Gy.",
        )
    return prescription_gy / 100


def _homogeneity(dvh: Dvh, metric: Metric, prescription_gy: float | None) -> float:
    """(D2% − D98%) / D50% as in ICRU Report 83, or Dmax over the prescription as in Shaw et al. 1993."""

    def covering_gy(fraction: float) -> float:
        return dvh.settled(str(metric), lambda whole: float(whole.dose_at(fraction)))

    if metric.kind == "HI_RTOG":
        return covering_gy(0) / (100 * gy_per("%", prescription_gy, metric))
    if covering_gy(0.5) < MATERIAL_GY:
        raise MetricUnavailable("HI is undefined where the median dose is 0 Gy.", "Ask for it on a target.")
    return (covering_gy(0.02) - covering_gy(0.98)) / covering_gy(0.5)


def _geud_gy(dvh: Dvh, a: float, conversion: Conversion | None, fractions: int | None) -> float:
    if conversion is None:
        return geud(dvh, a)
    return geud(dvh, a, fractions, conversion.alpha_beta_gy) * conversion.per_eqd2


def _dose_gy(dvh: Dvh, metric: Metric, fractions: int | None) -> float:
    conversion = metric.conversion
    if metric.kind == "gEUD" or (metric.kind == "Mean" and conversion):
        return _geud_gy(dvh, metric.amount or 1, conversion, fractions)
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
    # The conversion keeps doses in their order, so the DVH's point converts as its voxels do.
    dose_gy = dvh.settled(str(metric), lambda whole: float(whole.dose_at(fraction)), MATERIAL_GY)
    return conversion.converted_gy(dose_gy, fractions) if conversion and fractions else dose_gy


def _fraction_per(unit: str, dvh: Dvh, metric: Metric) -> float:
    if unit == "%":
        return 0.01
    if not dvh.volume_cc:
        raise MetricUnavailable(
            f"{metric} needs the structure's volume, which this DVH doesn't state.",
            "Ask for the metric in %, or use the DICOM structure set and dose.",
        )
    return 1 / dvh.volume_cc
