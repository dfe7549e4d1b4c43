"""A classifier's answers for a user's reports."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bical.classifier import scores
from bical.classifier.labels import CODES, Answers, Review, class_slices
from bical.classifier.model import Classifier

log = logging.getLogger(__name__)

_UNCALIBRATED_SHARE = 0.1
_TOKENIZED_TOGETHER = 4096


def answer_reports(classifier: Classifier, texts: Sequence[str]) -> tuple[Answers, list[str]]:
    """Return the answers, and how each report was shortened. A repeated text is read once."""
    places, distinct = pd.factorize(np.array(texts, object))
    logits, shortened = [classifier.logits([])], []
    for start in range(0, len(distinct), _TOKENIZED_TOGETHER):
        tokens = classifier.tokenize(distinct[start : start + _TOKENIZED_TOGETHER])
        logits.append(classifier.logits(tokens))
        shortened += [row.shortened for row in tokens]
    every = np.concatenate(logits)[places]
    answers = scores.answer(every, classifier.labels, classifier.temperature)
    return answers, [shortened[place] for place in places]


def predict(
    classifier: Classifier,
    texts: Sequence[str],
    threshold: float | None = None,
    probabilities: bool = False,
) -> pd.DataFrame:
    """Return a row a text: each label's answer and confidence, then whether it needs review."""
    answers, shortened = answer_reports(classifier, texts)
    columns = {}
    labels = classifier.labels
    for place, (label, at) in enumerate(zip(labels, class_slices(labels), strict=True)):
        said = pd.Series(np.array(label.classes)[answers.classes[:, place]], dtype="str")
        columns[label.name] = said.map(CODES).astype("Int8") if label.coded else said
        if len(labels) > 1:
            columns[f"{label.name} confidence"] = answers.confidences[:, place].round(6)
        if probabilities:
            for name, values in zip(label.classes, answers.probabilities[:, at].T, strict=True):
                columns[f"{label.name}: p({name})"] = values.round(6)

    review = classifier.review if threshold is None else Review(1 - threshold)
    if review is None:
        review = scores.choose_review(answers, _UNCALIBRATED_SHARE) if len(texts) else Review(1)
        log.warning(
            "This model's confidence is not calibrated, so the least confident tenth of these "
            "reports is marked for review. --threshold sets a confidence instead."
        )
    unread = np.array([not text.strip() for text in texts], bool)
    unread |= np.array(shortened, object) == "impression cut"
    whole = {
        "confidence": answers.confidence.round(6),
        "doubt": review.doubt(answers).round(6),
        "needs_review": review.needed(answers) | unread,
        "shortened": pd.Series(shortened, dtype="str"),
    }
    return pd.DataFrame(columns | whole)
