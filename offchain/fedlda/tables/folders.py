"""Which files of a folder are the parts of its table."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from fedlda.errors import InputError, counted
from fedlda.tables.parquet import is_parquet

_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".gz", ".bz2", ".xz", ".zip")
_NOTES = ("readme", "license", "manifest")
# These keep deleted and replaced rows in their files. Only their logs say which rows are current.
_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json*": "an Iceberg table",
}


def parts_of(folder: Path, notice: Callable[[str], object]) -> list[Path]:
    """The Parquet files if there are any, or else the text files."""
    files = _visible_files(folder)
    # Hive and Spark write an empty file for a task that had no rows.
    files = [path for path in files if is_parquet(path) or path.stat().st_size]
    parts = [path for path in files if is_parquet(path)] or _text_parts(folder, files)
    if not parts:
        raise InputError("The folder holds no Parquet or text files.")
    if others := sorted(set(files) - set(parts)):
        example = str(others[0].relative_to(folder))
        notice(f"Not read: {counted(len(others), 'other file')}, such as {example!r}.")
    return parts


def _text_parts(folder: Path, files: list[Path]) -> list[Path]:
    parts = [
        path
        for path in files
        if path.suffix.lower() in _TEXT_SUFFIXES and path.stem.lower() not in _NOTES
    ]
    if any("=" in str(path.parent.relative_to(folder)) for path in parts):
        raise InputError(
            "Its text files lie in folders named key=value, which give columns only to Parquet.",
            "Export the table as Parquet, or without partitions.",
        )
    return parts


def _visible_files(folder: Path) -> list[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error

    def visible(name: str) -> bool:
        return not name.startswith((".", "_")) or "=" in name

    above = folder.resolve()
    while "=" in above.name or above.name == "data":  # the folder may be a piece of such a table
        above = above.parent
        _refuse_logged_table(above)
    files = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        _refuse_logged_table(Path(parent))
        folders[:] = filter(visible, folders)
        files += [Path(parent, name) for name in names if not name.startswith((".", "_"))]
    return sorted(path for path in files if path.is_file())


def _refuse_logged_table(folder: Path) -> None:
    for log, kind in _LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"Its files belong to {kind}, so they may hold rows that were deleted or replaced.",
                "Export the table's current rows as plain Parquet, to a new folder.",
            )
