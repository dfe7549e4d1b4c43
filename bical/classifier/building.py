"""From a table of labelled reports to a classifier's folder."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bical import __version__
from bical.classifier import scores
from bical.classifier.examples import Examples, Splits
from bical.classifier.folder import ClassifierFolder
from bical.classifier.labels import Answers, Review
from bical.classifier.model import Classifier, new_classifier
from bical.classifier.saving import load_classifier, save_record, save_weights
from bical.classifier.settings import ClassifierSettings
from bical.classifier.train import fine_tune
from bical.compute.cache import digest
from bical.compute.files import sweep, write_parquet
from bical.compute.models import resolve_model
from bical.errors import BicalError
from bical.schema.layers import flatten
from bical.tracking.client import tracked

log = logging.getLogger(__name__)

History = list[dict[str, float]]
PageWriter = Callable[["Evaluation", pd.DataFrame, Path], None]
"""Writes evaluation.html from an evaluation and the scores of each epoch. It is handed in, since
pages belong to `bical.report`, and it runs before the record that marks the folder as whole."""

_DECIDING = {"seed", "model", "training"}
_AFTER_TRAINING = ("defer", "defer_by", "show_reports")


@dataclass(frozen=True)
class Evaluation:
    """A classifier's answers on the test texts, or on the validation texts if there are none."""

    classifier: Classifier
    splits: Splits
    settings: ClassifierSettings

    @property
    def split(self) -> str:
        return "test" if len(self.splits.test) else "validation"

    @property
    def examples(self) -> Examples:
        return self.splits.parts[self.split]

    @property
    def review(self) -> Review:
        return self.classifier.review or Review(1)

    @cached_property
    def answers(self) -> Answers:
        logits = self.classifier.logits(self.classifier.tokenize(self.examples.texts))
        return scores.answer(logits, self.examples.labels, self.classifier.temperature)

    @cached_property
    def deferred(self) -> np.ndarray:
        return self.review.needed(self.answers)

    def class_scores(self, which: np.ndarray | slice = slice(None)) -> pd.DataFrame:
        classes, targets = self.answers.classes[which], self.examples.targets[which]
        return scores.class_scores(classes, targets, self.examples.labels)

    @cached_property
    def summary(self) -> dict[str, float]:
        return {
            "texts": len(self.examples),
            "macro_f1": scores.mean_f1(self.class_scores()),
            "deferred": float(self.deferred.mean()),
            "macro_f1_kept": scores.mean_f1(self.class_scores(~self.deferred)),
            "calibration_error": scores.calibration_error(self.answers, self.examples.targets),
        }


@dataclass(frozen=True)
class Outcome:
    """The scores of a finished training. They hold no patient data."""

    page: Path
    split: str
    summary: dict[str, float]
    classes: pd.DataFrame
    history: pd.DataFrame


def identity(splits: Splits, settings: ClassifierSettings) -> dict[str, Any]:
    """The data and settings that decide the trained weights."""
    parts = [(part.texts.tolist(), part.targets.tolist()) for part in splits.parts.values()]
    data = digest([(label.name, label.classes) for label in splits.train.labels], parts)
    return {"data": data} | flatten(settings.model_dump(mode="json", include=_DECIDING))


def check_same_classifier(old: dict[str, Any], new: dict[str, Any], where: Path, cure: str) -> None:
    """Raise an error if a folder was made from other data or settings than are asked for now."""
    if old.get("data") != new["data"]:
        raise BicalError(f"{where} was made from other reports, labels or splits. {cure}")
    # A setting that a later release added is not held against an earlier folder.
    for key in sorted(old.keys() | {key for key in new if ".class_weights." in key}):
        if old.get(key) != new.get(key):
            raise BicalError(
                f"{where} was made with {key}={old.get(key)}, not {new.get(key)}. {cure}"
            )


