"""Tell from its pixels whether an image is a frontal or a lateral view of a chest.

A logistic regression reads the directions of edges in a 6 x 6 grid. Its other classes are
negatives, turned films, parts of films and noise, so an image can be neither view. Each image is
judged alone, and as its mirror image would be. `benchmarks/views.py` fits and measures it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

WEIGHTS = Path(__file__).with_name("view_weights.csv")
"""A row for each feature, then one of intercepts. The first columns are frontal and lateral."""
VERSION = 1  # Raise it with the weights, since scores are cached.

_SIZE, _CELLS, _DIRECTIONS = 48, 6, 8


class ViewScores(NamedTuple):
    """The probability of each view, for an upright film with bright bones."""

    frontal: float
    lateral: float


def view_scores(grey: Image.Image) -> ViewScores:
    odds = np.exp(np.append(edge_features(grey), 1) @ _weights())
    # Rounded, so that every processor puts an image on the same side of a threshold.
    return ViewScores(*(odds[:2] / odds.sum()).round(3).tolist())


def edge_features(grey: Image.Image) -> np.ndarray:
    """Return each cell's strength of edges by direction, and how its mirror cell's differs."""
    pixels = np.asarray(grey.resize((_SIZE, _SIZE), Image.Resampling.BOX), float)
    down, across = np.gradient(pixels)
    strength = np.hypot(down, across)
    strength /= strength + np.median(strength) + 1e-6
    # Each pixel votes for the two directions that are nearest to its own.
    turns = np.arctan2(across, down)[..., None] / (2 * np.pi) - np.arange(_DIRECTIONS) / _DIRECTIONS
    votes = (1 - _DIRECTIONS * abs(turns - turns.round())).clip(0) * strength[..., None]
    side = _SIZE // _CELLS
    cells = np.sqrt(votes.reshape(_CELLS, side, _CELLS, side, _DIRECTIONS).mean(axis=(1, 3)))
    left = cells[:, : _CELLS // 2]
    right = cells[:, ::-1][:, : _CELLS // 2, -np.arange(_DIRECTIONS)]
    return np.concatenate([(left + right).ravel(), abs(left - right).mean(axis=-1).ravel()])


@cache
def _weights() -> np.ndarray:
    return np.loadtxt(WEIGHTS, delimiter=",")
