"""The cache that runs share, under `BICAL_CACHE`. All of it can be deleted."""

import hashlib
import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bical.compute.files import claim_folder, make_file
from bical.compute.progress import track
from bical.errors import BicalError

log = logging.getLogger(__name__)

_NEW_TABLE = """
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT, checksum INT) WITHOUT ROWID;
"""
# Earlier releases stored no checksum. Their values include the revision of each downloaded model.
_COPY_EARLIER_VALUES = """
INSERT OR IGNORE INTO entries SELECT key, value, crc32(CAST(key || value AS BLOB)) FROM memo;
"""
# Any other error of SQLite's means that the file is damaged.
_FAULTS_OF_THE_DISK = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}


def cache_folder() -> Path:
    if chosen := os.environ.get("BICAL_CACHE"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("bical")


def digest(*parts: object) -> str:
    """Return 32 hex digits that identify JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Memo:
    """A named, lasting map from text to text, which several processes can share.

    A damaged value is forgotten, and a damaged file is started afresh. If the disk is full, new
    values are simply not remembered.
    """

    name: str

    def get(self, keys: Iterable[str]) -> dict[str, str]:
        """Return the values of those keys that are known."""
        query = (
            "SELECT CAST(value AS BLOB) FROM entries "
            "WHERE key = ? AND checksum = crc32(CAST(key || value AS BLOB))"
        )
        with self._tolerating_faults(), closing(self._connect()) as database:
            rows = {key: database.execute(query, (key,)).fetchone() for key in keys}
            return {key: row[0].decode() for key, row in rows.items() if row}
        return {}

    def put(self, values: Mapping[str, str]) -> None:
        rows = [(key, value, zlib.crc32((key + value).encode())) for key, value in values.items()]
        with self._tolerating_faults(), closing(self._connect()) as database, database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    @property
    def _path(self) -> Path:
        return cache_folder() / "memos" / f"{self.name}.sqlite"

    def _connect(self) -> sqlite3.Connection:
        claim_folder(self._path.parent)
        database = sqlite3.connect(make_file(self._path), timeout=300)
        database.create_function("crc32", 1, zlib.crc32)
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if "entries" not in tables:
            database.executescript(_NEW_TABLE + _COPY_EARLIER_VALUES * ("memo" in tables))
        database.execute("BEGIN")
        return database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if isinstance(error, OSError) or code in _FAULTS_OF_THE_DISK:
                warn_once(f"Going on without the cache in {cache_folder()}: {error}")
            else:
                with suppress(OSError):
                    self._path.unlink()


@cache
def warn_once(message: str) -> None:
    log.warning(message)


@contextmanager
def writing_to_cache(required: bool = True) -> Iterator[None]:
    """Turn a failure to write within the block into an error that names the cache, or a warning."""
    try:
        yield
    except OSError as error:
        # NumPy reports a full disk as a count of the bytes written, with no error number.
        cause = error.strerror or "No space left on device"
        if required:
            raise BicalError(
                f"Cannot write to the cache in {cache_folder()}: {cause}. Free some space there, "
                "or set BICAL_CACHE to another folder, and run the same command again."
            ) from error
        warn_once(f"Going on without the cache in {cache_folder()}: {cause}")


def file_digests(paths: Sequence[str | Path]) -> list[str]:
    """Return a digest of each file's content, which is cached until its size or times change.

    Raises OSError if a file cannot be read.
    """
    memo = Memo("files")
    stamps = [_stamp(Path(path)) for path in paths]
    known = memo.get(stamps)
    missing = [
        pair for pair in dict(zip(stamps, paths, strict=True)).items() if pair[0] not in known
    ]
    with ThreadPoolExecutor(8) as pool:
        for start in track(range(0, len(missing), 512), "Hashing files"):
            chunk = dict(missing[start : start + 512])
            found = dict(zip(chunk, pool.map(_hash_file, chunk.values()), strict=True))
            memo.put(found)
            known |= found
    return [known[stamp] for stamp in stamps]


def _stamp(path: Path) -> str:
    # The change time catches a replacement that kept the size and modification time (`cp -p`).
    status = path.stat()
    return digest(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _hash_file(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
