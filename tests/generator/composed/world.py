"""A synthetic clinic: each finding is a bright block in its own place, and reports say so."""

import numpy as np
import pandas as pd
from PIL import Image

from bical.compute.runtime import Runtime
from bical.data.studies import Studies, Study
from bical.generator import Context
from bical.generator.composed.generator import Composed, ComposedSettings
from bical.generator.composed.settings import ComposedOptions
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler

LABELER = RulesLabeler()
# By finding: its cell of a 4 × 4 grid, and what a report says with and without it.
FINDINGS = {
    "Cardiomegaly": ((2, 1), "The heart is mildly enlarged.", "The heart is normal in size."),
    "Atelectasis": ((1, 0), "Stable left basilar atelectasis.", "The lungs are clear."),
    "Pleural Effusion": (
        (3, 2),
        "There is a small right pleural effusion. No pneumothorax.",
        "No pleural effusion or pneumothorax.",
    ),
}
NORMAL = "No acute cardiopulmonary abnormality."


def label(texts, strict=False):
    return label_reports(LABELER, texts, strict)


def write_image(path, cells, rng, lateral=False):
    pixels = rng.normal(70, 8, (32, 32))
    if lateral:
        pixels[:, ::2] += 100
    for row, column in cells:
        pixels[8 * row : 8 * row + 8, 8 * column : 8 * column + 8] += 130
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return str(path)


def write_clinic(folder, count, seed=0):
    """A table with id, image, report, and the true `findings`."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        has = [name for name in FINDINGS if rng.random() < 0.25]
        image = write_image(folder / f"{number}.png", [FINDINGS[name][0] for name in has], rng)
        said = [texts[1 if name in has else 2] for name, texts in FINDINGS.items()]
        said.append("Called to Dr. Okafor on 3 March." if has else NORMAL)
        rows.append((f"s{number:03}", image, " ".join(said), "; ".join(has)))
    return pd.DataFrame(rows, columns=["id", "image", "report", "findings"])


def studies_of(table):
    return Studies.of(table["image"])


def with_images(studies, paths, view):
    """The studies, each with one further image."""
    further = [study.images[0]._replace(view=view) for study in Studies.of(paths)]
    pairs = zip(studies, further, strict=True)
    return Studies(tuple(Study((*study.images, image)) for study, image in pairs))


def composed(models, label=label, pool=None, **options):
    chosen = ComposedOptions(**{"encoder": str(models / "dinov2"), "grid": 4} | options)
    return Composed(ComposedSettings(chosen), Context(Runtime(device="cpu"), 0, label, pool))
