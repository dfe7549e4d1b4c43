"""Calibrating a trained classifier, and scoring it on texts that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bical.classifier import scores
from bical.classifier.examples import Examples
from bical.classifier.model import Classifier


@dataclass(frozen=True)
class Evaluation:
    examples: Examples
    answers: scores.Answers
    deferred: np.ndarray

    def macro_f1(self, which: np.ndarray | slice = slice(None)) -> float:
        classes, targets = self.answers.classes[which], self.examples.targets[which]
        return scores.macro_f1(classes, targets, self.examples.labels)

    def class_scores(self) -> pd.DataFrame:
        examples = self.examples
        return scores.class_scores(self.answers.classes, examples.targets, examples.labels)

    def summary(self) -> dict[str, float]:
        return {
            "texts": len(self.examples),
            "macro_f1": self.macro_f1(),
            "deferred": float(self.deferred.mean()),
            "macro_f1_kept": self.macro_f1(~self.deferred),
            "calibration_error": scores.calibration_error(self.answers, self.examples.targets),
        }


def calibrate(classifier: Classifier, validation: Examples, defer: float) -> Classifier:
    """With a temperature, and the threshold that defers the share `defer` of `validation`."""
    logits = classifier.logits(classifier.tokenize(validation.texts))
    temperature = scores.fit_temperature(logits, validation.targets, classifier.labels)
    confidence = scores.answer(logits, classifier.labels, temperature).confidence
    threshold = scores.review_threshold(confidence, defer)
    return replace(classifier, temperature=temperature, threshold=threshold)


def evaluate(classifier: Classifier, examples: Examples) -> Evaluation:
    logits = classifier.logits(classifier.tokenize(examples.texts))
    answers = scores.answer(logits, classifier.labels, classifier.temperature)
    return Evaluation(examples, answers, answers.confidence < (classifier.threshold or 0))
