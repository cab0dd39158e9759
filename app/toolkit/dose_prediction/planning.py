"""A patient as the reference plan takes them: the targets' doses, the organs, the body and the regimen."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import shapely

from app.dosimetry.geometry.booleans import union
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.protocols.derived import PAIRS
from app.dosimetry.protocols.goals import Goal
from app.dosimetry.reference_plan.intent import Organ, Target
from app.dosimetry.reference_plan.planner import Planner, ReferencePlan, share_inside
from app.errors import InputError
from app.formats.dicom.structure_set import StructureSet, is_one_piece
from app.formats.names import is_aid, standard_name
from app.formats.vocabulary import TARGET_CLASSES
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.forecast import Forecast, predicted_goals
from app.toolkit.dose_prediction.objectives import objectives_of
from app.toolkit.dose_prediction.schemas import Objective, PredictedGoal
from app.toolkit.dose_prediction.technique import is_stereotactic, usual_technique
from app.toolkit.protocols.choosing import by_name
from app.toolkit.protocols.matching import Matcher, parse_choices
from app.toolkit.protocols.prescriptions import named_dose_gy
from app.toolkit.protocols.protocol import Protocol

SPARINGS = (0.0, 0.3, 1.0, 3.0, 10.0)  # how hard every organ is spared, over the usual weight
_NOT_ORGANS = ("Body", "Skin", "Prostate", "ProstateBed", "SeminalVes", *TARGET_CLASSES)
_BODY_NAMES = ("ext", "skin", "outline", "patient")
# Planning systems give helper structures the type ORGAN too. These words, or a number, give them away.
_HELPER = re.compile(
    r"\d\d|[+~]|[gcip]tv|tumou?r|dose|buffer|couch|bolus|tissue|body|air|\b(nt|ext|bb)\b", re.I
)
_LARGEST_UNKNOWN_CC = 1500
_LOWEST_LEVEL, _SAME_LEVEL = 0.4, 0.03  # of the top prescription
_WITHIN, _MOSTLY = 0.9, 0.7


@dataclass(frozen=True, eq=False)
class PlanningCase:
    """What is to be planned. `organs` are by name, which is also their structure's."""

    targets: Sequence[Target]
    organs: Mapping[str, Organ]
    standards: Mapping[str, str]  # each organ's TG-263 name, or else its own
    body: Structure | None
    regimen: Regimen  # at the top dose level

    @classmethod
    def of(
        cls, scan: StructureSet, targets: Sequence[Target], regimen: Regimen, aliases: Mapping[str, str]
    ) -> Self:
        """The case with every organ at risk that is recognised by its name."""
        regimen = regimen._replace(prescription_gy=max(target.dose_gy for target in targets))
        case = cls(targets, {}, {}, _body(scan, targets), regimen)
        for structure, standard in organs_at_risk(scan, aliases):
            case = case.with_organ(structure, standard)
        return case

    def with_organ(self, structure: Structure, standard: str, weight: float = 1) -> Self:
        """The case with one more organ, or with another contour for the one of that name."""
        if structure.name in (each.structure.name for each in self.targets):
            return self
        organ = replace(Organ.usual(structure, standard.replace(" ", "")), weight=weight)
        organs = {**self.organs, structure.name: organ}
        return replace(self, organs=organs, standards={**self.standards, structure.name: standard})

    @property
    def top_gy(self) -> float:
        return max(target.dose_gy for target in self.targets)

    @cached_property
    def target(self) -> Structure:
        return _merged(self.targets)

    @cached_property
    def high_target(self) -> Structure | None:
        """The targets of the top dose level, where there are several levels."""
        top = [each for each in self.targets if each.dose_gy == self.top_gy]
        return _merged(top) if len(top) < len(self.targets) else None

    @cached_property
    def stereotactic(self) -> bool:
        livers = [
            self.organs[name].structure for name, each in self.standards.items() if each.startswith("Liver")
        ]
        in_liver = any(_surrounds(liver, each.structure) for liver in livers for each in self.targets)
        return is_stereotactic(self.regimen, self.target.volume_cc, in_liver)

    @property
    def spared(self) -> list[Organ]:
        """The organs, of which one that repeats others has no weight: both kidneys, or the whole liver."""
        last = {standard: name for name, standard in self.standards.items()}

        def repeats(name: str) -> bool:
            standard = self.standards[name]
            pair = PAIRS.get(standard.casefold())
            has_sides = {f"{pair}_L", f"{pair}_R"} <= last.keys()
            return (
                last[standard] != name or has_sides or any(each.startswith(f"{standard}-") for each in last)
            )

        return [replace(organ, weight=0) if repeats(name) else organ for name, organ in self.organs.items()]

    @cached_property
    def usual_plans(self) -> list[ReferencePlan]:
        """The reference plans that models correct: one for each of SPARINGS.

        They have the usual beams and no goals, so they are the same before and after the real plan is made.
        """
        planner = Planner(self.targets, self.spared, usual_technique(self.stereotactic), self.body)
        return [planner.plan(sparing) for sparing in SPARINGS]

    def predicted_goals(self, organ: str, forecast: Forecast, goals: Sequence[Goal]) -> list[PredictedGoal]:
        organ_cc = self.organs[organ].structure.volume_cc
        return predicted_goals(goals, organ, forecast, self.regimen, organ_cc, self.target.volume_cc)

    def objectives(self, organ: str, forecast: Forecast, goals: Sequence[Goal]) -> Iterator[Objective]:
        own, target_cc = self.organs[organ], self.target.volume_cc
        return objectives_of(
            organ,
            forecast,
            self.top_gy,
            own.structure.volume_cc,
            serial=own.serial,
            goals=goals,
            target_cc=target_cc,
        )


