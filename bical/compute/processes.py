"""Starting child processes, and making sure that none is left running."""

import json
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from bical.compute.memory import starting_up
from bical.errors import BicalError

_PARENT, _CALL = "BICAL_PARENT_PID", "BICAL_CALL"
_GRACE_SECONDS = 10
_BOOTSTRAP = (
    f"import json, os, sys; call = json.loads(os.environ.pop('{_CALL}')); "
    f"sys.path[:] = call.pop('path'); from {__name__} import _main; _main(sys.argv[1], **call)"
)


@contextmanager
def start_program(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    grace: float = 0,
    **options: Any,
) -> Iterator[subprocess.Popen[Any]]:
    """Start a program. It ends with the block, and so do the processes that it started.

    `env` is added to this process's environment, and `options` are those of `subprocess.Popen`.
    The program has `grace` seconds between SIGTERM and SIGKILL. It runs in a session of its own,
    so Ctrl-C reaches only this process, which then stops its children in order.
    """
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **(env or {})},
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, **options},
        )
    except OSError as error:
        raise BicalError(f"Cannot start {command[0]}: {error.strerror}.") from error
    try:
        yield process
    finally:
        _stop(process, grace)


def start_function(
    function: str,
    *arguments: object,
    env: Mapping[str, str] | None = None,
    grace: float = _GRACE_SECONDS,
    scratch: Path | None = None,
    **options: Any,
) -> AbstractContextManager[subprocess.Popen[Any]]:
    """Call `module:function` with JSON arguments in a new Python process, as `start_program` does.

    The child can import whatever this process can. It also ends if this process is killed, and
    then removes the folder `scratch`.
    """
    # Other accounts can read a command line, so the arguments go in the environment.
    call = {"path": list(map(str, sys.path)), "arguments": arguments, "scratch": str(scratch or "")}
    env = {**(env or {}), _CALL: json.dumps(call), _PARENT: str(os.getpid())}
    command = [sys.executable, "-P", "-c", _BOOTSTRAP, function]
    return start_program(command, env=env, grace=grace, **options)


def describe_exit(status: int) -> str:
    """Say how a process ended, in words that follow its name: "ended with status 1"."""
    if status == -signal.SIGKILL:
        return "was killed, which usually means that memory ran out"
    return f"ended with status {status}"


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end_with_parent(scratch: str = "") -> None:
    """Make this process end when the nearest bical process above it has gone."""
    parent = int(os.environ.get(_PARENT, os.getpid()))
    os.environ[_PARENT] = str(os.getpid())
    if parent != os.getpid():
        threading.Thread(target=_watch, args=(parent, scratch), daemon=True).start()


def _main(function: str, arguments: list[Any], scratch: str) -> None:
    end_with_parent(scratch)
    with starting_up():
        call = pkgutil.resolve_name(function)
    call(*arguments)


def _watch(pid: int, scratch: str) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while is_alive(parent):
            time.sleep(0.2)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    # SIGTERM comes first, so that a flow run can tell the server that it crashed.
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    _kill(_family(os.getpid()))


def _stop(process: subprocess.Popen[Any], grace: float) -> None:
    if process.poll() is None:
        family = _family(process.pid)
        process.terminate()
        # Its own children notice that it has gone, and get the same time to finish.
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and any(map(is_alive, family)):
            time.sleep(0.05)
        _kill(family)
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        with suppress(BrokenPipeError):
            pipe.close()
    process.wait()


def _family(pid: int) -> list[psutil.Process]:
    """Return a process's descendants, and then the process itself."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return [*process.children(recursive=True), process]
    return []


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
