"""Artifacts for Prefect's UI. A study appears in them only as its row in studies.parquet."""

import base64
import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from prefect import get_client
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import deployment, flow_run, task_run
from prefect.settings import get_current_settings

from bical.compute.files import atomic
from bical.store import RunFolder

log = logging.getLogger("bical")

REPORT_KEY = "report"
REPORT_ROUTE = "/reports/{flow_run_id}"
SERVED_REPORTS = "served-reports"
"""The folder, inside a run's, that keeps each flow run's own copy of its report."""

# What Markdown acts on: these marks anywhere, and a list's or heading's mark at a line's start.
_MARKUP = re.compile(r"([\\`*_\[\]<>|~&])|^( *\d*)([-+#=.)])(?=[\s#=-]|$)", re.MULTILINE)


def publish_table(key: str, table: pd.DataFrame, description: str) -> None:
    rows = json.loads(table.to_json(orient="records", double_precision=6))
    create_table_artifact(rows, key=key, description=escape_markdown(description))


def publish_facts(key: str, facts: Mapping[str, object], description: str) -> None:
    publish_table(key, pd.DataFrame(facts.items(), None, ["what", "value"], object), description)


def publish_plot(key: str, png: bytes, description: str, on_card: bool = False) -> None:
    """With `on_card`, the plot shows in the flow run's Artifacts tab without a click."""
    text = escape_markdown(description)
    image = f"![{text}](data:image/png;base64,{base64.b64encode(png).decode()})"
    create_markdown_artifact(image, key=key, description=image if on_card else text)


def publish_link(run: RunFolder, page: Path, conclusions: list[str]) -> None:
    """Publish a report's link and its conclusions, which must hold no patient data.

    The link opens a copy, because a later flow run may write over the page itself.
    """
    copy = run.path / SERVED_REPORTS / f"{flow_run.id}.html"
    with atomic(copy) as partial:
        partial.write_bytes(Path(page).read_bytes())
    route = REPORT_ROUTE.format(flow_run_id=flow_run.id)
    if deployment.id:
        log.info("Open the report: %s%s", get_current_settings().ui_url, route)
    paragraphs = map(escape_markdown, [*conclusions, f"The file is {page}"])
    artifact = ArtifactCreate(
        key=REPORT_KEY,
        type="markdown",
        description="The report's link and conclusions",
        data="\n\n".join([f"## [Open the report]({route})", *paragraphs]),
        metadata_={"page": str(copy)},
        flow_run_id=flow_run.id,
        task_run_id=task_run.id,
    )
    with get_client(sync_client=True) as client:
        client.create_artifact(artifact)


def remove_earlier(*keys: str) -> None:
    """Remove this flow run's artifacts with these keys, before newer ones take their place."""
    own = {"flow_run_id": {"any_": [flow_run.id]}, "key": {"any_": keys}}
    with get_client(sync_client=True) as client:
        for artifact in client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(own)):
            client.delete_artifact(artifact.id)


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\2\\\1\3", text)
