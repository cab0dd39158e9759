"""Which dose files make up one plan's whole dose, and adding them up."""

import operator
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from app.dosimetry.dose import DoseGrid
from app.errors import AmbiguousError, InputError
from app.formats.cases.kept import KeptResults
from app.formats.dicom.dose import EXPORT_PLAN_DOSE, DoseFile
from app.formats.dicom.plan import FractionGroup, Plan
from app.notices import Notice, report

_WHOLE = ("PLAN", "MULTI_PLAN")
# Only the _SESSION types are one fraction. FRACTION is a whole fraction group (PS3.3 C.8.8.3).
_PARTS = ("FRACTION", "BEAM", "BRACHY", "FRACTION_SESSION", "BEAM_SESSION", "BRACHY_SESSION")
_ADD_THE_PLAN = "Add its RTPLAN, or export the plan's total dose."
EFFECTIVE_DOSE = Notice(
    code="effective_dose",
    message="The RTDOSE holds an effective dose (RBE-weighted, EQD2 or BED: the file doesn't say which), "
    "not a physical dose. Goals and models for physical dose may not apply to it.",
)
_LONE_GROUP = Notice(
    code="lone_fraction_group",
    message="The dose is of a plan's first fraction group. Add the RTPLAN, which tells if there are others.",
)
# A dose's maximum over its prescription. Stereotactic plans prescribe down to the 50% isodose.
_LOWEST_PEAK, _HIGHEST_PEAK = 0.7, 2.2


