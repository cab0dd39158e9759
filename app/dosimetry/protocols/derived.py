"""Derived structures, written like `Liver - GTV`, `Kidney_L + Kidney_R` or `SpinalCord + 5 mm`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.dosimetry.dvh import Dvh
from app.dosimetry.geometry.booleans import difference, intersection, union
from app.dosimetry.geometry.margins import Margins, expand, shrink
from app.dosimetry.geometry.structure import Structure

# TG-263's names for both organs of a pair, which never overlap.
PAIRS = {
    "kidneys": "Kidney",
    "lungs": "Lung",
    "parotids": "Parotid",
    "femur_heads": "Femur_Head",
    "eyes": "Eye",
    "breasts": "Breast",
}
_SIGNS = {"+": "+", "plus": "+", "-": "-", "−": "-", "–": "-", "minus": "-", "&": "&", "∩": "&"}
_SPACED = re.compile(r"\s+([-+−–&∩]|plus|minus)\s+", re.IGNORECASE)
_UNSPACED = re.compile(r"\s*([-+−–&∩])\s*")
_MARGIN = re.compile(r"(\d{1,3}(?:[.,]\d{1,2})?) ?(mm|cm)", re.IGNORECASE)
_PRV = re.compile(r"(.+)_PRV(\d\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Step:
    """One operation, from left to right: add (+), subtract (-) or intersect (&) a structure or a margin."""

    sign: str
    operand: str | float  # a structure, which may itself be derived, or millimetres


def steps_of(text: str) -> list[Step]:
    """How a structure is derived, or nothing for a plain name. Signs with spaces around them bind last."""
    if organ := PAIRS.get(text.casefold()):
        return [Step("+", f"{organ}_L"), Step("+", f"{organ}_R")]
    parts = _SPACED.split(text) if _SPACED.search(text) else _UNSPACED.split(text)
    if len(parts) == 1 or not all(parts) or _MARGIN.fullmatch(parts[0]):
        prv = _PRV.fullmatch(text)
        return [Step("+", prv[1]), Step("+", float(prv[2]))] if prv else []
    signs = [_SIGNS[sign.lower()] for sign in ("+", *parts[1::2])]
    return [Step(sign, _operand(sign, part)) for sign, part in zip(signs, parts[::2], strict=True)]


def operands(text: str, signs: str = "+-&") -> list[str]:
    """The structures that a derived one is made of, or only those with one of these signs."""
    return [step.operand for step in steps_of(text) if step.sign in signs and isinstance(step.operand, str)]


def _operand(sign: str, text: str) -> str | float:
    margin = _MARGIN.fullmatch(text)
    if not margin or sign == "&":
        return text
    return float(margin[1].replace(",", ".")) * (10 if margin[2].lower() == "cm" else 1)


def applied(so_far: Structure, sign: str, operand: Structure | float) -> Structure:
    """A structure after one more step."""
    if not isinstance(operand, Structure):
        return expand(so_far, Margins.uniform(operand)) if sign == "+" else shrink(so_far, operand)
    if sign == "+":
        return union(so_far, operand)
    return difference(so_far, operand) if sign == "-" else intersection(so_far, operand)


def joint_dvh(dvhs: Sequence[Dvh]) -> Dvh:
    """The DVH of several structures that don't overlap, from theirs. Each must state its volume."""
    volumes_cc = np.array([dvh.volume_cc for dvh in dvhs], float)
    doses_gy = np.unique(np.concatenate([dvh.dose_gy for dvh in dvhs]))
    fractions = volumes_cc @ [dvh.fraction_at(doses_gy) for dvh in dvhs] / volumes_cc.sum()
    fractions[-1] = 0
    return Dvh.from_cumulative(doses_gy, fractions, float(volumes_cc.sum()))
