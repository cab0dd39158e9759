"""What a study says about where its values came from, and what was left out."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from app.errors import ForedoseError
from app.formats.sources import Source
from app.notices import Notice
from app.toolkit.display.presentation import Section, Table
from app.tools.compare.display.estimates import shortened
from app.tools.compare.schemas import LeftOut, Origin, Provenance

if TYPE_CHECKING:
    from app.formats.cases.case import Case

_MOST_LISTED = 200


def origins_of(sources: Iterable[Source]) -> list[Origin]:
    return [Origin(name=shortened(source.name, 500), sha256=source.sha256) for source in sources]


def case_name(case: "Case") -> str:
    """A file stands for its patient in messages, which reach logs."""
    return shortened(case.sources[0].name, 500)


def case_left_out(case: "Case", error: ForedoseError) -> LeftOut:
    return LeftOut(where=f"The patient of {case_name(case)}", why=shortened(str(error), 2000))


def joined(earlier: Provenance, earlier_id: str, added: Provenance) -> dict[str, Any]:
    """The earlier study's fields, with the provenance of both."""
    return dict(earlier) | {
        "extends": earlier_id,
        "left_out": earlier.left_out + added.left_out,
        "notices": tuple(dict.fromkeys(earlier.notices + added.notices)),
        "origins": tuple(dict.fromkeys(earlier.origins + added.origins)),
        "simulated": earlier.simulated or added.simulated,
    }


def provenance_notices(rows: Provenance) -> Iterator[Notice]:
    if rows.simulated:
        yield Notice(code="simulated_data", message="These values describe simulated patients.")
    if rows.left_out:
        first, more = rows.left_out[0], len(rows.left_out) - 1
        rest = (
            f" {more:,} more {'was' if more == 1 else 'were'} left out, and all are listed." if more else ""
        )
        yield Notice(code="left_out", message=f"{first.where} was left out. {first.why}{rest}")
    yield from rows.notices


def provenance_sections(rows: Provenance) -> Iterator[Section]:
    if rows.left_out:
        listed = tuple((each.where, each.why) for each in rows.left_out[:_MOST_LISTED])
        note = "The export lists the rest." if len(rows.left_out) > len(listed) else ""
        table = Table(title="Not used", columns=("What", "Why"), rows=listed, note=note)
        yield Section(title=f"Left out ({len(rows.left_out):,})", blocks=(table,), folded=len(listed) > 10)
    if rows.origins:
        listed = tuple((each.name, each.sha256[:16]) for each in rows.origins[:_MOST_LISTED])
        table = Table(title="Files read", columns=("File", "SHA-256, first digits"), rows=listed)
        yield Section(title=f"Files ({len(rows.origins):,})", blocks=(table,), folded=True)
