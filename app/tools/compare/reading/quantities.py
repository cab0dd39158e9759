"""What can be taken from a DVH: any TG-263 metric, `EUD(a)` or `NTCP(n, m, TD50, α/β)`."""

import re
from dataclasses import dataclass

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import Metric, evaluate, parse_metric
from app.dosimetry.radiobiology import RECTUM_LKB, Lkb, geud, ntcp
from app.errors import InputError
from app.formats.names import standard_name
from app.formats.numbers import read_with

_MODEL = re.compile(r"(g?eud|ntcp)\s*(?:\((.*)\))?", re.IGNORECASE)
_PARAMETERS = {"eud": ("a",), "ntcp": ("n", "m", "td50", "ab")}
_EXAMPLES = (
    "Write it like EUD(a=-10), NTCP(n=0.09, m=0.13, TD50=76.9, ab=3), or NTCP for the rectum's default."
)


@dataclass(frozen=True)
class Quantity:
    label: str
    unit: str
    how: Metric | Lkb | float  # a float is gEUD's exponent
    structure: str = ""  # the only one that it is for

    def of(self, dvh: Dvh, prescription_gy: float | None, fractions: int | None) -> float:
        if isinstance(self.how, Metric):
            return evaluate(dvh, self.how, prescription_gy)
        if not isinstance(self.how, Lkb):
            return geud(dvh, self.how)
        if fractions is None:
            raise InputError("NTCP needs the number of fractions, which the files don't state.", "Enter it.")
        return 100 * ntcp(dvh, self.how, fractions)


def parse_quantity(text: str) -> Quantity:
    """`Rectum: V55Gy[%]` is for that structure alone."""
    structure, _, wanted = (part.strip() for part in text.rpartition(":"))
    try:
        if not (model := _MODEL.fullmatch(wanted)):
            metric = parse_metric(wanted)
            return Quantity(str(metric), metric.unit, metric, structure)
        if model[1].lower() != "ntcp":
            (a,) = _parameters("eud", model[2])
            return Quantity(f"EUD(a={a:g})", "Gy", a, structure)
        if model[2] is None and structure and standard_name(structure) != "Rectum":
            raise InputError("Only the rectum has default NTCP parameters.", _EXAMPLES)
        lkb = RECTUM_LKB if model[2] is None else Lkb(*_parameters("ntcp", model[2]))
        label = f"NTCP(n={lkb.n:g}, m={lkb.m:g}, TD50={lkb.td50_gy:g}, ab={lkb.alpha_beta_gy:g})"
        return Quantity(label, "%", lkb, structure or ("Rectum" if model[2] is None else ""))
    except InputError as error:
        error.field = "metrics"
        raise


def _parameters(model: str, text: str | None) -> list[float]:
    """Several must be named, since papers give them in different orders."""
    names = _PARAMETERS[model]
    given = {}
    plain = (text or "").lower().replace("α/β", "ab").replace("a/b", "ab")
    parts = re.split(r"[;,]\s*(?=[a-z])", plain)
    for part in parts:
        name, _, value = part.rpartition("=")
        given[name.strip() or "a"] = read_with(value.replace(",", ".").strip().removesuffix("gy"), ".")
    values = [value for name in names if (value := given.get(name))]
    if not len(values) == len(parts) == len(names):
        raise InputError(f"{model.upper()} needs a number other than 0 for {', '.join(names)}.", _EXAMPLES)
    return values
