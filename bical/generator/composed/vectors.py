"""Studies as the vectors that the ridge regression reads. All rounds and seeds share them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
import torch

from bical.compute.seeds import derive_rng
from bical.data.studies import Studies, Study
from bical.generator.composed.terms import inverse_frequencies, term_counts, tf_idf
from bical.generator.composed.tuning import Tuning
from bical.generator.composed.views import FRONTAL, LATERAL, FeatureReader, StudyFeatures

CHUNK = 256
"""Studies are read this many at a time, so that a pool of any size fits in memory."""

_INDICATION_BUCKETS = 4096
_SKETCH_WIDTH = 768
_MOST_BYTES_KEPT = 512 << 20
_MOST_MULTIPLIED = 4000
_STEPS = 2**11  # A vector is shorter than 2, so a product in these steps is under 2²⁴.
_USUAL_SHARE, _MARGIN = 0.99, 1.1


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
    mirror: float = 0.0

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
        # The edges show mostly shoulders, abdomen and markers.
        line = 1 - (1 - tuning.edge) * np.linspace(-1, 1, len(mean[FRONTAL])) ** 2
        spread[FRONTAL] /= np.outer(line, line)[..., None] / np.square(line).mean()
        counts = term_counts(studies.indications, _INDICATION_BUCKETS)
        weights, word_mean = inverse_frequencies(counts), np.zeros(_INDICATION_BUCKETS, np.float32)
        words = tf_idf(counts, weights)
        word_mean[weights > 0] = words.sum(0) / max(words.any(1).sum(), 1)
        gains = np.sqrt([1, tuning.lateral, tuning.indication], dtype=np.float32)
        return cls(mean, spread, weights, word_mean, gains, tuning.mirror)

    @cached_property
    def used(self) -> np.ndarray:
        """A mask of the features that a vector holds. The others would be 0 for every study."""
        return np.concatenate([np.isfinite(self.spread).ravel(), self.word_weights > 0])

    def distances(self, images: np.ndarray) -> np.ndarray:
        """How far each of (N, grid, grid, width) is from the average frontal image. Usually 1."""
        return self._standardise(images, FRONTAL).square_().mean((1, 2, 3)).sqrt().numpy()

    def usual_distance(self, images: np.ndarray, fitted_to_them: bool) -> float:
        """Return the distance beyond which an image is unlike these."""
        if len(images) < 3:
            return 1.0
        # A new image lies further out than those that the scaler was fitted to.
        inflation = np.sqrt((len(images) + 1) / (len(images) - 2)) if fitted_to_them else 1
        usual = np.quantile(self.distances(images), _USUAL_SHARE) * inflation * _MARGIN
        return max(float(usual), 1.0)

    def __call__(self, studies: StudyFeatures) -> tuple[np.ndarray, np.ndarray]:
        """(N, used features), and the log of each frontal image's distance from the average one."""
        parts, distances = [], torch.zeros(len(studies))
        for view in np.flatnonzero(np.isfinite(self.spread[:, 0, 0, 0])).tolist():
            images = self._standardise(studies.images[:, view], view)
            lengths = images.flatten(1).norm(dim=1).clamp(min=1e-6)
            seen = torch.from_numpy(studies.present[:, view]) & (lengths > 1e-6)
            if view == FRONTAL:
                distances = (lengths / images[0].numel() ** 0.5).log() * seen
                images.add_(images.flip(2), alpha=self.mirror)
                lengths = images.flatten(1).norm(dim=1).clamp(min=1e-6)
            gains = seen * float(self.gains[view]) / lengths
            parts.append(images.flatten(1).mul_(gains[:, None]).numpy())
        words = tf_idf(term_counts(studies.indications, _INDICATION_BUCKETS), self.word_weights)
        words = (words - self.word_mean[self.word_weights > 0]) * words.any(1, keepdims=True)
        return np.concatenate([*parts, words * self.gains[-1]], 1), distances.numpy()

    def _standardise(self, images: np.ndarray, view: int) -> torch.Tensor:
        mean, spread = torch.from_numpy(self.mean[view]), torch.from_numpy(self.spread[view])
        return torch.from_numpy(images).to(torch.float32, copy=True).sub_(mean).div_(spread)


class Rows(NamedTuple):
    vectors: np.ndarray
    """(N, used features)."""
    distances: np.ndarray
    """The log of each frontal image's distance from the average one."""
    main_is_frontal: np.ndarray


