"""What every task shares: its name, its retries, and failures that name no patient."""

import errno
import sqlite3
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime
from functools import partial, wraps
from operator import call
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment

from bical.compute.files import make_file
from bical.errors import BicalError, ReportedError, StepError, storage_error
from bical.experiment.rounds import Round
from bical.experiment.runs import runs_folder
from bical.store import CampaignFolder, RunFolder
from bical.store.damage import report_corrupt_files
from tasks.form_wording import name_fields

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [5.0, 30.0, 120.0]
_TRANSIENT = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENOLCK)
_send: ContextVar[Callable[[Callable[[], None]], None]] = ContextVar("send", default=call)


class TransientError(StepError):
    """Storage or the network faltered, so the step is worth trying again."""


def step(
    name: str, about: Callable[[dict[str, Any]], object] = lambda given: given.get("round_")
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a task. `about` takes its arguments, and gives what follows `name` in a task run's name.

    Prefect's own cache is off: the run folder alone decides what is done.
    """

    def run_name(parameters: dict[str, Any]) -> str:
        return f"{name}: {subject}" if (subject := about(parameters)) else name

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            run = args[0].run if isinstance(args[0], Round) else args[0]
            run = run.work if isinstance(run, CampaignFolder) else run
            with redact_errors(name, run if isinstance(run, RunFolder) else None):
                return function(*args, **kwargs)

        return task(
            name=name,
            task_run_name=cast(Any, run_name),
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=_is_transient,
        )(guarded)

    return decorate


@contextmanager
def publishing_in_background() -> Iterator[None]:
    """Within the block, what is wrapped by `in_background` does not wait for Prefect's server.

    The server takes about as long to store a quick round's tasks as the round takes to run.
    """
    sent: list[Future[None]] = []
    with ThreadPoolExecutor(1) as sender:
        token = _send.set(lambda job: sent.append(sender.submit(copy_context().run, job)))
        try:
            yield
        finally:
            _send.reset(token)
    for artifact in sent:
        artifact.result()


def in_background(publish: Callable[P, None]) -> Callable[P, None]:
    def send(*args: P.args, **kwargs: P.kwargs) -> None:
        _send.get()(partial(publish, *args, **kwargs))

    return send


@contextmanager
def redact_errors(doing: str, run: RunFolder | None) -> Iterator[None]:
    """Write a failure in full to errors.log, and raise only what is safe for Prefect to store."""
    try:
        with report_corrupt_files(run.path) if run else nullcontext():
            yield
    except Exception as error:
        if getattr(error, "logged", False):
            raise
        log = (run or RunFolder(runs_folder())).error_log
        safe = _safe(error, doing, log)
        if deployment.id:  # The user has only a form and Prefect's UI, which shows no details.
            more = f" More is in {log}." if safe.details and isinstance(safe, BicalError) else ""
            safe.args = (name_fields(str(safe)) + more,)
        safe.logged = True  # type: ignore[attr-defined]
        if run or not isinstance(error, BicalError) or error.details:
            _append(log, doing, error)
        raise safe from None


def _safe(error: Exception, doing: str, log: Path) -> ReportedError:
    if isinstance(plain := storage_error(error) or error, BicalError):
        return BicalError(str(plain), plain.details)
    transient = (
        isinstance(error, ConnectionError | TimeoutError)
        or (isinstance(error, OSError) and error.errno in _TRANSIENT)
        or (isinstance(error, sqlite3.OperationalError) and "locked" in str(error))
    )
    kind = TransientError if transient else StepError
    name = type(error).__name__
    return kind(f"'{doing}' failed with {name}. The details are in {log}.", f"{name}: {error}")


def _append(log: Path, doing: str, error: Exception) -> None:
    lines = [
        f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC, {doing}\n",
        *traceback.format_exception(error),
        f"{getattr(error, 'details', '')}\n",
    ]
    # The disk may be the failure, and the failure itself must get through.
    with suppress(OSError), make_file(log).open("a", encoding="utf-8") as file:
        file.write("".join(lines))


def _is_transient(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.data, TransientError)
