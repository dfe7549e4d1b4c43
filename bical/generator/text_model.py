"""What the generators that train a network and write a token at a time have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import pandas as pd
import torch

from bical.compute.runtime import in_batches, seeded
from bical.data.studies import Studies
from bical.generator.distributed import train_on_ranks
from bical.generator.interface import Context

T = TypeVar("T")
Written = tuple[list[list[int]], list[float]]
"""Each report's tokens, and their mean log-probability."""


class TextModel(ABC):
    """The network is built when it is first needed, and holds all the weights."""

    distributions_at_once: ClassVar[int]
    """How many studies `log_probabilities` computes together."""

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.runtime, self.seed = settings, context.runtime, context.seed
        self.network: Any = None
        self.tokenizer: Any = None
        self.steps = 0
        """Optimiser steps on studies so far, over all rounds."""

    @abstractmethod
    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """A report that is cut has no end token, so that the model does not learn to stop there."""

    @abstractmethod
    def train_in_process(self, studies: Any, texts: Sequence[str]) -> pd.DataFrame:
        """Train the network here, which may be on one of DeepSpeed's ranks."""

    @abstractmethod
    def _prepare(self, studies: Studies) -> Studies:
        """Build the network and cache its inputs. Return the studies as it is shown them."""

    @abstractmethod
    def _logits(self, studies: Studies, reports: list[list[int]]) -> torch.Tensor:
        """Return (T, vocabulary) for all T tokens of the reports, in order."""

    def log_probabilities(self, studies: Studies, report: str) -> Iterator[Any]:
        def force(batch: Studies) -> torch.Tensor:
            logits = self._logits(batch, self.tokenize([report]) * len(batch))
            return logits.log_softmax(-1).unflatten(0, (len(batch), -1))

        for distributions in self._infer(self._prepare(studies), self.distributions_at_once, force):
            yield from distributions.numpy() if distributions.is_cpu else distributions

    def _fine_tune(self, *examples: Any) -> pd.DataFrame:
        if self.runtime.deepspeed:
            return train_on_ranks(self, examples)
        return self.train_in_process(*examples)

    def _write_with_dropout(
        self, studies: Studies, size: int, write: Callable[[Studies], Written], seed: int
    ) -> pd.DataFrame:
        """The caller has switched on the dropout that it wants, and this switches it off."""
        try:
            with seeded(seed):
                tables = [self._table(written) for written in self._infer(studies, size, write)]
            return pd.concat(tables, ignore_index=True)
        finally:
            self.network.eval()

    def _infer(self, studies: Studies, size: int, compute: Callable[[Studies], T]) -> Iterator[T]:
        """Compute over batches of studies that `_prepare` gave."""

        def run(rows: slice) -> T:
            with torch.no_grad(), self.runtime.autocast():
                return compute(studies[rows])

        return in_batches(len(studies), size, run)

    def _table(self, written: Written) -> pd.DataFrame:
        texts = self.tokenizer.batch_decode(written[0], skip_special_tokens=True)
        return pd.DataFrame({"generated": map(str.strip, texts), "log_probability": written[1]})
