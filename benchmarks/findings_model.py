"""How well the findings model ranks at two hospitals, and whether its heat maps beat a fixed map.

    python benchmarks/findings_model.py DATA WORK_FOLDER [--only WORD ...] [--parts N]

DATA holds iu_cxr and nih_cxr, each with a manifest.csv, and nih_cxr/boxes.csv. The patients are
dealt into five folds. Each fold is scored by a model of 1,000 random studies of the others, or of
all of them. Every fit's outputs are kept in the work folder, so a second start goes on from there.

--parts N gives the models more labels, and measures only NIH. Each fold is cut into N parts, and
each part is scored by a model that learnt from all the studies outside it.
"""

import argparse
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, roc_auc_score

from bical.compute.files import write_parquet
from bical.config.resolve import resolve_settings
from bical.config.settings import Settings
from bical.data.findings import NO_FINDING
from bical.data.intake import load_studies
from bical.data.splits import patient_groups, split_by_patient
from bical.data.studies import Studies
from bical.experiment.rounds import open_generator, run_labeler
from bical.experiment.runs import prepare_data
from bical.generator.composed import generator
from bical.generator.composed.tuning import TUNINGS
from bical.labelers import label_reports
from bical.labelers.given import LabelledReport
from bical.labelers.loading import for_dataset

DRAFTING = "The model that drafts"
CANDIDATES: dict[str, tuple[dict, dict]] = {
    DRAFTING: ({"patch_network": "always"}, {}),
    "A round's model": ({}, {}),
    "Version 1": ({"findings_model": 1}, {}),
    "Without the edge's weights": ({}, {"edge": 1}),
    "Without the mirrored cells": ({}, {"mirror": 0}),
    "Without borrowing": ({}, {"borrowing": 0}),
    "In two blocks": ({}, {"block": 1500}),
}
"""Each has its settings, and its changes to the constants."""
SITES = {"iu_cxr": [], "nih_cxr": ["data.columns.labels=findings"]}
ALL_OF_NIH = ("nih_cxr", "all")
CASES = [("nih_cxr", "1000"), ("iu_cxr", "1000"), ALL_OF_NIH]
FOLDS, SIDE, FIXED_SIDE = 5, 12, 48


