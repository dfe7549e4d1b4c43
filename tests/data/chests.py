"""Schematic frontal and lateral chests."""

import numpy as np
from PIL import Image

from bical.data.datasets.phantom_images import draw_chest


def write_chests(folder, views):
    """Write `0.png` and so on: a frontal chest for each F in `views`, and a lateral for each L."""
    folder.mkdir(parents=True, exist_ok=True)
    for n, view in enumerate(views):
        rng = np.random.default_rng(n)
        image = draw_chest([], rng, rng) if view == "F" else _lateral(rng)
        image.save(folder / f"{n}.png")
    return [str(folder / f"{n}.png") for n in range(len(views))]


def _lateral(rng):
    """One dark lung field, with the spine at its right."""
    y, x = np.mgrid[-1:1:224j, -1:1:224j]
    lung = np.hypot((x + 0.1) / 0.55, y / 0.7) < 1
    grey = 20 + 170 * (x > -0.75) - 100 * lung + 50 * (abs(x - 0.55) < 0.1)
    return Image.fromarray((grey + rng.normal(0, 4, x.shape)).clip(0, 255).astype(np.uint8))
