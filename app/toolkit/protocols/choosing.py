"""Finding a protocol by its name, or by the plan that it fits."""

import re
from collections.abc import Sequence

from app.errors import AmbiguousError, InputError
from app.toolkit.contract.regimen import Regimen
from app.toolkit.protocols.matching import Matcher
from app.toolkit.protocols.protocol import Protocol
from app.toolkit.protocols.starters import starters

# A plan of the site has at least one of these structures.
_LANDMARKS = {
    "liver": ("Liver", "Liver-GTV", "Liver-ITV", "Liver-CTV"),
    "lung": ("Lungs", "Lung_L", "Lung_R"),
    "prostate": ("Prostate", "ProstateBed", "SeminalVes", "PenileBulb", "Rectum"),
}


def library(protocols: Sequence[Protocol] | None) -> Sequence[Protocol]:
    """The clinic's protocols or, where there is no clinic, the starters."""
    return starters() if protocols is None else protocols


def by_name(protocols: Sequence[Protocol], typed: str) -> Protocol:
    """The protocol with this name, or the only one whose name has all these words."""
    words = set(_words(typed))
    found = [each for each in protocols if each.name.casefold() == typed.casefold()] or [
        each for each in protocols if words and words <= set(_words(each.name))
    ]
    if len(found) == 1:
        return found[0]
    remedy = f"Choose one of: {listed(found or protocols)}."
    if found:
        raise AmbiguousError(f"“{typed}” fits {len(found)} protocols.", remedy, field="protocol")
    raise InputError(f"There is no protocol “{typed}”.", remedy, field="protocol")


def _words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", text.casefold().replace("fx", " fractions"))


def listed(protocols: Sequence[Protocol]) -> str:
    return ", ".join(f"“{protocol.name}”" for protocol in protocols)


def covering(protocols: Sequence[Protocol], regimen: Regimen, liver_function: str | None) -> list[Protocol]:
    """Those that are known to cover a regimen. The clinic's own take the place of starters for their site."""
    found = [
        each
        for each in protocols
        if not (each.unknowns(regimen) or any(each.misfits(regimen, liver_function)))
        and each.admits_prescription(regimen.prescription_gy)
        and any(goal.may_cover(regimen.fractions, liver_function) for goal in each.parsed_goals)
    ]
    own_sites = {each.site.casefold() for each in found if not each.starter}
    return [each for each in found if not (each.starter and each.site.casefold() in own_sites)]


def fitting(
    protocols: Sequence[Protocol], matcher: Matcher, regimen: Regimen, liver_function: str | None = None
) -> list[Protocol]:
    """Those that cover a plan's regimen, and whose site its structures show."""
    return [each for each in covering(protocols, regimen, liver_function) if _is_of_site(each, matcher)]


def _is_of_site(protocol: Protocol, matcher: Matcher) -> bool:
    if landmarks := _LANDMARKS.get(protocol.site.casefold()):
        return any(map(matcher.find, landmarks))
    required = {goal.structure for goal in protocol.parsed_goals if not goal.optional}
    return 2 * sum(not matcher.absence(name) for name in required) > len(required)
