"""Exact cosine neighbours, a block of rows at a time, so that no N×N matrix is ever held."""

import hashlib
import logging
from collections.abc import Iterator

import numpy as np
import torch

from bical.cache import digest
from bical.encoders.cache import ArrayCache
from bical.progress import track

log = logging.getLogger(__name__)

_BLOCK = 256


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1, as float32. A row of zeros stays zero."""
    vectors = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None]
    return vectors / np.where(lengths == 0, np.float32(1), lengths)


def nearest_and_furthest(
    vectors: np.ndarray, k: int, device: torch.device | str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Two (N, min(k, N − 1)) arrays of row numbers. A row is never its own neighbour."""
    if k >= len(vectors):
        log.warning("Using %d neighbours, not %d: there are no more", len(vectors) - 1, k)
        k = len(vectors) - 1
    points = torch.from_numpy(unit(vectors)).to(device)
    nearest, furthest = np.empty((2, len(points), k), np.int32)
    for rows, similarity in _similarities(points, points):
        own = similarity.diagonal(rows.start)
        own.fill_(-torch.inf)
        nearest[rows] = similarity.topk(k).indices.cpu().numpy()
        own.fill_(torch.inf)
        furthest[rows] = similarity.topk(k, largest=False).indices.cpu().numpy()
    return nearest, furthest


def cached_neighbours(
    vectors: np.ndarray, k: int, device: torch.device | str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """`nearest_and_furthest`, remembered by the vectors themselves."""
    content = hashlib.sha256(np.ascontiguousarray(vectors).data).hexdigest()
    key = digest(content, vectors.shape, k)
    cache = ArrayCache(f"neighbours-{key}")
    cache.fill([key], lambda _: np.array([nearest_and_furthest(vectors, k, device)]), "Neighbours")
    nearest, furthest = cache.get([key])[0]
    return nearest, furthest


def nearest_among(queries: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """(len(queries), min(k, len(others))) row numbers in `others`."""
    blocks = _similarities(torch.from_numpy(unit(queries)), torch.from_numpy(unit(others)))
    return torch.cat([block.topk(min(k, len(others))).indices for _, block in blocks]).numpy()


def _similarities(
    queries: torch.Tensor, others: torch.Tensor
) -> Iterator[tuple[slice, torch.Tensor]]:
    """Each block is overwritten by the next."""
    buffer = queries.new_empty((min(_BLOCK, len(queries)), len(others)))
    for start in track(range(0, len(queries), _BLOCK), "Finding neighbours"):
        block = queries[start : start + _BLOCK]
        yield slice(start, start + _BLOCK), torch.mm(block, others.T, out=buffer[: len(block)])
