"""`foredose backup` and `foredose restore`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.errors import ConflictError

File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]


def backup(
    file: File, overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False
) -> None:
    """Write the database and its files to one zip. The server can keep running."""
    from app.clinic.settings import read_settings
    from app.clinic.startup import reach_clinic
    from app.clinic.storage.backup import back_up

    if file.exists() and not overwrite:
        raise ConflictError("The file exists.", "Choose another name, or give --overwrite.", file=str(file))
    if not file.absolute().parent.is_dir():
        raise ConflictError("Its folder doesn't exist.", "Create the folder first.", file=str(file))
    with closing(reach_clinic(read_settings(), {})) as clinic:
        count = back_up(clinic, file)
    print(f"Wrote the database and {count} files to {file}. It holds patients' data, unencrypted.")


def restore(
    file: File,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace existing data, which is backed up first.")
    ] = False,
) -> None:
    """Restore a backup, into SQLite or PostgreSQL. Stop the server, workers and receiver first."""
    from app.clinic.settings import read_settings
    from app.clinic.startup import reach_clinic
    from app.clinic.storage import backup as backups

    with closing(reach_clinic(read_settings(), {})) as clinic:
        replaced = backups.restore(clinic, file, replace=replace)
    print(f"Restored {file}." + (f" What it replaced is in {replaced}." if replaced else ""))
