"""Varian Eclipse: `key: value` lines for the plans, then for each structure with a table under them."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from app.errors import InputError
from app.formats import limits
from app.formats.dvh_exports.curves import (
    EXPORT_AGAIN,
    GY_PER_UNIT,
    LARGEST,
    SMALLEST,
    Contents,
    Curve,
    Values,
    check_start,
    cumulative_dvh,
    cut_short,
    gy_per_unit,
    header_value,
    is_cc,
    rows_of_numbers,
)
from app.formats.numbers import read_with
from app.formats.patient import Patient

_FIELD = re.compile(r"([^:\[(]*)(?:[\[(]([^\])]*)[\])])?\s*:(.*)")
_TITLE = re.compile(r"([^\[\]]+)\[([^\[\]]*)\]")
_PLAN_KEYS = ("plan", "plan sum", "uncertainty plan")
_STEP_ROUNDING = 1.01


@dataclass
class _Block:
    """A plan's or a structure's lines. `fields` maps a key in lower case to its value and unit."""

    fields: dict[str, tuple[str, str]] = field(default_factory=dict)
    titles: list[tuple[str, str]] = field(default_factory=list)
    rows: list[tuple[int, str]] = field(default_factory=list)

    def text(self, *keys: str) -> str:
        return next((self.fields[key][0] for key in keys if key in self.fields), "")

    def number(self, key: str) -> float | None:
        text = self.text(key)
        value = read_with(text, "," if text.rfind(",") > text.rfind(".") else ".")
        return value if value is not None and (value == 0 or SMALLEST <= value < LARGEST) else None

    def dose_gy(self, key: str, gy_per_pct: float | None = None) -> tuple[float, float] | None:
        """The dose, and how far its rounding can have moved it."""
        value, unit = self.number(key), self.fields.get(key, ("", ""))[1].lower()
        factor = gy_per_pct if unit == "%" else GY_PER_UNIT.get(unit)
        if value is None or not factor:
            return None
        decimals = re.search(r"[.,](\d{1,9})$", self.text(key))
        return value * factor, 0.5 * 10.0 ** -(len(decimals[1]) if decimals else 0) * factor


def patient_of(text: str) -> Patient | None:
    """Whose export it is, or None unless the text opens as Eclipse's does."""
    if not re.search(r"(?im)^[ \t]*(type[ \t]*:.*dose volume histogram|structure[ \t]*:)", text):
        return None
    # Older versions put the IDs after the name.
    return Patient(header_value(text, "patient id"), header_value(text, "patient name").partition(" (")[0])


def is_translated(text: str) -> bool:
    """Whether the text has Eclipse's `key : value` header and titled columns, but under other words."""
    lines = [line[:500] for line in text.split("\n")]
    fields = [line for line in lines if ":" in line and re.search(r"\[(c?Gy|%|cm.{1,2})\]\s*:", line)]
    titles = [line for line in lines if ":" not in line and re.search(r"\[(c?Gy|%)\].*\[.*\]\s*$", line)]
    return len(fields) > 2 and bool(titles)


def read(lines: list[str]) -> Contents:
    plans, blocks = _blocks(lines)
    courses = Counter(name for name, _ in {(b.text(*_PLAN_KEYS), b.text("course")) for b in blocks})
    contents = Contents()
    for block in blocks:
        structure, plan = block.text("structure"), block.text(*_PLAN_KEYS)
        if not block.titles and block is blocks[-1]:
            raise cut_short(structure)
        varied = re.search(r"\(variation of plan: (.*)\)", plan)
        declared = _declaration(plans, varied[1] if varied else plan, block.text("course"))
        plan = " ".join(plan.split()) or declared.text(*_PLAN_KEYS)
        if courses[plan] > 1:
            plan = f"{plan} ({block.text('course')})"
        if curve := _curve(block, plan, declared):
            contents.curves.append(curve)
        else:
            contents.empty.append((structure, plan))
    return contents


def _blocks(lines: list[str]) -> tuple[list[_Block], list[_Block]]:
    """The declarations of the plans, and the structures."""
    plans: list[_Block] = []
    blocks: list[_Block] = []
    block = _Block()
    for number, line in enumerate(lines, 1):
        if block.titles and line and ":" not in line:
            block.rows.append((number, line))
        elif found := _FIELD.match(line[:500]):
            key = " ".join(found[1].lower().split())
            in_structure = not block.titles and (
                "structure" in block.fields or "uncertainty plan" in block.fields
            )
            if key == "uncertainty plan" or (
                key == "structure" and not (in_structure and key not in block.fields)
            ):
                blocks.append(block := _Block())
                limits.TEXT_CURVES.check(len(blocks), None)
            elif key in _PLAN_KEYS and not in_structure:
                plans.append(block := _Block())
                limits.TEXT_PLANS.check(len(plans), None)
            if not block.titles:
                block.fields.setdefault(key, (found[3].strip(), (found[2] or "").strip()))
        elif "structure" in block.fields and "[" in line:
            block.titles = [
                (title.strip().lower(), unit.strip()) for title, unit in _TITLE.findall(line[:500])
            ]
        elif blocks and line[:1].isdigit():
            raise InputError(f"The numbers on line {number} have no column titles above them.", EXPORT_AGAIN)
    return plans, [block for block in blocks if "structure" in block.fields]


def _declaration(plans: list[_Block], name: str, course: str) -> _Block:
    """The lines that declare a plan, with its prescription. They are empty unless just one plan fits."""
    fitting = [
        plan for plan in plans if name in ("", plan.text(*_PLAN_KEYS)) and plan.text("course") in ("", course)
    ]
    return fitting[0] if len(fitting) == 1 else _Block()


