"""Measure how often the pixels tell a frontal chest view from a lateral one, or from anything else.

    python benchmarks/views.py DATA [--fit] [--split validation]

DATA holds `iu_cxr` (IU X-Ray), `nih_cxr` (ChestX-ray14) and `covid_cxr` (Cohen et al. 2020), whose
manifests give the views, and `roco_cxr`, figures that are no chest films. IU X-Ray has its own
split. The others are split by patient, half for training. ROCO is never trained on. `--fit` first
writes the detector's weights anew, from the training split and from synthetic images.
"""

import argparse
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression

from bical.data import load_image
from bical.data.datasets.phantom_images import draw_chest
from bical.data.view_detection import WEIGHTS, edge_features, view_scores
from bical.data.views import CLEARLY, DOUBTFUL, LIKELY, is_lateral, standard_view

CLASSES = ("frontal", "lateral", "negative", "negative lateral", "upside down", "turned", "other")
SIZE = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    names = ("iu_cxr", "nih_cxr", "covid_cxr", "roco_cxr")
    table = pd.concat([listed(arguments.data / name) for name in names], ignore_index=True)
    if arguments.fit:
        fit(table[table["split"] == "train"])
    rows = table[table["split"].isin([arguments.split, ""])]
    scores = pd.DataFrame([view_scores(load_image(path)) for path in rows["image"]], rows.index)
    outcomes = {
        "images": pd.Series(True, rows.index),
        "warned as not frontal": scores["frontal"] < DOUBTFUL,
        "lateral, beside a frontal": scores["lateral"] > LIKELY,
        "lateral, by itself": scores["lateral"] > CLEARLY,
    }
    print(pd.DataFrame(outcomes).groupby([rows["set"], rows["view"]]).sum().to_string())


def listed(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(folder / "manifest.csv", dtype=str)
    if "split" not in table and "patient_id" in table:
        splits = ["train", "train", "validation", "test"]
        table["split"] = [splits[zlib.crc32(name.encode()) % 4] for name in table["patient_id"]]
    table = table.reindex(columns=["image", "view", "split"], fill_value="")
    return table.assign(
        set=folder.name, image=f"{folder}/" + table["image"], view=table["view"].map(standard_view)
    )


def fit(rows: pd.DataFrame) -> None:
    features, classes = [], []
    for image, name in examples(rows, np.random.default_rng(0)):
        features.append(edge_features(image))
        classes.append(CLASSES.index(name))
    model = LogisticRegression(C=3, max_iter=1000).fit(features, classes)
    weights = np.column_stack([model.coef_, model.intercept_]).T
    np.savetxt(WEIGHTS, weights, "%.2f", ",", header=",".join(CLASSES))


def examples(rows: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[Image.Image, str]]:
    def shifted(image: Image.Image) -> Image.Image:
        left, top, right, bottom = rng.uniform(-0.12, 0.1, 4) * SIZE
        tilted = image.rotate(rng.normal(0, 3), Image.Resampling.BILINEAR)
        return tilted.crop((left, top, SIZE - right, SIZE - bottom))

    # The COVID-19 films are few, and show the worst disease.
    rows = rows.loc[rows.index.repeat(np.where(rows["set"] == "covid_cxr", 4, 1))]
    real = zip(map(load_image, rows["image"]), is_lateral(rows["view"]), strict=True)
    drawn = [(draw_chest([], rng, rng), False) for _ in range(150)]
    drawn += [(schematic(lateral, rng), lateral) for lateral in [False, True] * 150]
    for films in (real, drawn):
        for film, lateral in films:
            image = film.resize((SIZE, SIZE), Image.Resampling.BOX)
            yield shifted(image) if rng.random() < 0.5 else image, CLASSES[lateral]
            side = rng.uniform(0.2, 0.43) * SIZE
            left, top = rng.uniform(0, SIZE - side, 2)
            match rng.integers(10):
                case 0 | 1:
                    yield ImageOps.invert(shifted(image)), CLASSES[2 + lateral]
                case 2:
                    yield shifted(image).rotate(180), "upside down"
                case 3:
                    yield shifted(image).rotate(90), "turned"
                case 4:
                    yield (
                        image.resize(image.size, box=(left, top, left + side, top + side)),
                        "other",
                    )
    for number in range(600):
        noise = rng.integers(256, size=[int(2 ** rng.uniform(1.6, 7))] * 2, dtype=np.uint8)
        smoothing = Image.Resampling.BICUBIC if number % 2 else Image.Resampling.NEAREST
        yield Image.fromarray(noise).resize((SIZE, SIZE), smoothing), "other"


def schematic(lateral: bool, rng: np.random.Generator) -> Image.Image:
    """Draw two dark ovals, or one for a lateral view, as people do to try a program out."""
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    across = (x + rng.uniform(-0.15, 0.15)) / 2.2 if lateral else abs(x) - rng.uniform(0.35, 0.45)
    lungs = np.hypot(across / rng.uniform(0.22, 0.3), (y + rng.uniform(0, 0.15)) / 0.65) < 1
    grey = 190 - rng.uniform(80, 140) * lungs + rng.normal(0, rng.uniform(0, 8), x.shape)
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))


if __name__ == "__main__":
    main()
