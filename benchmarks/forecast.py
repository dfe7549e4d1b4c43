"""How often the forecast's range holds the true gain.

    python benchmarks/forecast.py RUN [RUN ...] [--sizes 100 200] [--samples 2] [--luck 0.025]

Each trial of a finished or unfinished run is replayed as campaigns. A campaign sees only a small
test sample, drawn with replacement from the trial's scored studies, and forecasts after each round.
The truth is the change in macro F1 on all the scored studies. Nothing is trained.

The pages withhold a forecast from a model that does not score above its controls. Here every
forecast counts.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.seeds import derive_rng
from bical.evaluation.forecast import COVERAGE, FEWEST_MODELS, FORECAST_METRIC, LUCK, forecast_gain
from bical.evaluation.intervals import patient_weights
from bical.evaluation.scores import Tally
from bical.experiment.scoring import read_tally, rescore
from bical.labelers.rules import RulesLabeler
from bical.store import RunFolder

PROTOCOL, CONVENTION, RESAMPLES = "words", "positive", 200


def macro_f1(tally: Tally, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    labels = {"references": tally.references.iloc[rows], "generated": tally.generated.iloc[rows]}
    seen = replace(tally, readable=tally.readable[rows], **labels)
    return seen.clinical(CONVENTION, weights)[FORECAST_METRIC]


def replay(
    tallies: dict[int, Tally], rng: np.random.Generator, options: argparse.Namespace
) -> Iterator[dict]:
    """Yield a row for each forecast whose outcome the trial shows. `tallies` are by labels."""
    truth = {labels: tally.scores(CONVENTION)[FORECAST_METRIC] for labels, tally in tallies.items()}
    for size in np.repeat(options.sizes, options.samples):
        rows = rng.integers(len(tallies[max(tallies)].text), size=size)
        weights, curve = patient_weights(range(size), rng, RESAMPLES), {}
        for labels, following in pairwise(truth):
            curve[labels] = macro_f1(tallies[labels], rows, weights)
            for horizon, target in (("next batch", following), ("doubling", 2 * labels)):
                if len(curve) >= FEWEST_MODELS and target in truth:
                    gain = forecast_gain(curve, target - labels, options.luck)
                    true = truth[target] - truth[labels]
                    yield {
                        "horizon": horizon,
                        "test": size,
                        "held": gain.low <= true <= gain.high,
                        "width": gain.high - gain.low,
                        "forecast": gain.expected,
                        "true": true,
                    }


def summarise(rows: pd.DataFrame) -> pd.Series:
    """Forecasts of one trial depend on each other, so the error of coverage is between trials."""
    return pd.Series(
        {
            "forecasts": len(rows),
            "held": rows["held"].mean(),
            "standard error": rows.groupby("trial")["held"].mean().sem(),
            **rows[["width", "forecast", "true"]].mean(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 200])
    parser.add_argument("--samples", type=int, default=2)
    parser.add_argument("--luck", type=float, default=LUCK)
    options, labeler, tables = parser.parse_args(), RulesLabeler(), []
    for run in map(RunFolder.open, options.runs):
        rescore(run, labeler, [PROTOCOL])
        trials: dict[str, dict[int, Tally]] = {}
        for trial, folder in run.finished_rounds():
            labels = len(pd.read_parquet(folder.labelled))
            trials.setdefault(str(trial), {})[labels] = read_tally(folder, labeler, PROTOCOL)
        for name, tallies in trials.items():
            rows = pd.DataFrame(replay(tallies, derive_rng(0, name), options))
            tables += [rows.assign(trial=len(tables))] if len(rows) else []
    rows = pd.concat(tables)
    print(f"{len(tables)} trials. The range claims {COVERAGE:.0%}.")
    for groups in (["horizon", "test"], "horizon"):
        print(f"\n{rows.groupby(groups).apply(summarise).round(3).to_string()}")


if __name__ == "__main__":
    main()
