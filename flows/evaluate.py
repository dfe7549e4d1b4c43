"""Evaluating a model, once or on a schedule. A docstring's Args are its form's help text."""

from pathlib import Path

from prefect import flow

from bical.drafts.labelled import Options
from bical.errors import BicalError
from flows.fields import Count, read_path
from flows.runtime import pools
from tasks import evaluate as steps
from tasks.step import redact_errors

# Prefect copies a default before each run, and a form needs a list.
# ruff: noqa: B006


@flow(name="evaluate")
def evaluate(
    model: str = "",
    data: str = "",
    out: str = "evaluation",
    by: str = "",
    against: str = "",
    local_thresholds: str = "",
    match: list[str] = [],
    weights: str = "",
    settings: list[str] = [],
) -> None:
    """Test a trained model on labelled studies, and write its model card.

    Args:
        model: A run, campaign or exported model, as the workers see it.
        data: Studies with reports or labels, or a campaign, for its test sample.
        out: The folder for report.html and metrics.parquet.
        by: The groups to compare, such as sex,age,view. Any column of the manifest can be named.
        against: A second model, to compare it with.
        local_thresholds: A folder for a copy of the model. Half of the patients set its thresholds,
            and the other half judge it.
        match: Findings to score against others, such as Lung Lesion=Mass|Nodule.
        weights: The column of sampling weights. Empty takes sampling_weight, if there is one.
        settings: How to read the data, such as data.columns.labels=findings.
    """
    pools.run_on_worker(
        steps.evaluate,
        **_required(model=model, data=data, out=out),
        options=Options(by, match, weights.strip(), settings),
        against=read_path(against),
        local_copy=read_path(local_thresholds),
    )


@flow(name="monitor")
def monitor(
    model: str = "",
    data: str = "",
    out: str = "monitor",
    baseline: str = "",
    fewest: Count = 100,
    match: list[str] = [],
    settings: list[str] = [],
) -> None:
    """Compare new signed reports with the model's drafts, and fail if something has shifted.

    Args:
        model: The model in use. Each model has its own trend, so give an exported one.
        data: A manifest that gains the signed reports, or the folder of a PACS pull.
        out: The folder that keeps the trend.
        baseline: The folder of the model's evaluation. Empty takes the first run's studies.
        fewest: New studies wait until there are this many. Small periods show only large shifts.
        match: Findings to score against others, such as Lung Lesion=Mass|Nodule.
        settings: How to read the data, such as data.columns.labels=findings.
    """
    pools.run_on_worker(
        steps.monitor,
        **_required(model=model, data=data, out=out),
        options=Options(match=match, settings=settings),
        baseline=read_path(baseline),
        fewest=fewest,
    )


def _required(**fields: str) -> dict[str, Path | None]:
    paths = {name: read_path(text) for name, text in fields.items()}
    with redact_errors("reading the form", None):
        if empty := [name for name, path in paths.items() if not path]:
            raise BicalError(f"Fill in {' and '.join(f'`{name}`' for name in empty)}.")
    return paths