@cache
def read_site(folder: Path) -> tuple[Settings, pd.DataFrame, pd.DataFrame, Studies]:
    """Return the settings, all studies with their folds, their labels, and a run's pool sample."""
    settings = resolve_settings("composed", overrides=SITES[folder.name])
    dataset = load_studies(folder, settings.data, needs_reports=True).dataset
    settings = settings.model_copy(update={"labeler": for_dataset(settings.labeler, dataset)})
    parts = []
    for split in ("test", "validation"):
        scoring = settings.scoring.model_copy(update={"split": split})
        parts.append(prepare_data(folder, settings.model_copy(update={"scoring": scoring})).studies)
    rows = pd.concat(parts).drop_duplicates("id").set_index("id", drop=False).sort_index()
    sizes = {str(number): len(rows) // FOLDS for number in range(1, FOLDS)}
    rows["fold"] = split_by_patient(rows, rows["digest"], sizes, 1).replace("train", "0")
    rows["group"] = patient_groups(rows, rows["digest"])
    labels = label_reports(run_labeler(settings), rows["report"]).set_axis(rows.index) == 1
    sample = rows[rows["split"] == "train"].sort_values("digest", kind="stable")[:1000]
    return settings, rows, labels, Studies.from_table(sample)


def fit_fold(folder: Path, size: str, name: str, fold: int, part: int, parts: int) -> pd.DataFrame:
    """Return the probabilities for a part of a fold, and the strongest cell of each heat map."""
    settings, rows, _, sample = read_site(folder)
    options, constants = CANDIDATES[name]
    settings = settings.model_copy(update={"composed": replace(settings.composed, **options)})
    is_tested = (rows["fold"] == str(fold)) & (rows["group"] % parts == part)
    tested, learnt = rows[is_tested], rows[~is_tested]
    if size != "all":
        learnt = learnt.sample(int(size), random_state=fold).sort_index()
    reports = [LabelledReport.of(r) if settings.labeler.given else r for r in learnt["report"]]
    model, studies = open_generator(settings, pool=lambda: sample), Studies.from_table(tested)
    with patch.dict(TUNINGS, {2: replace(TUNINGS[2], **constants)}):
        history = model.fit(Studies.from_table(learnt), reports)
    table = model.finding_probabilities(studies).set_axis(tested.index)
    if name == DRAFTING and (folder / "boxes.csv").exists():
        with patch.object(generator, "worth_a_map", return_value=True):
            cells = model.heat_maps(studies).reshape(*table.shape, -1).argmax(2)
        table = table.join(pd.DataFrame(cells, table.index, table.columns).add_prefix("cell "))
    return table.assign(labels=len(learnt), expected_loss=history["loss"].item()).reset_index()


def scores(folder: Path, outputs: pd.DataFrame) -> dict[str, float]:
    """IU's seven commonest findings count, and NIH's with ten cases in each fold on average."""
    _, rows, labels, _ = read_site(folder)
    cases = labels.drop(columns=NO_FINDING, errors="ignore").sum()
    names = cases.nlargest(7).index if folder.name == "iu_cxr" else cases.index[cases >= 10 * FOLDS]

    def mean(metric, ids: pd.Index) -> float:
        return metric(labels.loc[ids, names], outputs.loc[ids, names])

    folds = [own.index for _, own in rows.groupby("fold")]
    right = outputs[labels.columns].where(labels, 1 - outputs[labels.columns])
    return {
        "Labels": outputs["labels"].mean(),
        "AUC": np.mean([mean(roc_auc_score, ids) for ids in folds]),
        "Average precision": np.mean([mean(average_precision_score, ids) for ids in folds]),
        "AUC, test split": mean(roc_auc_score, rows.index[rows["split"] == "test"]),
        "Log loss, held out": outputs["expected_loss"].mean(),
        "Log loss, real": -np.log(right).mean(axis=None),
    }


def cells_inside(boxes: pd.DataFrame, side: int) -> pd.DataFrame:
    """For each image, whether each cell's centre is in one of its boxes."""
    centres = (np.arange(side) + 0.5) / side
    left, top, width, height = (boxes[[c]].to_numpy() for c in ("left", "top", "width", "height"))
    down, across = (
        (start <= centres) & (centres <= start + length)
        for start, length in ((top, height), (left, width))
    )
    inside = (down[:, :, None] & across[:, None]).reshape(len(boxes), -1)
    return pd.DataFrame(inside, boxes["id"]).groupby(level=0).any()


def pointing(folder: Path, outputs: pd.DataFrame) -> pd.DataFrame:
    """How often the strongest cell's centre is in a radiologist's box.

    The fixed map points at the place that the most boxes of the other folds hold. Its grid is
    finer, so that it loses nothing to ours.
    """
    rows, table = read_site(folder)[1], {}
    boxes = pd.read_csv(folder / "boxes.csv").replace({"Infiltrate": "Infiltration"})
    for finding, own in boxes[boxes["id"].isin(rows.index)].groupby("finding"):
        inside, fine = cells_inside(own, SIDE), cells_inside(own, FIXED_SIDE)
        folds, at = rows.loc[inside.index, "fold"], np.arange(len(inside))
        best = {fold: fine[folds != fold].sum().idxmax() for fold in folds.unique()}
        fixed = fine.to_numpy()[at, folds.map(best)]
        ours = inside.to_numpy()[at, outputs.loc[inside.index, f"cell {finding}"]]
        differ = max(int((ours != fixed).sum()), 1)
        chance = binomtest(int((ours & ~fixed).sum()), differ, alternative="greater").pvalue
        cases = read_site(folder)[2][finding].mean() * outputs["labels"].mean()
        table[finding] = (len(at), round(cases), ours.mean(), fixed.mean(), chance)
    columns = ["Images", "Cases learnt from", "Heat map", "Fixed map", "p"]
    return pd.DataFrame.from_dict(table, "index", columns=columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", default=[""], help="Words in the candidates to run.")
    parser.add_argument("--parts", type=int, default=1)
    given = parser.parse_args()
    places = [(fold, part, given.parts) for fold in range(FOLDS) for part in range(given.parts)]
    for site, size in CASES if given.parts == 1 else [ALL_OF_NIH]:
        folder, table = given.data / site, {}
        for name in [name for name in CANDIDATES if any(word in name for word in given.only)]:
            files = [given.work / f"{site}-{size}-{name}-{place}.parquet" for place in places]
            for place, file in zip(places, files, strict=True):
                if not file.exists():
                    write_parquet(fit_fold(folder, size, name, *place), file)
                    print(time.strftime("%X"), file.stem, flush=True)
            outputs = pd.concat(map(pd.read_parquet, files)).set_index("id").sort_index()
            table[name] = scores(folder, outputs)
            if outputs.columns.str.startswith("cell ").any():
                print(f"\nHeat maps, {size}\n{pointing(folder, outputs).round(3).to_string()}")
        print(f"\n{site}, {size}\n{pd.DataFrame(table).T.round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
