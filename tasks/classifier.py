"""Training a report classifier, and searching its settings."""

import logging
from pathlib import Path

import pandas as pd

from bical.classifier import building
from bical.classifier.examples import Splits, read_splits
from bical.classifier.folder import ClassifierFolder
from bical.classifier.search import Search
from bical.classifier.settings import ClassifierSettings
from bical.report.classifier.evaluation_page import write_evaluation
from bical.report.classifier.search_page import trial_table
from tasks.artifacts import publish_facts, publish_table
from tasks.step import step

log = logging.getLogger("bical")


@step("train classifier")
def train(
    table: Path, out: Path, settings: ClassifierSettings, overwrite: bool
) -> building.Outcome:
    splits = read_splits(table, settings)
    _publish_splits(splits)
    outcome = building.train_folder(
        splits, settings, ClassifierFolder(out), write_evaluation, overwrite
    )
    _publish_outcome(outcome)
    return outcome


@step("open search")
def open_search(table: Path, out: Path, settings: ClassifierSettings) -> None:
    search = _search(table, out, settings)
    search.open()
    _publish_splits(search.splits)


@step("run trial")
def run_trial(table: Path, out: Path, settings: ClassifierSettings) -> bool:
    """Run the search's next trial. Returns False if none was left."""
    if trial := _search(table, out, settings).run_trial():
        publish_table("classifier-trial", trial_table([trial]), f"Trial {trial.number}")
    return trial is not None


@step("finish search")
def finish_search(table: Path, out: Path, settings: ClassifierSettings) -> building.Outcome | None:
    search = _search(table, out, settings)
    if outcome := search.finish(write_evaluation):
        publish_table("classifier-trials", trial_table(search.trials()), "On the validation texts")
        _publish_outcome(outcome)
    return outcome


def _search(table: Path, out: Path, settings: ClassifierSettings) -> Search:
    return Search(read_splits(table, settings), settings, ClassifierFolder(out))


def _publish_splits(splits: Splits) -> None:
    labels = splits.train.labels
    names = ", ".join(label.name for label in labels)
    log.info("Labels: %s. Distinct texts: %s.", names, splits.sizes)
    for note in splits.notes:
        log.warning("%s", note)
    rows = [(label.name, name) for label in labels for name in label.classes]
    table = pd.DataFrame(rows, columns=["label", "class"])
    for name, part in splits.parts.items():
        table[name] = [count for counts in part.counts() for count in counts]
    publish_table("classifier-texts", table, "Distinct texts of each class, by split")


def _publish_outcome(outcome: building.Outcome) -> None:
    where = f"On the {outcome.split} texts. The full evaluation is {outcome.page}"
    publish_table("classifier-epochs", outcome.history, "Each epoch")
    publish_table("classifier-classes", outcome.classes, where)
    publish_facts("classifier-scores", outcome.summary, where)
