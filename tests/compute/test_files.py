import os
import resource
import signal
import sqlite3
import stat

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from bical.compute.files import atomic, claim_folder, locked, make_file, sweep, write_text
from bical.errors import BicalError, report_storage_errors


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def kill_a_writer(target):
    if not (child := os.fork()):
        with atomic(target) as partial:
            partial.mkdir()
            (partial / "weights").write_text("half")
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)


def test_a_write_removes_what_a_killed_writer_left_beside_it(tmp_path):
    kill_a_writer(tmp_path / "model")
    (tmp_path / ".partial-0123456789ab.csv").write_text("from a version that took no lock")
    (tmp_path / ".partial-notes").write_text("the user's own")
    assert len(names(tmp_path)) > 2
    write_text("whole", tmp_path / "out.txt")
    assert names(tmp_path) == [".partial-notes", "out.txt"]


def test_sweeping_leaves_a_live_writer_alone(tmp_path):
    with atomic(tmp_path / "round/model") as partial:
        partial.mkdir()
        (partial / "weights").write_text("whole")
        kill_a_writer(tmp_path / "round/other")
        sweep(tmp_path)
    assert names(tmp_path / "round") == ["model"]
    assert (tmp_path / "round/model/weights").read_text() == "whole"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text("old", tmp_path / "out.txt")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "out.txt") as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert names(tmp_path) == ["out.txt"]
    assert (tmp_path / "out.txt").read_text() == "old"


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize(
    ("parent", "expected"),
    [(0o755, {0o700, 0o600}), (0o2775, {0o700, 0o600}), (0o2770, {0o2770, 0o660})],
)
def test_only_a_team_folder_shares_what_is_written_in_it(tmp_path, parent, expected):
    tmp_path.chmod(parent)
    run, umask = tmp_path / "run", os.umask(0)
    try:
        write_text("text", run / "a/b/report.txt")
        with locked(run / ".locks/one", "one"), atomic(run / "model") as partial:
            (partial / "encoder").mkdir(parents=True)
            (partial / "encoder/weights").write_text("whole")
            assert not partial.parent.stat().st_mode & stat.S_IRWXO
        make_file(run / "logs/errors.log")
    finally:
        os.umask(umask)
    assert modes(run) == expected
    assert stat.S_IMODE(tmp_path.stat().st_mode) == parent


@pytest.mark.parametrize(
    ("was", "expected"),
    [(0o755, {0o700, 0o600}), (0o2775, {0o2770, 0o660}), (0o750, {0o750, 0o644})],
)
def test_a_public_folder_is_closed_and_keeps_its_team(tmp_path, was, expected):
    (run := tmp_path / "run").mkdir()
    for path in (run / "record.json", outside := tmp_path / "image.png"):
        path.touch()
        path.chmod(0o644)
    (run / "link").symlink_to(outside)
    run.chmod(was)
    claim_folder(run)
    (run / "link").unlink()
    assert modes(run) == expected
    assert modes(outside) == {0o644}


def test_a_file_written_inside_an_unfinished_folder_belongs_to_the_team(tmp_path):
    groups = {4242} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this account is in only one group")
    os.chown(tmp_path, -1, team := groups.pop())
    tmp_path.chmod(0o2770)
    with atomic(tmp_path / "model") as partial:
        partial.mkdir(0o755)
        write_text("{}", partial / "record.json")
    assert {path.stat().st_gid for path in tmp_path.rglob("*")} == {team}
    assert modes(tmp_path) == {0o2770, 0o660}


NOISE = np.random.default_rng(0).random(100_000)
WRITERS = {
    "text": lambda path: path.write_text("a" * 100_000),
    "npy": lambda path: np.save(path, NOISE),
    "parquet": lambda path: pd.DataFrame({"a": NOISE}).to_parquet(path),
    "safetensors": lambda path: save_file({"a": NOISE}, path),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_library_gives_the_same_message_when_there_is_no_room(tmp_path, kind):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(BicalError, match="The disk is full") as caught, report_storage_errors():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            with atomic(tmp_path / f"out.{kind}") as path:
                WRITERS[kind](path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{tmp_path}/out.{kind}" in caught.value.details
    assert names(tmp_path) == []


def test_a_full_database_is_a_full_disk_and_another_fault_is_not(tmp_path):
    database = sqlite3.connect(tmp_path / "a.sqlite")
    database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(BicalError, match="The disk is full"), report_storage_errors():
        database.execute("CREATE TABLE a (b)")
    with pytest.raises(sqlite3.OperationalError), report_storage_errors():
        database.execute("SELECT * FROM missing")
