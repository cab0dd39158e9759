"""`foredose backup`, `foredose restore` and `foredose verify`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.settings import read_settings
from app.clinic.startup import reach_clinic
from app.clinic.storage import restore as restoring
from app.clinic.storage.backup import back_up
from app.clinic.storage.integrity import Gap, database_damage, file_gaps
from app.clinic.storage.migrate import revision_of
from app.clinic.storage.stored_files import named_files
from app.clinic.storage.table_copy import tables_of
from app.errors import ConflictError
from app.toolkit.commands.terminal import say
from app.toolkit.display.numbers import counted

File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False, help="The backup, a zip file.")]

_RESTORE = "Stop Foredose, and run `foredose restore --replace BACKUP`, which keeps the damaged data aside."


def backup(
    file: File, overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False
) -> None:
    """Write the database and its files to one zip. The server can keep running."""
    if file.exists() and not overwrite:
        raise ConflictError("The file exists.", "Choose another name, or give --overwrite.", file=str(file))
    if not file.absolute().parent.is_dir():
        raise ConflictError("Its folder doesn't exist.", "Create the folder first.", file=str(file))
    with closing(reach_clinic(read_settings(), {})) as clinic:
        made = back_up(clinic, file)
    files = counted(made.files, "file")
    print(f"Wrote the database and {files} to {file}. It holds patients' data, unencrypted.")
    for gap in made.gaps:
        say(f"Left out: {gap}")
    for table in made.unreadable_tables:
        say(f"Left out: the table {table}, which can't be read. {_RESTORE}")
    if made.earlier:
        say(f"The earlier backup holds what this one lacks, so it is kept as {made.earlier}.")
    if made.gaps or made.unreadable_tables:
        raise ConflictError("The backup is incomplete.", "Keep the earlier ones until all is mended.")


def restore(
    file: File,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace existing data, which is backed up first.")
    ] = False,
) -> None:
    """Restore a backup, into SQLite or PostgreSQL. Stop the server, workers and receiver first."""
    with closing(reach_clinic(read_settings(), {}, restoring=True)) as clinic:
        replaced = restoring.restore(clinic, file, replace=replace)
        print(f"Restored {file}." + (f" What it replaced is in {replaced}." if replaced else ""))
        with clinic.reading() as session:
            if any(links.state(clinic, each) == "restored" for each in links.stored(session)):
                print(
                    "Links to hospital systems are off until an admin saves them again, with their secrets."
                )
        _report(_check_files(clinic)[1])


def verify(
    mend_from: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Take missing and damaged files from this backup, or from this copy of one of them.",
        ),
    ] = None,
) -> None:
    """Report any damage to the database or its files, and how to repair it. The server can keep running."""
    with closing(reach_clinic(read_settings(), {})) as clinic:
        if damage := database_damage(clinic):
            raise ConflictError(f"The database is damaged ({damage}).", _RESTORE)
        count, gaps = _check_files(clinic)
        if mend_from and gaps:
            mended = restoring.mend(clinic, {gap.sha256 for gap in gaps}, mend_from)
            print(f"Mended {counted(mended, 'file')} from {mend_from}.")
            gaps = [gap for gap in gaps if clinic.files.fault(gap.sha256)]
    _report(gaps)
    print(f"The database and its {counted(count, 'file')} are intact.")


def _check_files(clinic: Clinic) -> tuple[int, list[Gap]]:
    """How many files the database names, and the gaps among them."""
    with clinic.engine.connect() as connection:
        if revision_of(connection) is None:
            raise ConflictError(
                "The database is empty.", "Check FOREDOSE_DATA_DIR and FOREDOSE_DATABASE_URL."
            )
        hashes = named_files(connection, tables_of(connection))
        return len(hashes), file_gaps(clinic, connection, hashes)


def _report(gaps: list[Gap]) -> None:
    for gap in gaps:
        print(gap)
    if gaps:
        count = counted(len({gap.sha256 for gap in gaps}), "file")
        raise ConflictError(f"Missing or damaged: {count}.", "Foredose uses none of them until it is mended.")
