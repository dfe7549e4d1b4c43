"""The findings model: ridge regression on frozen features, calibrated on held-out scores.

A model that drafts adds the scores of a network over the patches. Findings share what they learn in
four ways, of which the first three matter most when labels are few:

- A study's target is raised if its report reads like those that have the finding.
- Each target is mixed with how abnormal the study is overall.
- An image that is far from the average one scores higher for every finding.
- A finding's score draws on the others' scores, as far as its held-out errors follow them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.generator.composed.calibration import (
    class_weights,
    fit_logistic,
    sigmoid,
    stratum_weights,
)
from bical.generator.composed.terms import similarities, term_counts
from bical.generator.composed.tuning import Tuning
from bical.generator.composed.vectors import Rows, Scaler, Vectors
from bical.generator.ridge import RidgeFit, blocks_of, ridge, ridge_in_blocks

_REPORT_BUCKETS = 8192
_PATCH_SHARES, _USUAL_PATCH_SHARE = np.linspace(0, 0.7, 8), 0.6
_FEWEST_PATIENTS = 10


@dataclass(frozen=True)
class FindingsModel:
    """A study's log-odds are a weighted sum of its vector, its distance and its patch scores."""

    scaler: Scaler
    weights: np.ndarray
    """(features, findings)."""
    distance_weights: np.ndarray
    intercepts: np.ndarray
    patch_weights: np.ndarray | None = None
    """(findings, findings), for the patch scores less the `patch_means`."""
    patch_means: np.ndarray | None = None

    def probabilities(self, rows: Rows, patch_scores: np.ndarray | None = None) -> np.ndarray:
        """(N, findings). A study whose patch scores are NaN counts as average in them."""
        logits = (rows.vectors @ self._used_weights).astype(float) + self.intercepts
        logits += rows.distances[:, None] * self.distance_weights
        if patch_scores is not None:
            centred = patch_scores - self.patch_means
            logits += np.where(np.isnan(patch_scores), 0, centred) @ self.patch_weights
        return sigmoid(logits)

    @cached_property
    def _used_weights(self) -> np.ndarray:
        return np.asarray(self.weights[self.scaler.used])

    def with_dropout(self, rng: np.random.Generator) -> "FindingsModel":
        """The model with half of its features left out, and the rest counted twice."""
        kept = rng.integers(0, 2, (len(self.weights), 1)).astype(np.float32)
        return replace(self, weights=2 * kept * self.weights)

    def rescaled(self, scale: np.ndarray, shift: np.ndarray) -> "FindingsModel":
        """The model whose log-odds are `scale` times this one's, plus `shift`."""
        return replace(
            self,
            weights=(self.weights * scale).astype(np.float32),
            distance_weights=self.distance_weights * scale,
            intercepts=self.intercepts * scale + shift,
            patch_weights=None if self.patch_weights is None else self.patch_weights * scale,
        )


class TrainingSet(NamedTuple):
    studies: Studies
    """The labelled studies, and then the rest of the pool's sample."""
    labels: pd.DataFrame
    reports: Sequence[str]
    pool: np.ndarray
    """The rows of `studies` that are a random sample of the pool."""
    groups: np.ndarray
    """A number for each labelled study. Those with the same number are held out together."""

    @classmethod
    def of(
        cls,
        labelled: Studies,
        labels: pd.DataFrame,
        reports: Sequence[str],
        pool: Studies,
        tuning: Tuning,
    ) -> "TrainingSet":
        known = set(labelled)
        studies = Studies((*labelled, *(study for study in pool if study not in known)))
        row_of = {study: row for row, study in enumerate(studies)}
        patients = [study.patient.casefold() or row for row, study in enumerate(labelled)]
        groups = pd.factorize(pd.Series(patients, dtype=object))[0]
        if not tuning.by_patient or groups.max() + 1 < _FEWEST_PATIENTS:
            groups = np.arange(len(labelled))
        return cls(studies, labels, reports, np.array([row_of[study] for study in pool]), groups)

    @property
    def values(self) -> np.ndarray:
        """The labels as numbers. An uncertain one counts as a half."""
        return np.asarray((self.labels == 1).to_numpy() + 0.5 * (self.labels == -1).to_numpy())


