"""How a study shows what was left out of it, and which files it was read from."""

from collections.abc import Iterator

from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.study import Provenance
from app.toolkit.display.presentation import Section, Table

_MOST_LISTED = 200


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


def left_out_csv(rows: Provenance) -> dict[str, bytes]:
    listed = [(each.where, each.why) for each in rows.left_out]
    return {"left-out.csv": write_csv(["what", "why"], listed)} if listed else {}
