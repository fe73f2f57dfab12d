"""SQLite files for records that must be on the disk before anyone acts on them."""

import sqlite3
from pathlib import Path

from fedlda.errors import InputError
from fedlda.files import damaged


def open_database(path: Path, version: int, schema: str) -> sqlite3.Connection:
    """Its callers take turns. Each commit is synced, and what is deleted is overwritten."""
    path.touch(0o600)
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        if (stored := database.execute("PRAGMA user_version").fetchone()[0]) > version:
            raise InputError(f"{path} is in format {stored}.", "Upgrade fedlda to open it.")
        settings = "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"
        for setting in (*settings, f"user_version = {version}"):
            database.execute(f"PRAGMA {setting}")
        database.executescript(schema)
    except sqlite3.OperationalError:
        raise  # such as a full disk, which is no damage
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from None
    return database
