"""A small network over every patch of the frontal image, for findings that a coarse grid blurs.

It scores each patch for each finding, and an image scores as its strongest patches do. So it learns
where a finding is from labels that only say whether it is there.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from bical.compute.array_cache import SHARD, ArrayCache
from bical.compute.cache import digest, warn_once
from bical.compute.models import resolve_model
from bical.compute.runtime import Runtime
from bical.compute.seeds import derive_seed
from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.encoders.chest_trained import recognise
from bical.encoders.image import ImageEncoder
from bical.encoders.settings import Encoding
from bical.generator.composed.findings import TrainingSet
from bical.generator.composed.vectors import Vectors

FEWEST_IMAGES = 200
_SIDE, _WIDTH, _HIDDEN, _FOLDS = 12, 256, 64, 4
_ENLARGEMENT, _LARGEST_ENLARGED = 1.5, 224
_PROJECTION_IMAGES = 128
PATCH_BYTES = _SIDE**2 * _WIDTH
"""What the cache keeps of an image."""
_STEPS_PER_UNIT = 16  # A whitened feature is stored in a byte, which holds ±8 standard deviations.
_BATCH, _LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 32, 0.015, 0.2, 0.5
_MOST_EPOCHS, _FEWEST_EPOCHS, _IMAGES_TO_SEE = 40, 4, 80_000
_SHARPNESS = 0.8  # 0 would take the mean over the patches, and infinity their maximum.
_PLACE_GAIN = 3.0  # The few weights that depend on the place learn this much faster.
_POSITIVE_WEIGHT_POWER = 0.3
# The findings whose maps beat one fixed map in benchmarks/findings_model.py, from this many cases.
# Those of nodules do too, but miss six in seven.
_CASES_FOR_A_MAP = {"atelectasis": 130, "pneumonia": 120, "mass": 170}

Weights = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class PatchNetwork:
    """The mean of one network a fold. Each of `weights` has the folds along its first axis."""

    projection: np.ndarray
    """(encoder's width + side², width): a whitening matrix, then the usual patch at each place."""
    weights: Mapping[str, np.ndarray]
    pixels: int
    """The side of the square that it reads an image at."""

    def scores(self, patches: np.ndarray) -> np.ndarray:
        """(N, findings), from (N, side, side, width)."""
        return np.asarray(np.mean([_scores(own, patches) for own in self._folds()], 0))

    def heat_maps(self, patches: np.ndarray) -> np.ndarray:
        """(N, findings, side, side): each place's share in the score."""
        inputs = torch.from_numpy(patches) / _STEPS_PER_UNIT
        maps = torch.stack([_maps(own, inputs) for own in self._folds()]).mean(0)
        return (_SHARPNESS * maps).flatten(2).softmax(2).view_as(maps).numpy()

    def _folds(self) -> list[Weights]:
        folds = zip(*map(torch.from_numpy, self.weights.values()), strict=True)
        return [dict(zip(self.weights, own, strict=True)) for own in folds]


def worth_a_map(finding: str, cases: int) -> bool:
    """Whether heat maps that were learnt from this many cases point better than a fixed map."""
    return cases >= _CASES_FOR_A_MAP.get(finding.casefold(), np.inf)


class PatchEncoder(ImageEncoder):
    """Gives an image's patches after the `projection`, as bytes.

    They take more room than its `grid`'s features, so they are cached only if `stores` is set.
    """

    def __init__(
        self, grid: Encoding, pixels: int, runtime: Runtime, projection: np.ndarray, stores: bool
    ) -> None:
        own = replace(grid, grid=_SIDE, pixels=pixels)
        super().__init__(own, runtime, also=grid, needs_cache=False)
        self._projection, self._stores = projection, stores

    def available(self, studies: Studies) -> np.ndarray:
        """Encode the main images, and return the rows whose image could be read."""
        mains = [study.images[0] for study in studies]
        found = set(self.readable(mains, optional=set(studies.digests)).digests)
        if len(found) < len(set(studies.digests)):
            warn_once("Some images can no longer be read, so the patch network leaves them out")
        return np.flatnonzero([main.digest in found for main in mains])

    @cached_property
    def cache(self) -> ArrayCache:
        name = f"projected-patches-{digest(self.cache_name, self._projection.tobytes())}"
        return ArrayCache(name, required=False, transient=not self._stores)

    def _compute(self, shard: tuple[Studies, np.ndarray]) -> np.ndarray:
        matrix, usual = self._projection[: -(_SIDE**2)], self._projection[-(_SIDE**2) :]
        patches = super()._compute(shard).astype(np.float32)
        if not np.isfinite(patches).all():
            return patches  # The cache refuses these, and says why.
        whitened = patches @ matrix - usual.reshape(_SIDE, _SIDE, -1)
        return np.asarray((_STEPS_PER_UNIT * whitened).round().clip(-127, 127), np.int8)


class PatchScorer:
    """Scores studies' main images with a trained network."""

    def __init__(self, network: PatchNetwork, encoder: PatchEncoder) -> None:
        self.network, self._encoder = network, encoder
        self._scores: dict[str, np.ndarray] = {}

    def scores(self, studies: Studies) -> np.ndarray:
        """(N, findings), and NaN for an image that can no longer be read."""
        new = studies[[row for row, key in enumerate(studies.digests) if key not in self._scores]]
        for some, patches in self._batches(new):
            self._scores.update(zip(some.digests, self.network.scores(patches), strict=True))
        missing = np.full(self.network.weights["bias"].shape[1], np.nan)
        return np.stack([self._scores.get(key, missing) for key in studies.digests])

    def heat_maps(self, studies: Studies) -> np.ndarray:
        """(N, findings, side, side), and 0 for an image that can no longer be read."""
        maps: dict[str, np.ndarray] = {}
        for some, patches in self._batches(studies):
            maps.update(zip(some.digests, self.network.heat_maps(patches), strict=True))
        missing = np.zeros((self.network.weights["bias"].shape[1], _SIDE, _SIDE), np.float32)
        return np.stack([maps.get(key, missing) for key in studies.digests])

    def _batches(self, studies: Studies) -> Iterator[tuple[Studies, np.ndarray]]:
        for start in range(0, len(studies), SHARD):
            some = studies[start : start + SHARD]
            if len(some := some[self._encoder.available(some)]):
                yield some, self._encoder.cache.get(some.cache_keys)


def fit_patches(
    vectors: Vectors, data: TrainingSet, runtime: Runtime, seed: int
) -> tuple[PatchScorer, np.ndarray] | tuple[None, None]:
    """Train on the labelled studies whose main image is frontal, unless they are too few.

    Also return scores for all of `data.studies`, as `fit_findings` takes them.
    """
    is_frontal = np.concatenate([rows.main_is_frontal for rows in vectors.in_chunks(data.studies)])
    count, frontals = len(data.labels), np.flatnonzero(is_frontal)
    if is_frontal[:count].sum() < FEWEST_IMAGES:
        return None, None
    # The pool's sample seldom changes, so neither do the projection and the cached patches.
    sample = data.pool[is_frontal[data.pool]]
    grid, pixels = vectors.reader.encoder.encoding, _pixels(vectors.reader.encoder)
    projection = _fit_projection(
        replace(grid, pixels=pixels), runtime, data.studies[sample if len(sample) else frontals]
    )
    encoder = PatchEncoder(grid, pixels, runtime, projection, stores=True)
    frontals = frontals[encoder.available(data.studies[frontals])]
    rows = frontals[frontals < count]
    if len(rows) < FEWEST_IMAGES or len(np.unique(data.groups[rows])) < _FOLDS:
        return None, None
    targets = np.where(data.labels.columns == NO_FINDING, 1 - data.values, data.values)
    scores = np.full((len(data.studies), targets.shape[1]), np.nan)
    weights, scores[rows] = _cross_validate(
        encoder, data.studies[rows], targets[rows], data.groups[rows], runtime, seed
    )
    scorer = PatchScorer(PatchNetwork(projection, weights, pixels), encoder)
    if len(rest := frontals[frontals >= count]):
        scores[rest] = scorer.scores(data.studies[rest])
    return scorer, scores


def _pixels(encoder: ImageEncoder) -> int:
    """Return the size to read images at. A DINOv2 of photographs sees more in a larger image.

    Other encoders keep their own size, as no other has been measured, and so does a chosen one.
    """
    name, size = encoder.encoding.encoder, encoder.preprocessing.size
    is_dinov2 = resolve_model(name).config.get("model_type") == "dinov2" and not recognise(name)
    is_free = not encoder.encoding.pixels and size <= _LARGEST_ENLARGED
    return round(size * _ENLARGEMENT) if is_dinov2 and is_free else size


def _fit_projection(grid: Encoding, runtime: Runtime, frontals: Studies) -> np.ndarray:
    """Find the directions in which a patch differs most from the usual patch at its place."""
    encoder = ImageEncoder(replace(grid, grid=_SIDE), runtime, needs_cache=False, transient=True)
    sample = frontals[:_PROJECTION_IMAGES]

    def compute(_: object) -> np.ndarray:
        mains = [study.images[0] for study in sample]
        # If none can be read, asking for the first alone raises an error that says why.
        found = encoder.encode(mains, set(sample.digests)) or encoder.encode(mains[:1])
        patches = torch.from_numpy(np.stack(list(found.values()))).float().flatten(1, 2)
        usual = patches.mean(0)
        cells = patches.sub_(usual).flatten(0, 1)
        spread = cells.square().mean(0).sqrt() + 1e-6
        variances, directions = torch.linalg.eigh((cells.T @ cells) / spread.outer(spread))
        variances, directions = variances[-_WIDTH:] / len(cells), directions[:, -_WIDTH:]
        matrix = directions / spread[:, None] / (variances.clamp(min=0) + 1e-3).sqrt()
        return torch.cat([matrix, usual @ matrix]).numpy()[None]

    # The cached patches belong to these very numbers, so the numbers are cached too.
    key = [digest(sample.cache_keys, _WIDTH)]
    stored = ArrayCache(f"projections-{encoder.cache_name}", required=False)
    stored.fill(key, compute, "Measuring patches")
    return np.asarray(stored.get(key)[0])


def _cross_validate(
    encoder: PatchEncoder,
    studies: Studies,
    targets: np.ndarray,
    groups: np.ndarray,
    runtime: Runtime,
    seed: int,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Train on (N, findings) targets from 0 to 1. Return the weights and the held-out scores.

    A study's held-out score comes from the one network that saw no study of its group.
    """
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    keys, held_out = np.array(studies.cache_keys, object), np.zeros(targets.shape)

    def fit_fold(number: int) -> Weights:
        own, rest = np.flatnonzero(folds == number), folds != number
        weights = _train(encoder.cache, keys[rest], targets[rest], derive_seed(seed, number))
        for start in range(0, len(own), _BATCH):
            rows = own[start : start + _BATCH]
            held_out[rows] = _scores(weights, encoder.cache.get(keys[rows].tolist()))
        return weights

    fitted = runtime.on_each_core(fit_fold, range(_FOLDS), "Training the patch network")
    weights = {name: np.stack([own[name].numpy() for own in fitted]) for name in fitted[0]}
    return weights, held_out


def _train(cache: ArrayCache, keys: np.ndarray, targets: np.ndarray, seed: int) -> Weights:
    """Each batch is read from the cache, so memory does not grow with the labels."""
    rng, wanted = torch.Generator().manual_seed(seed), torch.from_numpy(targets).float()
    width, findings = cache.get([keys[0]]).shape[-1], targets.shape[1]
    odds = (wanted.sum(0) + 1) / ((1 - wanted).sum(0) + 1)
    positive_weight = odds**-_POSITIVE_WEIGHT_POWER
    decayed = {
        "hidden": (2 * torch.rand(width, _HIDDEN, generator=rng) - 1) / width**0.5,
        "hidden_bias": torch.zeros(_HIDDEN),
        "hidden_places": torch.zeros(_HIDDEN, 4, 4),
        "output": torch.zeros(_HIDDEN, findings),
        "output_places": torch.zeros(findings, 6, 6),
    }
    weights = decayed | {"bias": (odds * positive_weight).log()}
    for tensor in weights.values():
        tensor.requires_grad_()
    optimiser = torch.optim.AdamW(decayed.values(), weight_decay=_WEIGHT_DECAY, fused=True)
    optimiser.add_param_group({"params": [weights["bias"]], "weight_decay": 0})
    epochs = min(max(_IMAGES_TO_SEE // len(keys), _FEWEST_EPOCHS), _MOST_EPOCHS)
    steps = -(-len(keys) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, epochs * steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(keys), generator=rng).tensor_split(steps):
            # Dropping a feature from the whole image keeps its neighbours from standing in for it.
            kept = torch.rand(len(rows), 1, 1, width, generator=rng) > _DROPOUT
            inputs = torch.from_numpy(cache.get(keys[rows.numpy()].tolist())).float()
            inputs *= kept / (_STEPS_PER_UNIT * (1 - _DROPOUT))
            loss = functional.binary_cross_entropy_with_logits(
                _pooled(weights, inputs), wanted[rows], pos_weight=positive_weight
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return {name: tensor.detach() for name, tensor in weights.items()}


def _maps(weights: Weights, inputs: torch.Tensor) -> torch.Tensor:
    """(N, findings, side, side): the score of each patch."""

    def by_place(name: str) -> torch.Tensor:
        coarse = _PLACE_GAIN * weights[name][None]
        return functional.interpolate(coarse, _SIDE, mode="bilinear", align_corners=True)

    offsets = by_place("hidden_places").permute(0, 2, 3, 1) + weights["hidden_bias"]
    hidden = (inputs @ weights["hidden"] + offsets).relu_()
    return (hidden @ weights["output"]).permute(0, 3, 1, 2) + by_place("output_places")


def _pooled(weights: Weights, inputs: torch.Tensor) -> torch.Tensor:
    maps = _SHARPNESS * _maps(weights, inputs).flatten(2)
    return (maps.logsumexp(2) - np.log(maps.shape[2])) / _SHARPNESS + weights["bias"]


def _scores(weights: Weights, patches: np.ndarray) -> np.ndarray:
    return _pooled(weights, torch.from_numpy(patches) / _STEPS_PER_UNIT).numpy()