class Fit(NamedTuple):
    model: FindingsModel
    held_out: np.ndarray
    """(labelled, findings): probabilities that leave the labels of each study's patient out."""
    population: np.ndarray
    """(pool, findings): the same for the labelled studies of the pool, and the rest's own."""


def fit_findings(
    vectors: Vectors,
    data: TrainingSet,
    tuning: Tuning,
    patch_scores: np.ndarray | None = None,
    abnormal_share: float | None = None,
) -> Fit:
    """Fit the ridge regression, add any patch scores to it, and calibrate the sum.

    `patch_scores` has a row for each of `data.studies`, which is NaN if the study has none. Those
    of labelled studies are held out. The column for No Finding scores the opposite: whether any
    patch is abnormal.
    """
    count, present = len(data.labels), (data.labels == 1).to_numpy()
    # Every sign of abnormality speaks against No Finding.
    signs = np.where(data.labels.columns == NO_FINDING, -1.0, 1.0)
    rarity, scarcity = signs / np.sqrt(present.sum(0) + 5), min(100 / count, 1)
    blocks = blocks_of(data.groups, tuning.block)

    values, targets = data.values, np.zeros(present.shape)
    for rows in blocks:
        targets[rows] = _soft_labels(values[rows], [data.reports[n] for n in rows], tuning)
    overall = _standard(targets[:, signs > 0].sum(1))
    overall -= 0.5 * _standard(targets[:, signs < 0].sum(1))
    mixing = tuning.overall * np.sqrt(50 * scarcity) * rarity
    targets = _standard(targets) + mixing * _standard(overall)[:, None]
    others = vectors.of(data.studies[count:], "unlabelled")
    fitted, distances, skew = _fit_ridge(vectors, data, others, blocks, targets, tuning)

    # From here on, each step is a linear map, which is applied to the scores and to the weights.
    per_score = 1 / (fitted.held_out.std(0) + 1e-6)
    per_distance = tuning.distance * np.sqrt(10) * scarcity * rarity / (distances.std() + 1e-2)
    scores = fitted.held_out * per_score + distances[:, None] * per_distance
    patch_means = per_patch = None
    if patch_scores is not None:
        patch_means = np.nanmean(patch_scores[:count], 0)
        centred = np.nan_to_num(patch_scores[:count] - patch_means)
        per_patch = (
            signs * _patch_weight(scores, signs * centred, present) / (centred.std(0) + 1e-6)
        )
        scores += centred * per_patch
    mix, scores = _borrow(scores, present, data.groups, tuning.borrowing)
    weights = np.zeros((len(vectors.scaler.used), len(signs)), np.float32)
    weights[vectors.scaler.used] = fitted.weights * per_score @ mix
    model = FindingsModel(
        vectors.scaler,
        weights,
        per_distance @ mix,
        fitted.intercepts * per_score @ mix,
        None if per_patch is None else per_patch[:, None] * mix,
        patch_means,
    )

    if abnormal_share is None:
        importance = stratum_weights(skew[:count], skew[data.pool])
    else:
        importance = class_weights(present[:, signs > 0].any(1), abnormal_share)
    centre, spread = scores.mean(0), scores.std(0) + 1e-2
    slopes, intercepts = fit_logistic((scores - centre) / spread, present, importance)
    scale, shift = slopes / spread, intercepts - slopes / spread * centre
    model, held_out = model.rescaled(scale, shift), sigmoid(scores * scale + shift)
    rest = model.probabilities(others, None if patch_scores is None else patch_scores[count:])
    return Fit(model, held_out, np.concatenate([held_out, rest])[data.pool])


