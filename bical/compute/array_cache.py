"""A cache of arrays, keyed by the digest of what each was computed from."""

import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bical.compute.cache import cache_folder, warn_once, writing_to_cache
from bical.compute.files import atomic, claim_folder, locked, sweep
from bical.compute.progress import track
from bical.compute.runtime import read_ahead
from bical.errors import BicalError

SHARD = 128

_LARGEST_PLAUSIBLE = 1e4


class _Place(NamedTuple):
    """Where a record lies. A record holds a key, an array and a checksum."""

    shard: Path
    offset: int
    dtype: np.dtype


class ArrayCache:
    """Equal-shaped arrays, stored in shards. `name` identifies how they were computed.

    An array that is damaged on disk counts as missing, and so is computed again. If the cache is
    not `required`, arrays that cannot be written to it are kept in memory. A `transient` cache
    writes nothing, and keeps in memory only what the last `fill` asked for.
    """

    def __init__(self, name: str, required: bool = True, transient: bool = False) -> None:
        self.folder, self._required = cache_folder() / "arrays" / name, required
        self._transient = transient
        self._shards: set[Path] = set()
        self._unchecked: dict[bytes, list[_Place]] = defaultdict(list)
        self._sound: dict[str, _Place | np.ndarray] = {}

    def fill(
        self,
        keys: Sequence[str],
        compute: Callable[[Any], np.ndarray],
        description: str,
        read: Callable[[list[int]], Any] = list,
    ) -> int:
        """Store `compute(read(positions in keys))` for the missing keys, and return how many.

        The next shard is read while this one is computed.
        """
        if not self._missing(keys):
            return 0
        with ExitStack() as stack:
            if self._transient:
                asked = set(keys)
                self._sound = {
                    key: place
                    for key, place in self._sound.items()
                    if key in asked or isinstance(place, _Place)
                }
            else:
                with writing_to_cache(self._required):
                    stack.enter_context(locked(self.folder / "lock", description.lower()))
                    sweep(self.folder)
            missing = self._missing(keys)
            shards = [missing[start : start + SHARD] for start in range(0, len(missing), SHARD)]
            for rows, inputs in zip(
                track(shards, description), read_ahead(read, shards), strict=True
            ):
                self._store([keys[row] for row in rows], compute(inputs))
        return len(missing)

    def get(self, keys: Sequence[str]) -> np.ndarray:
        """Return the arrays, stacked. `fill` must have been called with these keys."""
        result = np.empty(0)
        for row, key in enumerate(keys):
            place = self._sound[key]
            array = _read(place) if isinstance(place, _Place) else place
            if array is None:
                self._sound.clear()
                self._shards.clear()
                raise BicalError(
                    f"The cache in {cache_folder()} was damaged or deleted while it was in use. "
                    "Run the same command again, and what was lost will be computed again."
                )
            if not row:
                result = np.empty((len(keys), *array.shape), array.dtype)
            result[row] = array
        return result

    def _missing(self, keys: Sequence[str]) -> list[int]:
        wanted = {key: row for row, key in enumerate(keys) if key not in self._sound}
        if wanted:
            self._index_new_shards()
        for key in wanted:
            if places := self._unchecked.pop(key.encode(), None):
                if sound := next((place for place in places if _read(place) is not None), None):
                    self._sound[key] = sound
                else:
                    warn_once("Computing cached arrays again that are damaged or have no checksum")
        return [row for key, row in wanted.items() if key not in self._sound]

    def _index_new_shards(self) -> None:
        found: set[Path] = set()
        with suppress(OSError):  # `fill` then says why the cache cannot be used.
            claim_folder(self.folder.parent)
            found = set(self.folder.glob("[!.]*.npy"))
        for shard in sorted(found - self._shards):
            with suppress(OSError):  # It has just been deleted, or it is another account's.
                for key, place in _places(shard, shard.stat().st_ctime_ns):
                    self._unchecked[key].append(place)
                self._shards.add(shard)

    def _store(self, keys: list[str], values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise BicalError(
                "An encoder gave features that are not finite. Its files may be damaged: download "
                "it again, or choose another model."
            )
        if self._transient:
            self._sound.update(zip(keys, values, strict=True))
            return
        fields = [("key", "S32"), ("value", values.dtype, values.shape[1:]), ("checksum", "<u4")]
        records = np.empty(len(keys), fields)
        records["key"], records["value"] = keys, values
        records["checksum"] = [_checksum(record.tobytes(), records.dtype) for record in records]
        shard = self.folder / f"{uuid.uuid4().hex}.npy"
        stored: Any = values
        with writing_to_cache(self._required):
            with atomic(shard) as path:
                np.save(path, records)
            stored = [place for _, place in _places(shard, shard.stat().st_ctime_ns)]
            self._shards.add(shard)
        self._sound.update(zip(keys, stored, strict=True))


@cache
def _places(shard: Path, _changed: int) -> list[tuple[bytes, _Place]]:
    """List a shard's keys. A shard that is cut off, or whose header is damaged, is deleted."""
    try:
        records = np.load(shard, mmap_mode="r")
        keys, size = records[["key", "value"]]["key"].tolist(), records.itemsize
    except OSError:
        raise
    except Exception:  # NumPy parses the header as Python, which can raise almost anything.
        shard.unlink()
        return []
    offsets = (records.offset + row * size for row in range(len(keys)))
    return [(key, _Place(shard, at, records.dtype)) for key, at in zip(keys, offsets, strict=True)]


def _read(place: _Place) -> np.ndarray | None:
    """Return the array, or None if it is damaged or gone."""
    try:
        with place.shard.open("rb", buffering=0) as file:
            file.seek(place.offset)
            data = file.read(place.dtype.itemsize)
        (record,) = np.frombuffer(data, place.dtype)
    except (OSError, ValueError):
        return None
    array = np.asarray(record["value"])
    if len(place.dtype.names or ()) == 2:
        return array if _is_plausible(array) else None
    return array if record[-1] == _checksum(data, place.dtype) else None


def _checksum(record: bytes, dtype: np.dtype) -> int:
    """It covers the key, the array, and the type and shape that the shard's header gives."""
    value = dtype["value"]
    return zlib.crc32(record[:-4], zlib.crc32(f"{value.base.str}{value.shape}".encode()))


def _is_plausible(array: np.ndarray) -> bool:
    """Judge an array from an earlier release, which stored no checksum.

    Overwritten floats are nearly always zero, huge or NaN. Integers cannot be judged.
    """
    if array.dtype.kind != "f":
        return False
    sizes = np.abs(array.astype(np.float32))
    return bool(sizes.max() < _LARGEST_PLAUSIBLE and (sizes == 0).sum() <= 1)
