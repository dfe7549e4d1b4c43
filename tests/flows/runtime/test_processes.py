"""`bical.compute.processes`, with real processes."""

import subprocess
import sys

import psutil
import pytest

from bical.compute.processes import describe_exit, is_alive, start_function, start_program
from bical.errors import BicalError
from tests.processes import wait_until


def test_a_program_and_its_children_end_with_the_block():
    with start_program(["sh", "-c", "trap '' TERM; sleep 100 & sleep 100"]) as process:
        children = wait_until(lambda: psutil.Process(process.pid).children(), 30)
    assert process.returncode is not None
    wait_until(lambda: not any(map(is_alive, children)), 30)


def test_a_missing_program_is_named():
    with pytest.raises(BicalError, match="Cannot start no-such-program: No such file"):
        start_program(["no-such-program"]).__enter__()


def test_a_function_is_found_as_here_and_its_arguments_are_private(tmp_path, monkeypatch):
    (tmp_path / "greeter.py").write_text(
        "import os\ndef greet(name): print(os.environ['WORD'], name, flush=True); input()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with start_function("greeter:greet", "Ada", env={"WORD": "Hello"}, **pipes) as process:
        assert process.stdout.readline() == "Hello Ada\n"
        assert "Ada" not in " ".join(psutil.Process(process.pid).cmdline())
        process.kill()
        assert "memory" in describe_exit(process.wait())


def test_a_function_ends_and_tidies_up_when_its_parent_is_killed(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    script = (
        "import sys; from bical.compute.processes import start_function\n"
        "with start_function('time:sleep', 100, scratch=sys.argv[1]) as child:\n"
        "    print(child.pid, flush=True); child.wait()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, scratch], stdout=subprocess.PIPE
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    wait_until(lambda: not is_alive(child), 60)
    assert not scratch.exists()
