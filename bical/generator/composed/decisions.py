"""What the best-guess report says of each finding. Experiments score it, and no reader sees it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bical.data.findings import NO_FINDING
from bical.generator.composed.calibration import safe_risk, thresholds
from bical.generator.composed.settings import ComposedOptions

# A finding just short of its threshold is hedged, if it is also at least this probable.
_NEAR_THRESHOLD, _WORTH_A_HEDGE = 0.85, 0.2
_MARK_BELOW = 0.2
# A normal impression is firm only where at most this share of such studies had a finding.
_NORMAL_MISS_RATE = 0.05


class Verdict(NamedTuple):
    stated: tuple[str, ...]
    hedged: tuple[str, ...]
    firm: bool
    """Nothing is named, and misses were so rare among such studies that the report may say so."""
    marked: tuple[str, ...]
    """The stated findings that are so doubtful that the report marks them for checking."""


@dataclass(frozen=True)
class Decisions:
    """The thresholds have an item for each of `findings`."""

    findings: list[str]
    assessed: list[str]
    """Those with enough labels to be ruled out. Another is at most raised, marked for checking."""
    state_from: list[float]
    """The probability from which a finding is stated. It is above 1 for one that never is."""
    hedge_from: list[float]
    firm_up_to: float = -1.0
    """The most findings that may be expected of a study whose normal impression is firm."""

    def verdicts(self, probabilities: np.ndarray) -> list[Verdict]:
        stated = probabilities >= self.state_from
        hedged = (probabilities >= self.hedge_from) & ~stated
        normal = ~(stated | hedged).any(1)
        firm = normal & (_risks(self.findings, probabilities) <= self.firm_up_to)
        marked = stated & ((probabilities < _MARK_BELOW) | ~np.isin(self.findings, self.assessed))
        said, maybe, doubtful = (
            names_where(self.findings, one) for one in (stated, hedged, marked)
        )
        return list(map(Verdict, said, maybe, firm.tolist(), doubtful))

    def log_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """For each study, the mean log-probability that what is said of a finding is right."""
        right = np.where(probabilities >= self.state_from, probabilities, 1 - probabilities)
        abnormal = [name != NO_FINDING for name in self.findings]
        return np.asarray(np.log(right[:, abnormal].clip(1e-9)).mean(1))


def decide(
    labels: pd.DataFrame, held_out: np.ndarray, population: np.ndarray, options: ComposedOptions
) -> Decisions:
    """`held_out` has the probabilities of the labelled studies, and `population` of the pool's."""
    findings = list(labels.columns)
    abnormal = labels.columns != NO_FINDING
    seen = abnormal & (labels == 1).any().to_numpy()
    assessed = seen & (labels.isin([1, -1]).sum() >= options.min_positives).to_numpy()
    best = np.where(seen, thresholds(population, options.sensitivity, len(labels)), 2.0)
    hedge_from = np.minimum(best, np.maximum(_NEAR_THRESHOLD * best, _WORTH_A_HEDGE))

    normal = ~(held_out >= hedge_from).any(1)
    missed = (labels.loc[:, abnormal] == 1).any(axis="columns").to_numpy()[normal]
    return Decisions(
        findings,
        list(labels.columns[assessed]),
        best.tolist(),
        hedge_from.tolist(),
        safe_risk(_risks(findings, held_out)[normal], missed, _NORMAL_MISS_RATE),
    )


def names_where(names: Iterable[str], mask: ArrayLike) -> list[tuple[str, ...]]:
    """Return, for each row of an (N, names) mask, the names that it marks."""
    listed, cells = list(names), np.ascontiguousarray(mask, bool)
    rows = [row.tobytes() for row in cells]
    found = {row: tuple(compress(listed, row)) for row in set(rows)}  # Most rows are alike.
    return [found[row] for row in rows]


def _risks(findings: list[str], probabilities: np.ndarray) -> np.ndarray:
    """The number of findings that each study is expected to have."""
    return np.asarray(probabilities[:, [name != NO_FINDING for name in findings]].sum(1))
