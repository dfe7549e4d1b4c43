"""How often `bical evaluate`'s intervals and bounds hold, on synthetic patients.

python benchmarks/evaluation_coverage.py [REPEATS]
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from bical.evaluation.frozen import ANY, Outcomes, compare_models, sample_of
from bical.evaluation.monitor import find_shifts
from bical.evaluation.subgroups import find_gaps
from bical.evaluation.worklist import set_aside

METRICS = ("auc", "sensitivity", "specificity", "ppv", "npv", "prevalence")


@dataclass(frozen=True)
class World:
    patients: int = 400
    prevalence: float = 0.35
    more_studies: float = 0
    """A patient's mean number of further studies, which are much like the first."""
    enriched: bool = False
    separation: float = 1.5

    def draw(self, rng: np.random.Generator, patients: int = 0) -> pd.DataFrame:
        """Return a table of predictions."""
        count = (patients or self.patients) * (4 if self.enriched else 1)
        patient = np.repeat(np.arange(count), rng.geometric(1 / (1 + self.more_studies), count))

        def noise() -> np.ndarray:
            own = rng.normal(size=len(patient))
            return 0.8**0.5 * rng.normal(size=count)[patient] + 0.2**0.5 * own

        truth = noise() < ndtri(self.prevalence)
        score = self.separation * truth + noise()
        columns = {"truth": truth, "probability": expit(score - 2), "stated": score > 2}
        columns |= {"suggested": score > 1, "denied": score < -0.5}
        table = pd.DataFrame({f"{kind}: {ANY}": values for kind, values in columns.items()})
        table = table.assign(patient=patient, priority=expit(score - 2), doubted=False, weight=1.0)
        if not self.enriched:
            return table
        highest = pd.Series(score).groupby(patient).max().to_numpy()
        chance = np.select([highest > 1.8, highest > 0.8], [1, 0.4], 0.125)
        return table.assign(weight=1 / chance[patient])[(rng.random(count) < chance)[patient]]


WORLDS = {
    "plain": World(),
    "repeated patients": World(more_studies=2),
    "rare": World(prevalence=0.015),
    "rare and easy": World(prevalence=0.015, separation=3),
    "enriched": World(enriched=True),
    "all three": World(prevalence=0.015, more_studies=2, enriched=True),
}


def coverage(world: World, repeats: int, seed: int = 0) -> dict[str, float]:
    """Return the share of samples in which each interval holds the population's value."""
    rng = np.random.default_rng(seed)
    everyone = World(**vars(world) | {"enriched": False}).draw(rng, 200_000)
    population, whole = Outcomes.of(everyone, ANY), sample_of(everyone)
    true = {metric: population.estimate(metric, whole).value for metric in METRICS}
    abnormal = np.sort(everyone["priority"][population.truth])
    held = []
    for _ in range(repeats):
        table = world.draw(rng)
        outcomes, sample = Outcomes.of(table, ANY), sample_of(table)
        found = {metric: outcomes.estimate(metric, sample) for metric in METRICS}
        row = {m: own.low <= true[m] <= own.high for m, own in found.items() if own.value >= 0}
        missed = np.searchsorted(abnormal, set_aside(table, 0.05).threshold) / len(abnormal)
        held.append(row | {"set aside": missed <= 0.05})
    return pd.DataFrame(held, dtype=float).mean().to_dict()


def false_alarms(world: World, repeats: int, seed: int = 0) -> dict[str, float]:
    """Return how often a shift, a gap or a better model is claimed where there is none."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(repeats):
        table = world.draw(rng)
        groups = rng.choice(list("abc"), table["patient"].max() + 1)[table["patient"]]
        column = f"probability: {ANY}"
        one, other = (
            table.assign(**{column: table[column] * rng.uniform(0.5, 1, len(table))}) for _ in "ab"
        )
        rows.append(
            {
                "monitor": bool(find_shifts(table, world.draw(rng))),
                "gap": find_gaps(table.assign(**{"by: group": groups}))["real"].any(),
                "better model": compare_models(one, other)["clear"].any(),
            }
        )
    return pd.DataFrame(rows).mean().to_dict()


if __name__ == "__main__":
    times = int(sys.argv[1]) if sys.argv[1:] else 1000
    for measure, number in ((coverage, times), (false_alarms, times // 5)):
        results = {name: measure(world, number) for name, world in WORLDS.items()}
        table = pd.DataFrame(results).T.round(3).to_string()
        print(f"{measure.__name__}, {number} samples\n{table}\n")
