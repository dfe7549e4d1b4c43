"""Whether new studies are like those that a model learnt from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bical.data.studies import Studies, Study
from bical.data.views import projection

UNFAMILIAR_IMAGE = "The image is unlike those that the model learnt from."
UNFAMILIAR_BATCH = (
    "These images as a whole are unlike those that the model learnt from, as if they came from "
    "another site or machine."
)

ADULT_AGE = 16
FEWEST_IMAGES = 20
"""With fewer known images than this, what is usual cannot be measured."""

_FOLDS, _SHRINKAGE = 4, 0.01
_HIGH, _HIGHEST = 0.9, 0.99
# A batch of abnormal studies from the model's own site has about a sixth of its scores high.
_HIGH_IN_A_FAMILIAR_BATCH, _HIGH_IN_A_SHIFTED_BATCH, _BY_CHANCE = 0.15, 1 / 3, 0.01
# A kind of study is known from this many labelled ones, or from this share if that is fewer.
_FEWEST_OF_A_KIND, _SMALLEST_SHARE = 20, 0.2


@dataclass(frozen=True)
class KnownImages:
    """Tells another site or machine from an image's features, which are (cells, width).

    Disease moves the features of a few cells, and each in its own way. Another machine moves all of
    them in the same way. So an image's score is the length of its cells' mean deviation over the
    mean length of their deviations, after whitening. With one cell, it is Mahalanobis's distance.
    """

    mean: np.ndarray
    whitening: np.ndarray
    limits: np.ndarray
    """The scores that a tenth, and a hundredth, of the known images exceed when held out."""

    @classmethod
    def fit(cls, images: np.ndarray) -> "KnownImages | None":
        """`images` is (N, cells, width). The result is None if N is too small."""
        if len(images) < FEWEST_IMAGES:
            return None
        images, folds = images.astype(np.float32), np.arange(len(images)) % _FOLDS
        # A distance grows as the floor of the variances falls, so with one cell every fit must
        # have the same floor. The ratio that is scored for several cells does not.
        whiten = partial(_whiten, count=len(images) if images.shape[1] == 1 else 0)
        held_out = np.concatenate(
            [_scores(images[folds == n], *whiten(images[folds != n])) for n in range(_FOLDS)]
        )
        high, highest = np.quantile(held_out, [_HIGH, _HIGHEST])
        # A small sample seldom holds its own top hundredth, so leave a margin for that.
        highest += (highest - np.median(held_out)) * FEWEST_IMAGES / len(images)
        return cls(*whiten(images), np.array([high, highest]))

    def scores(self, images: np.ndarray) -> np.ndarray:
        return _scores(images.astype(np.float32), self.mean, self.whitening)

    def doubts(self, scores: np.ndarray, as_batch: bool) -> list[str]:
        """Return a sentence for each unfamiliar image, and "" for each other one."""
        from scipy.special import bdtrc  # A bare GPU machine can import this package without it.

        high = int((scores > self.limits[0]).sum())
        is_shifted = (
            as_batch
            and high >= _HIGH_IN_A_SHIFTED_BATCH * len(scores)
            and bdtrc(high - 1, len(scores), _HIGH_IN_A_FAMILIAR_BATCH) < _BY_CHANCE
        )
        if is_shifted:
            return [UNFAMILIAR_BATCH] * len(scores)
        return [UNFAMILIAR_IMAGE if score > self.limits[1] else "" for score in scores]


@dataclass(frozen=True)
class KnownKinds:
    """The projections, machines and ages of the labelled studies, where their tags give them."""

    projections: Sequence[str] = ()
    machines: Sequence[str] = ()
    children: bool = False

    @classmethod
    def of(cls, studies: Studies) -> "KnownKinds":
        def common(kinds: list[str]) -> list[str]:
            fewest = min(_FEWEST_OF_A_KIND, _SMALLEST_SHARE * len(studies))
            counts = Counter(filter(None, kinds))
            return sorted(kind for kind, count in counts.items() if count >= fewest)

        return cls(
            common([projection(study.view) for study in studies]),
            common([study.machine for study in studies]),
            bool(common(["child" if _is_child(study) else "" for study in studies])),
        )

    def doubt(self, study: Study) -> str:
        """Return a sentence if the study's tags put it outside these kinds, and else ""."""
        own = projection(study.view)
        if _is_child(study) and not self.children:
            return "The patient is a child, and the model has not learnt from enough children."
        if own and self.projections and own not in self.projections:
            return f"The view is {own}, and the model learnt from {self.projections[0]} views."
        if study.machine and self.machines and study.machine not in self.machines:
            return "The model has not learnt from enough images of this machine."
        return ""


def _is_child(study: Study) -> bool:
    return study.age is not None and study.age < ADULT_AGE


def _whiten(images: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    mean = images.mean(0)
    cells = (images - mean).reshape(-1, images.shape[-1])
    variances, directions = np.linalg.eigh(cells.T @ cells / len(cells))
    floor = max(_SHRINKAGE, len(variances) / (count or len(cells)) / 4) * variances.mean() + 1e-12
    return mean, (directions / np.sqrt(variances.clip(0) + floor)).astype(np.float32)


def _scores(images: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    cells = ((images - mean).reshape(-1, len(whitening)) @ whitening).reshape(images.shape)
    shared = np.linalg.norm(cells.mean(1), axis=1)
    if images.shape[1] == 1:
        return np.asarray(shared)
    return np.asarray(shared / (np.linalg.norm(cells, axis=2).mean(1) + 1e-12))
