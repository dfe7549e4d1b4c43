"""The steps that generate reports for the pool or the scored split, and that score the latter."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bical.compute.cache import digest
from bical.compute.files import remove, write_parquet
from bical.compute.progress import track
from bical.data.studies import Studies
from bical.experiment.rounds import Round, run_labeler
from bical.experiment.scoring import added_metrics, score_round
from bical.experiment.splits import read_split
from bical.experiment.timing import timed
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION
from bical.store.tables import read_small

log = logging.getLogger(__name__)

SHARD = 1024

_LOGGED = {"bleu_4": "BLEU-4", "rouge_l": "ROUGE-L", "clinical_macro_f1": "clinical macro F1"}
_LOGGED_FOR_LABELS = {MEAN_AUC: "macro AUC", MEAN_PRECISION: "average precision"}

Generate = Callable[[Studies, int], pd.DataFrame]
"""Takes the studies of a shard, and its number."""


@timed("generate for the pool")
def generate_for_pool(round_: Round) -> pd.DataFrame:
    model, target = cache(round_.selecting_model), round_.folder.pool_generations
    return _for_pool(
        round_, round_.ids_to_generate_for(), target, lambda some, _: model().generate(some)
    )


@timed("generate with dropout")
def generate_with_dropout(round_: Round) -> pd.DataFrame:
    model: Any = cache(round_.selecting_model)
    count = round_.needs.dropout_passes

    def passes(studies: Studies, shard: int) -> pd.DataFrame:
        return model().generate_with_dropout(studies, count, round_.seed("dropout passes", shard))

    return _for_pool(round_, round_.candidates, round_.folder.dropout_passes, passes, count)


@timed("predict findings")
def predict_findings(round_: Round) -> pd.DataFrame:
    """Return each finding's probability for every study of the pool. No report is written."""
    model: Any = round_.selecting_model()
    table = model.finding_probabilities(round_.pool.studies).set_axis(round_.pool.rows.index)
    write_parquet(table.reset_index(), round_.folder.finding_probabilities)
    return table


@timed("generate for scoring")
def generate_for_scoring(round_: Round) -> pd.DataFrame:
    model, settings = round_.trained_model(), round_.settings
    studies = read_split(round_.run, settings, round_.trial.seed, settings.scoring.split).studies
    return _in_shards(studies, round_.folder.generations, lambda some, _: model.generate(some))


@timed("score")
def score(round_: Round) -> dict[str, float]:
    """Return the main metrics, under the run's first protocol."""
    settings = round_.settings
    protocols, added = settings.scoring.protocols, added_metrics(settings)
    metrics = score_round(round_.run, round_.folder, run_labeler(settings), protocols, added)
    shown = _LOGGED if "bleu_4" in metrics else _LOGGED_FOR_LABELS
    scores = (f"{title} {metrics[name]:.3f}" for name, title in shown.items() if name in metrics)
    log.info("%s: %s", round_, ", ".join(scores))
    return metrics


def shards_of(table: Path) -> Path:
    """Return the folder that holds the pieces of a table of generations until it is whole."""
    return table.with_name(f"{table.stem}-shards")


def _for_pool(
    round_: Round, ids: np.ndarray, target: Path, generate: Generate, passes: int = 0
) -> pd.DataFrame:
    """Generate for these studies of the pool, and write the table to `target`.

    A seed's strategies all select their second batch with one model, so they share its outputs.
    `generate` is then called only for the first of them, and should load its model only then.
    """
    first, studies = round_.run.round(round_.trial, 1), round_.pool.with_ids(ids)
    if not (round_.trial.shares_first_round and round_.previous == first):
        return _in_shards(studies, target, generate)
    # Strategies with neighbours also read what was generated for labelled studies.
    studies = studies if passes or round_.settings.candidates else round_.pool.studies
    shared = first.path / "shared" / f"{digest([study.id for study in studies], passes)}.parquet"
    with round_.run.lock_round(first):
        if not shared.exists():
            _in_shards(studies, shared, generate)
    table = read_small(shared)
    table = table[table["id"].isin(ids)].reset_index(drop=True)
    write_parquet(table, target)
    return table


def _in_shards(studies: Studies, target: Path, generate: Generate) -> pd.DataFrame:
    """Save the generations a shard at a time, so that an interruption loses at most one shard."""
    parts = []
    for number, start in enumerate(track(range(0, len(studies), SHARD), "Generating")):
        path, some = shards_of(target) / f"{number}.parquet", studies[start : start + SHARD]
        if path.exists():
            part = read_small(path)
        else:
            part, ids = generate(some, number), pd.Index([study.id for study in some])
            part.insert(0, "id", ids.repeat(len(part) // len(ids)))
            if start + SHARD < len(studies):  # The last shard is saved with the whole table.
                write_parquet(part, path)
        parts.append(part)
    table = pd.concat(parts, ignore_index=True)
    write_parquet(table, target)
    remove(shards_of(target))
    return table
