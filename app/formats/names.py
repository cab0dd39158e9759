"""Which of a file's structures may be a given standard (TG-263) structure.

Nothing is matched by likeness: a name fits only if every word in it is accounted for.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import permutations, product
from types import MappingProxyType

from app.formats.vocabulary import (
    AIDS,
    CTV_STAND_INS,
    IMPLIED_WORDS,
    NEVER_TARGETS,
    ORGANS,
    ORGANS_WITH_SIDES,
    PHASES,
    TAGS,
    TARGET_CLASSES,
    WORDS,
)

_CLASS = "|".join(TARGET_CLASSES)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+|[-+~!&<>∩]")
_MINUS_TARGET = re.compile(rf"[\s_]*(?:-|minus|sub)[\s_]*(?=(?:{_CLASS}))", re.IGNORECASE)
# TG-263 puts a clinic's own remark after ^, and a repeated name is given its ROI number on reading.
_REMARK = re.compile(r"\^.*| \(ROI \d+\)$")
_PHASE = re.compile(rf"[\s_-]+(?:{'|'.join(PHASES)})$", re.IGNORECASE)
# The orders and forms of a longer name are too many to list.
_MOST_WORDS = 5


def candidates(
    names: Iterable[str], standard: str, aliases: Mapping[str, str] = MappingProxyType({})
) -> list[str]:
    """Those of `names` that fit, in their order. `aliases` maps a clinic's own names to standard ones."""
    names = list(names)
    known = {alias.casefold() for alias, meant in aliases.items() if meant.casefold() == standard.casefold()}
    if standard.upper() not in TARGET_CLASSES:
        plain = [name for name in names if name.casefold() in known or _is_organ(name, standard)]
        return plain or [name for name in names if _is_organ(_PHASE.sub("", name), standard)]
    stand_ins = [
        name for name in names if standard.upper() == "CTV" and any(_is_organ(name, s) for s in CTV_STAND_INS)
    ]
    ranks = {name: _target_rank(name, standard.lower()) for name in names}
    leading = [n for n in names if ranks[n] == 1 or (n.casefold() in known and n not in stand_ins)]
    confirmed_stand_ins = [name for name in stand_ins if name.casefold() in known]
    return leading or [name for name in names if ranks[name] == 2] or confirmed_stand_ins or stand_ins


@lru_cache(maxsize=1024)
def standard_name(name: str) -> str | None:
    """The standard name or target class of one of the common structures, or None."""
    sided = (f"{organ}_{side}" for organ in ORGANS_WITH_SIDES for side in "LR")
    organ = next((standard for standard in (*ORGANS, *sided) if _is_organ(name, standard)), None)
    return organ or next((target for target in TARGET_CLASSES if _target_rank(name, target.lower())), None)


def is_aid(name: str) -> bool:
    """Whether a name is that of a planning aid, such as a ring, a cropped target or an overlap."""
    return name.startswith("_") or not {*_words(name)}.isdisjoint([*AIDS, *NEVER_TARGETS])


def _words(name: str) -> list[str]:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return [word.lower() for word in _WORD.findall(plain.replace("–", "-"))]


def _is_organ(name: str, standard: str) -> bool:
    return not _spellings(standard).isdisjoint(_readings(name))


@lru_cache(maxsize=1024)
def _readings(name: str) -> frozenset[str]:
    """The name run together in lower case, with and without the tags and the copy number around it."""
    remark = _REMARK.search(name)
    # TG-263 marks planning aids with a leading underscore.
    if name.startswith("_") or (remark and not set(_words(remark[0])).isdisjoint(AIDS)):
        return frozenset()
    organ, *subtracted = _MINUS_TARGET.split(_REMARK.sub("", name))
    minus = _run_together(subtracted)
    # A sign before a number is a margin. Elsewhere it only joins words.
    words = _words(re.sub(r"[-+&](?!\s*\d)", " ", organ))
    return frozenset("".join(kept) + minus for kept in _without_tags(words))


def _run_together(subtracted: list[str]) -> str:
    return "".join("-" + "".join(_words(target)) for target in subtracted)


def _without_tags(words: list[str]) -> Iterator[list[str]]:
    starts, stops = [0], [len(words)]
    while starts[-1] < min(len(words), 3) and words[starts[-1]] in TAGS:
        starts.append(starts[-1] + 1)
    while stops[-1] > max(len(words) - 3, 0) and _is_ending(words, stops[-1] - 1):
        stops.append(stops[-1] - 1)
    return (words[start:stop] for start in starts for stop in stops if start < stop)


def _is_ending(words: list[str], at: int) -> bool:
    # After a lone letter, or with a leading zero, a number is a part of the name: VB_L1, Rib01.
    copy_number = re.fullmatch(r"[1-9]", words[at]) and at > 0 and len(words[at - 1]) > 1
    return bool(copy_number) or words[at] in TAGS


@lru_cache(maxsize=1024)
def _spellings(standard: str) -> frozenset[str]:
    """Every way to run the standard name together: its parts in any order, each word in any of its forms."""
    organ, *subtracted = _MINUS_TARGET.split(standard)
    minus = _run_together(subtracted)
    parts = list(dict.fromkeys(filter(None, organ.split("_"))))
    if len(_words(organ)) > _MOST_WORDS:
        return frozenset(["".join(_words(organ)) + minus])
    choices = [[_forms(part) for part in parts]]
    stem = "_".join(part for part in parts if part not in ("L", "R"))
    sides = [_forms(part) for part in parts if part in ("L", "R")]
    if others := (ORGANS.get(stem) or ORGANS_WITH_SIDES.get(stem) or "").split():
        choices.append([others, *sides])
    spelt = {
        "".join(forms) + minus
        for chosen in choices
        for order in permutations(chosen)
        for forms in product(*order)
    }
    return frozenset({*spelt, *(ORGANS.get(standard, "").split() if minus else ())} - {""})


def _forms(part: str) -> list[str]:
    words = _words(part)
    # In L1 or T04 the letter is a level, not a side.
    expand = not any(word.isdigit() for word in words)
    each = [[word, *(WORDS.get(word, "").split() if expand else ())] for word in words]
    return ["".join(forms) for forms in product(*each)] + [""] * (part.lower() in IMPLIED_WORDS)


def _target_rank(name: str, target_class: str) -> int:
    """1 where the class opens the name (PTV_5000), 2 where a site comes first (Prostate PTV), else 0."""
    before, *found = re.split(f"({_CLASS})", name.removesuffix("^"), flags=re.IGNORECASE)
    if len(found) < 2 or found[0].lower() != target_class or name.startswith("_"):
        return 0
    # GTV1+GTV2 is a GTV, and PTV-GTV is neither.
    if any(other.lower() != target_class for other in found[2::2]) or re.search(
        r"-\s*$", "".join(found[1:-1:2])
    ):
        return 0
    rest = re.sub(r" \(ROI \d+\)$", "", " ".join(found[1::2]))
    opening, words = _words(before), _words(rest)
    aid = not {*opening, *words}.isdisjoint([*AIDS, *NEVER_TARGETS, "!", "~", "∩"])
    if aid or re.search(r"\+\s*\d+(\.\d+)?\s*[cm]m|^\s*\+\s*\d", rest, re.IGNORECASE):
        return 0
    if opening in ([], ["i"], ["p"], ["hr"], ["ir"], ["hr", "-"], ["ir", "-"]) or opening[0].isdigit():
        return 1
    return 0 if "-" in opening or "+" in opening[-1:] else 2
