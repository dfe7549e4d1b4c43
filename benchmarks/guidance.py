"""What findings guidance adds to `small`, with 1,000 random labels and 3 seeds.

    python -m benchmarks.guidance MANIFEST FOLDER [--classifier MODEL_DIR]

It resumes, and prints its tables as Markdown.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bical
from benchmarks.study import read_results, show
from bical.compute.seeds import derive_rng
from bical.evaluation.comparisons import paired_difference
from bical.evaluation.intervals import patient_weights
from bical.evaluation.scores import tally_reports
from bical.experiment.scoring import read_pairs
from bical.labelers import Labeler, load_labeler
from bical.labelers.settings import LabelerSettings
from bical.report.results import Arm, Results

ENDPOINT = "clinical_macro_f1"
METRICS = {ENDPOINT: "Macro F1", "clinical_micro_f1": "Micro F1", "rouge_l": "ROUGE-L"}
SHUFFLES = 20
# The control: what the predictor is worth with no decoder. Others are named as they are.
WORDS = {
    "Enlarged Cardiomediastinum": "a widened mediastinum",
    "Lung Lesion": "a lung nodule",
    "Edema": "pulmonary edema",
    "Pleural Other": "pleural thickening",
    "Support Devices": "a catheter",
}


def fixed_sentence(findings: str) -> str:
    named = [WORDS.get(name, name.lower()) for name in findings.split("; ") if name]
    return f"Chest X-ray showing {' and '.join(named) or 'no abnormality'}."


def guidance_table(small: Results, guided: Results, labeler: Labeler) -> pd.DataFrame:
    """Random selection's last round, scored by this labeler."""
    studies, rng = small.studies, derive_rng(0, "shuffles")
    patients = studies["patient_id"].where(studies["patient_id"] != "", studies.index)
    weights = patient_weights(patients, derive_rng(0, "bootstrap"))
    references = read_pairs(small.runs[0], small.arms[0].last_rounds[0].folder)
    references = references.set_index("id").loc[studies.index, "reference"].tolist()

    def outputs(arm: Arm, column: str) -> list[pd.Series]:
        tables = (pd.read_parquet(round_.folder.generations) for round_ in arm.last_rounds)
        return [table.set_index("id").loc[studies.index, column] for table in tables]

    def scores(seeds: list[pd.Series], rows: np.ndarray) -> dict[str, np.ndarray]:
        tables = [pd.DataFrame({"generated": list(texts)}) for texts in seeds]
        tallies = [tally_reports(references, table, "", labeler, "words") for table in tables]
        found = [tally.resampled("positive", rows) for tally in tallies]
        return {metric: np.array([each[metric] for each in found]) for metric in METRICS}

    sides = {
        "`small`": outputs(small.arms[0], "generated"),
        "`guided`": outputs(guided.arms[0], "generated"),
        "Its predictor, in fixed sentences": [
            names.map(fixed_sentence) for names in outputs(guided.arms[0], "findings")
        ],
    }
    rows, baseline = [], scores(sides["`small`"], weights)[ENDPOINT]
    for name, seeds in sides.items():
        own = scores(seeds, weights)
        dealt = [texts.sample(frac=1, random_state=rng) for texts in seeds * SHUFFLES]
        gain = paired_difference(own[ENDPOINT] - baseline)
        row = {title: f"{own[metric][:, 0].mean():.3f}" for metric, title in METRICS.items()}
        row["Macro F1, shuffled"] = f"{scores(dealt, weights[:1])[ENDPOINT].mean():.3f}"
        if name != "`small`":
            row["Times `small`'s"] = f"{own[ENDPOINT][:, 0].mean() / baseline[:, 0].mean():.2f}"
            row["Gain"] = f"{gain.mean:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"
        rows.append({"Outputs": name, **row})
    return pd.DataFrame(rows).fillna("")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classifier", type=Path, help="a second labeler to score by")
    parser.add_argument("--set", action="append", default=[], help="a setting, as for bical run")
    given = parser.parse_args()

    settings = ["strategies=random", *given.set]
    small, guided = (
        read_results(bical.run(given.data, preset, settings, given.folder / preset))
        for preset in ("small", "guided")
    )
    show("By `rules`", guidance_table(small, guided, small.labeler))
    if given.classifier:
        labeler = load_labeler(LabelerSettings(name=str(given.classifier.absolute())))
        show("By the classifier", guidance_table(small, guided, labeler))


if __name__ == "__main__":
    main()
