"""Running flows side by side on this machine, in several processes."""

import json
import logging
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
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

    A slot is an environment, which one process has at a time. A process takes one call after
    another, since starting takes longer than a quick trial. One that fails or is killed loses only
    the call that it had, and a new one takes its slot.
    """
    keys, failures = list(calls), {}
    running: dict[Path, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bical-")))
        for number, call in enumerate(calls.values()):
            (folder / f"{number:06}.waiting").write_text(json.dumps([number, call]))
        envs = {folder / f"slot-{number}.json": env for number, env in enumerate(slots)}
        while running or any(folder.glob("*.waiting")):
            for slot, env in envs.items():
                if slot in running and running[slot].poll() is not None:
                    status = running.pop(slot).returncode
                    if slot.exists():
                        key = keys[json.loads(slot.read_text())[0]]
                        failures[key] = _read_failure(status, slot.with_suffix(".error"))
                        log.warning("%s failed: %s", key, failures[key])
                        slot.unlink()
                if slot not in running and _take_next(slot):
                    slot.with_suffix(".error").unlink(missing_ok=True)
                    work = (f"{__name__}:_work", flow, str(slot))
                    child = start_function(*work, env=env, scratch=folder)
                    running[slot] = stack.enter_context(child)
            time.sleep(0.1)
    return failures


def _take_next(slot: Path) -> bool:
    """Move the first waiting call to the slot's file, or return False if none is waiting."""
    for waiting in sorted(slot.parent.glob("*.waiting")):
        with suppress(FileNotFoundError):  # Another process has just taken it.
            waiting.replace(slot)
            return True
    return False


def _work(flow: str, slot_file: str) -> None:
    log_to_console(bars=False)
    slot = Path(slot_file)
    while slot.exists() or _take_next(slot):
        try:
            pkgutil.resolve_name(flow)(**json.loads(slot.read_text())[1])
        except ReportedError as error:
            slot.with_suffix(".error").write_text(json.dumps([str(error), error.details]))
            sys.exit(2 if isinstance(error, BicalError) else 1)
        slot.unlink()


def _read_failure(status: int, error_file: Path) -> ReportedError:
    if not error_file.exists():
        return StepError(f"Its process {describe_exit(status)}.")
    return (BicalError if status == 2 else StepError)(*json.loads(error_file.read_text()))
