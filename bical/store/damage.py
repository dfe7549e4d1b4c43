"""Name the damaged file behind a failure, with what to do about it."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bical.errors import BicalError, DamagedError, ReportedError, report_storage_errors

_ONLY_COPIES = ("run.json", "campaign.json", "bical.json", "batches", "submissions")
_MODELS = ("model", "drafting-model", "adapted-model")


@contextmanager
def report_corrupt_files(folder: Path) -> Iterator[None]:
    """If the block fails and a file of this run or campaign cannot be read, say which file.

    The libraries that read these files raise errors of their own, and seldom name the file.
    """
    try:
        with report_storage_errors():
            yield
    except Exception as error:
        is_explained = isinstance(error, ReportedError) and not isinstance(error, DamagedError)
        if is_explained or not (damaged := find_damaged(folder)):
            raise
        raise BicalError(f"{damaged} is damaged. {_cure(damaged, folder)}", repr(error)) from error


def find_damaged(folder: Path) -> Path | None:
    import pyarrow.parquet as pq
    from safetensors import safe_open

    readers = {
        ".parquet": pq.read_table,
        ".json": lambda path: json.loads(path.read_bytes()),
        ".npz": lambda path: zipfile.ZipFile(path).close(),
        ".safetensors": lambda path: safe_open(path, "numpy"),
    }
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        is_ours = parts[0] not in ("wandb", "to-report") and not path.stem.startswith("original")
        if path.suffix in readers and is_ours and not any(part[0] == "." for part in parts):
            try:
                readers[path.suffix](path)
            except FileNotFoundError:
                continue  # Another process has just pruned it.
            except Exception:  # Each library has error classes of its own.
                return path
    return None


def _cure(path: Path, folder: Path) -> str:
    parts = path.relative_to(folder).parts
    if (folder / "campaign.json").exists():
        if parts[0] != "work":
            return "Restore it from a backup."
        folder = folder / "work"
    if (folder.parent / "campaign.json").exists():
        return f"Delete {folder}, which loses no report, and run `bical campaign train`."
    if parts[0] in _ONLY_COPIES or not (folder / "run.json").exists():
        return "Restore it from a backup."
    if path.name.startswith("outside-"):
        return "Run `bical import` again for that scorer."
    models = [above for above in path.parents if above.name in _MODELS]
    target = models[0] if models and models[0].is_relative_to(folder) else "it"
    return f"Delete {target} and start the same run again, which makes it anew."
