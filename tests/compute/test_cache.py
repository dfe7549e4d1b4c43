import resource
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import patch

import numpy as np
import pytest

from bical.compute import array_cache
from bical.compute.array_cache import ArrayCache
from bical.compute.cache import Memo, file_digests
from bical.compute.files import make_file
from bical.errors import BicalError

VALUES = {f"key {number}": f"value {number} " * 20 for number in range(300)}
KEYS = list("abcd")


def damaged_copies(sound, count):
    """The file cut off, or with zeros or noise over a few bytes, mostly near its start."""
    rng = np.random.default_rng(0)
    for length in (0, 3, 100, 4096, len(sound) - 2000, len(sound) - 1):
        yield sound[:length]
    for number in range(count):
        size, start = int(rng.choice([1, 8, 600])), int(len(sound) ** rng.random())
        start = int(rng.integers(len(sound))) if number % 2 else start
        written = bytes(size) if number % 3 == 0 else rng.bytes(size)
        yield (sound[:start] + written + sound[start + size :])[: len(sound)]


@contextmanager
def full_disk():
    """No file can grow past 1 KB."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        # An import in the block would leave cut-off bytecode behind, which breaks later imports.
        with patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def rows_of(numbers):
    return np.array(numbers)[:, None].repeat(1000, 1)


def test_a_damaged_memo_gives_no_wrong_value_and_works_again(cache):
    memo, file = Memo("words"), cache / "memos/words.sqlite"
    memo.put(VALUES)
    for damaged in damaged_copies(file.read_bytes(), 60):
        file.write_bytes(damaged)
        assert memo.get(VALUES).items() <= VALUES.items()
        for _ in range(2):  # The first write may be the one that finds the damage.
            memo.put(VALUES)
            found = memo.get(VALUES)
        # A key that damage has put out of order can hide its neighbour, which is then recomputed.
        assert found.items() <= VALUES.items() and len(found) >= len(VALUES) - 3


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_shard_is_computed_again(cache):
    ArrayCache("sound").fill(KEYS, rows_of, "")
    (sound,) = cache.glob("arrays/sound/*.npy")
    for number, damaged in enumerate(damaged_copies(sound.read_bytes(), 60)):
        make_file(cache / f"arrays/{number}/shard.npy").write_bytes(damaged)
        arrays = ArrayCache(str(number))
        arrays.fill(KEYS, rows_of, "")
        np.testing.assert_array_equal(arrays.get(KEYS), rows_of(range(4)), strict=True)
        assert ArrayCache(str(number)).fill(KEYS, rows_of, "") == 0


def test_damage_after_an_array_was_checked_is_an_error_once(cache):
    arrays = ArrayCache("letters")
    arrays.fill(KEYS, rows_of, "")
    with next(cache.glob("arrays/letters/*.npy")).open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    with pytest.raises(BicalError, match="damaged or deleted while it was in use"):
        arrays.get(KEYS)
    assert arrays.fill(KEYS, rows_of, "") == 1
    np.testing.assert_array_equal(arrays.get(KEYS), rows_of(range(4)))


def test_the_cache_of_an_earlier_release_is_kept_where_it_looks_sound(cache):
    records = np.array(
        [("a", [1, 2]), ("b", [np.nan, 2]), ("c", [0, 0]), ("d", [1, 1e30])],
        [("key", "S32"), ("value", "f4", 2)],
    )
    np.save(make_file(cache / "arrays/old/shard.npy"), records)
    arrays = ArrayCache("old")
    assert arrays.fill(KEYS, lambda rows: np.full((len(rows), 2), 7, "f4"), "") == 3
    assert arrays.get(KEYS).tolist() == [[1, 2], [7, 7], [7, 7], [7, 7]]

    with closing(sqlite3.connect(make_file(cache / "memos/old.sqlite"))) as database, database:
        database.execute("CREATE TABLE memo (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        database.executemany("INSERT INTO memo VALUES (?, ?)", [("größe", "é"), ("empty", "")])
    assert Memo("old").get(["größe", "empty", "other"]) == {"größe": "é", "empty": ""}


def test_an_array_that_is_not_finite_is_never_stored(cache):
    with pytest.raises(BicalError, match="not finite"):
        ArrayCache("letters").fill(["a"], lambda _: np.array([[1, np.inf]]), "")
    assert not list(cache.rglob("*.npy"))


def test_files_are_hashed_though_the_cache_disk_is_full(tmp_path):
    (path := tmp_path / "film.png").write_text("pixels")
    with full_disk():
        found = file_digests([path])
    assert found == file_digests([path])


def test_arrays_that_do_not_fit_on_the_disk_give_a_clear_error(cache):
    with pytest.raises(BicalError, match="Cannot write to the cache in"), full_disk():
        ArrayCache("letters").fill(["a"], rows_of, "")
    assert not list(cache.rglob(".partial-*"))
    assert ArrayCache("letters").fill(["a"], rows_of, "") == 1


def test_a_cache_folder_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BICAL_CACHE", str(tmp_path / "file/cache"))
    assert Memo("words").get(VALUES) == {}
    with pytest.raises(BicalError, match="set BICAL_CACHE to another folder"):
        ArrayCache("letters").fill(["a"], rows_of, "")
    in_memory = ArrayCache("letters", required=False)
    in_memory.fill(KEYS, rows_of, "")
    np.testing.assert_array_equal(in_memory.get(KEYS), rows_of(range(4)))


def test_an_interrupted_fill_keeps_its_finished_shards(monkeypatch):
    monkeypatch.setattr(array_cache, "SHARD", 2)
    keys = list("abcde")

    def interrupted(rows):
        if 4 in rows:
            raise KeyboardInterrupt
        return np.array(rows)

    with pytest.raises(KeyboardInterrupt):
        ArrayCache("letters").fill(keys, interrupted, "")
    cache = ArrayCache("letters")
    assert cache.fill(keys, np.array, "") == 1
    assert cache.get(list("ebbad")).tolist() == [4, 1, 1, 0, 3]
