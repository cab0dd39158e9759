"""One patient's files, and how they refer to each other."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh
from app.errors import AmbiguousError, InputError
from app.formats.cases.choices import Option, choose, distinct, matching
from app.formats.cases.exported_plans import ExportedPlan, exported_plans
from app.formats.cases.grouping import by_patient, is_nameless
from app.formats.cases.kept import LARGE_RESULT_BYTES, MOST_LARGE_RESULTS, RESULT_BYTES, KeptResults
from app.formats.cases.scans import is_derived
from app.formats.cases.summation import PlanDose, plan_doses, same_frame
from app.formats.dicom.dose import EXPORT_PLAN_DOSE, DoseFile
from app.formats.dicom.dose_planes import with_planes_joined
from app.formats.dicom.files import Header, Kind
from app.formats.dicom.plan import Plan, read_plan
from app.formats.dicom.registration import Matrix, Registration, find_transform, read_registration
from app.formats.dicom.structure_set import StructureSet
from app.formats.dvh_exports.reading import DvhExport, read_dvh_text
from app.formats.patient import Patient
from app.formats.sources import Source
from app.notices import Notice, report

Labelled = TypeVar("Labelled", StructureSet, Plan)
_BYTES_PER_FILE_BYTE = 8  # A structure set is held as text, outlines and polygons.


@dataclass(frozen=True)
class Case:
    """One patient's files. Each kind is parsed on first use and kept; a copy or a pickle starts afresh.

    One damaged file fails everything that looks at files of its kind, so the rest never stand in for it.
    """

    patient: Patient
    headers: tuple[Header, ...]
    notices: tuple[Notice, ...] = ()  # about the case as a whole: every result from it reports them

    def __reduce__(self) -> tuple[Any, ...]:
        return Case, (self.patient, self.headers, self.notices)

    @property
    def sources(self) -> list[Source]:
        return [header.source for header in self.headers]

    @property
    def simulated(self) -> bool:
        return any(header.simulated for header in self.headers)

    @property
    def is_nameless_export(self) -> bool:
        """Whether it is only a DVH export that names no patient, as TomoTherapy's and plain tables don't."""
        return is_nameless(self.patient) and all(header.kind is Kind.DVH_TEXT for header in self.headers)

    def is_patient_of(self, other: "Case") -> bool:
        """Whether these files would be grouped with the other case's, as one patient's."""
        groups = by_patient([*other.headers, *self.headers])
        own = next(headers for _, headers in groups if self.headers[0] in headers)
        return any(header in own for header in other.headers)

    def sources_of(self, kind: Kind) -> list[Source]:
        return [header.source for header in self.headers if header.kind is kind]

    @cached_property
    def structure_sets(self) -> list[StructureSet]:
        """The structure sets, oldest first."""
        found = map(StructureSet, self.sources_of(Kind.STRUCTURE_SET))
        return sorted(found, key=lambda each: (each.times, each.source.arrival, each.order))

    @property
    def newest_first(self) -> list[StructureSet]:
        """The structure sets from the newest scan's back. Those with only helper structures come last."""
        return sorted(self.structure_sets, key=lambda each: not is_derived(each))[::-1]

    @cached_property
    def plans(self) -> list[Plan]:
        return sorted(map(read_plan, self.sources_of(Kind.PLAN)), key=lambda plan: (plan.label, plan.uid))

    @cached_property
    def doses(self) -> list[DoseFile]:
        return with_planes_joined(map(DoseFile, self.sources_of(Kind.DOSE)))

    @cached_property
    def registrations(self) -> list[Registration]:
        return [
            read_registration(source, self.structure_sets) for source in self.sources_of(Kind.REGISTRATION)
        ]

    @cached_property
    def dvh_exports(self) -> list[DvhExport]:
        return [read_dvh_text(source) for source in self.sources_of(Kind.DVH_TEXT)]

    @cached_property
    def plan_doses(self) -> list[PlanDose]:
        """Every dose, whichever structure set it is for."""
        uids = [header.uid for header in self.headers if header.kind is Kind.STRUCTURE_SET]
        return plan_doses(self.doses, self.plans, uids) if self.doses else []

    @cached_property
    def exported_plans(self) -> list[ExportedPlan]:
        if not self.dvh_exports:
            return []
        undosed = [plan for plan in self.plans if all(dose.plan is not plan for dose in self.plan_doses)]
        has_dicom = any(header.kind is not Kind.DVH_TEXT for header in self.headers)
        return list(exported_plans(self.dvh_exports, self.plans, undosed, has_dicom))

    @cached_property
    def kept(self) -> KeptResults:
        """A few large results that draw on several files. Each dose keeps its own DVHs."""
        return KeptResults(MOST_LARGE_RESULTS)

    def bytes_when_read(self) -> int:
        """About the most memory that it takes, once every contour, dose grid and DVH has been asked for."""
        try:
            doses = self.doses
        except InputError:
            doses = []  # One damaged dose keeps all from being read.
        voxels, plans = sum(math.prod(dose.shape) for dose in doses), {dose.plan_uids for dose in doses}
        others = sum(header.source.size for header in self.headers if header.kind is not Kind.DOSE)
        return 4 * voxels + RESULT_BYTES * len(plans) + LARGE_RESULT_BYTES + _BYTES_PER_FILE_BYTE * others

    def check(self) -> None:
        """Raise for a damaged file. It reads every file to its end, and is for use before storing."""
        _ = self.structure_sets, self.plans, self.registrations, self.dvh_exports
        for dose in self.doses:
            dose.check()

    @property
    def stray_doses(self) -> list[Source]:
        """The files of the doses that fit no structure set, such as one calculated on a QA phantom."""
        frames = [frame for structure_set in self.structure_sets for frame in structure_set.frames]
        return [
            part.source for dose in self.doses if not self._is_placed(dose, frames) for part in dose.parts
        ]

    def _is_placed(self, dose: DoseFile, frames: Sequence[str]) -> bool:
        """Whether a dose is in one of these frames of reference, or a registration names its own."""
        registered = {
            frame for each in self.registrations for frame in (each.frame_of_reference, *each.matrices)
        }
        return same_frame(frames, dose.frame_of_reference) or dose.frame_of_reference in registered

    def structure_set(self, choice: str | None = None) -> StructureSet:
        if self.is_nameless_export:
            raise ask_whose(self)
        if not self.structure_sets:
            raise InputError(
                "There is no structure set (RTSTRUCT) of the same patient among the files.",
                "Add this patient's structure set, or leave out the files of other patients.",
                file=", ".join(source.name for source in self.sources[:5]),
            )
        report(*self.notices)
        return choose("structure set", _options(self.structure_sets), choice)

    def plans_for(self, structure_set: StructureSet) -> list[Plan]:
        """The plans that refer to it or, failing those, the plans in its frame of reference."""
        fitting = [plan for plan in self.plans if same_frame(structure_set.frames, plan.frame_of_reference)]
        referring = [plan for plan in self.plans if structure_set.uid in plan.structure_set_uids]
        present = {other.uid for other in self.structure_sets}
        # A plan with no frame of its own is in the frame of the structure set that it names.
        return referring or [
            plan for plan in fitting if plan.frame_of_reference or present.isdisjoint(plan.structure_set_uids)
        ]

    def plan(self, structure_set: StructureSet, choice: str | None = None) -> Plan | None:
        """The chosen plan, or the only one. `choice` may also name its dose or its export."""
        plans = self.plans_for(structure_set)
        if not plans and self.plans and len(self.structure_sets) == 1:
            raise other_frame("plan", self.plans[0].source)
        options = _options(plans)
        if choice and not matching(options, choice):
            every: list[Option[PlanDose | ExportedPlan]] = [
                *self.dose_options(structure_set),
                *self.export_options(),
            ]
            if len(doses := matching(every, choice)) == 1:
                report(*doses[0].value.notices)
                return doses[0].value.plan
        if not plans and not choice:
            return None
        plan = choose("plan", options, choice)
        self._report_other_contours(f"The plan “{plan.label}”", plan.structure_set_uids, structure_set)
        return plan

    def plan_choices(self, structure_set: StructureSet) -> dict[str, str]:
        return {option.key: option.label for option in _options(self.plans_for(structure_set))}

    def dose_choices(self, structure_set: StructureSet) -> dict[str, str]:
        return {option.key: option.label for option in self.dose_options(structure_set)}

    def plan_dose(self, structure_set: StructureSet, choice: str | None = None) -> PlanDose | None:
        """The chosen dose's `.files`, `.plan`, `.label` and `.has_grid`, without reading its voxels."""
        options = self.dose_options(structure_set)
        if choice and not matching(options, choice) and matching(_options(self.plans), choice):
            return None
        if not options and not choice:
            return None
        chosen = choose("dose", options, choice)
        report(*chosen.notices)
        subject = f"The plan “{chosen.plan.label}”" if chosen.plan else "The dose"
        self._report_other_contours(subject, chosen.structure_set_uids, structure_set)
        return chosen

    def _report_other_contours(self, subject: str, named_uids: tuple[str, ...], used: StructureSet) -> None:
        if not named_uids or used.uid in named_uids:
            return
        own = next((each for each in self.structure_sets if each.uid in named_uids), None)
        if own and own.study_date and used.study_date and own.study_date != used.study_date:
            message = (
                f"{subject} is for the scan of {own.study_date}, and “{used.label}” is of {used.study_date}. "
                "It is laid over these contours without being recalculated."
            )
            report(Notice(code="other_scan", message=message))
        else:
            message = (
                f"{subject} refers to another structure set than “{used.label}”. "
                "It is used since their frames of reference don't differ."
            )
            report(Notice(code="other_structure_set", message=message, severity="note"))

    def dose(self, structure_set: StructureSet, choice: str | None = None) -> DoseGrid | None:
        """The chosen dose's grid, or None without one."""
        chosen = self.plan_dose(structure_set, choice)
        return chosen.grid() if chosen else None

    def stored_dvhs(self, structure_set: StructureSet, choice: str | None = None) -> dict[str, Dvh]:
        """The planning system's own DVHs by structure name, for a dose that has no grid. Label them so."""
        chosen = self.plan_dose(structure_set, choice)
        if not chosen:
            return {}
        file = chosen.files[0]
        if file.summation not in ("PLAN", "MULTI_PLAN"):
            raise InputError("Its DVHs are for a part of a plan.", EXPORT_PLAN_DOSE, file=file.source.name)
        # The DVHs name their structures by number, which means nothing in another structure set.
        if structure_set.uid not in (
            file.structure_set_uids or chosen.structure_set_uids or [structure_set.uid]
        ):
            cause = "Its DVHs were calculated on another structure set."
            raise InputError(cause, EXPORT_PLAN_DOSE, file=file.source.name)
        return {name: dvh for number, dvh in file.stored_dvhs() if (name := structure_set.name_of(number))}

    def transform(self, from_frame: str, to_frame: str) -> Matrix | None:
        """The rigid matrix that takes the column (x, y, z, 1) from one frame of reference to the other."""
        return find_transform(self.registrations if from_frame != to_frame else [], from_frame, to_frame)

    def export_options(self) -> list[Option[ExportedPlan]]:
        """The plans in the DVH exports. Each answers to its RTPLAN's label and UID too."""
        options = []
        for each in self.exported_plans:
            file, plan = each.export.source, each.plan
            names = (each.name, f"{each.name} ({file.name})", *((plan.uid, plan.label) if plan else ()))
            key = f"export {file.sha256[:12]} {each.name}"[:100].strip()
            options.append(Option(key, each.label, file.name, names, each))
        return distinct(options)

    def dose_options(self, structure_set: StructureSet) -> list[Option[PlanDose]]:
        """The doses that can be laid over this structure set."""
        if not self.doses:
            return []
        totals = self.plan_doses
        referring = [total for total in totals if structure_set.uid in total.structure_set_uids]
        misfits = {
            total: file
            for total in totals
            for file in total.files
            if not same_frame(structure_set.frames, file.frame_of_reference)
        }
        # A dose whose plan is absent refers to nothing, and may be for this structure set as much as any.
        usable = referring + [
            total for total in totals if total not in misfits and not (referring and total.structure_set_uids)
        ]
        # Another scan's dose is no fault: this scan just has none.
        frames = [frame for other in self.structure_sets for frame in other.frames]
        strays = [total for total in misfits if not same_frame(frames, misfits[total].frame_of_reference)]
        for total in usable or strays:
            if total in misfits:
                raise other_frame("dose", misfits[total].source)
        return _dose_options(usable)

    def all_dose_options(self) -> list[Option[PlanDose]]:
        """The doses on every scan."""
        return _dose_options(self.plan_doses)


