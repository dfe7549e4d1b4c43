"""Grouped cross-validation of the report classifier, beside the rules and a linear model.

    python benchmarks/classifier.py DATA/labels/iu_human.csv WORK
    python benchmarks/classifier.py DATA/labels/iu_human.csv WORK --folds 0 --share 0.5 \
        --recipes small,radbert,chexbert

Each fold's logits are kept in WORK, so the same command resumes. Every recipe gets the same
encoder. Temperature and threshold come from a tenth of each fold's training texts.
"""

import argparse
import logging
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from bical.classifier import scores
from bical.classifier.building import identity
from bical.classifier.examples import Examples, Splits, assign_parts, read_examples, split_examples
from bical.classifier.model import new_classifier
from bical.classifier.scores import choose_review
from bical.classifier.settings import ClassifierSettings, ModelSettings, resolve_classifier
from bical.classifier.train import fine_tune
from bical.compute.cache import digest
from bical.compute.files import atomic
from bical.compute.seeds import derive_rng
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler

FOLDS = 3
RESAMPLES = 1000

log = logging.getLogger("bical")


def fold_splits(
    examples: Examples, fold: int, settings: ClassifierSettings, share: float
) -> Splits:
    held_out = assign_parts(examples, [1 / FOLDS] * FOLDS, settings.seed) == fold
    rest = split_examples(examples.take(~held_out), settings.table, settings.seed)
    train = (
        rest.train.take(assign_parts(rest.train, [share, 1 - share], settings.seed) == 0)
        if share < 1
        else rest.train
    )
    log.info("Fold %d: %d training texts", fold, len(train))
    return Splits(train, rest.validation, examples.take(held_out))


def fine_tuned(splits: Splits, settings: ClassifierSettings, work: Path) -> dict[str, np.ndarray]:
    saved = work / f"{digest(identity(splits, settings))}.npz"
    if not saved.exists():
        started = time.process_time()
        classifier = new_classifier(splits.train, settings)
        for epoch in fine_tune(classifier, splits.train, settings):
            log.info("%s", epoch)
        seconds = time.process_time() - started
        validation, test = (
            classifier.logits(classifier.tokenize(part.texts))
            for part in (splits.validation, splits.test)
        )
        with atomic(saved) as path:
            np.savez(path, validation=validation, test=test, seconds=seconds)
    kept, labels = np.load(saved), splits.train.labels
    temperature = scores.fit_temperature(kept["validation"], splits.validation.targets, labels)
    known, found = (
        scores.answer(kept[part], labels, temperature) for part in ("validation", "test")
    )
    reviews = {
        "expected-f1": choose_review(known, settings.defer, splits.train),
        "confidence": choose_review(known, settings.defer),
    }
    deferred = {name: review.needed(found) for name, review in reviews.items()}
    return vars(found) | deferred | {"seconds": kept["seconds"]}


def linear(splits: Splits) -> np.ndarray:
    words = TfidfVectorizer(ngram_range=(1, 3), min_df=2, sublinear_tf=True)
    train, test = words.fit_transform(splits.train.texts), words.transform(splits.test.texts)
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    return np.column_stack([model.fit(train, y).predict(test) for y in splits.train.targets.T])


def rules(examples: Examples) -> np.ndarray:
    found = label_reports(RulesLabeler(None), examples.texts)
    return (found[[label.name for label in examples.labels]] == 1).to_numpy(int)


def f1(said: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Of each finding's positives."""
    return 2 * (said & true).sum(axis=0) / np.maximum(said.sum(axis=0) + true.sum(axis=0), 1)


def interval(said: np.ndarray, other: np.ndarray, true: np.ndarray) -> str:
    """The difference in macro F1, with a 95% bootstrap interval over texts."""
    samples = derive_rng(0, "bootstrap").integers(len(true), size=(RESAMPLES, len(true)))
    gains = [(f1(said[rows], true[rows]) - f1(other[rows], true[rows])).mean() for rows in samples]
    low, high = np.quantile(gains, [0.025, 0.975])
    return f"{(f1(said, true) - f1(other, true)).mean():+.3f} ({low:+.3f} to {high:+.3f})"


def deferring(by: str, deferred: np.ndarray, said: np.ndarray, true: np.ndarray) -> str:
    errors, reviewed = (said != true).any(axis=1), np.where(deferred[:, None], true, said)
    return (
        f"  by {by}, {deferred.mean():.1%} deferred, with {(errors & deferred).sum()} of the "
        f"{errors.sum()} texts that have an error: macro F1 "
        f"{f1(said[~deferred], true[~deferred]).mean():.3f} on the rest, and "
        f"{f1(reviewed, true).mean():.3f} on all if the deferred are put right"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="Reports with columns of 1 and 0.")
    parser.add_argument("work", type=Path)
    parser.add_argument("--recipes", default="small")
    parser.add_argument("--folds", default=",".join(map(str, range(FOLDS))))
    parser.add_argument("--encoder", default=ModelSettings().encoder)
    parser.add_argument("--share", type=float, default=1, help="Of the training texts to use.")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)

    same = ["table.test=0", f"model.encoder={arguments.encoder}"]
    recipes = {name: resolve_classifier(name, None, same) for name in arguments.recipes.split(",")}
    first = next(iter(recipes.values()))
    examples = read_examples(arguments.table, first.table)
    folds = [
        fold_splits(examples, int(fold), first, arguments.share)
        for fold in arguments.folds.split(",")
    ]
    true = np.concatenate([splits.test.targets for splits in folds])
    said = {
        "linear": np.concatenate([linear(splits) for splits in folds]),
        "rules": np.concatenate([rules(splits.test) for splits in folds]),
    }
    notes = []
    for name, settings in recipes.items():
        each = [fine_tuned(splits, settings, arguments.work) for splits in folds]
        found = {key: np.concatenate([np.atleast_1d(one[key]) for one in each]) for key in each[0]}
        said[name] = found["classes"]
        answers = scores.Answers(*(found[field.name] for field in fields(scores.Answers)))
        notes += [
            f"\n{name}: {found['seconds'].mean():.0f} CPU seconds a fold",
            f"  less the rules: {interval(said[name], said['rules'], true)}",
            f"  expected calibration error: {scores.calibration_error(answers, true):.3f}",
            *(deferring(by, found[by], said[name], true) for by in ("expected-f1", "confidence")),
        ]
    names = [label.name for label in examples.labels]
    table = pd.DataFrame({name: f1(classes, true) for name, classes in said.items()}, names)
    table.loc["Macro F1"] = table.mean()
    table["positives"] = [*true.sum(axis=0), true.sum()]
    print(f"{len(true):,} distinct texts", table.round(3).to_string(), *notes, sep="\n")


if __name__ == "__main__":
    main()
