"""The search for the findings model of `composed`, on the training and validation studies alone.

    python benchmarks/findings_model.py MANIFEST WORK_FOLDER [--skip WORD ...]

Each candidate differs from the first in one way. All are fitted on the same random sets of 100
and of 1,000 studies and scored on the other studies, so their differences are paired. Features and
scores are kept in the work folder, and a second start goes on where the first one stopped.
"""

import argparse
import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score, roc_auc_score

import bical
from bical.compute.array_cache import SHARD
from bical.compute.files import atomic, write_text
from bical.compute.models import resolve_model
from bical.data.findings import NO_FINDING
from bical.encoders.backbone import load_backbone
from bical.encoders.pixels import Preprocessing
from bical.encoders.read_outs import drop_layers_after, every_layer, patch_grids, pool_layers
from bical.generator.composed.decisions import decide
from bical.generator.composed.findings import Tuning, fit_findings
from bical.generator.composed.settings import ComposedOptions
from bical.generator.composed.views import StudyFeatures

SPLITS = {100: 6, 1000: 4}


@dataclass(frozen=True)
class Pass:
    """One pass of an encoder over one image of each study, for all its layers and grids."""

    encoder: str = "facebook/dinov2-small"
    pixels: int = 224
    view: str = "frontal"
    mirrored: bool = False

    @property
    def name(self) -> str:
        name = f"{Path(self.encoder).name}-{self.pixels}-{self.view}"
        return f"{name}-mirrored" if self.mirrored else name


@dataclass(frozen=True)
class Candidate:
    """The encoders are compared on frontal images, since laterals would double the cost."""

    frontal: tuple[Pass, ...] = (Pass(),)
    """The features of several passes are averaged."""
    lateral: Pass | None = None
    layers: tuple[int, ...] = (4, 6, 8)
    grid: int = 5
    tuning: Tuning = Tuning()  # noqa: RUF009 (it is frozen)


def tuned(**changes: float) -> Candidate:
    return Candidate(tuning=Tuning(**changes))


LATERAL = Pass(view="lateral")
CANDIDATES = {
    "DINOv2-small, 224 px, layers 4, 6 and 8, 5 × 5, no lateral": Candidate(),
    "With the lateral (the default)": Candidate(lateral=LATERAL),
    "No indication": tuned(indication=0),
    "No sharing between findings": tuned(report_text=0, overall=0, distance=0),
    "No learning from the reports' words": tuned(report_text=0),
    "Layer 12 alone": Candidate(layers=(12,)),
    "One cell, not 5 × 5": Candidate(grid=1),
    "336 px": Candidate((Pass(pixels=336),)),
    "SigLIP-base": Candidate((Pass("google/siglip-base-patch16-224"),)),
    "DINOv2-base": Candidate((Pass("facebook/dinov2-base"),)),
    "Averaged with the mirrored image": Candidate((Pass(), Pass(mirrored=True))),
}


@cache
def read_studies(manifest: Path) -> pd.DataFrame:
    """A row a study, with its first `frontal` and `lateral` image. The test split is left out."""
    rows = pd.read_csv(manifest, dtype=str, keep_default_na=False).query("split != 'test'")
    images = rows.drop_duplicates(["study_id", "view"]).pivot(
        index="study_id", columns="view", values="image"
    )
    return rows.drop_duplicates("study_id").join(images, on="study_id").reset_index(drop=True)


def feature_file(work: Path, pass_: Pass, layers: tuple[int, ...], grid: int) -> Path:
    return work / f"{pass_.name}-layers-{'-'.join(map(str, layers))}-grid-{grid}.npy"


