"""Frozen text embeddings from any Hugging Face encoder, mean-pooled over real tokens."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from bical.compute.array_cache import ArrayCache
from bical.compute.cache import digest
from bical.compute.models import load_tokenizer, resolve_model, token_limit
from bical.compute.runtime import Runtime, in_batches
from bical.encoders.backbone import load_pretrained

MAX_TOKENS = 512
_STEP = 16


class TextEncoder:
    """A text is padded by its own length alone, so its vector does not depend on its batch."""

    def __init__(self, name: str, runtime: Runtime) -> None:
        self._files = resolve_model(name)
        self._device, self._batch = runtime.torch_device(), runtime.inference_batch
        self._cache = ArrayCache(f"text-embeddings-{self._files.fingerprint}")

    def prepare(self, texts: Sequence[str]) -> int:
        """Compute the embeddings that the cache lacks, and return how many texts that was."""
        ordered = sorted(texts, key=len)
        return self._cache.fill(
            [digest(text) for text in ordered],
            lambda rows: self._compute([ordered[row] for row in rows]),
            "Embedding texts",
        )

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return an (N, D) array."""
        self.prepare(texts)
        return self._cache.get([digest(text) for text in texts])

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self._files.path)

    @cached_property
    def _model(self) -> Any:
        return load_pretrained(self._files.path).to(self._device)

    def _compute(self, texts: list[str]) -> np.ndarray:
        tokenizer = self._tokenizer  # A folder with no vocabulary is refused before it is loaded.
        limit = min(MAX_TOKENS, token_limit(self._model, tokenizer))
        tokens = tokenizer(texts, truncation=True, max_length=limit)["input_ids"]
        by_width: dict[int, list[int]] = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_width[min(limit, (len(ids) // _STEP + 1) * _STEP)].append(row)
        vectors = np.empty((len(texts), self._model.config.hidden_size), np.float32)
        for width, rows in by_width.items():
            pool = partial(self._pool, [tokens[row] for row in rows], width)
            vectors[rows] = torch.cat(list(in_batches(len(rows), self._batch, pool))).numpy()
        return vectors

    @torch.no_grad()
    def _pool(self, tokens: list[list[int]], width: int, rows: slice) -> torch.Tensor:
        pad = self._tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [pad] * (width - len(row)) for row in tokens[rows]])
        # A tokenizer with no special tokens gives an empty text no tokens at all.
        lengths = torch.tensor([[max(len(row), 1)] for row in tokens[rows]], device=self._device)
        real = torch.arange(width, device=self._device) < lengths
        states = self._model(input_ids=ids.to(self._device), attention_mask=real.long())
        return ((states.last_hidden_state * real[..., None]).sum(1) / lengths).cpu()
