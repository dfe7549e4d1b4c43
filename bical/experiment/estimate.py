"""What a run would do, download and store, worked out without running it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bical.compute.cache import cache_folder
from bical.compute.models import model_size
from bical.config.generators import plan_generator
from bical.config.settings import Settings
from bical.config.strategies import NamedStrategy, named_strategies
from bical.experiment import preflight
from bical.experiment.encoders import OWN_ENCODER
from bical.store import FULL_TUNE

# Typical sizes, since the models may not have been downloaded yet.
_VECTOR_BYTES = 768 * 4
_REPORT_BYTES = 150


@dataclass(frozen=True)
class Estimate:
    trials: pd.DataFrame
    """A row for each trial, in the order that `--trial` counts them."""
    downloads: dict[str, int | None]
    """Bytes still to fetch, by model. None where the hub did not say."""
    run_bytes: int
    cache_bytes: int


def estimate(settings: Settings, pool: int, scored: int) -> Estimate:
    """Refuses a run with a model that cannot be loaded."""
    preflight.check_loadable(settings)
    rows = [
        {"strategy": named.name, "seed": seed, **_work(named, settings, pool, scored)}
        for named in named_strategies(settings)
        for seed in settings.seeds
    ]
    trials = pd.DataFrame(rows).rename_axis("trial").reset_index()
    sizes = {name: model_size(name) for name in preflight.pretrained_models(settings)}

    model, cached = plan_generator(settings).disk_bytes(settings.runtime)
    # A trial keeps its last model, a seed its first, and the round in hand has one more.
    kept = trials["rounds"].sum() if settings.keep_models else len(trials) + len(settings.seeds) + 1
    vectors = len(preflight.image_encoders(settings)) * pool * _VECTOR_BYTES
    return Estimate(
        trials,
        {name: missing for name, (_, missing) in sizes.items() if missing != 0},
        int(kept * model + vectors + trials["reports generated"].sum() * _REPORT_BYTES),
        vectors + (pool + scored) * cached,
    )


def free_bytes(path: Path | None = None) -> int:
    """The free space on the disk that holds `path`, or else on the cache's disk."""
    path = (path or cache_folder()).absolute()
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def _work(named: NamedStrategy, settings: Settings, pool: int, scored: int) -> dict[str, object]:
    """The shared first round is counted in every trial."""
    needs, training = named.needs, settings.training
    if named.kind == FULL_TUNE:
        labelled, epochs = [pool], named.parameters.epochs or training.epochs
    else:
        labelled = [min(n * settings.batch, pool) for n in range(1, settings.rounds + 1)]
        epochs = training.epochs
    generated = scored * len(labelled)
    for before in [0, *labelled][int(settings.first_batch == "random") : -1]:
        candidates = min(settings.candidates or pool, pool - before)
        with_neighbours = min(pool, candidates * (1 + 2 * needs.neighbours))
        generated += needs.generating * with_neighbours + needs.dropout_passes * candidates
    encoder = settings.image_encoder(needs)
    steps = {
        "embed images": needs.image_encoding and encoder == OWN_ENCODER,
        "generate": needs.generating,
        "embed texts": needs.text_embeddings,
        "dropout passes": needs.dropout_passes,
        "predict findings": needs.finding_probabilities,
    }
    updates = sum(epochs * -(-count // training.batch) for count in labelled)
    trains_a_network = "training" in plan_generator(settings).sections
    return {
        "rounds": len(labelled),
        **({"optimiser steps": updates} if trains_a_network else {"labels": labelled[-1]}),
        "reports generated": generated,
        "each round": ", ".join(
            [*(s for s, used in steps.items() if used), "select, train, score"]
        ),
    }
