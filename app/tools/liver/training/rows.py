"""A past plan as a row of a cohort: from a patient's files, from a table, or from a checked plan."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Any, Self

import numpy as np
from pydantic import create_model, field_validator, model_validator

from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.names import standard_name
from app.notices import report
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.mapping import StructureNeed, map_structures, named, proposal
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.charts import Series
from app.toolkit.dose_prediction.anatomy import POINT_COUNT, Geometry
from app.toolkit.dose_prediction.curves import LEVELS_PCT, OUTPUTS, from_metrics, short_name
from app.toolkit.dose_prediction.learning.cohort import CohortOptions
from app.toolkit.dose_prediction.learning.examples import ReferenceDoses
from app.toolkit.models.arrays import Array
from app.toolkit.models.trainer import Row, Traits
from app.tools.liver.method.planned import Planned, read_planned
from app.tools.liver.method.reference import planning_case
from app.tools.liver.method.regressions import Patients
from app.tools.liver.method.structures import Definition, contoured, generalised, needs_of, organ_of
from app.tools.liver.paper import METRICS, RING_COUNT, normalised
from app.tools.liver.schemas import CheckInputs, PlanInputs, plausible_prescription, require_within_organ

DOSE_FIELDS = {f"{short_name(metric).rstrip('%').lower()}_gy": metric for metric in METRICS}
_RING_FIELDS = [f"ring_{number}" for number in range(1, RING_COUNT + 1)]
_ROUNDING_GY = 0.051


class PlanFacts(Row):
    prescription_gy: float = entry("Prescription", unit="Gy")
    fractions: int | None = entry("Fractions", None, ge=1, le=100)
    organ_cc: float | None = entry("Organ volume", None, unit="cc", gt=0, le=20_000)

    _plausible = field_validator("prescription_gy")(plausible_prescription)


class PlanRow(PlanFacts):
    ring_fractions: tuple[float, ...] = entry("Ring fractions", min_length=RING_COUNT, max_length=RING_COUNT)
    doses_gy: tuple[float, ...] = entry("Doses", unit="Gy", min_length=len(OUTPUTS), max_length=len(OUTPUTS))
    definition: Definition | None = entry("Structures", None)
    geometry: Geometry | None = entry("Geometry", None)
    reference: ReferenceDoses | None = entry("Reference plan", None)
    point_doses_gy: Array | None = entry("Dose at each point", None)
    target_cover_gy: float | None = entry("Target D95%", None, unit="Gy")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        shape = self.point_doses_gy.shape if self.point_doses_gy else None
        if shape != ((POINT_COUNT,) if self.geometry else None):
            raise ValueError("the geometry needs a dose at each of its points")
        return self

    def traits(self) -> Traits:
        """Doses are modelled over the prescription, so only the number of fractions makes a regimen."""
        own, percent = self.definition, 100 / self.prescription_gy
        measures = {
            "Organ volume (cc)": self.organ_cc,
            "Mean dose (% of the prescription)": percent * self.doses_gy[-1],
            "Target D95% (% of the prescription)": self.target_cover_gy and percent * self.target_cover_gy,
        }
        return Traits(
            regimen=Regimen(fractions=self.fractions),
            organ=organ_of(own.organ).capitalize() if own else "",
            definition=_in_words(own) if own else "",
            fingerprint=sha256(repr(self.ring_fractions + self.doses_gy).encode()).hexdigest(),
            measures={label: value for label, value in measures.items() if value is not None},
        )

    def table_values(self) -> dict[str, Any]:
        doses_gy = dict(zip(OUTPUTS, self.doses_gy, strict=True))
        return (
            {field: getattr(self, field) for field in PlanFacts.model_fields}
            | {field: doses_gy[metric] for field, metric in DOSE_FIELDS.items()}
            | dict(zip(_RING_FIELDS, self.ring_fractions, strict=True))
        )

    def dvh(self) -> Series:
        label = self.definition.organ_words if self.definition else "Organ"
        return Series(label=label, x=self.doses_gy[:-1], y=LEVELS_PCT, ink="black")


def _in_words(definition: Definition) -> str:
    organ, without = organ_of(definition.organ).capitalize(), definition.leaves_out
    words = f"{organ} minus {without}" if without else f"{organ} with nothing subtracted"
    return f"{words}, with a high-dose target" if definition.high_target else words


def dose_entries(default: Any = ...) -> dict[str, Any]:
    """A field for each of the twelve metrics. The mean is always required."""
    return {
        field: (
            float if default is ... or field == "mean_gy" else float | None,
            entry(short_name(metric), ... if field == "mean_gy" else default, unit="Gy", ge=0, le=330),
        )
        for field, metric in DOSE_FIELDS.items()
    }


_RING_ENTRIES: dict[str, Any] = {
    field: (float, entry(f"Ring {number}", unit="fraction", ge=0, le=1))
    for number, field in enumerate(_RING_FIELDS, 1)
}
TableRow: type[PlanFacts] = create_model(
    "TableRow", __base__=PlanFacts, __module__=__name__, **_RING_ENTRIES, **dose_entries()
)


class ExtractionOptions(PlanInputs):
    all_targets: bool = entry(
        "Merge every PTV", False, hint="For patients with several lesions. Otherwise they are left out."
    )


class TrainingOptions(CohortOptions):
    protocol: str = entry(
        "Model label",
        "",
        hint="Such as VMAT. One model is active per organ, fractions and label.",
        max_length=80,
    )
    organ: str | None = entry("Organ", None, hint="Where it isn't the uninvolved liver.", max_length=200)
    starts: int | None = entry(
        "Starts of each network",
        None,
        hint="Random restarts: 100, and fewer past 200 patients.",
        ge=1,
        le=1000,
    )


def require_a_dvh(doses_gy: Mapping[str, float | None], prescription_gy: float) -> None:
    """Refuse typed doses that can't be those of a cumulative DVH at this prescription."""
    given = [(field, gy) for field, gy in doses_gy.items() if gy is not None and field != "mean_gy"]
    for (hotter, high_gy), (colder, low_gy) in pairwise(given):
        if low_gy > high_gy + _ROUNDING_GY:
            cause = f"{short_name(DOSE_FIELDS[colder])} is above {short_name(DOSE_FIELDS[hotter])}."
            raise InputError(cause, "Check both: the dose must fall as the volume rises.", field=colder)
    for field, gy in doses_gy.items():
        if gy is not None and gy > 2.2 * prescription_gy:
            cause = f"{short_name(DOSE_FIELDS[field])} is more than twice the prescription."
            raise InputError(cause, "Give doses in Gy, not in % or cGy.", field=field)
    if len(given) == len(METRICS) - 1:
        deciles = [gy for _, gy in given]
        least, most = np.mean(deciles[1:]), np.mean(deciles[:-1])
        if not least - _ROUNDING_GY <= (doses_gy["mean_gy"] or 0) <= most + _ROUNDING_GY:
            cause = f"The mean doesn't fit the other doses, which put it at {least:.1f} to {most:.1f} Gy."
            raise InputError(cause, "Check that all are of the same structure and plan.", field="mean_gy")