@torch.no_grad()
def encode(manifest: Path, work: Path, pass_: Pass) -> None:
    """Write what any candidate needs of this pass. A study without the view gets zeros."""
    users = [c for c in CANDIDATES.values() if pass_ in (*c.frontal, c.lateral)]
    layouts = sorted({(candidate.layers, candidate.grid) for candidate in users})
    layers = sorted({layer for own, _ in layouts for layer in own})
    folder = resolve_model(pass_.encoder).path
    preprocessing = replace(Preprocessing.of_model(folder), size=pass_.pixels)
    backbone = load_backbone(folder).bfloat16()
    drop_layers_after(backbone, layers[-1])

    files = read_studies(manifest)[pass_.view]
    pooled: dict[tuple, list[torch.Tensor]] = {layout: [] for layout in layouts}
    paths = [str(manifest.parent / name) for name in files.dropna()]
    for start in range(0, len(paths), 4):
        if start % (4 * SHARD) == 0:
            print(f"{pass_.name}: {start:,} of {len(paths):,}", flush=True)
        images = np.stack([preprocessing.read_one(path) for path in paths[start : start + 4]])
        pixels = preprocessing.normalise(torch.from_numpy(images)).bfloat16()
        output = every_layer(backbone, pixels.flip(3) if pass_.mirrored else pixels)
        tokens = patch_grids(output.hidden_states, layers)
        for own, grid in layouts:
            cells = pool_layers([tokens[layers.index(layer)] for layer in own], grid).half()
            pooled[own, grid].append(cells.flip(2) if pass_.mirrored else cells)
    for layout, parts in pooled.items():
        features = np.zeros((len(files), *parts[0].shape[1:]), np.float16)
        features[files.notna()] = torch.cat(parts)
        with atomic(feature_file(work, pass_, *layout)) as path:
            np.save(path, features)


def study_features(manifest: Path, work: Path, candidate: Candidate) -> StudyFeatures:
    def read(pass_: Pass) -> np.ndarray:
        path = feature_file(work, pass_, candidate.layers, candidate.grid)
        if not path.exists():
            encode(manifest, work, pass_)
        return np.load(path)

    frontal = np.mean([read(pass_) for pass_ in candidate.frontal], 0)
    lateral = read(candidate.lateral) if candidate.lateral else np.zeros_like(frontal)
    images = np.stack([frontal, lateral], 1)
    indications = read_studies(manifest)["indication"].tolist()
    return StudyFeatures(images, images[:, :, 0, 0].any(-1), indications)


def cross_validate(manifest: Path, studies: StudyFeatures, tuning: Tuning) -> list[dict]:
    reports = read_studies(manifest)["report"]
    labels, results = bical.label(reports), []
    abnormal = labels.columns != NO_FINDING
    for size, splits in SPLITS.items():
        for split in range(splits):
            pool, scored = np.split(np.random.default_rng(split).permutation(len(labels)), [1000])
            known, texts = labels.iloc[pool[:size]], reports[pool[:size]].tolist()
            fit = fit_findings(studies[pool], known, texts, np.arange(len(pool)), tuning)
            decisions = decide(known, fit.held_out, fit.population, ComposedOptions())
            probabilities = fit.model.probabilities(studies[scored])
            stated = probabilities >= decisions.state_from
            stated[:, ~abnormal] = ~(probabilities >= decisions.hedge_from).any(1, keepdims=True)
            truth = (labels.iloc[scored] == 1).to_numpy()
            auc = roc_auc_score(truth[:, abnormal], probabilities[:, abnormal])
            f1 = f1_score(truth, stated, average="macro", zero_division=0)
            results.append({"labels": size, "split": split, "AUC": auc, "Macro F1": f1})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path, help="IU X-Ray, with a row an image and a split.")
    parser.add_argument("work", type=Path)
    parser.add_argument("--skip", nargs="*", default=[], help="Words in candidates to leave out.")
    arguments = parser.parse_args()

    tables = {}
    for name, candidate in CANDIDATES.items():
        path = arguments.work / f"{name}.json"
        if not path.exists() and not any(word in name for word in arguments.skip):
            studies = study_features(arguments.manifest, arguments.work, candidate)
            results = cross_validate(arguments.manifest, studies, candidate.tuning)
            write_text(json.dumps(results), path)
        if path.exists():
            tables[name] = pd.read_json(path).set_index(["labels", "split"])

    print("| Candidate | AUC, 100 | Macro F1, 100 | AUC, 1,000 | Macro F1, 1,000 |")
    print("|---|---|---|---|---|")
    first = next(iter(tables.values()))
    for name, table in tables.items():
        means, errors = table.groupby("labels").mean(), (table - first).groupby("labels").sem()
        pairs = zip(means.to_numpy().ravel(), errors.to_numpy().ravel(), strict=True)
        cells = [f"{mean:.3f} ± {error:.3f}" if error else f"{mean:.3f}" for mean, error in pairs]
        print(f"| {name} | {' | '.join(cells)} |")
    print("\n± is the standard error of the difference from the first row, over the splits.")


if __name__ == "__main__":
    main()
