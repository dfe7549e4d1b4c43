"""Calibrated confidence, F1, and what deferring the least confident reports gains."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from bical.classifier.examples import Examples
from bical.classifier.labels import UNKNOWN, Answers, Label, Review, class_slices
from bical.metrics.clinical import measures

_TEMPERATURES = (0.25, 8.0)
_BINS = 10


def answer(logits: np.ndarray, labels: Sequence[Label], temperature: float = 1) -> Answers:
    each = [np.exp(log_softmax(logits[:, at] / temperature, axis=1)) for at in class_slices(labels)]
    return Answers(
        np.column_stack(each),
        np.column_stack([np.eye(one.shape[1])[one.argmax(axis=1)] for one in each]),
        np.column_stack([probabilities.argmax(axis=1) for probabilities in each]),
        np.column_stack([probabilities.max(axis=1) for probabilities in each]),
    )


def log_loss(
    logits: np.ndarray, targets: np.ndarray, labels: Sequence[Label], temperature: float = 1
) -> float:
    picked = [
        log_softmax(logits[:, at] / temperature, axis=1)[column != UNKNOWN, column[column >= 0]]
        for at, column in zip(class_slices(labels), targets.T, strict=True)
    ]
    return -float(np.concatenate(picked).mean())


def fit_temperature(logits: np.ndarray, targets: np.ndarray, labels: Sequence[Label]) -> float:
    """Fit one temperature (Guo et al. 2017) for all labels. Rare labels cannot fit their own."""
    if not wrong(answer(logits, labels).classes, targets).any():
        return 1.0  # with no error to learn from, the best fit is to be sure of everything
    best = minimize_scalar(
        lambda log: log_loss(logits, targets, labels, np.exp(log)), bounds=np.log(_TEMPERATURES)
    )
    return float(np.exp(best.x))


def choose_review(answers: Answers, share: float, training: Examples | None = None) -> Review:
    """Set the threshold to defer `share` of the answers. With no `training`, use confidence."""
    weights: tuple[float, ...] = ()
    if training is not None:
        weights = tuple(
            float(counts.sum() / max(count, 1)) if name in label.scored else 0.0
            for label, counts in zip(training.labels, training.counts(), strict=True)
            for name, count in zip(label.classes, counts, strict=True)
        )
    doubt = Review(0, weights).doubt(answers)
    never = sum(weights) + 1
    return Review(float(np.quantile(doubt, 1 - share)) if share else never, weights)


def wrong(classes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return (reports, labels): where the answer differs from a known target."""
    return (classes != targets) & (targets != UNKNOWN)


def confusions(
    classes: np.ndarray, targets: np.ndarray, labels: Sequence[Label]
) -> list[np.ndarray]:
    """For each label, counts by true class (rows) and answer (columns)."""
    matrices = []
    for label, said, true in zip(labels, classes.T, targets.T, strict=True):
        size, known = len(label.classes), true != UNKNOWN
        counts = np.bincount(true[known] * size + said[known], minlength=size**2)
        matrices.append(counts.reshape(size, size))
    return matrices


def class_scores(classes: np.ndarray, targets: np.ndarray, labels: Sequence[Label]) -> pd.DataFrame:
    """A row a class. Its F1 is NaN if no report has it and none was given it."""
    matrices = confusions(classes, targets, labels)
    counts = np.hstack([[each.diagonal(), each.sum(axis=0), each.sum(axis=1)] for each in matrices])
    pairs = [(label, name) for label in labels for name in label.classes]
    table = pd.DataFrame([(label.name, name) for label, name in pairs], columns=["label", "class"])
    in_macro = [name in label.scored for label, name in pairs]
    return table.assign(**measures(list(counts), np.nan), support=counts[2], in_macro=in_macro)


def macro_f1(classes: np.ndarray, targets: np.ndarray, labels: Sequence[Label]) -> float:
    return mean_f1(class_scores(classes, targets, labels))


def mean_f1(scores: pd.DataFrame) -> float:
    """Return macro F1, from the table of `class_scores`."""
    return float(scores.loc[scores["in_macro"], "f1"].mean())


def deferral_curve(
    answers: Answers, doubt: np.ndarray, targets: np.ndarray, labels: Sequence[Label]
) -> pd.DataFrame:
    """Defer up to half of the reports. Give macro F1 of the rest, and of all after review."""
    order, rows = np.argsort(-doubt, kind="stable"), []
    for count in np.unique((np.linspace(0, 0.5, 26) * len(order)).astype(int)):
        deferred, kept = order[:count], order[count:]
        reviewed = answers.classes.copy()
        reviewed[deferred] = targets[deferred]
        rows.append(
            {
                "deferred": count / len(order),
                "kept": macro_f1(answers.classes[kept], targets[kept], labels),
                "reviewed": macro_f1(reviewed, targets, labels),
            }
        )
    return pd.DataFrame(rows)


def reliability(answers: Answers, targets: np.ndarray) -> pd.DataFrame:
    """Reports in even bins of confidence: how many, how confident, and how often wholly right."""
    known = targets != UNKNOWN
    reports = pd.DataFrame(
        {
            "confidence": np.where(known, answers.confidences, 1).prod(axis=1),
            "right": ~wrong(answers.classes, targets).any(axis=1),
        }
    )
    bins = reports.groupby(np.minimum(reports["confidence"] * _BINS // 1, _BINS - 1).to_numpy())
    return bins.mean().assign(reports=bins.size()).reset_index(drop=True)


def calibration_error(answers: Answers, targets: np.ndarray) -> float:
    bins = reliability(answers, targets)
    return float(np.average((bins["confidence"] - bins["right"]).abs(), weights=bins["reports"]))
