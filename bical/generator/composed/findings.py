"""The findings model: ridge regression on frozen features, calibrated on held-out scores.

With a few positives of each finding, a closed form does better than training. It also gives each
labelled study the score of a model that never saw it, at no further cost.

Findings share what they learn in three ways, which matter most when labels are few:

- A study's target is raised if its report reads like those that have the finding.
- Each target is mixed with how abnormal the study is overall.
- An image that is far from the average one scores higher for every finding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from bical.data.findings import NO_FINDING
from bical.generator.composed.calibration import (
    class_weights,
    fit_logistic,
    sigmoid,
    stratum_weights,
)
from bical.generator.composed.terms import inverse_frequencies, term_counts, tf_idf
from bical.generator.composed.views import FRONTAL, LATERAL, StudyFeatures
from bical.generator.ridge import blocks_of, ridge, ridge_in_blocks

_INDICATION_BUCKETS, _REPORT_BUCKETS = 4096, 8192


@dataclass(frozen=True)
class Tuning:
    """Chosen by cross-validation in benchmarks/findings_model.py."""

    penalty: float = 1.25
    lateral: float = 0.3
    """The weight of the lateral view in the kernel, where the frontal view has 1."""
    indication: float = 0.25
    report_text: float = 3.0
    """The weight in a target of what the report's words predict, where its label has 1."""
    overall: float = 0.3
    """The weight in a target of the overall abnormality, at 100 labels. It fades with more."""
    distance: float = 0.4
    """The weight in a score of the distance from the average image, at 100 labels."""


@dataclass(frozen=True)
class Scaler:
    """Turns a study's features into one vector, in which whatever is missing counts as average."""

    mean: np.ndarray
    """(2, grid, grid, width), as is `spread`. A view that was never seen has infinite spread."""
    spread: np.ndarray
    word_weights: np.ndarray
    word_mean: np.ndarray
    gains: np.ndarray
    """What the frontal view, the lateral view and the indication are multiplied by."""

    @classmethod
    def fit(cls, studies: StudyFeatures, tuning: Tuning) -> "Scaler":
        mean = np.zeros(studies.images.shape[1:], np.float32)
        spread = np.full_like(mean, np.inf)
        for view in (FRONTAL, LATERAL):
            images = torch.from_numpy(studies.images[studies.present[:, view], view]).float()
            if len(images) > 1:
                mean[view] = images.mean(0)
                own = (images - torch.from_numpy(mean[view])).square_().mean(0).sqrt()
                # The floor keeps a feature that happened not to vary from swamping the others.
                spread[view] = own + 0.05 * own.mean() + 1e-6
        counts = term_counts(studies.indications, _INDICATION_BUCKETS)
        weights = inverse_frequencies(counts)
        words = tf_idf(counts, weights)
        word_mean = words.sum(0) / words.any(1).sum().clamp(min=1)
        gains = np.sqrt([1, tuning.lateral, tuning.indication], dtype=np.float32)
        return cls(mean, spread, weights.numpy(), word_mean.numpy(), gains)

    def standardise(self, images: np.ndarray, view: int) -> torch.Tensor:
        """(N, grid, grid, width) to (N, features), with a mean square of about 1."""
        mean, spread = torch.from_numpy(self.mean[view]), torch.from_numpy(self.spread[view])
        copy = torch.from_numpy(images).to(torch.float32, copy=True)
        return copy.sub_(mean).div_(spread).flatten(1)

    def distances(self, images: np.ndarray) -> np.ndarray:
        """How far each of (N, grid, grid, width) is from the average frontal image. Usually 1."""
        return self.standardise(images, FRONTAL).square_().mean(1).sqrt().numpy()

    def __call__(self, studies: StudyFeatures) -> tuple[torch.Tensor, np.ndarray]:
        """(N, features), and the log of each frontal image's distance from the average one."""
        parts, distances = [], []
        for view in (FRONTAL, LATERAL):
            images = self.standardise(studies.images[:, view], view)
            lengths = images.norm(dim=1).clamp(min=1e-6)
            used = torch.from_numpy(studies.present[:, view]) & (lengths > 1e-6)
            parts.append(images.mul_((used * float(self.gains[view]) / lengths)[:, None]))
            distances.append((lengths / images.shape[1] ** 0.5).log() * used)
        counts = term_counts(studies.indications, _INDICATION_BUCKETS)
        words = tf_idf(counts, torch.from_numpy(self.word_weights))
        words = (words - torch.from_numpy(self.word_mean)) * words.any(1, keepdim=True)
        vectors = torch.cat([*parts, words * float(self.gains[-1])], 1)
        return vectors, distances[FRONTAL].numpy()


@dataclass(frozen=True)
class FindingsModel:
    """A study's log-odds are `vector @ weights + distance * distance_weights + intercepts`."""

    scaler: Scaler
    weights: np.ndarray
    """(features, findings)."""
    distance_weights: np.ndarray
    intercepts: np.ndarray

    def probabilities(self, studies: StudyFeatures) -> np.ndarray:
        """(N, findings)."""
        return self.from_vectors(*self.scaler(studies))

    def from_vectors(self, vectors: torch.Tensor, distances: np.ndarray) -> np.ndarray:
        scores = (vectors @ torch.from_numpy(self.weights)).double().numpy()
        return sigmoid(scores + distances[:, None] * self.distance_weights + self.intercepts)

    def with_dropout(self, rng: np.random.Generator) -> "FindingsModel":
        """The model with half of its features left out, and the rest counted twice."""
        kept = rng.integers(0, 2, (len(self.weights), 1)).astype(np.float32)
        return replace(self, weights=2 * kept * self.weights)

    def contributions(self, studies: StudyFeatures) -> np.ndarray:
        """(N, 2, findings, grid, grid): what each cell of each view adds to the log-odds."""
        shape, count = self.scaler.mean.shape, self.scaler.mean.size
        vectors = self.scaler(studies)[0][:, :count].reshape(-1, *shape)
        weights = torch.from_numpy(self.weights[:count]).reshape(*shape, -1)
        return torch.einsum("nvyxc,vyxcf->nvfyx", vectors, weights).numpy()