@dataclass(frozen=True)
class PlanDose:
    """One dose that a user can choose: a single file, or a plan's beams or fraction groups.

    Its grid, and the results in `kept`, last as long as its case does.
    """

    files: tuple[DoseFile, ...]
    plan: Plan | None
    plan_doubt: Notice | None = None
    has_namesake: bool = False  # another dose is of a plan with the same label
    kept: KeptResults = field(default_factory=KeptResults, init=False, compare=False, repr=False)

    @property
    def structure_set_uids(self) -> tuple[str, ...]:
        """The structure sets that it or its plan refers to."""
        return self.files[0].structure_set_uids + (self.plan.structure_set_uids if self.plan else ())

    @property
    def notices(self) -> list[Notice]:
        """What any result from this dose has to say."""
        first, notices = self.files[0], [self.plan_doubt] if self.plan_doubt else []
        if first.effective:
            notices.append(EFFECTIVE_DOSE)
        if self.plan and len(counts := self.plan.fraction_counts) > 1:
            message = (
                f"The dose of “{self.plan.label}” is the sum of its {len(counts)} fraction groups, "
                f"of {' + '.join(map(str, counts))} fractions."
            )
            notices.append(Notice(code="fraction_groups_summed", message=message, severity="note"))
        if first.summation == "FRACTION" and not self.plan:
            notices.append(_LONE_GROUP)
        return notices

    @property
    def has_grid(self) -> bool:
        return all(file.has_grid for file in self.files)

    @property
    def label(self) -> str:
        """Its plan's label, with its date where that alone wouldn't tell it from another dose."""
        return self.dated_name if self.has_namesake else self.name

    @property
    def dated_name(self) -> str:
        return ", ".join(filter(None, [self.name, self.files[0].created]))

    @property
    def name(self) -> str:
        first = self.files[0]
        if first.summation == "MULTI_PLAN":
            return f"Plan sum ({first.source.base_name})"
        label = self.plan.label if self.plan else first.source.base_name
        return f"{label} (effective dose)" if first.effective else label

    def grid(self) -> DoseGrid:
        """The whole course's dose. Its notices are reported."""
        report(*self.notices)
        total = self._total
        if self.plan and total.max_gy < _LOWEST_PEAK * min(self.plan.prescriptions_gy, default=0):
            message = (
                f"The dose peaks at {total.max_gy:.3g} Gy, but “{self.plan.label}” prescribes "
                f"{self.plan.prescriptions_gy[0]:g} Gy. Check that it is the dose of the whole course."
            )
            report(Notice(code="dose_below_prescription", message=message))
        return total

    @cached_property
    def _total(self) -> DoseGrid:
        first = self.files[0]
        if first.summation not in _WHOLE + _PARTS:
            cause = f"It holds a dose of the type {first.summation}, which is not a plan's whole dose."
            raise InputError(cause, EXPORT_PLAN_DOSE, file=first.source.name)
        with_dose: list[DoseFile] = []

        def grids() -> Iterable[DoseGrid]:
            for file in self.files:
                if not self._is_setup(file) and (grid := file.grid(self._fractions(file))) is not None:
                    with_dose.append(file)
                    yield grid

        parts = iter(grids())
        if (start := next(parts, None)) is None:
            cause = "The dose is zero everywhere."
            raise InputError(cause, f"Calculate the dose first. {EXPORT_PLAN_DOSE}", file=self._names())
        total = reduce(operator.add, parts, start)
        if first.summation not in _WHOLE:
            self._check_each_part_is_there_once(with_dose)
        return total

    def _check_each_part_is_there_once(self, files: list[DoseFile]) -> None:
        level = files[0].summation.removesuffix("_SESSION")
        if self.plan is None:
            if level == "FRACTION" and len(self.files) == 1 and (files[0].fraction_group or 0) <= 1:
                return
            cause = (
                "This is the dose of a part of a plan, and only the plan tells whether every part is here."
            )
            raise InputError(cause, _ADD_THE_PLAN, file=self._names())
        noun = {"FRACTION": "fraction group", "BEAM": "beam", "BRACHY": "application setup"}[level]
        wanted = {(g.number, part) for g in self.plan.fraction_groups for part in _parts(level, g)}
        present = Counter[tuple[int, int]]()
        for file in files:
            group = self._group(file)
            numbers = {"BEAM": file.beam_numbers, "BRACHY": file.application_setups}.get(
                level, {group.number}
            )
            present.update((group.number, number) for number in numbers or [-1])
        for parts, fault in (
            ({part for part, count in present.items() if count > 1}, "is here more than once"),
            (wanted - set(present), "is missing or zero"),
            (set(present) - wanted, "is here, but the plan doesn't treat with it"),
        ):
            if parts:
                listed = ", ".join(
                    str(number) if number >= 0 else "(unnumbered)" for _, number in sorted(parts)
                )
                raise InputError(
                    f"The dose of {noun} {listed} of the plan “{self.plan.label}” {fault}.",
                    f"Give each {noun}'s dose once, or export the plan's total dose.",
                    file=self._names(),
                )

    def _is_setup(self, file: DoseFile) -> bool:
        setup_beams = self.plan.setup_beam_numbers if self.plan else frozenset()
        return (
            file.summation.startswith("BEAM") and bool(file.beam_numbers) and file.beam_numbers <= setup_beams
        )

    def _group(self, file: DoseFile) -> FractionGroup:
        groups = [
            group
            for group in (self.plan.fraction_groups if self.plan else ())
            if file.fraction_group == group.number
            or (file.fraction_group is None and file.beam_numbers <= group.beam_numbers)
        ]
        if len(groups) != 1:
            cause = "The files don't say which of a plan's fraction groups this dose is for."
            raise AmbiguousError(cause, _ADD_THE_PLAN, file=file.source.name)
        return groups[0]

    def _fractions(self, file: DoseFile) -> int:
        if not file.summation.endswith("_SESSION"):
            return 1
        if self.plan and (fractions := self._group(file).fractions):
            return fractions
        cause = "This is the dose of one fraction, and the files don't give the number of fractions."
        raise AmbiguousError(cause, _ADD_THE_PLAN, file=file.source.name)

    def _names(self) -> str:
        return ", ".join(file.source.name for file in self.files)


def _parts(level: str, group: FractionGroup) -> frozenset[int]:
    if level == "FRACTION":
        return frozenset([group.number])
    return group.beam_numbers if level == "BEAM" else group.application_setups


def plan_doses(
    doses: Sequence[DoseFile], plans: Sequence[Plan], structure_set_uids: Collection[str] = ()
) -> list[PlanDose]:
    """Every dose that can be chosen, each with the plan that it refers to."""
    by_plan: dict[tuple[str, ...], list[DoseFile]] = {}
    for dose in doses:
        by_plan.setdefault(dose.plan_uids, []).append(dose)
    found: list[PlanDose] = []
    for uids, files in by_plan.items():
        named, doubt = [plan for plan in plans if (plan.uid,) == uids], None
        if not named and len(by_plan) == 1 and len(uids) <= 1:
            named = _plans_by_frame(files[0], plans, set(structure_set_uids))
            doubt = _assumed(named[0]) if len(named) == 1 else None
        if len({plan.source.arrival for plan in named}) == len(named) > 1 and (named[0].uid,) == uids:
            found += _with_plan_versions(_totals(files), named)
            continue
        plan = named[0] if len(named) == 1 else None
        if plans and not plan:
            doubt = _unmatched(named or plans)
        found += [
            PlanDose(tuple(group), None)
            if group[0].summation == "MULTI_PLAN"
            else PlanDose(tuple(group), plan, doubt)
            for group in _totals(files)
        ]
    names = Counter(dose.name for dose in found)
    return [replace(dose, has_namesake=names[dose.name] > 1) for dose in found]


