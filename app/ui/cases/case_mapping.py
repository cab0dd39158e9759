"""The step after an upload: the proposed structures, with volumes and pictures, for the user to confirm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.clinic.records.answering import Setting
from app.dosimetry.geometry.sections import section
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import dvh_choices
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.mapping import (
    NO_STRUCTURE,
    StructureNeed,
    choice_of,
    has_parts,
    matches,
    named,
    usable_reading,
)
from app.toolkit.display.looks import Palette
from app.toolkit.display.presentation import Block, Table, Text
from app.toolkit.display.slices import Layer, View, slice_drawing
from app.ui.forms.form import Form


@dataclass(frozen=True)
class Part:
    """One structure that a tool needs, and the choices for it."""

    need: StructureNeed
    likely: Mapping[str, str]  # by name: the name with its volume
    others: Mapping[str, str]


@dataclass(frozen=True)
class CaseMapping:
    """What the confirm-structures step offers: scans, plans and each part's candidates."""

    case: Case
    structure_set: StructureSet
    scans: Mapping[str, str]  # labels, by what names each
    plans: Mapping[str, str]
    parts: Sequence[Part]
    proposed_for: str


def propose(setting: Setting, form: Form[Any]) -> CaseMapping:
    """The choices for the step. Parts that the form leaves open are filled in where the names settle them."""
    case, analysis = setting.context.case, setting.analysis
    assert case is not None
    structure_set = _structure_set(setting, case, form)
    form.set("structure_set", choice_of(case, structure_set))
    parts = []
    for need in needs_of(setting):
        found = matches(structure_set, need, setting.context.aliases)
        if not any(form.texts[need.field]):
            settled = found if len(found) == 1 or need.all_matches else []
            form.set(need.field, settled or (NO_STRUCTURE if need.without and not found else None))
        chosen = named(form.texts[need.field])
        likely = [name for name in structure_set.names if name in found or name in chosen]
        others = [name for name in structure_set.names if name not in likely]
        parts.append(
            Part(
                need,
                {name: f"{name} ({_volume(structure_set, name)})" for name in likely},
                {name: f"{name} (empty)" if structure_set.is_empty(name) else name for name in others},
            )
        )
    if analysis.needs_dose:
        plans = dvh_choices(case, structure_set) or case.plan_choices(structure_set)
    else:
        plans = case.plan_choices(structure_set) | case.dose_choices(structure_set)
    return CaseMapping(case, structure_set, _scans(case), plans, parts, _proposed_for(setting, form))


def reset_if_moved(setting: Setting, form: Form[Any], proposed_for: object) -> bool:
    """Clear the choices if the structure set or the model's parts have changed, and say whether they had."""
    if proposed_for in (None, _proposed_for(setting, form)):
        return False
    for name in ("plan", *(need.field for need in needs_of(setting))):
        form.set(name, None)
    return True


def needs_of(setting: Setting) -> Sequence[StructureNeed]:
    return setting.analysis.structures(setting.context.model) if setting.analysis.structures else ()


def _proposed_for(setting: Setting, form: Form[Any]) -> str:
    return "|".join([form["structure_set"].text, *(need.standard or "" for need in needs_of(setting))])


def _scans(case: Case) -> dict[str, str]:
    """A label for each structure set. An edited copy, alike in label and date, adds its file name."""
    labels = [f"{scan.label or 'Unnamed'} {scan.date}".strip() for scan in case.structure_sets]
    counts = Counter(labels)
    return {
        choice_of(case, scan): label if counts[label] == 1 else f"{label} ({scan.source.name})"
        for scan, label in zip(case.structure_sets, labels, strict=True)
    }


def _structure_set(setting: Setting, case: Case, form: Form[Any]) -> StructureSet:
    scans, analysis = case.newest_first, setting.analysis
    if form["structure_set"].text or not scans:
        return case.structure_set(form["structure_set"].text or None)
    # The page shows which, and offers the others.
    if analysis.default_structure_set:
        return analysis.default_structure_set(case)
    needs = needs_of(setting)
    return next((scan for scan in scans if has_parts(scan, needs, setting.context.aliases)), scans[0])


def _volume(structure_set: StructureSet, name: str) -> str:
    try:
        structure = structure_set.reading(name).structure
    except InputError:
        return "not measurable"
    return "empty" if structure.is_empty else f"{structure.volume_cc:.1f} cc"


def _remarks(structure_set: StructureSet, name: str, need: StructureNeed) -> list[str]:
    """What was noticed in a structure's contours, or why it can't play its part."""
    try:
        reading = usable_reading(structure_set, name, need)
    except InputError as error:
        return [f"{error.cause} {error.remedy}"]
    return [f"{notice.severity.capitalize()}: {notice.message}" for notice in reading.notices]


def picture(mapping: CaseMapping, form: Form[Any]) -> list[Block]:
    """The picture of the structures that a form has chosen."""
    chosen = []
    for need in (part.need for part in mapping.parts):
        without = need.without if NO_STRUCTURE in form.texts[need.field] else None
        chosen.append((need, named(form.texts[need.field]), without or "Not chosen yet"))
    return picture_of(mapping.case, mapping.structure_set, chosen)


def picture_of(
    case: Case, structure_set: StructureSet, chosen: Sequence[tuple[StructureNeed, Sequence[str], str]]
) -> list[Block]:
    """Structures on the slice that shows most of them and from the side, after any notices.

    `chosen` has each part, its structures, and what to say if it has none.
    """
    rows, shown, remarks = [], [], []
    for need, given, otherwise in chosen:
        names = [name for name in given if name in structure_set.names]
        for name in names:
            volume = _volume(structure_set, name)
            rows.append((need.label, name, volume))
            remarks += _remarks(structure_set, name, need)
            if volume.endswith("cc"):
                shown.append(structure_set.reading(name).structure)
        if not names:
            rows.append((need.label, ", ".join(given) or otherwise, ""))
    table = Table(title="Chosen structures", columns=("Part", "Structure", "Volume"), rows=tuple(rows))
    noticed = (
        [Text(title="About these contours", paragraphs=tuple(dict.fromkeys(remarks)))] if remarks else []
    )
    if not shown:
        return [*noticed, table]
    palette = Palette(case)

    def view(name: View, axis: str, position_mm: float) -> Block:
        layers = [Layer(s.name, section(s, name, position_mm), *palette.look(s.name)) for s in shown]
        title = f"{name.capitalize()}, {axis} = {position_mm:z.1f} mm"
        return slice_drawing(title, layers, name, half_width=True)

    smallest = min(shown, key=lambda structure: structure.volume_cc)
    middles_mm = sorted(float(structure.centroid_mm[0]) for structure in shown)
    # With several organs the smallest may be a femoral head, whose sagittal slice shows no other.
    x_mm = middles_mm[len(shown) // 2] if len(shown) > 3 else float(smallest.centroid_mm[0])
    return [*noticed, view("axial", "z", _busiest_slice(shown, smallest)), view("sagittal", "x", x_mm), table]


def _busiest_slice(structures: Sequence[Structure], smallest: Structure) -> float:
    def merit(z_mm: float) -> tuple[int, float]:
        present = sum(bool(((s.lower_mm <= z_mm) & (z_mm < s.upper_mm)).any()) for s in structures)
        return present, -abs(z_mm - smallest.centroid_mm[2])

    return float(max(smallest.z_mm, key=merit))