def train_folder(
    splits: Splits,
    settings: ClassifierSettings,
    folder: ClassifierFolder,
    write_page: PageWriter,
    overwrite: bool = False,
) -> Outcome:
    """Train, calibrate, evaluate and save, unless the folder already holds that very classifier."""
    folder.check_writable()
    with folder.lock():
        if folder.record_file.exists() and not overwrite:
            old, cure = folder.record().about, "Give another --out, or --overwrite."
            check_same_classifier(
                old.get("identity", {}), identity(splits, settings), folder.path, cure
            )
            log.info("%s is already trained with this data and these settings.", folder.path)
            if all(old["settings"][key] == getattr(settings, key) for key in _AFTER_TRAINING):
                return outcome(folder)
            classifier = load_classifier(folder, settings.runtime)
            history = pd.DataFrame(old["history"], dtype=float).to_dict("records")
            return finish(classifier, splits, settings, history, folder, write_page)
        classifier = new_classifier(splits.train, settings)
        with tracked(settings.tracking, folder.path, "classifier", "train", settings) as send:
            history = list(train_epochs(classifier, splits, settings, send))
            save_weights(classifier, folder)
            result = finish(classifier, splits, settings, history, folder, write_page)
            send({f"{result.split}/{name}": value for name, value in result.summary.items()})
        return result


def train_epochs(
    classifier: Classifier,
    splits: Splits,
    settings: ClassifierSettings,
    send: Callable[[dict[str, float]], None],
) -> Iterator[dict[str, float]]:
    """Train, yielding the scores on the validation texts after each epoch."""
    labels, targets = classifier.labels, splits.validation.targets
    tokens = classifier.tokenize(splits.validation.texts)
    for epoch in fine_tune(classifier, splits.train, settings):
        logits = classifier.logits(tokens)
        f1 = scores.macro_f1(scores.answer(logits, labels).classes, targets, labels)
        log.info("Epoch %d of %d: loss %.4f, validation macro F1 %.3f", *epoch.values(), f1)
        loss = scores.log_loss(logits, targets, labels)
        row = epoch | {"validation_loss": loss, "validation_macro_f1": f1}
        send(row)
        yield row


def finish(
    classifier: Classifier,
    splits: Splits,
    settings: ClassifierSettings,
    history: History,
    folder: ClassifierFolder,
    write_page: PageWriter,
) -> Outcome:
    """Calibrate and evaluate the classifier whose weights are in `folder`, and complete the folder.

    The temperature and the threshold for review are fitted on the validation texts. The caller
    holds the folder's lock.
    """
    logits = classifier.logits(classifier.tokenize(splits.validation.texts))
    temperature = scores.fit_temperature(logits, splits.validation.targets, classifier.labels)
    answers = scores.answer(logits, classifier.labels, temperature)
    training = splits.train if settings.defer_by == "expected-f1" else None
    review = scores.choose_review(answers, settings.defer, training)
    classifier = replace(classifier, temperature=temperature, review=review)
    evaluation = Evaluation(classifier, splits, settings)
    sweep(folder.path)
    rows = [pd.DataFrame({"row": part.rows, "split": name}) for name, part in splits.parts.items()]
    write_parquet(pd.concat(rows).sort_values("row"), folder.splits)
    write_page(evaluation, pd.DataFrame(history), folder.evaluation)
    about = {
        "bical": __version__,
        "encoder_revision": resolve_model(settings.model.encoder).revision,
        "identity": identity(splits, settings),
        "settings": settings.model_dump(mode="json"),
        "history": history,
        "split": evaluation.split,
        "summary": evaluation.summary,
        "classes": evaluation.class_scores().to_dict("records"),
    }
    save_record(classifier, settings.model, folder, about)
    return outcome(folder)


def outcome(folder: ClassifierFolder) -> Outcome:
    about = folder.record().about
    # JSON has null where a score is not defined.
    summary = pd.Series(about["summary"], dtype=float).to_dict()
    classes = pd.DataFrame(about["classes"])
    classes = classes.astype(dict.fromkeys(["precision", "recall", "f1"], float))
    history = pd.DataFrame(about["history"], dtype=float)
    return Outcome(folder.evaluation, about["split"], summary, classes, history)