def _curve(block: _Block, plan: str, declared: _Block) -> Curve | None:
    structure = block.text("structure")
    if not block.rows:
        return None
    table = rows_of_numbers(block.rows, len(block.titles))
    columns = list(zip(block.titles, table.T, strict=True))
    doses = {
        unit.lower(): values for (title, unit), values in columns if "volume" not in title and "dose" in title
    }
    volumes = [(title, unit, values) for (title, unit), values in columns if "volume" in title]
    if not doses or not volumes:
        raise InputError(f"The table of “{structure}” has no dose or no volume column.", EXPORT_AGAIN)
    stated = declared.dose_gy("total dose") or declared.dose_gy("prescribed dose")
    prescription_gy = stated[0] if stated and stated[0] else None
    dose_gy, gy_per_pct = _dose_gy(structure, doses, prescription_gy, declared.number("% for dose"))
    title, unit, volume = volumes[0]
    if "dvolume" in title:
        unit, _, per = unit.partition("/")
        unit_gy = gy_per_pct if "%" in per and gy_per_pct else gy_per_unit(per, structure)
        dose_gy, volume = _accumulated(structure, dose_gy, volume / unit_gy)
    elif dose_gy[0] > 0:
        check_start(structure, dose_gy, volume, unit)
    cover_pct = block.number("dose cover.")
    covered = 1.0 if cover_pct is None else min(cover_pct / 100, 1.0)
    if not volume.any() or not covered:
        return None
    volume_cc = _volume_cc(block.number("volume"), float(volume[0]) / covered if is_cc(unit) else None)
    step_gy = float(np.abs(np.diff(dose_gy)).max(initial=0))
    dose_gy, volume = _to_stated_extremes(block, dose_gy, volume, step_gy, gy_per_pct)
    dvh = cumulative_dvh(structure, dose_gy, volume, volume_cc=volume_cc, covered=covered)
    if not dvh:
        return None
    if not (mean := block.dose_gy("mean dose", gy_per_pct)):
        return Curve(structure, plan, dvh, prescription_gy)
    mean_gy, rounding_gy = mean
    # Between two rows the dose is unknown, which can move the mean by half a step.
    if abs(dvh.covered_mean_gy - mean_gy) > rounding_gy + step_gy / 2 + 0.01 * mean_gy:
        cause = (
            f"The curve of “{structure}” has a mean of {dvh.covered_mean_gy:.4g} Gy, "
            f"but its header says {mean_gy:.4g} Gy."
        )
        raise InputError(cause, EXPORT_AGAIN)
    # The header's mean comes from finer bins. The table's has more digits, which count if they round to it.
    if abs(dvh.covered_mean_gy - mean_gy) > rounding_gy:
        dvh = replace(dvh, covered_mean_gy=mean_gy)
    return Curve(structure, plan, dvh, prescription_gy, mean_gy)


def _dose_gy(
    structure: str, doses: dict[str, Values], prescription_gy: float | None, prescribed_pct: float | None
) -> tuple[Values, float | None]:
    """The dose of each row, and the dose that 1% stands for."""
    gy_per_pct = prescription_gy / (prescribed_pct or 100) if prescription_gy else None
    unit = next((unit for unit in doses if unit in GY_PER_UNIT), next(iter(doses)))
    if unit == "%" and gy_per_pct:
        return doses["%"] * gy_per_pct, gy_per_pct
    dose_gy = doses[unit] * gy_per_unit(unit, structure)
    if "%" in doses and doses["%"][-1] > 1e-9:
        gy_per_pct = float(dose_gy[-1] / doses["%"][-1])
    return dose_gy, gy_per_pct


def _accumulated(structure: str, centres_gy: Values, volume_per_gy: Values) -> tuple[Values, Values]:
    """The cumulative DVH at the bins' edges, from a differential one at their centres."""
    if len(centres_gy) < 2:
        raise cut_short(structure)
    inner_gy = (centres_gy[1:] + centres_gy[:-1]) / 2
    edges_gy = np.concatenate(
        [[2 * centres_gy[0] - inner_gy[0]], inner_gy, [2 * centres_gy[-1] - inner_gy[-1]]]
    )
    in_bins = volume_per_gy * np.diff(edges_gy)
    return edges_gy.clip(0), np.append(np.cumsum(in_bins[::-1])[::-1], 0.0)


def _volume_cc(stated_cc: float | None, tabled_cc: float | None) -> float | None:
    """The table's volume, which has more decimals, if it agrees with the header's. It is only sampled."""
    if stated_cc is None or (tabled_cc and abs(tabled_cc - stated_cc) <= 0.05 + 0.01 * stated_cc):
        return tabled_cc
    return stated_cc or None


def _to_stated_extremes(
    block: _Block, dose_gy: Values, volume: Values, step_gy: float, gy_per_pct: float | None
) -> tuple[Values, Values]:
    """The curve with the header's lowest and highest dose added. A table that stops early is refused."""
    lowest, highest = block.dose_gy("min dose", gy_per_pct), block.dose_gy("max dose", gy_per_pct)
    last = int(np.flatnonzero(volume)[-1])
    if highest:
        if dose_gy[-1] + step_gy * _STEP_ROUNDING < highest[0] - highest[1]:
            raise cut_short(block.text("structure"))
        if dose_gy[last] < highest[0] < dose_gy[last] + step_gy:
            dose_gy, volume = np.append(dose_gy[: last + 1], highest[0]), np.append(volume[: last + 1], 0.0)
    elif volume[-1] > 0.01 * volume[0]:
        raise cut_short(block.text("structure"))
    falling = int(np.argmax(volume < volume[0]))
    if lowest and falling and dose_gy[falling - 1] < lowest[0] < dose_gy[falling]:
        dose_gy, volume = np.insert(dose_gy, falling, lowest[0]), np.insert(volume, falling, volume[0])
    return dose_gy, volume
