"""Private files and folders, writes that a crash cannot leave half done, and locks.

What bical writes is its owner's alone, whatever the umask. The one exception is a team folder: one
with the mode 2770, which its group can write and which passes that group on. What bical writes
there is the group's too.
"""

import fcntl
import logging
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from bical.errors import WRITING

if TYPE_CHECKING:  # Prefect's server starts sooner without it.
    import pandas as pd

log = logging.getLogger(__name__)

_TEAM = stat.S_ISGID | stat.S_IRWXG
_PARTIAL = ".partial-"
# A writer holds a lock on the file `.partial-ID-lock` for as long as it uses `.partial-ID`.
_PARTIAL_NAME = re.compile(r"\.partial-[0-9a-f]{12}")


def make_folder(folder: Path) -> Path:
    """Make a private folder and its missing parents. One that exists is left as it is."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _restrict(folder, _team_of(folder.parent))
    return folder


def make_file(path: Path) -> Path:
    """Make an empty private file if there is none, for a log or a database to be written into."""
    make_folder(path.parent)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
        _restrict(path, _team_of(path.parent))
    return path


def claim_folder(folder: Path) -> Path:
    """Make a folder that holds only bical's files. If one is there and is public, close it.

    Earlier releases left their folders readable by every account, and so does a user's `mkdir`.
    """
    status = make_folder(folder).stat()
    if status.st_mode & stat.S_IRWXO:
        team = status.st_gid if status.st_mode & _TEAM == _TEAM else _team_of(folder.parent)
        # The folder comes last, so that the next call finishes the job if this one is killed.
        for path in [*folder.rglob("*"), folder]:
            _restrict(path, team)
    return folder


def _team_of(folder: Path) -> int | None:
    """Return the group of a team folder, and None for any other folder."""
    status = folder.stat()
    return status.st_gid if status.st_mode & (_TEAM | stat.S_IRWXO) == _TEAM else None


def _restrict(path: Path, team: int | None) -> None:
    # This fails for another account's file, and on a file system that has no modes.
    with suppress(OSError):
        mode = path.lstat().st_mode
        owner = mode & stat.S_IRWXU
        if stat.S_ISLNK(mode):
            return
        if team is None:
            path.chmod(owner)
        else:
            os.chown(path, -1, team)
            path.chmod(owner | owner >> 3 | (stat.S_ISGID if stat.S_ISDIR(mode) else 0))


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder at; it becomes `target` if the block ends."""
    try:
        with scratch_path(target.parent, target.suffix) as partial:
            yield partial
            team = _team_of(target.parent)
            for path in [partial, *partial.rglob("*")]:
                _restrict(path, team)
                _flush(path)
            partial.replace(target)
    except Exception as error:
        error.add_note(f"{WRITING}{target}.")
        raise


@contextmanager
def scratch_path(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused, private path under `folder`, and remove whatever is at it afterwards.

    If this process is killed, the next one that writes to the folder removes it.
    """
    _sweep_once(make_folder(folder).absolute())
    while True:
        name = f"{_PARTIAL}{uuid.uuid4().hex[:12]}"
        partial, lock = folder / name, folder / f"{name}-lock"
        with make_file(lock).open("w") as file:
            with suppress(OSError):  # on a file system without locks, nothing is swept either
                fcntl.flock(file, fcntl.LOCK_EX)
            if not lock.exists():  # another process swept it before we had locked it
                continue
            try:
                # The folder keeps others out while a library writes with the usual modes.
                yield make_folder(partial) / f".new{suffix}"
            finally:
                shutil.rmtree(partial, ignore_errors=True)
                remove(lock)
            return


def _flush(path: Path) -> None:
    # Otherwise a power cut can leave the new name on an empty file.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_parquet(table: "pd.DataFrame", target: Path) -> None:
    with atomic(target) as path:
        table.to_parquet(path, index=False)


def write_text(text: str, target: Path) -> None:
    with atomic(target) as path:
        path.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    """Remove a file or folder, if it is there. A folder is never seen half removed."""
    if path.is_dir():
        hidden = path.replace(path.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:12]}"))
        shutil.rmtree(hidden, ignore_errors=True)  # another process may be sweeping it too
    else:
        path.unlink(missing_ok=True)


def sweep(folder: Path) -> None:
    """Remove what killed writers left anywhere under `folder`. A live writer's files stay."""
    _remove_abandoned(folder.rglob(f"{_PARTIAL}*"))


@cache
def _sweep_once(folder: Path) -> None:
    """Listing a large folder before every write to it would take quadratic time."""
    _remove_abandoned(folder.glob(f"{_PARTIAL}*"))


def _remove_abandoned(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if name := _PARTIAL_NAME.match(path.name):
            lock = path.with_name(f"{name[0]}-lock")
            with suppress(OSError), lock.open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(lock)
                remove(path)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold the lock file `path`, waiting for any other process that is working on `what`."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, mode=0o600 if _team_of(make_folder(path.parent)) is None else 0o660)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another process that is working on %s", what)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
