"""CPU seconds and peak memory of one selection, for the strategies that do real work in it.

    python benchmarks/strategies.py [--studies 34463] [--labelled 1000] [--strategies a,b]

Every input is synthetic. Each strategy runs in a new process, on one thread. Peak memory is that
whole process's, with its libraries and inputs. Encoding images, predicting findings and generating
reports are not measured. Exits with 1 if a strategy is over the memory limit.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from bical.data.findings import FINDINGS
from bical.strategies import Query, Vectors, strategy_class
from bical.strategies.query import acquire

KINDS = "coreset,typiclust,maxherding,idds,bleuvar,findings,novelty"
LIMIT_GB = 1.5
CLUSTERS, FACTORS = 100, 32
SENTENCES, WORDS = 300, 500


def draw_embeddings(studies: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Overlapping clusters of very unequal size, around one direction that all share."""
    shares = 1 / np.arange(1, CLUSTERS + 1)
    clusters = rng.choice(CLUSTERS, studies, p=shares / shares.sum())
    factors = rng.normal(size=(CLUSTERS, FACTORS))[clusters] + rng.normal(size=(studies, FACTORS))
    loadings = rng.normal(size=(FACTORS, dimensions)) / FACTORS**0.5
    embeddings = factors.astype(np.float32) @ loadings.astype(np.float32)
    embeddings += 0.5 * rng.standard_normal(embeddings.shape, np.float32)
    embeddings += 2 * rng.standard_normal(dimensions, np.float32)
    return embeddings


def draw_passes(ids: np.ndarray, passes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Reports of 6 sentences and 48 tokens. A pass swaps a third of them, so few passes repeat."""
    sentences = [
        " ".join(f"word{number}" for number in row) + "."
        for row in rng.integers(WORDS, size=(SENTENCES, 7))
    ]
    usual = rng.integers(SENTENCES, size=(len(ids), 1, 6))
    other = rng.integers(SENTENCES, size=(len(ids), passes, 6))
    reports = np.where(rng.random(other.shape) < 1 / 3, other, usual).reshape(-1, 6)
    columns = {
        "generated": [" ".join(sentences[number] for number in row) for row in reports],
        "log_probability": -rng.random(len(reports)),
        "pass": np.tile(np.arange(passes), len(ids)),
    }
    return pd.DataFrame(columns, np.repeat(ids, passes))


def measure(kind: str, arguments: argparse.Namespace) -> dict[str, object]:
    strategy, rng, inputs = strategy_class(kind)(), np.random.default_rng(0), {}
    ids = np.array([f"{number:07d}" for number in range(arguments.studies)], object)
    labelled, candidates = np.split(ids, [arguments.labelled])
    if strategy.needs.image_embeddings:
        inputs["image_embeddings"] = Vectors.of(
            ids, draw_embeddings(len(ids), arguments.dimensions, rng)
        )
    if passes := strategy.needs.dropout_passes:
        inputs["dropout_passes"] = draw_passes(candidates, passes, rng)
    if strategy.needs.finding_probabilities:
        chances = pd.DataFrame(rng.beta(0.5, 10, (len(ids), len(FINDINGS))), ids, FINDINGS)
        known = chances.loc[labelled]
        inputs["finding_probabilities"] = chances
        inputs["labelled_findings"] = (rng.random(known.shape) < known).astype(float)
    query = Query(candidates, labelled, min(arguments.batch, len(candidates)), rng, **inputs)

    start = time.process_time()
    picks = acquire(strategy, query)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "strategy": kind,
        "cpu_seconds": round(seconds, 1),
        "peak_gb": round(peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024), 2),
        "ties": int(picks["tie"].sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=34_463, help="the pool, labelled or not")
    parser.add_argument("--labelled", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=100)
    parser.add_argument("--dimensions", type=int, default=768)
    parser.add_argument("--strategies", default=KINDS, help=f"any of {KINDS}")
    arguments = parser.parse_args()
    kinds = arguments.strategies.split(",")
    if not set(kinds) <= set(KINDS.split(",")):
        parser.error(f"--strategies takes any of {KINDS}")
    if not 0 <= arguments.labelled < arguments.studies:
        parser.error("--labelled must be less than --studies")

    os.environ["OMP_NUM_THREADS"] = "1"
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        results = pd.DataFrame(pool.map(measure, kinds, [arguments] * len(kinds)))
    print(results.to_string(index=False))
    if over := list(results.loc[results["peak_gb"] > LIMIT_GB, "strategy"]):
        sys.exit(f"Over {LIMIT_GB} GB: {', '.join(over)}")


if __name__ == "__main__":
    main()