def ask_whose(export: Case) -> AmbiguousError:
    """The question to put about a nameless DVH export that is to be used with a patient's other files."""
    return AmbiguousError(
        "This DVH export names no patient.",
        "Give it with one patient's structure set, and confirm that it is theirs (--same-patient).",
        field="same_patient",
        file=export.sources[0].name,
    )


def _options(found: Sequence[Labelled]) -> list[Option[Labelled]]:
    return distinct([Option(each.uid, each.label, each.source.name, (), each) for each in found])


def _dose_options(totals: Sequence[PlanDose]) -> list[Option[PlanDose]]:
    per_plan = Counter(total.plan.uid for total in totals if total.plan)
    options = []
    for total in totals:
        first, plan = total.files[0], total.plan
        names = (
            first.uid,
            first.source.name,
            total.name,
            total.label,
            *((plan.uid, plan.label) if plan else ()),
        )
        key = plan.uid if plan and per_plan[plan.uid] == 1 else first.uid
        label = total.dated_name if len(totals) > 1 else total.label
        options.append(Option(key, label, first.source.name, names, total))
    return distinct(sorted(options, key=lambda option: (option.label, option.key)))


def other_frame(what: str, source: Source) -> InputError:
    """The error for a plan or a dose that is not on the structure set's scan."""
    return InputError(
        f"This {what} is in another frame of reference than the structure set, "
        "so it belongs to another scan or another patient.",
        f"Export the {what} together with the structure set that it was made on.",
        file=source.name,
    )
