"""Running flows side by side on this machine, each in a process of its own."""

import json
import logging
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from bical.compute.processes import describe_exit, start_function
from bical.errors import BicalError, ReportedError, StepError
from flows.runtime.console import log_to_console

log = logging.getLogger("bical")

Key = TypeVar("Key")


def run_side_by_side(
    flow: str, calls: Mapping[Key, dict[str, Any]], slots: Sequence[Mapping[str, str]]
) -> dict[Key, ReportedError]:
    """Run `module:flow` once for each call, and return the failures.

    A slot is an environment, which one process has at a time. A killed process stops no other.
    """
    waiting, failures = list(calls), {}
    running: dict[int, tuple[Key, subprocess.Popen[bytes], Path]] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bical-")))
        while waiting or running:
            for slot, env in enumerate(slots):
                if slot in running and running[slot][1].poll() is not None:
                    key, process, error_file = running.pop(slot)
                    if process.returncode:
                        failures[key] = _read_failure(process.returncode, error_file)
                        log.warning("%s failed: %s", key, failures[key])
                if slot not in running and waiting:
                    key, error_file = waiting.pop(0), folder / f"{len(waiting)}.json"
                    arguments = (flow, calls[key], str(error_file))
                    child = start_function(f"{__name__}:_call", *arguments, env=env, scratch=folder)
                    running[slot] = (key, stack.enter_context(child), error_file)
            time.sleep(0.1)
    return failures


def _call(flow: str, parameters: dict[str, Any], error_file: str) -> None:
    log_to_console(bars=False)
    try:
        pkgutil.resolve_name(flow)(**parameters)
    except ReportedError as error:
        Path(error_file).write_text(json.dumps([str(error), error.details]))
        sys.exit(2 if isinstance(error, BicalError) else 1)


def _read_failure(status: int, error_file: Path) -> ReportedError:
    if not error_file.exists():
        return StepError(f"Its process {describe_exit(status)}.")
    return (BicalError if status == 2 else StepError)(*json.loads(error_file.read_text()))
