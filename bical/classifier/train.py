"""The training loop, with the layers that learn in each epoch and the rate of each step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from bical.classifier.examples import Examples
from bical.classifier.labels import BLANK, NEGATIVE, UNKNOWN, Label, class_slices
from bical.classifier.model import Classifier
from bical.classifier.settings import ClassifierSettings, FineTuning
from bical.classifier.tokens import pad
from bical.compute.progress import track
from bical.compute.runtime import seeded
from bical.compute.seeds import derive_rng, derive_seed
from bical.compute.training import Stepper, decay_groups, shuffled_batches, weighted_epochs
from bical.errors import BicalError

_CLIP_NORM = 1.0
_FLOOR = 0.1  # of the learning rate, at both ends of its triangle
_MOMENTUM_DIP = 0.1
_DECAY_FROM = 0.8
_MOST_EPOCHS = 20


class DivergedError(BicalError):
    """The loss is no longer finite. A search drops that trial and goes on."""


@dataclass(frozen=True)
class Stage:
    """Epochs that share one pass through the schedules of learning rate and momentum."""

    learning_rate: float
    unfrozen: tuple[int, ...]
    """For each epoch, how many groups of layers learn, counted from the head down."""


def fine_tune(
    classifier: Classifier, examples: Examples, settings: ClassifierSettings
) -> Iterator[dict[str, float]]:
    """Train in place, pausing after each epoch with the network ready to predict."""
    network, training, runtime = classifier.network, settings.training, classifier.runtime
    tokens = classifier.tokenize(examples.texts)
    lengths = np.array([len(row.ids) for row in tokens])
    targets = torch.tensor(examples.targets, device=classifier.device)
    weights = [w.to(classifier.device) for w in class_weights(examples.labels, training)]
    layers = network.layers()
    # A layer's share of the learning rate falls with its depth below the head.
    groups = [
        group | {"share": training.layer_factor ** (depth - 1) if depth else training.head_factor}
        for depth, layer in enumerate(layers)
        for group in decay_groups(layer, training.weight_decay)
    ]
    kind = torch.optim.AdamW if training.optimiser == "adamw" else torch.optim.Adam
    optimiser = kind(groups, fused=True)
    stepper = Stepper(optimiser, _CLIP_NORM, runtime)
    steps = math.ceil(len(examples) / training.batch)
    stages = plan(training, len(layers), steps)
    epochs = [(stage, place) for stage in stages for place in range(len(stage.unfrozen))]
    draws = epoch_rows(examples, training.sampling, settings.seed)

    for number, (stage, place) in enumerate(epochs, 1):
        for depth, layer in enumerate(layers):
            for parameter in layer:
                parameter.requires_grad_(depth < stage.unfrozen[place])
        drawn, rng = next(draws), derive_rng(settings.seed, "classifier", "batches", number)
        batches = shuffled_batches(lengths[drawn], training.batch, True, rng)
        total = torch.zeros((), device=classifier.device)
        network.train()
        with seeded(derive_seed(settings.seed, "classifier", "dropout", number)):
            bar = track(batches, f"Epoch {number} of {len(epochs)}")
            for step, batch in enumerate(bar, place * steps):
                progress = step / max(len(stage.unfrozen) * steps - 1, 1)
                rate = stage.learning_rate * rate_factor(training, progress)
                for group in optimiser.param_groups:
                    group["lr"] = rate * group["share"]
                    group["betas"] = (momentum(training, progress), group["betas"][1])
                rows = drawn[batch]
                inputs = pad([tokens[row] for row in rows], classifier.tokenizer, classifier.device)
                with runtime.autocast():
                    logits = network(*inputs)
                loss = weighted_loss(logits, targets[rows], examples.labels, weights)
                stepper.backward(loss)
                stepper.step()
                total += loss.detach()
        network.eval()
        if not total.isfinite():
            raise DivergedError(f"Training diverged in epoch {number}. Lower the learning rate.")
        yield {"epoch": number, "epochs": len(epochs), "loss": total.item() / steps}


def weighted_loss(
    logits: torch.Tensor,
    targets: torch.Tensor,
    labels: Sequence[Label],
    weights: Sequence[torch.Tensor],
) -> torch.Tensor:
    """Weighted cross-entropy, as a mean over reports and labels. Unknown answers add nothing."""
    losses = [
        cross_entropy(logits[:, place], column, weight, ignore_index=UNKNOWN, reduction="sum")
        for place, column, weight in zip(class_slices(labels), targets.T, weights, strict=True)
    ]
    return torch.stack(losses).sum() / targets.numel()


def class_weights(labels: Sequence[Label], training: FineTuning) -> list[torch.Tensor]:
    known = {name for label in labels for name in label.classes}
    if stray := sorted(set(training.class_weights) - known):
        raise BicalError(
            f"training.class_weights names the class {stray[0]!r}, which has no examples.",
            f"The classes are: {', '.join(sorted(known))}.",
        )
    weights = []
    for label in labels:
        negatives = (BLANK, NEGATIVE) if label.coded else label.classes[:1]
        named = dict.fromkeys(negatives, training.negative_weight) | training.class_weights
        weights.append(torch.tensor([float(named.get(name, 1)) for name in label.classes]))
    return weights


def epoch_rows(examples: Examples, sampling: str, seed: int) -> Iterator[np.ndarray]:
    """Yield each epoch's example numbers. An epoch has the usual length, but can repeat some."""
    expected = np.ones(len(examples))
    if sampling == "rare-first":
        for counts, column in zip(examples.counts(), examples.targets.T, strict=True):
            rarity = np.sqrt(counts.sum() / np.maximum(counts, 1))
            expected = np.maximum(expected, np.where(column == UNKNOWN, 1, rarity[column]))
    return weighted_epochs(expected, derive_rng(seed, "classifier", "sampling"))


def plan(training: FineTuning, groups: int, steps_per_epoch: int) -> list[Stage]:
    enough = min(math.ceil(training.min_steps / steps_per_epoch), _MOST_EPOCHS)
    epochs, rate = max(training.epochs, enough), training.learning_rate
    if training.unfreezing == "head":
        return [Stage(rate, (1,) * epochs)]
    if training.unfreezing == "gradual" and epochs > 1:
        unfrozen = (1 + math.ceil((groups - 1) * epoch / (epochs - 1)) for epoch in range(epochs))
        return [Stage(rate, tuple(unfrozen))]
    whole = Stage(rate, (groups,) * epochs)
    if training.unfreezing == "head-then-all":
        return [Stage(training.head_learning_rate or rate, (1,) * training.head_epochs), whole]
    return [whole]


def rate_factor(training: FineTuning, progress: float) -> float:
    """The share of the learning rate in use, at `progress` from 0 to 1 through a stage."""
    height = _triangle(training, progress) if training.schedule == "triangular" else 1
    decay = np.interp(progress, [_DECAY_FROM, 1], [1, training.final_decay])
    return float((_FLOOR + (1 - _FLOOR) * height) * decay)


def momentum(training: FineTuning, progress: float) -> float:
    height = _triangle(training, progress) if training.momentum_schedule == "triangular" else 0
    return training.momentum - _MOMENTUM_DIP * height


def _triangle(training: FineTuning, progress: float) -> float:
    return float(np.interp(progress, [0, training.peak, 1], [0, 1, 0]))
