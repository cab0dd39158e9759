"""A metric to compare, for every structure or for one: `D95%[Gy]`, `PTV: CI` or `NTCP`."""

from dataclasses import dataclass

from app.dosimetry.metrics import Metric, ntcp_metric, parse_metric
from app.dosimetry.radiobiology import RECTUM_LKB
from app.errors import InputError
from app.formats.names import standard_name


@dataclass(frozen=True)
class Quantity:
    metric: Metric
    structure: str = ""  # the only one that it is for

    @property
    def label(self) -> str:
        """The name of its group. Saved studies call the gEUD of physical dose EUD."""
        metric = self.metric
        is_plain_geud = metric == Metric("gEUD", "Gy", metric.amount)
        return f"EUD(a={metric.amount:g})" if is_plain_geud else str(metric)


def parse_quantity(text: str) -> Quantity:
    """`Rectum: V55Gy[%]` is for that structure alone, and `NTCP` alone is the rectum's."""
    structure, _, wanted = (part.strip() for part in text.rpartition(":"))
    if wanted.upper() == "NTCP":
        if structure and standard_name(structure) != "Rectum":
            remedy = f"Give the structure's own, as in {ntcp_metric(RECTUM_LKB)}."
            raise InputError("Only the rectum has default NTCP parameters.", remedy, field="metrics")
        return Quantity(ntcp_metric(RECTUM_LKB), structure or "Rectum")
    if wanted.upper().startswith("TCP"):
        remedy = "Compare the target's gEUD, as in “PTV: gEUD(a=-10)”, on which TCP depends."
        raise InputError("TCP is not available as a metric.", remedy, field="metrics")
    try:
        return Quantity(parse_metric(wanted), structure)
    except InputError as error:
        error.field = "metrics"
        raise