def _with_plan_versions(totals: list[list[DoseFile]], versions: Sequence[Plan]) -> Iterator[PlanDose]:
    """The doses of a plan that is stored in several versions under one UID, which no reference tells apart.

    A dose goes with the version that was the latest when it arrived or, if that has a dose, with the next.
    """
    versions = sorted(versions, key=lambda plan: plan.source.arrival)
    place = -1
    for files in sorted(totals, key=lambda files: files[0].source.arrival):
        arrived = sum(plan.source.arrival <= files[0].source.arrival for plan in versions)
        place = min(max(arrived - 1, place + 1), len(versions) - 1)
        message = (
            f"The case holds {len(versions)} versions of the plan “{versions[place].label}” under one UID. "
            f"By the order of their arrival, this dose is taken to be of version {place + 1}. "
            "Remove the version that is not in use."
        )
        yield PlanDose(tuple(files), versions[place], Notice(code="plan_version_assumed", message=message))


def _plans_by_frame(dose: DoseFile, plans: Sequence[Plan], structure_set_uids: set[str]) -> list[Plan]:
    """The plans in the dose's frame of reference, if it names no plan or an anonymiser broke every reference.

    Where any reference holds, a dose that names an absent plan is simply another plan's.
    """
    to_structure_sets = set(dose.structure_set_uids).union(*(plan.structure_set_uids for plan in plans))
    all_broken = to_structure_sets and structure_set_uids and to_structure_sets.isdisjoint(structure_set_uids)
    if dose.plan_uids and not all_broken:
        return []
    fitting = [plan for plan in plans if same_frame({plan.frame_of_reference}, dose.frame_of_reference)]
    return [] if len(fitting) == 1 and _contradicts(dose, fitting[0]) else fitting


def _contradicts(dose: DoseFile, plan: Plan) -> bool:
    """Whether a whole plan's dose is far too low or too high for this plan's prescription."""
    if dose.summation != "PLAN" or plan.is_brachy or not plan.prescriptions_gy:
        return False
    try:
        grid = dose.grid()
    except InputError:
        return False  # It is refused when it is used.
    lowest_gy, highest_gy = _LOWEST_PEAK * plan.prescriptions_gy[0], _HIGHEST_PEAK * plan.prescriptions_gy[-1]
    return grid is not None and not lowest_gy <= grid.max_gy <= highest_gy


def _assumed(plan: Plan) -> Notice:
    message = (
        "The files' references to each other are missing or broken, as after anonymising. The dose is taken "
        f"to be that of “{plan.label}”, the only plan in its frame of reference."
    )
    return Notice(code="plan_assumed", message=message)


def _unmatched(plans: Sequence[Plan]) -> Notice:
    labels = ", ".join(f"“{plan.label}”" for plan in plans)
    message = (
        f"The dose refers to no single RTPLAN among the files ({labels}), so no plan's name, prescription or "
        "fractions are used for it. Add the dose's own RTPLAN."
    )
    return Notice(code="plan_unmatched", message=message)


def _totals(files: list[DoseFile]) -> list[list[DoseFile]]:
    """The ways to get one plan's total from its files, using the most complete kind of file there is."""
    files = [file for file in files if file.has_grid and not file.is_plane] or files
    if whole := [[file] for file in files if file.summation in _WHOLE]:
        return whole
    summation = next((s for s in _PARTS if any(file.summation == s for file in files)), files[0].summation)
    totals = []
    for dose_type in sorted({file.dose_type for file in files if file.summation == summation}):
        parts = [file for file in files if (file.summation, file.dose_type) == (summation, dose_type)]
        # Several doses of the same fraction group are recalculations, not parts.
        rivals = summation.startswith("FRACTION") and len({file.fraction_group for file in parts}) == 1
        parts.sort(key=lambda file: (file.fraction_group or 0, sorted(file.beam_numbers), file.uid))
        totals += [[file] for file in parts] if rivals else [parts]
    return totals


def same_frame(frames: Iterable[str], frame: str) -> bool:
    """Whether `frame` is one of `frames`. A file that names no frame of reference contradicts none."""
    known = set(frames) - {""}
    return not frame or not known or frame in known
