"""What a classifier answers: labels with their classes, and which reports need a person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BLANK, NEGATIVE, POSITIVE, UNCERTAIN = "blank", "negative", "positive", "uncertain"
CODES = {BLANK: np.nan, NEGATIVE: 0.0, POSITIVE: 1.0, UNCERTAIN: -1.0}
UNKNOWN = -1
"""In an array of class numbers: the answer is not known, and is neither learnt nor scored."""

# Costs are computed at this F1. A few validation texts would give a worse guess than this.
_USUAL_F1 = 0.85


@dataclass(frozen=True)
class Label:
    name: str
    classes: tuple[str, ...]
    """The first is the default, which a report gets unless its text supports another."""

    @property
    def coded(self) -> bool:
        """Whether its classes are CheXpert's, rather than names of the user's own."""
        return set(self.classes) <= set(CODES)

    @property
    def scored(self) -> tuple[str, ...]:
        """The classes that count in macro F1: only the positive one, for a yes-or-no label."""
        return (POSITIVE,) if self.coded and UNCERTAIN not in self.classes else self.classes


def class_slices(labels: Sequence[Label]) -> list[slice]:
    """Where each label's classes lie in a row of logits or probabilities."""
    ends = np.cumsum([len(label.classes) for label in labels]).tolist()
    return [slice(end - len(label.classes), end) for label, end in zip(labels, ends, strict=True)]


@dataclass(frozen=True)
class Answers:
    probabilities: np.ndarray
    """(reports, classes)."""
    said: np.ndarray
    """(reports, classes): 1 for each label's answer, else 0."""
    classes: np.ndarray
    """(reports, labels) class numbers."""
    confidences: np.ndarray
    """(reports, labels): the probability of each of those classes."""

    @property
    def confidence(self) -> np.ndarray:
        """The probability that all of a report's answers are right, were they independent."""
        return self.confidences.prod(axis=1)


@dataclass(frozen=True)
class Review:
    """Which reports go to a person.

    The reports with the lowest confidence are mostly those with a finding, rightly found. Deferring
    them leaves a rare finding with its misses and few of its hits, so its F1 falls. A report's
    doubt is therefore what it is expected to cost macro F1: it rises with the chance of a miss or a
    false alarm, the more for a rare class, and falls with each sure hit.
    """

    threshold: float
    """A report needs review if its doubt is above this."""
    weights: tuple[float, ...] = ()
    """For each class, 1 / its share, or 0 outside macro F1. Empty: doubt is 1 − confidence."""

    def doubt(self, answers: Answers) -> np.ndarray:
        if not self.weights:
            return 1 - answers.confidence
        # F1 is 2 hits / (said + true), and to first order a report moves it by −this / (2 true).
        chance, said = answers.probabilities, answers.said
        return (_USUAL_F1 * (said + chance) - 2 * said * chance) @ np.array(self.weights)

    def needed(self, answers: Answers) -> np.ndarray:
        return self.doubt(answers) > self.threshold
