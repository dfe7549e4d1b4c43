"""Artifacts for Prefect's UI. A study appears in them only as its row in studies.parquet."""

import base64
import json
import re
from collections.abc import Mapping

import pandas as pd
from prefect.artifacts import create_markdown_artifact, create_table_artifact


def publish_table(key: str, table: pd.DataFrame, description: str) -> None:
    rows = json.loads(table.to_json(orient="records", double_precision=6))
    create_table_artifact(rows, key=_key(key), description=description)


def publish_facts(key: str, facts: Mapping[str, object], description: str) -> None:
    table = pd.DataFrame(
        {"what": list(facts), "value": pd.Series(list(facts.values()), dtype=object)}
    )
    publish_table(key, table, description)


def publish_plot(key: str, png: bytes, description: str) -> None:
    """`description` is Markdown, so it must be our own words."""
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    create_markdown_artifact(f"![{description}]({source})", key=_key(key), description=description)


def _key(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
