"""Image embeddings that were made elsewhere."""

import zipfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from bical.errors import BicalError

_SHAPE = (
    "It should be Parquet with a row a study, or NumPy's .npz, and hold `id` and `embedding`, a "
    "list of numbers."
)


def is_table(encoder: str) -> bool:
    """Whether an encoder's name is a file of embeddings, and not a model."""
    return encoder.lower().endswith((".parquet", ".npz", ".npy")) or Path(encoder).is_file()


def read_embeddings(path: Path, ids: Sequence[str]) -> np.ndarray:
    """Read (len(ids), D) from a Parquet or .npz file with `id` and `embedding`."""
    try:
        embeddings = _read(path, table_stamp(path))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise BicalError(f"Cannot read embeddings from {path}. {_SHAPE}", str(error)) from error
    if not embeddings.index.is_unique:
        repeated = embeddings.index[embeddings.index.duplicated()]
        raise BicalError(
            f"{path} repeats {len(repeated)} id(s). {_SHAPE}", "\n".join(repeated[:20])
        )
    rows = embeddings.index.get_indexer(pd.Index(ids))
    if len(missing := pd.Index(ids)[rows < 0].unique()):
        raise BicalError(
            f"{path} lacks {len(missing)} id(s). Add a row for each of these studies: bical cannot "
            "compute your embeddings from an image.",
            "\n".join(missing[:20]),
        )
    try:
        vectors = np.stack(list(embeddings.iloc[rows])).astype(np.float32)
    except (ValueError, TypeError) as error:
        raise BicalError(f"The embeddings in {path} are not all of one length. {_SHAPE}") from error
    if vectors.ndim != 2 or not vectors.shape[1] or not np.isfinite(vectors).all():
        raise BicalError(f"Some embeddings in {path} are blank or not finite. {_SHAPE}")
    return vectors


def table_stamp(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever the file does, or none if there is no such file."""
    if not path.is_file():
        return ()
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


@lru_cache(maxsize=1)
def _read(path: Path, stamp: tuple[int, ...]) -> pd.Series:
    """A model asks for a few studies at a time, so the file is kept until its `stamp` changes."""
    if path.suffix.lower() == ".npy":
        raise ValueError("A .npy file has no ids. Use numpy.savez(FILE, id=..., embedding=...).")
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            try:
                table = pd.DataFrame({name: list(arrays[name]) for name in ("id", "embedding")})
            except ValueError as error:
                raise ValueError(
                    "The arrays must be equally long, and the ids saved as text or numbers: "
                    "id=numpy.array(ids, dtype=str). Pickled objects are not read."
                ) from error
    else:
        table = pd.read_parquet(path)
        table = table.reset_index(drop=table.index.name in table)
        table = table.rename(columns=lambda name: str(name).strip().lower())
    return table["embedding"].set_axis(table["id"].astype(str))
