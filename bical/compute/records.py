"""The JSON file that describes a stored folder, with its format version and migrations."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from bical.compute.files import claim_folder, write_text
from bical.errors import BicalError, DamagedError

Record = dict[str, Any]

MAX_BYTES = 2**24


@dataclass(frozen=True)
class RecordFormat:
    """The record of one kind of folder: a run, a campaign, an exported model or a classifier."""

    kind: str
    """What the folder is called in messages."""
    file_name: str
    migrations: Sequence[Callable[[Record], Record]] = ()
    """The first turns version 1 into version 2, and so on. Adding one makes a new version."""
    version_key: str = "format_version"

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def read(self, folder: Path) -> Record:
        """Return the folder's record in today's version. The file itself is left as it is."""
        path = folder / self.file_name
        if not path.is_file():
            raise BicalError(f"{folder} is not a {self.kind} folder: it has no {self.file_name}.")
        try:
            with path.open("rb") as file:
                record: Record = json.loads(file.read(MAX_BYTES))
            version = int(record[self.version_key])
            if version > self.version:
                raise BicalError(f"{folder} was written by a newer bical. Upgrade to open it.")
            for migrate in self.migrations[version - 1 :]:
                record = migrate(record)
        except OSError as error:
            raise BicalError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise DamagedError(f"{path} is damaged. Restore it from a backup.") from error
        return record | {self.version_key: self.version}

    def write(self, folder: Path, record: Record) -> None:
        versioned = {self.version_key: self.version} | record
        write_text(json.dumps(versioned, indent=2) + "\n", folder / self.file_name)


class Entry:
    """Names a file in a stored folder: with `log = Entry("a.log")`, `folder.log` is its path."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: Any, _class: type) -> Path:
        return Path(folder.path / self._name) if folder else Path(self._name)


@dataclass(frozen=True)
class RecordedFolder:
    """A folder that a record describes. A subclass gives the format and names its other files."""

    FORMAT: ClassVar[RecordFormat]

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Refuse a folder that is not of this kind, or that this version cannot read."""
        folder = cls(Path(path).expanduser().absolute())
        folder.record()
        return folder

    @property
    def record_file(self) -> Path:
        return self.path / self.FORMAT.file_name

    def record(self) -> Record:
        return self.FORMAT.read(self.path)

    def write_record(self, record: Record) -> None:
        self.FORMAT.write(claim_folder(self.path), record)
