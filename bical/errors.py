"""The errors that users are meant to see."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

WRITING = "The file that could not be written is "
"""The start of the note that `atomic` adds to an error."""

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# safetensors, Arrow, SQLite and NumPy each report a full disk in a class or words of their own.
_FULL_WORDS = re.compile(
    r"No space left on device|Disk quota exceeded|disk is full|File too large"
    r"|^\d+ requested and \d+ written"
)


class ReportedError(Exception):
    """An error that the command line prints without a traceback.

    `message` may reach Prefect's database, so it holds no report text, study or patient id, or
    image path. Those go in `details`, which is shown only on the user's terminal and in errors.log.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class BicalError(ReportedError):
    """Something that the user can put right. The command line exits with status 2.

    The message is one or two sentences that name the file, row or setting, and the cure.
    """


class DamagedError(BicalError):
    """A stored file cannot be read. `report_corrupt_files` adds which one, and what to do."""


class StepError(ReportedError):
    """An unforeseen failure. Its own message is in `details`, as it can quote patient data."""


def storage_error(error: BaseException) -> BicalError | None:
    """Return the plain error for a full, read-only or forbidden disk, or None for another fault."""
    if isinstance(error, ReportedError):
        return None
    number = getattr(error, "errno", None)
    notes = [note for note in getattr(error, "__notes__", ()) if note.startswith(WRITING)]
    path = getattr(error, "filename", None)
    details = notes[-1] if notes else f"The file is {path}." if path else ""
    if number in _FULL or _FULL_WORDS.search(str(error)):
        return BicalError(
            "The disk is full. Free some space, then run the same command again: what was "
            "finished is kept.",
            details,
        )
    if number == errno.EROFS:
        return BicalError("The disk is read-only. Choose a folder on another one.", details)
    if isinstance(error, PermissionError):
        return BicalError(
            "This account may not use a file that the command needs. What bical writes is its "
            "owner's alone, unless it is in a team folder (mode 2770).",
            details,
        )
    # Closing a file, or cleaning up, often fails again and hides the first error.
    cause = error.__cause__ or error.__context__
    return storage_error(cause) if cause else None


@contextmanager
def report_storage_errors() -> Iterator[None]:
    """Raise `storage_error`'s plain error in place of the library's own."""
    try:
        yield
    except Exception as error:
        if plain := storage_error(error):
            raise plain from error
        raise


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Name the file or folder that the block fails to write, with the system's reason."""
    try:
        yield
    except OSError as error:
        raise BicalError(f"{target} cannot be written: {error.strerror or error}.") from error