def from_table(row: PlanFacts) -> PlanRow:
    rings = tuple(getattr(row, field) for field in _RING_FIELDS)
    doses_gy = {field: getattr(row, field) for field in DOSE_FIELDS}
    require_within_organ(sum(rings), "ring_1")
    require_a_dvh(doses_gy, row.prescription_gy)
    if rings[0] > 0.001 and doses_gy["d0_gy"] < 0.25 * row.prescription_gy:
        cause = "The organ is within 5 mm of the target, yet Dmax is under a quarter of the prescription."
        raise InputError(cause, "Give the whole course's doses in Gy, not over the prescription.")
    facts = {field: getattr(row, field) for field in PlanFacts.model_fields}
    return PlanRow(
        **facts, ring_fractions=rings, doses_gy=tuple(from_metrics(list(doses_gy.values())).tolist())
    )


def row_of(planned: Planned, definition: Definition, aliases: Mapping[str, str]) -> PlanRow:
    """A plan as a cohort's row. It raises where part of the DVH is unknown."""
    doses_gy, withheld = planned.doses_gy()
    if withheld:
        raise withheld
    anatomy, dose = planned.found.anatomy, planned.dvhs.grid
    case = planning_case(planned.found, planned.regimen, aliases) if dose else None
    return PlanRow(
        prescription_gy=planned.prescription_gy,
        fractions=planned.regimen.fractions,
        organ_cc=anatomy.organ.volume_cc,
        ring_fractions=anatomy.rings.fractions,
        doses_gy=tuple(gy or 0.0 for gy in doses_gy.values()),
        definition=definition,
        geometry=anatomy.geometry if dose else None,
        reference=ReferenceDoses.of(case, anatomy) if case else None,
        point_doses_gy=Array.of(dose.nearest(anatomy.points_mm)[0], "<f4") if dose else None,
        target_cover_gy=planned.target_cover_gy,
    )


def _asked(options: ExtractionOptions) -> Definition:
    return Definition(organ=options.organ or "Liver", all_targets=options.all_targets)


def needs(options: ExtractionOptions) -> list[StructureNeed]:
    return needs_of(_asked(options))


def extract(case: Case, options: ExtractionOptions, aliases: Mapping[str, str]) -> PlanRow:
    asked = _asked(options)
    settled = map_structures(options, case, needs_of(asked), aliases)
    found = contoured(case, settled, asked, aliases)
    found.require_sound()
    _, lesions, *_ = needs_of(asked)
    for notice in found.notices:
        if notice.code != "empty_gtv":
            report(notice)
        elif (
            options.organ is None and proposal(options, found.structure_set, lesions, aliases)[1] != "chosen"
        ):
            remedy = "Contour it or delete it, and export again. In a cohort, you can confirm the other GTVs."
            raise InputError(notice.message, remedy)
    planned = read_planned(case, found, CheckInputs(**options.model_dump(exclude={"all_targets"})))
    if planned.regimen.differs_from(Regimen(planned.stated_gy)):
        cause = f"The plan prescribes {planned.stated_gy:g} Gy, not {options.prescription_gy:g} Gy."
        raise InputError(cause, "Give no prescription, and each plan's own is used.", field="prescription_gy")
    # What the user named is what the model asks for. What was matched stays a class of structure.
    own = found.definition
    names: dict[str, Any] = {"all_targets": options.all_targets}
    names |= {field: getattr(own, field) for field in ("minus", "target") if named(getattr(options, field))}
    if options.organ and standard_name(options.organ) != "Liver":
        names["organ"] = own.organ if own.organ.casefold() == options.organ.casefold() else options.organ
    return row_of(planned, generalised(own, found.organ).model_copy(update=names), aliases)


def patients_of(rows: Sequence[PlanRow]) -> Patients:
    gy = np.array([[row.prescription_gy] for row in rows])
    points = [row.point_doses_gy.values() if row.point_doses_gy else np.zeros(POINT_COUNT) for row in rows]
    return Patients.of(
        [row.ring_fractions for row in rows],
        [row.geometry for row in rows],
        normalised(np.maximum([row.doses_gy for row in rows], 0), gy),
        normalised(points, gy),
        [row.reference for row in rows],
    )
