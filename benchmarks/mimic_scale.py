"""Time, peak memory and label shares for reading and subsetting data of MIMIC-CXR's size.

    python benchmarks/mimic_scale.py [--scale 0.05] [--folder DIR] [--unit study]

The data is synthetic. Its image files hold one byte: these two steps never open them. The baseline
for the label shares is a plain random sample of the same size. Exits with 1 if a limit is missed.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import textwrap
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from bical.data.findings import FINDINGS, NO_FINDING
from bical.data.intake import load_studies
from bical.data.prepare import assign_splits, draw_subset
from bical.data.settings import DataSettings
from bical.data.subset import label_shares

PATIENTS, STUDIES, IMAGES = 65_379, 227_835, 377_110
LIMITS = {"seconds": 180, "peak_gb": 3, "largest_move": 0.1}

# Percent positive, uncertain and negative in MIMIC-CXR, from Table 4 of the BiCAL paper.
SHARES = {
    "Enlarged Cardiomediastinum": (3.15, 4.11, 2.32),
    "Cardiomegaly": (19.68, 2.65, 6.98),
    "Lung Lesion": (2.76, 0.50, 0.38),
    "Lung Opacity": (22.62, 1.68, 1.35),
    "Edema": (11.86, 5.78, 11.25),
    "Consolidation": (4.73, 1.90, 3.50),
    "Pneumonia": (7.27, 8.03, 10.68),
    "Atelectasis": (20.11, 4.53, 0.67),
    "Pneumothorax": (4.55, 0.50, 18.59),
    "Pleural Effusion": (23.83, 2.55, 11.92),
    "Pleural Other": (0.88, 0.34, 0.06),
    "Fracture": (1.93, 0.24, 0.39),
    "Support Devices": (29.21, 0.10, 1.53),
    NO_FINDING: (33.12, 0, 0),
}
VIEWS = {"AP": 0.39, "PA": 0.255, "LATERAL": 0.22, "LL": 0.093, "": 0.042}
# The tables are as wide as the real ones, since every column is parsed.
OTHER_METADATA = {
    "PerformedProcedureStepDescription": "CHEST (PA AND LAT)",
    "Rows": 3056,
    "Columns": 2544,
    "StudyDate": 21500101,
    "StudyTime": 120000.125,
    "ProcedureCodeSequence_CodeMeaning": "CHEST (PA AND LAT)",
    "ViewCodeSequence_CodeMeaning": "postero-anterior",
    "PatientOrientationCodeSequence_CodeMeaning": "Erect",
}


def draw_labels(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Labels with those shares, which go together through each study's severity."""
    severity = rng.normal(size=count)
    labels = {}
    for finding, shares in SHARES.items():
        score = (-2 if finding == NO_FINDING else 0.5) * severity + rng.normal(size=count)
        percentile = 100 * (-score).argsort().argsort() / count
        labels[finding] = np.array([1, -1, 0, np.nan])[np.digitize(percentile, np.cumsum(shares))]
    return pd.DataFrame(labels)[sorted(labels)]


def draw_report(rng: np.random.Generator, lines: list[str]) -> str:
    """About 650 characters. Two thirds have findings, and one in twenty has neither section."""
    kind = rng.random()
    headings = ["EXAMINATION", "INDICATION", "COMPARISON"]
    headings += ["FINDINGS"] * (kind < 0.66) + ["IMPRESSION"] * (0.12 < kind < 0.95)
    sections = [
        f" {heading}:  "
        + "\n ".join(lines[i] for i in rng.integers(len(lines), size=5 if heading[0] == "F" else 1))
        for heading in headings
    ]
    return f"{' ' * 33}FINAL REPORT\n" + "\n \n".join(sections) + "\n"


