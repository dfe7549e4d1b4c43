"""The work pools, and sending trials and other jobs to them."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from uuid import UUID

import httpx
from prefect import Flow, Task, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from bical.errors import BicalError, ReportedError, StepError

log = logging.getLogger("bical")

# The flows that users start wait for their trials or jobs, so they must not take those slots.
CONTROL = "control"
KINDS = (CONTROL, "cpu", "gpu")

Key = TypeVar("Key")
Work = Flow[..., Any] | Task[..., Any]

_COMPUTING = ("gpu", "cpu")
_POLL_SECONDS = 2
_SERVER_AWAY_SECONDS = 900
_PAGE = 200


def pool_name(kind: str) -> str:
    return f"bical-{kind}"


def is_registered(kind: str) -> bool:
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        return bool(client.read_work_pool(pool_name(kind)))
    return False


def online_workers(kind: str) -> list[str]:
    if not is_registered(kind):
        return []
    with get_client(sync_client=True) as client:
        workers = client.read_workers_for_work_pool(pool_name(kind))
    return [worker.name for worker in workers if worker.status.value == "ONLINE"]


def _first_with_workers(kinds: Sequence[str]) -> str | None:
    return next(filter(online_workers, kinds), None)


def choose(kind: str) -> str:
    """Return a pool that has a worker. `auto` prefers the GPU pool."""
    choices = _COMPUTING if kind == "auto" else (kind,)
    if chosen := _first_with_workers(choices):
        return chosen
    raise BicalError(
        f"No worker is online in {' or '.join(map(pool_name, choices))}. Start one with "
        "`bical worker` on a machine that shares this storage, or choose another pool."
    )


def run_on_worker(work: Work, **parameters: Any) -> None:
    """From the control pool, send work to a GPU worker, or else a CPU worker, and wait for it.

    If neither is online, or this is not the control pool, it runs in this process.
    """
    context = FlowRunContext.get()
    pool = context.flow_run.work_pool_name if context and context.flow_run else None
    if pool == pool_name(CONTROL):
        if kind := _first_with_workers(_COMPUTING):
            call = {"name": work.name, "parameters": Flow(work.fn).serialize_parameters(parameters)}
            for failure in run_in_pool({work.name: call}, kind, "job").values():
                raise failure
            return
        log.warning("No CPU or GPU worker is online, so this runs on the control worker's CPU.")
    run_here(work, parameters)


def run_here(work: Work, parameters: dict[str, Any]) -> None:
    """Run a task, or a flow's steps, as part of the current flow run."""
    (work.fn if isinstance(work, Flow) else work)(**parameters)


def run_in_pool(
    calls: Mapping[Key, dict[str, Any]], kind: str, flow: str = "trial"
) -> dict[Key, ReportedError]:
    """Start a run of `flow` for each call, wait for them all, and return the failures.

    If the calling flow is cancelled or paused, they are cancelled. Resuming it sends them again.
    """
    context = FlowRunContext.get()
    waiting: dict[UUID, Key] = {}
    failures: dict[Key, ReportedError] = {}
    try:
        for key, call in calls.items():
            sent: Any = run_deployment(
                f"{flow}/{kind}", parameters=call, flow_run_name=str(key), timeout=0
            )
            waiting[sent.id] = key
        log.info("Sent %d %s(s) to %s. See Subflow Runs.", len(waiting), flow, pool_name(kind))
        while waiting:
            time.sleep(_POLL_SECONDS)
            if context:  # Prefect itself notices Pause only between two tasks.
                context.flow_run_suspension_request.raise_if_requested()
            states = _states(list(waiting))
            for run_id in list(waiting):
                state = states.get(run_id)
                if state is None or state.is_final():
                    key = waiting.pop(run_id)
                    if state is None or not state.is_completed():
                        ending = f"{state.name}. {state.message or ''}" if state else "Deleted."
                        failures[key] = StepError(ending.strip())
    finally:
        _cancel(list(waiting))
    return failures


def _states(ids: list[UUID]) -> dict[UUID, Any]:
    """Read the flow runs' states, waiting if the server is being restarted."""
    deadline = time.monotonic() + _SERVER_AWAY_SECONDS
    while True:
        try:
            with get_client(sync_client=True) as client:
                pages = (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))
                filters = (FlowRunFilter.model_validate({"id": {"any_": page}}) for page in pages)
                return {
                    run.id: run.state
                    for only in filters
                    for run in client.read_flow_runs(flow_run_filter=only)
                }
        except httpx.HTTPError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_POLL_SECONDS)


def _cancel(ids: list[UUID]) -> None:
    with suppress(httpx.HTTPError, ObjectNotFound), get_client(sync_client=True) as client:
        for run_id in ids:
            state = client.read_flow_run(run_id).state
            if state and not state.is_final():
                client.set_flow_run_state(
                    run_id, Cancelled() if state.is_scheduled() else Cancelling()
                )
