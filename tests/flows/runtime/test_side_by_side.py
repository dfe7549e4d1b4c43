"""Several processes share a list of calls."""

import os
import signal
from pathlib import Path

from bical.errors import BicalError
from flows.runtime.side_by_side import run_side_by_side


def note(file, ending):
    with Path(file).open("a") as notes:
        notes.write(f"{os.getpid()} {os.environ['SLOT']}\n")
    if ending == "refused":
        raise BicalError("It is refused.", "Here is why.")
    if ending == "killed":
        os.kill(os.getpid(), signal.SIGKILL)


def run(folder, endings, slots):
    calls = {n: {"file": str(folder / str(n)), "ending": own} for n, own in enumerate(endings)}
    failures = run_side_by_side(f"{__name__}:note", calls, [{"SLOT": name} for name in slots])
    return failures, [(folder / str(number)).read_text().splitlines() for number in calls]


def test_each_call_is_made_once_and_a_slot_keeps_its_process(tmp_path):
    failures, notes = run(tmp_path, ["well"] * 30, "ab")
    assert not failures and {len(own) for own in notes} == {1}
    assert sorted(line.split()[1] for line in {own[0] for own in notes}) == ["a", "b"]


def test_a_failure_or_a_kill_loses_only_its_own_call(tmp_path):
    failures, notes = run(tmp_path, ["well", "refused", "well", "killed", "well"], "a")
    assert list(failures) == [1, 3] and {len(own) for own in notes} == {1}
    assert isinstance(failures[1], BicalError) and failures[1].details == "Here is why."
    assert "was killed" in str(failures[3])
