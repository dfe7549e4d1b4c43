"""The metrics of a trained model on labelled studies, from a table of its predictions.

That table has a row a study: `id`, `patient` (a number), `weight`, `priority`, `doubted`, a column
`by: NAME` for each way to group the studies, and for each finding the columns `truth: NAME`,
`stated: NAME`, `suggested: NAME`, `denied: NAME` and, if the model gives one, `probability: NAME`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.evaluation.frozen_findings import Match
from bical.evaluation.intervals import ALPHA, Estimate, Sample
from bical.generator.drafts import Draft

ANY = "Any abnormality"
ALL = "all"
FEWEST_CASES = 10
"""With fewer patients who have a finding, nothing is concluded about it."""
WANTED_CASES = 30
"""This many give a sensitivity to within 19 points, at worst."""

COLUMNS = ["by", "group", "finding", "metric", "value", "low", "high", "positives"]


def tabulate(
    drafts: Sequence[Draft], truth: pd.DataFrame, matches: Sequence[Match]
) -> pd.DataFrame:
    """Return the columns that come from the drafts. `truth` has a row a draft, of booleans."""
    said = {
        "stated": [{one.finding for one in draft.stated} for draft in drafts],
        "suggested": [{*(one.finding for one in d.suggested), *d.hedged} for d in drafts],
    }
    probabilities = pd.DataFrame([draft.probabilities for draft in drafts])
    columns = {
        "priority": [draft.priority for draft in drafts],
        "doubted": [bool(draft.doubt) for draft in drafts],
        f"truth: {ANY}": ~truth[NO_FINDING].to_numpy(),
        **{f"{kind}: {ANY}": list(map(bool, named)) for kind, named in said.items()},
        f"denied: {ANY}": [draft.called_normal for draft in drafts],
    }
    if len(probabilities.columns):
        columns[f"probability: {ANY}"] = [draft.abnormality for draft in drafts]
    for match in matches:
        name, own = match.name, set(match.model)
        columns[f"truth: {name}"] = truth[list(match.data)].any(axis=1).to_numpy()
        columns |= {f"{kind}: {name}": [bool(own & one) for one in said[kind]] for kind in said}
        columns[f"denied: {name}"] = [d.called_normal or own <= set(d.denied) for d in drafts]
        if own <= set(probabilities):
            columns[f"probability: {name}"] = probabilities[list(own)].max(axis=1).to_numpy()
    return pd.DataFrame(columns)


def names_in(predictions: pd.DataFrame, kind: str = "truth") -> list[str]:
    """Return the findings of a table of predictions or, with the `kind` "by", its groupings."""
    return [name.partition(": ")[2] for name in predictions if name.startswith(f"{kind}: ")]


def sample_of(predictions: pd.DataFrame, alpha: float = ALPHA) -> Sample:
    patients = pd.factorize(predictions["patient"])[0]
    return Sample(patients, predictions["weight"].to_numpy(float), alpha)


@dataclass(frozen=True)
class Outcomes:
    """One finding's columns of a table of predictions."""

    truth: np.ndarray
    stated: np.ndarray
    flagged: np.ndarray
    """Stated or suggested, so that the reader is told of it."""
    denied: np.ndarray
    probability: np.ndarray | None

    @classmethod
    def of(cls, predictions: pd.DataFrame, finding: str) -> "Outcomes":
        kinds = ("truth", "stated", "suggested", "denied")
        truth, stated, suggested, denied = (
            predictions[f"{k}: {finding}"].to_numpy() for k in kinds
        )
        column = predictions.get(f"probability: {finding}")
        probability = None if column is None else column.to_numpy(float)
        return cls(truth, stated, stated | suggested, denied, probability)

    def means(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Give each metric that is a mean: what is averaged, and over which studies."""
        truth, flagged, every = self.truth, self.flagged, np.ones_like(self.truth)
        means = {
            "sensitivity": (flagged, truth),
            "specificity": (~flagged, ~truth),
            "ppv": (truth, flagged),
            "npv": (~truth, ~flagged),
            "prevalence": (truth, every),
            "stated_sensitivity": (self.stated, truth),
            "stated_ppv": (truth, self.stated),
            "denied_share": (self.denied, every),
            "cases_denied": (self.denied, truth),
            "correction_rate": (self.stated != truth, every),
        }
        if self.probability is not None:
            means["mean_probability"] = (self.probability, every)
            means["brier"] = ((self.probability - truth) ** 2, every)
        return means

    def estimate(self, metric: str, sample: Sample, rows: np.ndarray | bool = True) -> Estimate:
        """A metric that needs a probability is NaN for a model that gives none."""
        if mean := self.means().get(metric):
            return sample.mean(mean[0], mean[1] & rows)
        if self.probability is None:
            return Estimate()
        return sample.auc(self.probability, self.truth & rows, ~self.truth & rows)

    def has_enough(self, sample: Sample, rows: np.ndarray | bool = True) -> bool:
        sides = (self.truth & rows, ~self.truth & rows)
        return min(map(sample.count_patients, sides)) >= FEWEST_CASES


def measure(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each metric of each finding, over all studies and then in each group."""
    groups = [(ALL, ALL, predictions)]
    for by in names_in(predictions, "by"):
        groups += [(by, name, own) for name, own in predictions.groupby(f"by: {by}", observed=True)]
    rows = []
    for by, group, own in groups:
        sample = sample_of(own)
        for finding in names_in(own):
            outcomes = Outcomes.of(own, finding)
            for metric in ("auc", *outcomes.means()):
                estimate = outcomes.estimate(metric, sample)
                rows.append((by, group, finding, metric, *estimate, int(outcomes.truth.sum())))
    return pd.DataFrame(rows, columns=COLUMNS)


def compare_models(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Compare two models' predictions for the same studies, in pairs.

    `value`, `low` and `high` are of the first minus the second. `clear` says that the difference
    holds after allowing for all the rows.
    """
    pairs = {
        finding: (Outcomes.of(first, finding), Outcomes.of(second, finding))
        for finding in names_in(first)
        if finding in names_in(second)
        and first[f"truth: {finding}"].equals(second[f"truth: {finding}"])
    }
    metrics = ("auc", "sensitivity", "specificity", "cases_denied", "correction_rate")
    sample, strict = sample_of(first), sample_of(first, ALPHA / (len(pairs) * len(metrics)))

    def difference(one: Outcomes, other: Outcomes, metric: str, sample: Sample) -> Estimate:
        if metric != "auc":
            values, among = one.means()[metric]
            return sample.mean_difference(values, other.means()[metric][0], among)
        if one.probability is None or other.probability is None:
            return Estimate()
        return sample.auc_difference(one.probability, other.probability, one.truth, ~one.truth)

    rows = [
        (
            finding,
            metric,
            *(own.estimate(metric, sample).value for own in pair),
            *difference(*pair, metric, sample),
            pair[0].has_enough(sample) and difference(*pair, metric, strict).excludes_zero,
        )
        for finding, pair in pairs.items()
        for metric in metrics
    ]
    return pd.DataFrame(
        rows, columns=["finding", "metric", "first", "second", *COLUMNS[4:7], "clear"]
    )


def studies_needed(cases: float, studies: int) -> str:
    """Say how many studies like these would hold `WANTED_CASES` cases."""
    # With no case in n studies, the rate is below 3 / n, with 95% confidence.
    needed = math.ceil(WANTED_CASES * studies / (cases or 3))
    return f"{'about' if cases else 'over'} {float(f'{needed:.2g}'):,.0f}"