class Vectors:
    """Reads studies as vectors. One that `keeps` them reads each study only once."""

    def __init__(
        self, reader: FeatureReader, scaler: Scaler, centres: np.ndarray, keeps: bool = False
    ) -> None:
        self.reader, self.scaler, self.centres = reader, scaler, centres
        self._width = int(scaler.used.sum())
        self._most_kept = _MOST_BYTES_KEPT // (4 * self._width + 1024) if keeps else 0
        self._kept: dict[Study, tuple[np.ndarray, float, bool]] = {}
        self._places: dict[Study, int] = {}
        self._buffers: dict[str, np.ndarray] = {}

    def of(self, studies: Studies, buffer: str = "") -> Rows:
        """Return a row for each study.

        Calls that name the same `buffer` reuse one array, which is quicker than making a new one.
        Each such call overwrites the vectors that the last one returned.
        """
        count, room = len(studies), self._buffers.get(buffer)
        if room is None or len(room) < count:
            room = np.empty((2 * count if buffer else count, self._width), np.float32)
        if buffer:
            self._buffers[buffer] = room
        rows = Rows(room[:count], np.empty(count, np.float32), np.empty(count, bool))
        missing = []
        for row, study in enumerate(studies):
            if kept := self._kept.get(study):
                rows.vectors[row], rows.distances[row], rows.main_is_frontal[row] = kept
            else:
                missing.append(row)
        for start in range(0, len(missing), CHUNK):
            some = missing[start : start + CHUNK]
            features = self.reader.features(studies[some], self.centres, self.scaler.mean.shape)
            read = (*self.scaler(features), features.main_is_frontal)
            rows.vectors[some], rows.distances[some], rows.main_is_frontal[some] = read
            if len(self._kept) < self._most_kept:
                self._kept.update(zip(studies[some], zip(*read, strict=True), strict=True))
        return rows

    def in_chunks(self, studies: Studies) -> Iterator[Rows]:
        for start in range(0, len(studies), CHUNK):
            yield self.of(studies[start : start + CHUNK])

    def products(self, studies: Studies, vectors: np.ndarray) -> np.ndarray:
        """Return the dot products of the studies' `vectors`. Each pair is multiplied only once."""
        new = {study: row for row, study in enumerate(studies) if study not in self._places}
        if len(self._places) + len(new) > _MOST_MULTIPLIED:
            self._places, new = {}, {study: row for row, study in enumerate(studies)}
        if len(new) > _MOST_MULTIPLIED:
            return np.asarray(vectors @ vectors.T)
        (whole, products), start = self._multiplied, len(self._places)
        stop = start + len(new)
        # Sums of whole numbers are exact in float32, up to 2²⁴. Otherwise the last digit would
        # depend on which studies were multiplied together, and a resumed run would not repeat.
        added = np.rint(vectors[list(new.values())] * _STEPS, out=whole[start:stop])
        products[start:stop, start:stop] = added @ added.T
        products[start:stop, :start] = added @ whole[:start].T
        products[:start, start:stop] = products[start:stop, :start].T
        self._places |= dict(zip(new, range(start, stop), strict=True))
        places = [self._places[study] for study in studies]
        return np.asarray(products[places].take(places, 1) / _STEPS**2)

    @cached_property
    def _multiplied(self) -> tuple[np.ndarray, np.ndarray]:
        """Room for the rounded vectors and their products. It takes memory only as it fills."""
        most = _MOST_MULTIPLIED
        return np.empty((most, self._width), np.float32), np.empty((most, most), np.float32)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        arrays = (*(getattr(self.scaler, own.name) for own in fields(Scaler)), self.centres)
        return (self.reader, *(np.asarray(array).tobytes() for array in arrays))


def sketch(vectors: np.ndarray) -> np.ndarray:
    """Add up features with fixed random signs (a count sketch), which nearly keeps dot products."""
    signs = derive_rng(0, "sketch").choice(np.array([-1, 1], np.float32), vectors.shape[1])
    folded = np.zeros((len(vectors), _SKETCH_WIDTH), np.float32)
    for start in range(0, vectors.shape[1], _SKETCH_WIDTH):
        part = vectors[:, start : start + _SKETCH_WIDTH] * signs[start : start + _SKETCH_WIDTH]
        folded[:, : part.shape[1]] += part
    return folded


_FITTED: WeakSet[Vectors] = WeakSet()


@lru_cache(maxsize=1)
def fit_vectors(reader: FeatureReader, sample: Studies, tuning: Tuning) -> tuple[Vectors, float]:
    """Standardise on a sample of studies. Also return the distance that is usual among them."""
    centres = reader.centres(sample)
    features = reader.features(sample, centres)
    vectors = Vectors(reader, Scaler.fit(features, tuning), centres, keeps=True)
    _FITTED.add(vectors)
    frontals = features.images[features.present[:, FRONTAL], FRONTAL]
    return vectors, vectors.scaler.usual_distance(frontals, fitted_to_them=True)


def stored_vectors(reader: FeatureReader, scaler: Scaler, centres: np.ndarray) -> Vectors:
    """Return a stored model's vectors. If this process fitted the model, they are known already."""
    own = Vectors(reader, scaler, centres)
    return next((known for known in _FITTED if known._identity == own._identity), own)
