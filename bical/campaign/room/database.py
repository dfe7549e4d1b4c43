"""The reading room's SQLite file, which its server, its background work and commands share."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bical.compute.files import make_file
from bical.errors import BicalError

_WAIT_SECONDS = 30
# The statements that make each format version from the one before it.
_VERSIONS = [
    [
        """CREATE TABLE people (
            key TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, revoked INTEGER NOT NULL DEFAULT 0)""",
        """CREATE TABLE tokens (
            hash TEXT PRIMARY KEY, person TEXT NOT NULL, kind TEXT NOT NULL, expires REAL)""",
        """CREATE TABLE assignments (
            reader TEXT, study TEXT, state TEXT NOT NULL, active_at REAL NOT NULL,
            form TEXT NOT NULL, PRIMARY KEY (reader, study))""",
        "CREATE INDEX assignments_by_state ON assignments (state)",
        "CREATE TABLE sheets (study TEXT PRIMARY KEY, reader TEXT NOT NULL)",
        "CREATE TABLE entries (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ],
    [
        """CREATE TABLE jobs (
            kind TEXT PRIMARY KEY, state TEXT NOT NULL, batch INTEGER NOT NULL DEFAULT 0,
            not_before REAL NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT '',
            made_from TEXT NOT NULL DEFAULT '', summary TEXT NOT NULL DEFAULT '')""",
        """INSERT INTO jobs (kind, state, batch)
            SELECT 'pick', 'waiting', value FROM entries WHERE name = 'batch wanted'""",
        """INSERT INTO jobs (kind, state)
            SELECT 'pack', 'waiting' FROM entries WHERE name = 'model wanted' AND value = 'true'""",
        "CREATE TABLE options (name TEXT PRIMARY KEY, value NOT NULL)",
        """INSERT INTO options SELECT key, value
            FROM json_each((SELECT value FROM entries WHERE name = 'options'))""",
        "DROP TABLE entries",
        # Version 1's drafts said more than the model knew. Only what readers typed is kept, and a
        # form with no typing is filled in afresh when it is next opened.
        """UPDATE assignments SET form = json_set(form, '$.replaced', json((
            SELECT json_group_array(json(value)) FROM json_each(form, '$.replaced')
            WHERE value != json_extract(form, '$.prefilled'))))""",
        """UPDATE assignments SET form = json_remove(form, '$.prefill', '$.prefilled', '$.text')
            WHERE json_extract(form, '$.text') = json_extract(form, '$.prefilled')""",
        "UPDATE assignments SET form = replace(json_remove(form, '$.notes'), ' [check]', '')",
    ],
]
_OUT_OF_REACH = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or has failed",
    sqlite3.SQLITE_CANTOPEN: "the disk is full, or the folder is not open to this account",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_BUSY: "another program keeps it locked",
}


class StorageError(BicalError):
    """The database cannot be read or written. The same call may work later."""


class Database:
    """One connection, which threads take turns to use."""

    def __init__(self, path: Path) -> None:
        self._path, self._turn = path, threading.RLock()
        with self._explaining_failure():
            self._connection = sqlite3.connect(
                make_file(path), _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        # A write-ahead log needs shared memory, which a network folder cannot give.
        self.run("PRAGMA journal_mode = TRUNCATE")
        self.run("PRAGMA synchronous = FULL")
        with self.transaction():
            [(version,)] = self.run("PRAGMA user_version")
            if version > len(_VERSIONS):
                raise BicalError(f"{path} was written by a newer bical. Upgrade to open it.")
            if self.run("PRAGMA quick_check(1)") != [("ok",)]:
                raise self.damaged()
            for number, statements in enumerate(_VERSIONS[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    self.run(statement)

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._turn, self._explaining_failure():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep out every other writer. A transaction that is begun inside another is part of it."""
        with self._turn:
            if self._connection.in_transaction:
                yield
                return
            try:
                self.run("BEGIN IMMEDIATE")
                yield
                self.run("COMMIT")
            finally:
                with self._explaining_failure():
                    self._connection.rollback()  # This does nothing after a commit.

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def damaged(self) -> StorageError:
        return StorageError(
            f"{self._path} is damaged. Close the reading room, and restore the file from a backup "
            "or delete its folder. Deleting it loses the links, the options and unsigned typing, "
            "but no signed report."
        )

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"{self._path} cannot be used: {error.strerror}.") from error
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise
        except sqlite3.DatabaseError as error:
            # The low byte is the kind of error. Text that cannot be decoded has no code.
            if cause := _OUT_OF_REACH.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise StorageError(f"{self._path} cannot be used, because {cause}.") from error
            raise self.damaged() from error