def _fit_ridge(
    vectors: Vectors,
    data: TrainingSet,
    others: Rows,
    blocks: list[np.ndarray],
    targets: np.ndarray,
    tuning: Tuning,
) -> tuple[RidgeFit, np.ndarray, np.ndarray]:
    """Return the fit, the labelled studies' distances, and each study's likeness to the labelled.

    The likeness is its place on the line from the pool's mean to the labelled studies' mean. The
    last two are worked out here, so that no block is read again for them.
    """
    count = len(targets)
    distances, places = np.zeros(count, np.float32), np.zeros(len(data.studies), np.float32)
    shares = -np.bincount(data.pool, minlength=len(places)).astype(np.float32) / len(data.pool)
    shares[blocks[0]] += 1 / len(blocks[0])  # One block is sample enough of the labelled studies.

    @lru_cache(maxsize=1)
    def read(rows: tuple[int, ...]) -> Rows:
        return vectors.of(data.studies[rows], "labelled")

    counted = np.flatnonzero(shares[:count]) if len(blocks) > 1 else blocks[0]
    line = shares[counted] @ read(tuple(counted)).vectors + shares[count:] @ others.vectors

    def place(rows: np.ndarray | slice, own: np.ndarray) -> None:
        # Leave each study out of both means, or labelled studies would score too high.
        places[rows] = own @ line - shares[rows] * np.vecdot(own, own)

    def products_of(rows: np.ndarray) -> np.ndarray:
        block = read(tuple(rows))
        distances[rows] = block.distances
        place(rows, block.vectors)
        if not tuning.scaled_on_pool:  # No other fit will have the same vectors.
            return np.asarray(block.vectors @ block.vectors.T)
        return vectors.products(data.studies[rows], block.vectors)

    place(slice(count, None), others.vectors)
    penalty = max(tuning.penalty_per_root * np.sqrt(len(blocks[0])), tuning.least_penalty)
    fitted = ridge_in_blocks(
        lambda rows: read(tuple(rows)).vectors, products_of, blocks, targets, penalty, data.groups
    )
    return fitted, distances, places


def _patch_weight(scores: np.ndarray, patch_scores: np.ndarray, present: np.ndarray) -> float:
    """Return how much the patch scores should count, where the ridge's `scores` count 1."""
    scores, patch_scores = _standard(scores), _standard(patch_scores)
    cases, others = present.sum(0), (~present).sum(0)

    def weighted_auc(share: float) -> float:
        ranks = pd.DataFrame((1 - share) * scores + share * patch_scores)
        wins = (ranks.rank().to_numpy() * present).sum(0) - cases * (cases + 1) / 2
        # A finding with few cases has a noisy AUC, so it counts for less.
        return float((wins / (cases + 20) / (others + 20)).sum())

    # The best share is a noisy guess, and too low: a held-out score is that of one network, where
    # a new study gets the mean of all. So it is drawn towards a fixed one.
    share = 0.6 * max(_PATCH_SHARES, key=weighted_auc) + 0.4 * _USUAL_PATCH_SHARE
    return float(share / (1 - share))


def _borrow(
    scores: np.ndarray, present: np.ndarray, groups: np.ndarray, freedom: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix that mixes the findings' scores, and the mixed scores, again held out.

    It is a ridge regression, on all the scores, of what a finding's own score leaves unexplained.
    """
    means, spreads, labels = scores.mean(0), scores.std(0) + 1e-6, _standard(present)
    standard = (scores - means) / spreads
    own = (standard * labels).mean(0).clip(0.05)
    errors, identity = labels - standard * own, np.eye(len(own))
    inverse = freedom * np.linalg.inv(freedom * standard.T @ standard + identity)
    borrowed = inverse @ standard.T @ errors
    # Take out what each study's patient added to the fit, to first order.
    held_out, leverage = standard @ borrowed, standard @ inverse
    for column in range(len(own)):
        sums = np.zeros((groups.max() + 1, len(own)))
        np.add.at(sums, groups, standard * errors[:, [column]])
        held_out[:, column] -= np.einsum("nf,nf->n", leverage, sums[groups])
    mix = identity + borrowed / spreads[:, None] * spreads / own
    return mix, means @ mix + (standard + held_out / own) * spreads


def _soft_labels(values: np.ndarray, reports: Sequence[str], tuning: Tuning) -> np.ndarray:
    """Return each label, plus what the other reports' words predict of it."""
    centred = values - values.mean(0)
    alike = similarities(term_counts(reports, _REPORT_BUCKETS, pairs=True))
    if not alike.any():  # The labels came without reports.
        return np.asarray(centred)
    return np.asarray(centred + tuning.report_text * ridge(alike, centred, 1.0)[1])


def _standard(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean(0)) / (values.std(0) + 1e-9))
