"""Small manifests for tests."""

import numpy as np
import pandas as pd
from PIL import Image


def write_manifest(folder, count=4, **columns):
    """`count` rows with distinct images, `images/0.png` and so on. `columns` replace the usual."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for n in range(count):
        noise = np.random.default_rng(n).integers(256, size=(8, 8), dtype=np.uint8)
        Image.fromarray(noise).save(folder / "images" / f"{n}.png")
    usual = {
        "id": [f"{n:03}" for n in range(count)],
        "image": [f"images/{n}.png" for n in range(count)],
        "report": [f"Report {n}." for n in range(count)],
    }
    table = {name: cells for name, cells in (usual | columns).items() if cells is not None}
    pd.DataFrame(table).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