def drawn_matcher(scan: StructureSet, aliases: Mapping[str, str], choices: Iterable[str] = ()) -> Matcher:
    """A matcher of the structures that have contours. `choices` are lines such as Duodenum=OAR_duo."""
    drawn = [name for name in scan.names if not scan.is_empty(name)]
    return Matcher(drawn, scan, aliases, parse_choices(choices, scan.names))


def named_protocol(protocols: Sequence[Protocol], name: str, regimen: Regimen, grade: str | None) -> Protocol:
    """The protocol of this name, provided that it covers the regimen and the Child-Pugh class."""
    protocol = by_name(protocols, name)
    if misfits := list(protocol.misfits(regimen, grade)):
        cause = f"“{protocol.name}” is for {protocol.whom}, and doesn't cover {' or '.join(misfits)}."
        raise InputError(cause, "Choose another protocol.", field="protocol")
    return protocol


def standard_of(name: str, aliases: Mapping[str, str]) -> str | None:
    """A structure's TG-263 name, by the clinic's aliases or by its own name."""
    known = (meant for alias, meant in aliases.items() if alias.casefold() == name.casefold())
    return next(known, None) or standard_name(name)


def named_levels(scan: StructureSet, names: Sequence[str], top_gy: float | None) -> list[Target]:
    """Those PTVs whose names state their doses, if they account for all the others and for `top_gy`.

    Otherwise none: names such as PTV_50Gy and Boost_6Gy are those of phases, and old names outlive a change.
    """
    doses_gy = {name: gy for name in names if (gy := named_dose_gy(name))}
    highest_gy = max(doses_gy.values(), default=0)
    if not doses_gy or min(doses_gy.values()) < _LOWEST_LEVEL * highest_gy:
        return []
    if top_gy and not math.isclose(highest_gy, top_gy, rel_tol=_SAME_LEVEL):
        return []
    levels = [
        Target(scan.structure(name), top_gy if top_gy and gy == highest_gy else gy)
        for name, gy in doses_gy.items()
    ]
    others = [scan.structure(name) for name in names if name not in doses_gy]
    whole = _merged(levels) if others else None
    return levels if whole is None or all(share_inside(each, whole) > _WITHIN for each in others) else []


def _surrounds(organ: Structure, target: Structure) -> bool:
    """Whether the target's centre is within the organ's convex outline, which may leave the tumour out."""
    x_mm, y_mm, z_mm = target.centroid_mm
    slab = int(organ.slab_at(z_mm))
    return slab >= 0 and bool(shapely.contains_xy(organ.polygon(slab).convex_hull, x_mm, y_mm))


def _merged(targets: Sequence[Target]) -> Structure:
    return union(*(each.structure for each in targets)) if targets[1:] else targets[0].structure


def organs_at_risk(scan: StructureSet, aliases: Mapping[str, str]) -> Iterator[tuple[Structure, str]]:
    """Each organ at risk that its name identifies, with its TG-263 name."""
    for name in scan.names:
        standard = standard_of(name, aliases)
        if standard and standard not in _NOT_ORGANS and (structure := _readable(scan, name, standard)):
            yield structure, standard


def unknown_organs(scan: StructureSet, aliases: Mapping[str, str]) -> Iterator[Structure]:
    """The structures that are typed as organs, and whose names are neither known nor a helper's."""
    for name in scan.names:
        is_plain = not (standard_of(name, aliases) or is_aid(name) or _HELPER.search(name))
        if is_plain and scan.roi_type(name) in ("ORGAN", "OAR"):
            structure = _readable(scan, name)
            if structure and structure.volume_cc < _LARGEST_UNKNOWN_CC:
                yield structure


def _readable(scan: StructureSet, name: str, standard: str | None = None) -> Structure | None:
    """A structure, unless it is empty or faulty. Naming it then says what is wrong."""
    if not scan.is_empty(name):
        with suppress(InputError):
            reading = scan.reading(name)
            if is_one_piece(standard):
                reading.require_one_piece()
            return None if reading.structure.is_empty else reading.structure
    return None


def _body(scan: StructureSet, targets: Sequence[Target]) -> Structure | None:
    """The body outline, if one holds the targets."""
    for name in scan.names:
        is_outline = scan.roi_type(name) == "EXTERNAL" or name.casefold() in _BODY_NAMES
        body = _readable(scan, name) if is_outline or standard_name(name) == "Body" else None
        if body and all(share_inside(each.structure, body) > _MOSTLY for each in targets):
            return body
    return None
