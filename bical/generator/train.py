"""The training loop, for every network, with or without DeepSpeed."""

import math
from collections.abc import Callable
from itertools import islice, repeat
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from bical.compute.progress import track
from bical.compute.runtime import Runtime, read_ahead, seeded
from bical.compute.seeds import derive_rng, derive_seed
from bical.compute.training import Stepper, decay_groups, shuffled_batches, weighted_epochs
from bical.errors import BicalError
from bical.generator.distributed import DeepSpeedEngine
from bical.generator.settings import Training

T = TypeVar("T")

# Reading a loss makes the CPU wait for a GPU, which then idles while the next step is queued.
_STEPS_BETWEEN_READS = 32


class PlainEngine(Stepper):
    """Takes steps in one process. `DeepSpeedEngine` has the same members for several."""

    rank, ranks = 0, 1

    def __init__(self, optimiser: torch.optim.Optimizer, clip_norm: float, runtime: Runtime):
        super().__init__(optimiser, clip_norm, runtime)
        self.optimiser, self._accumulation, self._pieces = optimiser, runtime.accumulation, 0

    def accumulate(self, loss: torch.Tensor) -> None:
        """Add the gradient of one piece of a batch. After its last piece, take a step."""
        self.backward(loss)
        self._pieces += 1
        if self._pieces % self._accumulation == 0:
            self.step()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """Return the sums over ranks."""
        return values


def _engine(network: Any, training: Training, runtime: Runtime) -> PlainEngine | DeepSpeedEngine:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = decay_groups(trained, training.weight_decay)
    optimiser = torch.optim.AdamW(groups, training.learning_rate, fused=True)
    if runtime.deepspeed:
        return DeepSpeedEngine(trained, optimiser, training.clip_norm, runtime)
    return PlainEngine(optimiser, training.clip_norm, runtime)


def learning_rate(training: Training, step: int, steps: int, earlier_steps: int) -> float:
    """Return the rate at `step` (from 0) of this round's `steps`, after earlier rounds' steps."""
    warm = min(1, (earlier_steps + step + 1) / max(training.warmup_steps, 1))
    decay = (1 + math.cos(math.pi * step / steps)) / 2 if training.schedule == "cosine" else 1
    return training.learning_rate * warm * decay


def train(
    network: torch.nn.Module,
    read: Callable[[list[int]], T],
    summed_loss: Callable[[T], torch.Tensor],
    lengths: np.ndarray,
    training: Training,
    runtime: Runtime,
    seed: int,
    earlier_steps: int,
    weights: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return a row a step: step, epoch, loss (the mean over the batch's tokens), learning_rate.

    `read` loads the given rows, ahead of time, and `summed_loss` sums over their tokens.
    `weights` make some reports come more often than others, in epochs of the usual length.
    """
    engine, order = _engine(network, training, runtime), derive_rng(seed, "order")
    batches = []
    draws = repeat(np.arange(len(lengths))) if weights is None else weighted_epochs(weights, order)
    for epoch, drawn in enumerate(islice(draws, training.epochs), 1):
        parts = shuffled_batches(lengths[drawn], training.batch, training.group_by_length, order)
        batches += [(epoch, drawn[part]) for part in parts]
    # Ranks move in step, so one with nothing left repeats a study, at no weight.
    shares = [
        np.array_split(rows[engine.rank :: engine.ranks], runtime.accumulation)
        for _, rows in batches
    ]
    loaded = read_ahead(read, (piece.tolist() or [0] for share in shares for piece in share))
    schedule = []
    losses: list[float] = []
    unread: list[torch.Tensor] = []
    network.train()
    try:
        with seeded(derive_seed(seed, "dropout", engine.rank)):
            for step, (epoch, rows) in enumerate(track(batches, "Training")):
                rate = learning_rate(training, step, len(batches), earlier_steps)
                for group in engine.optimiser.param_groups:
                    group["lr"] = rate
                # Every token of the whole batch weighs the same, however the batch is cut up.
                weight = 1 / int(lengths[rows].sum())
                parts_of_loss = []
                for piece in shares[step]:
                    with runtime.autocast():
                        part = summed_loss(next(loaded)) * (weight if len(piece) else 0)
                    engine.accumulate(part)
                    parts_of_loss.append(part.detach().double())
                schedule.append((earlier_steps + step + 1, epoch, rate))
                unread.append(sum(parts_of_loss[1:], parts_of_loss[0]))
                if len(unread) == _STEPS_BETWEEN_READS or step + 1 == len(batches):
                    losses += _finite(engine.total(torch.stack(unread)).tolist(), len(losses))
                    unread.clear()
    except torch.OutOfMemoryError as error:
        raise BicalError(
            "The GPU ran out of memory in training. Raise runtime.accumulation, which keeps the "
            "batch the same, and the run will resume."
        ) from error
    finally:
        network.eval()
    history = pd.DataFrame(schedule, columns=["step", "epoch", "learning_rate"])
    history.insert(2, "loss", losses)
    return history


def _finite(losses: list[float], earlier: int) -> list[float]:
    for step, loss in enumerate(losses, earlier + 1):
        if not math.isfinite(loss):
            raise BicalError(
                f"The training loss became {loss} at step {step}. Set "
                "runtime.precision=fp32 and resume, or lower training.learning_rate."
            )
    return losses