def generate(folder: Path, scale: float) -> None:
    rng = np.random.default_rng(0)
    patients, studies, images = (round(scale * count) for count in (PATIENTS, STUDIES, IMAGES))

    def owners(count: int, among: int) -> np.ndarray:
        return np.sort(np.r_[np.arange(among), rng.integers(among, size=count - among)])

    patient, study = owners(studies, patients), owners(images, studies)
    subject_ids = 10_000_000 + np.sort(rng.choice(10_000_000, patients, replace=False))
    splits = rng.choice(["train", "validate", "test"], patients, p=[0.978, 0.008, 0.014])
    ids = pd.DataFrame(
        {
            "subject_id": subject_ids[patient],
            "study_id": 50_000_000 + rng.choice(10_000_000, studies, replace=False),
        }
    )
    table = ids.iloc[study].assign(
        dicom_id=[rng.bytes(20).hex("-", 4) for _ in range(images)],
        split=splits[patient][study],
        ViewPosition=rng.choice(list(VIEWS), images, p=list(VIEWS.values())),
    )

    places = [f"files/p{subject // 10**6}/p{subject}/s{number}" for subject, number in ids.values]
    words = [*" ".join(FINDINGS).lower().split(), "no", "is", "the", "left", "right", "mild", "___"]
    lines = textwrap.wrap(" ".join(rng.choice(words, 50_000)), 75)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "mimic-cxr-reports.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for place in places:
            archive.writestr(f"{place}.txt", draw_report(rng, lines))
            (folder / place).mkdir(parents=True, exist_ok=True)
    for row, (place, dicom) in enumerate(zip(study, table["dicom_id"], strict=True)):
        # Hard links take no room. A file can have only so many.
        file = folder / places[place] / f"{dicom}.jpg"
        if row % 1000 == 0:
            file.write_bytes(b"0")
            original = file
        else:
            file.hardlink_to(original)
    for name, content in {
        "chexpert": ids.join(draw_labels(studies, rng)),
        "metadata": table.drop(columns="split").assign(**OTHER_METADATA),
        "split": table[["dicom_id", "study_id", "subject_id", "split"]],
    }.items():
        content.to_csv(folder / f"mimic-cxr-2.0.0-{name}.csv.gz", index=False)


def measure(folder: Path, unit: str) -> dict[str, object]:
    def no_labeler(reports: object) -> pd.DataFrame:
        raise AssertionError("The data set's own labels were not read.")

    settings = DataSettings.model_validate({"unit": unit, "subset": "paper", "as_given": True})
    start, cpu_start = time.perf_counter(), time.process_time()
    intake = load_studies(folder, settings, needs_reports=True)
    assign_splits(intake, settings, "test")
    whole, left_out, read = intake.rows, intake.counts(), time.perf_counter()
    draw_subset(intake, settings, no_labeler)
    end, cpu_end = time.perf_counter(), time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before, after = (
        rows.loc[rows["split"] == "train", list(FINDINGS)] for rows in (whole, intake.rows)
    )
    random = before.sample(len(after), random_state=0)
    return {
        "rows_read": len(whole),
        "studies_kept": whole["study_id"].nunique(),
        "studies_left_out": left_out,
        "train": len(before),
        "subset": len(after),
        "label_combinations": len(before.drop_duplicates()),
        "seconds": round(end - start, 1),
        "subset_seconds": round(end - read, 1),
        "cpu_seconds": round(cpu_end - cpu_start, 1),
        "peak_gb": round(peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024), 2),
        "largest_move": round(label_shares(before, after)["largest_move"].max(), 4),
        "largest_move_at_random": round(label_shares(before, random)["largest_move"].max(), 4),
        "cores": os.cpu_count(),
        "load": round(os.getloadavg()[0], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="share of MIMIC-CXR's size")
    parser.add_argument("--unit", choices=["image", "study"], default="image")
    parser.add_argument("--folder", type=Path, help="keep the data here, or use what is here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not (folder / "mimic-cxr-2.0.0-split.csv.gz").exists():
            # In another process, so that its memory is not counted.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(generate, folder, arguments.scale).result()
        result = measure(folder, arguments.unit)
    print(json.dumps(result, indent=2))
    if missed := [name for name, limit in LIMITS.items() if result[name] > limit]:
        sys.exit(f"Over the limit: {', '.join(missed)}")


if __name__ == "__main__":
    main()