class Fit(NamedTuple):
    model: FindingsModel
    held_out: np.ndarray
    """(labelled, findings): probabilities that leave each study's own label out."""
    population: np.ndarray
    """(pool, findings): the same for the labelled studies of the pool, and the rest's own."""


def fit_findings(
    studies: StudyFeatures,
    labels: pd.DataFrame,
    reports: Sequence[str],
    pool: np.ndarray,
    tuning: Tuning,
    abnormal_share: float | None = None,
) -> Fit:
    """The first of `studies` have `labels` and `reports`. The rows `pool` are a random sample."""
    count, blocks = len(labels), blocks_of(len(labels))
    parts = [*blocks, np.arange(count, len(studies))]  # The last has the unlabelled studies.
    scaler = Scaler.fit(studies[np.r_[parts[0], parts[-1]]], tuning)
    all_distances = np.zeros(len(studies), np.float32)

    @lru_cache(maxsize=2 if len(blocks) == 1 else 0)
    def vectors_of(part: int) -> torch.Tensor:
        """Also fills in the part's `all_distances`. Only a fit of one block keeps its vectors."""
        vectors, all_distances[parts[part]] = scaler(studies[parts[part]])
        return vectors

    present = (labels == 1).to_numpy()
    # Every sign of abnormality speaks against No Finding.
    signs = np.where(labels.columns == NO_FINDING, -1.0, 1.0)
    rarity = 1 / np.sqrt(present.sum(0) + 5)
    scarcity = min(100 / count, 1)

    targets = np.zeros(labels.shape)
    for rows in blocks:
        targets[rows] = _soft_labels(labels.iloc[rows], [reports[row] for row in rows], tuning)
    overall = _standard(targets[:, signs > 0].sum(1)) - 0.5 * _standard(
        targets[:, signs < 0].sum(1)
    )
    mixing = signs * tuning.overall * np.sqrt(50 * scarcity) * rarity
    targets = _standard(targets) + mixing * _standard(overall)[:, None]
    duals, held_out = ridge_in_blocks(vectors_of, blocks, targets, tuning.penalty)
    distances = all_distances[:count]

    per_score = 1 / (held_out.std(0) + 1e-6)
    per_distance = signs * tuning.distance * np.sqrt(10) * scarcity * rarity
    per_distance /= distances.std() + 1e-2
    scores = held_out * per_score + distances[:, None] * per_distance
    centre, spread = scores.mean(0), scores.std(0) + 1e-2
    if abnormal_share is None:
        skew = _likeness_to_labelled(vectors_of, parts, count, pool)
        importance = stratum_weights(skew[:count], skew[pool])
    else:
        importance = class_weights(present[:, signs > 0].any(1), abnormal_share)
    slopes, intercepts = fit_logistic((scores - centre) / spread, present, importance)
    slopes /= spread
    intercepts -= slopes * centre

    duals *= slopes * per_score
    weights = _weighted_sum(vectors_of, blocks, torch.from_numpy(duals).float()).numpy()
    model = FindingsModel(scaler, weights, slopes * per_distance, intercepts + duals.sum(0))
    labelled = sigmoid(scores * slopes + intercepts)
    others = model.from_vectors(vectors_of(len(blocks)), all_distances[count:])
    return Fit(model, labelled, np.concatenate([labelled, others])[pool])


def _weighted_sum(
    vectors_of: Callable[[int], torch.Tensor], parts: list[np.ndarray], weights: torch.Tensor
) -> torch.Tensor:
    """Return `vectors.T @ weights`, without holding all the vectors at once."""
    return torch.stack([vectors_of(n).T @ weights[rows] for n, rows in enumerate(parts)]).sum(0)


def _likeness_to_labelled(
    vectors_of: Callable[[int], torch.Tensor],
    parts: list[np.ndarray],
    labelled: int,
    pool: np.ndarray,
) -> np.ndarray:
    """Where each study lies on the line from the pool's mean to that of the first `labelled`."""
    shares = -np.bincount(pool, minlength=sum(map(len, parts))) / len(pool)
    shares[:labelled] += 1 / labelled
    own = torch.from_numpy(shares).float()
    line, places = _weighted_sum(vectors_of, parts, own), torch.zeros_like(own)
    for number, rows in enumerate(parts):
        vectors = vectors_of(number)
        # Leave each study out of both means, or labelled studies would score too high.
        places[rows] = vectors @ line - own[rows] * vectors.norm(dim=1) ** 2
    return places.numpy()


def _soft_labels(labels: pd.DataFrame, reports: Sequence[str], tuning: Tuning) -> np.ndarray:
    """Each label, an uncertain one as a half, plus what the other reports' words predict of it."""
    values = (labels == 1).to_numpy() + 0.5 * (labels == -1).to_numpy()
    counts = term_counts(reports, _REPORT_BUCKETS, pairs=True)
    words = tf_idf(counts, inverse_frequencies(counts))
    centred = values - values.mean(0)
    return np.asarray(centred + tuning.report_text * ridge(words, centred, 1.0)[1])


def _standard(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean(0)) / (values.std(0) + 1e-9))
