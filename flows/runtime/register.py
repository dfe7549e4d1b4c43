"""Creating the work pools, the deployments and the automation on a Prefect server."""

from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolCreate
from prefect.deployments.runner import EntrypointType
from prefect.events import emit_event
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.schedules import Cron
from prefect.workers.process import ProcessWorker

from bical.config.resolve import DEFAULT_PRESET, resolve_settings
from bical.store import FULL_TUNE
from bical.strategies import kinds
from deployments import DEPLOYMENTS, REVISION, Deployment
from flows.runtime.pools import KINDS, pool_name

TAG = "bical"
HEARTBEAT_SECONDS = 30

_JOB = {
    "command": "python -P -m flows.engine",
    "env": {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS)},
}
_TAGGED = {"prefect.resource.role": "tag", "prefect.resource.id": f"prefect.tag.{TAG}"}
# When a whole machine dies, nothing is left to tell the server.
_SILENT_RUNS = {
    "name": "bical: mark silent runs crashed",
    "trigger": {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": _TAGGED,
        "for_each": ["prefect.resource.id"],
        "after": ["prefect.flow-run.heartbeat"],
        "expect": ["prefect.flow-run.*"],
        "threshold": 1,
        "within": timedelta(seconds=3 * HEARTBEAT_SECONDS),
    },
    "actions": [
        {
            "type": "change-flow-run-state",
            "state": "CRASHED",
            "message": "Its worker stopped sending heartbeats. Run it again to resume.",
        }
    ],
}


def announce_if_paused(flow_run_id: UUID) -> None:
    """Keep the automation from marking a paused run as crashed.

    A paused run sends heartbeats until its step is done, so some other event must follow the last.
    """
    with suppress(httpx.HTTPError, ObjectNotFound), get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run_id).state
        if state and (state.is_paused() or state.is_scheduled()):
            resource = {"prefect.resource.id": f"prefect.flow-run.{flow_run_id}"}
            emit_event("prefect.flow-run.process-ended", resource, related=[_TAGGED])


def register() -> list[str]:
    """Create what is missing, and return the deployments' names. Edits made in the UI are kept."""
    with get_client(sync_client=True) as client:
        for kind in KINDS:
            template = ProcessWorker.get_default_base_job_template()
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(
                    WorkPoolCreate(name=pool_name(kind), type="process", base_job_template=template)
                )
        automation = AutomationCore.model_validate(_SILENT_RUNS)
        if not client.read_automations_by_name(automation.name):
            client.create_automation(automation)
        return [_apply(client, deployment) for deployment in DEPLOYMENTS]


def _apply(client: SyncPrefectClient, deployment: Deployment) -> str:
    flow = getattr(import_module(deployment.module), deployment.flow)
    name = f"{flow.name}/{deployment.name}"
    defaults: dict[str, Any] = {
        "version": REVISION,
        "description": deployment.description,
        "work_pool_name": pool_name(deployment.pool),
    }
    try:
        saved = client.read_deployment_by_name(name)
    except ObjectNotFound:
        flow.to_deployment(
            deployment.name,
            parameters=deployment.parameters,
            schedules=[Cron(deployment.cron, active=False)] if deployment.cron else [],
            tags=[TAG],
            job_variables=_JOB,
            entrypoint_type=EntrypointType.MODULE_PATH,
            **defaults,
        ).apply()
        saved = client.read_deployment_by_name(name)
    changes = DeploymentUpdate(
        parameter_openapi_schema=_form(flow, saved.parameters),
        job_variables=_JOB | (saved.job_variables or {}),
        **({} if saved.version == REVISION else defaults),
    )
    client.update_deployment(saved.id, changes)
    return name


def _form(flow: Flow[..., Any], saved: dict[str, Any]) -> dict[str, Any]:
    """Return a deployment's form, which offers only the strategies that its saved preset has."""
    form = flow.parameters.model_dump()
    if field := form["properties"].get("strategies"):
        variants = resolve_settings(saved.get("preset", DEFAULT_PRESET)).variants
        names = [*kinds(), FULL_TUNE, *variants, *saved.get("strategies", [])]
        field["items"] = {"type": "string", "enum": list(dict.fromkeys(names))}
    return form
