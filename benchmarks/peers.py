"""CPU seconds and mean AUC beside scikit-activeml, on the same features, first batch and budget.

    pip install scikit-activeml
    python benchmarks/peers.py MANIFEST NEW_FOLDER [--set data.columns.labels=findings]

Ours is the loop of a run with `novelty`: it reads cached features, picks, fits, writes reports and
scores them. Theirs starts from the same scaled features in memory, and has a logistic regression
for each finding. Its uncertainty sampling takes one label a study, so the findings' entropies are
added up. Its penalty is tuned beforehand on the rest of the pool's labels, which is not timed.
Each seed has its own split, as one test split has too few cases of the rarer findings.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import UncertaintySampling
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bical.config.resolve import read_request
from bical.config.settings import Settings
from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.encoders.settings import Encoding
from bical.evaluation.scores import read_probabilities
from bical.experiment.loop import run_trial
from bical.experiment.rounds import run_labeler
from bical.experiment.runs import start_run, trials_of
from bical.experiment.splits import read_split
from bical.generator.composed.tuning import Tuning
from bical.generator.composed.vectors import fit_vectors
from bical.generator.composed.views import FeatureReader
from bical.labelers import label_reports
from bical.store.tables import read_studies

BATCH, ROUNDS, SEEDS, FEWEST_POSITIVES = 200, 5, "0,1,2,3,4,5,6,7", 10
INVERSE_PENALTIES = (0.1, 0.3, 1, 3, 10)


def scaled_features(table: pd.DataFrame, settings: Settings) -> np.ndarray:
    """Return the vectors that `composed` reads. Our timed rounds read them again."""
    options, pool = settings.composed, table[table["split"] == "train"]
    encoding = Encoding(options.encoder, options.depths, options.pixels, options.grid)
    sample = Studies.from_table(pool.sample(1000, random_state=0))
    vectors, _ = fit_vectors(FeatureReader(encoding, settings.runtime), sample, Tuning())
    return vectors.of(Studies.from_table(table)).vectors


def fit(vectors: np.ndarray, labels: np.ndarray, c: float) -> list[SklearnClassifier]:
    return [
        SklearnClassifier(LogisticRegression(C=c), classes=[0, 1]).fit(vectors, column)
        for column in labels.T
    ]


def predict(models: list[SklearnClassifier], vectors: np.ndarray) -> np.ndarray:
    return np.column_stack([model.predict_proba(vectors)[:, 1] for model in models])


def mean_auc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    common = labels.sum(axis=0) >= FEWEST_POSITIVES
    return float(roc_auc_score(labels[:, common], probabilities[:, common]))


def tune(vectors: np.ndarray, labels: np.ndarray) -> float:
    known, rest = np.split(np.random.default_rng(0).permutation(len(labels)), [BATCH * ROUNDS])
    aucs = {
        c: mean_auc(labels[rest], predict(fit(vectors[known], labels[known], c), vectors[rest]))
        for c in INVERSE_PENALTIES
    }
    print("Validation AUC by C:", {c: round(auc, 4) for c, auc in aucs.items()}, flush=True)
    return max(aucs, key=aucs.__getitem__)


def their_trial(
    pool: np.ndarray, labels: np.ndarray, known: np.ndarray, test: np.ndarray, c: float
) -> np.ndarray:
    """Return the last round's probabilities for `test`. `known` marks the first batch."""
    strategy, known = UncertaintySampling("entropy", random_state=0), known.copy()
    for number in range(1, ROUNDS + 1):
        models = fit(pool[known], labels[known], c)
        probabilities = predict(models, test)
        if number < ROUNDS:
            left, blank = pool[~known], np.full((~known).sum(), np.nan)
            entropy = sum(
                strategy.query(left, blank, model, fit_clf=False, return_utilities=True)[1][0]
                for model in models
            )
            known[np.flatnonzero(~known)[np.argsort(-entropy)[:BATCH]]] = True
    return probabilities


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="a new one, as finished rounds take no time")
    parser.add_argument("--set", action="append", default=[], help="a setting, as for bical run")
    given = parser.parse_args()
    if given.folder.exists():
        parser.error(f"{given.folder} exists")
    chosen = ["strategies=novelty", f"seeds={SEEDS}", f"batch={BATCH}", f"rounds={ROUNDS}"]
    request = read_request("composed", None, [*chosen, "scoring.repeated_splits=true", *given.set])
    run, settings = start_run(given.data, request, given.folder)

    table = read_studies(run.studies)
    reports = pd.read_parquet(run.reports).set_index("id")["report"].loc[table.index]
    truth = label_reports(run_labeler(settings), reports).drop(columns=NO_FINDING, errors="ignore")
    labels, vectors, c, rows = (truth == 1).to_numpy(int), scaled_features(table, settings), 0.0, []

    for trial in trials_of(run, settings):
        in_pool = table.index.isin(read_split(run, settings, trial.seed, "train").rows.index)
        pool, test = vectors[in_pool], vectors[~in_pool]
        c = c or tune(pool, labels[in_pool])
        start = time.process_time()
        run_trial(run, trial, settings)
        seconds = time.process_time() - start
        outputs = pd.read_parquet(run.round(trial, ROUNDS).generations).set_index("id")
        ours = read_probabilities(outputs.loc[table.index[~in_pool]])[truth.columns].to_numpy()
        rows.append(("bical", trial.seed, seconds, mean_auc(labels[~in_pool], ours)))

        first = table.index[in_pool].isin(pd.read_parquet(run.round(trial, 1).labelled)["id"])
        start = time.process_time()
        theirs = their_trial(pool, labels[in_pool], first, test, c)
        seconds = time.process_time() - start
        rows.append(("scikit-activeml", trial.seed, seconds, mean_auc(labels[~in_pool], theirs)))
    results = pd.DataFrame(rows, columns=["tool", "seed", "cpu_seconds", "mean_auc"])
    print(results.round(3).to_string(index=False))
    print(results.drop(columns="seed").groupby("tool").mean().round(3))
    aucs = results.pivot(index="seed", columns="tool", values="mean_auc")
    gains = aucs["bical"] - aucs["scikit-activeml"]
    print(f"Our AUC less theirs: {gains.mean():+.3f}, and higher in {(gains > 0).sum()} splits")


if __name__ == "__main__":
    main()
