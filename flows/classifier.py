"""Training and tuning a report classifier. A docstring's Args are its form's help text."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow

from bical.classifier.building import Outcome
from bical.classifier.settings import ClassifierSettings, resolve_classifier
from bical.errors import BicalError
from flows.fields import Count, read_path
from flows.runtime import pools
from flows.runtime.hardware import share_machine
from flows.runtime.side_by_side import run_side_by_side
from tasks import classifier as steps
from tasks.step import redact_errors

Recipe = Literal["small", "radbert", "chexbert"]

# Prefect copies a default before each run, and a form needs a list.
# ruff: noqa: B006


@flow(name="train-classifier")
def train(table: Path, out: Path, settings: ClassifierSettings, overwrite: bool = False) -> Outcome:
    return steps.train(table, out, settings, overwrite)


@flow(name="tune-classifier")
def tune(table: Path, out: Path, settings: ClassifierSettings, workers: int = 1) -> Outcome | None:
    """Run the trials that the search lacks. Returns None if other jobs have some to finish."""
    steps.open_search(table, out, settings)
    if workers > 1:
        call = search_worker.serialize_parameters(
            {"table": table, "out": out, "settings": settings}
        )
        calls = {f"Worker {number + 1}": call for number in range(workers)}
        slots = share_machine(workers, settings.runtime.device)
        run_side_by_side(f"{__name__}:search_worker", calls, slots)
    search_worker.fn(table, out, settings)  # This also runs the trials of any worker that failed.
    return steps.finish_search(table, out, settings)


@flow(name="search-worker")
def search_worker(table: Path, out: Path, settings: ClassifierSettings) -> None:
    while steps.run_trial(table, out, settings):
        pass


@flow(name="train-classifier")
def train_classifier(
    table: str = "",
    out: str = "",
    recipe: Recipe = "small",
    text_column: str = "",
    labels: list[str] = [],
    settings: list[str] = [],
    config: str = "",
    overwrite: bool = False,
) -> None:
    """Fine-tune a classifier, and write its evaluation.

    Args:
        table: A table of reports with their labels, as the workers see it.
        out: The classifier's folder.
        recipe: The settings to start from.
        text_column: The column of reports. Empty is 'text'.
        labels: The columns to learn. Empty takes those that hold only 1, 0, -1 or blanks.
        settings: Changes to single settings, such as 'training.epochs=4'.
        config: A YAML file of settings, laid over the recipe.
        overwrite: Replace a classifier that is already in the folder.
    """
    form = _read_form(table, out, recipe, text_column, labels, settings, config)
    pools.run_on_worker(train, **form, overwrite=overwrite)


@flow(name="tune-classifier")
def tune_classifier(
    table: str = "",
    out: str = "",
    recipe: Recipe = "small",
    text_column: str = "",
    labels: list[str] = [],
    trials: Count = 0,
    settings: list[str] = [],
    config: str = "",
) -> None:
    """Search for the best settings, and keep that classifier. Runs on one folder share the work.

    Args:
        table: A table of reports with their labels, as the workers see it.
        out: The folder of the search, and of its best classifier.
        recipe: The first trial, and the settings that the search does not vary.
        text_column: The column of reports. Empty is 'text'.
        labels: The columns to learn. Empty takes those that hold only 1, 0, -1 or blanks.
        trials: Trials in all, over every run. 0 uses the settings' number.
        settings: Changes to single settings, such as 'search.sampler=grid'.
        config: A YAML file of settings, laid over the recipe.
    """
    if trials:
        settings = [*settings, f"search.trials={trials}"]
    form = _read_form(table, out, recipe, text_column, labels, settings, config)
    pools.run_on_worker(tune, **form)


def _read_form(
    table: str,
    out: str,
    recipe: str,
    text_column: str,
    labels: list[str],
    settings: list[str],
    config: str,
) -> dict[str, Any]:
    with redact_errors("reading the form", None):
        source, folder, file = map(read_path, (table, out, config))
        if not (source and folder):
            raise BicalError("Fill in `table`, the labelled reports, and `out`, a new folder.")
        columns = {"text_column": text_column, "labels": labels}
        resolved = resolve_classifier(recipe, file, settings, **columns)
    return {"table": source, "out": folder, "settings": resolved}
