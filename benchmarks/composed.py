"""What the drafts of `composed` say on IU X-Ray, as means of 3 seeds, and one model's at NIH.

    python benchmarks/composed.py DATA WORK_FOLDER [--split validation] [--nih 900]

DATA holds iu_cxr and nih_cxr, each with a manifest.csv. Every draft comes from `bical.draft` with
default settings. What a draft states and denies is read from its text by the labeler, and "the
lungs are clear" counts as denying every lung finding. The runs are kept in the work folder, with
drafts.csv: one seed's drafts beside their reports.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import bical

RUNS = {
    "1,000 random": {"strategies": "random", "rounds": 1, "batch": 1000},
    "1,000 by novelty": {"strategies": "novelty", "rounds": 5, "batch": 200},
    "300 random": {"strategies": "random", "rounds": 1, "batch": 300},
    "100 random": {"strategies": "random", "rounds": 1, "batch": 100},
    "100 by novelty": {"strategies": "novelty", "rounds": 2, "batch": 50},
}
SEEDS = [0, 1, 2]
LUNG_FINDINGS = ["Lung Lesion", "Lung Opacity", "Edema", "Consolidation", "Pneumonia"]
LUNG_FINDINGS += ["Atelectasis"]


def read_manifest(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False)
    return rows.assign(image=[str(folder.absolute() / name) for name in rows["image"]])


def cells(column: pd.Series, findings: pd.Index) -> np.ndarray:
    """(studies, findings): whether each cell names each finding."""
    return np.array([findings.isin(cell.split("; ")) for cell in column])


def figures(drafts: pd.DataFrame, reports: pd.Series) -> dict[str, float]:
    truth = bical.label(reports).drop(columns="No Finding")
    findings, real = truth.columns, (truth == 1).to_numpy()
    read = bical.label(drafts["draft"])[findings]
    stated, suggested = (read == 1).to_numpy(), cells(drafts["suggested"], findings)
    clear = drafts["draft"].str.contains(r"\blungs?\b.*\bclear\b|\bclear lungs", case=False)
    denied = (read == 0).to_numpy() | cells(drafts["denied"], findings)
    denied |= np.outer(clear, findings.isin(LUNG_FINDINGS))
    commonest = (truth == 1).sum().nlargest(7).index
    return {
        "AUC of 7": roc_auc_score(truth[commonest] == 1, drafts["probability: " + commonest]),
        "Stated in 100": 100 * stated.sum() / len(real),
        "Right in 100": 100 * (stated & real).sum() / len(real),
        "Real denied": (denied & real).sum() / real.sum(),
        "Stated or suggested": ((stated | suggested) & real).sum() / real.sum(),
        "Suggestions": suggested.sum() / len(real),
        "Say something": (stated | denied).any(axis=1).mean(),
        "Corrections": (stated != real).sum(),
        "Template's": real.sum(),
        "Warned": (drafts["warning"] != "").mean(),
        "Read back": (stated == cells(drafts["findings"], findings)).all(axis=1).mean(),
    }


def elsewhere(drafts: pd.DataFrame, findings: pd.Series) -> dict[str, float]:
    has = findings.str.contains("Pneumothorax").to_numpy()
    return {
        "Warned": (drafts["warning"] != "").mean(),
        "Say something": (drafts["draft"] != "").mean(),
        "Pneumothoraces": has.sum(),
        "Denied": drafts["draft"][has].str.contains("pneumothorax", case=False).sum(),
    }


def show(title: str, rows: list[tuple[str, dict[str, float]]]) -> None:
    table = pd.DataFrame([row for _, row in rows], [name for name, _ in rows])
    table = table.groupby(level=0, sort=False).mean()
    if "Right in 100" in table:
        table.insert(1, "Right", table.pop("Right in 100") / table["Stated in 100"])
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--nih", type=int, default=900, help="How many of NIH's images to draft.")
    parser.add_argument("--runs", type=int, default=len(RUNS), help="Only the first few runs.")
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    iu = read_manifest(arguments.data / "iu_cxr").set_index("id", drop=False)
    unseen = iu[iu["split"] == arguments.split]
    unseen[["id", "study_id", "image", "view", "indication"]].to_csv(work / "iu.csv", index=False)
    nih = read_manifest(arguments.data / "nih_cxr").sample(frac=1, random_state=0)[: arguments.nih]
    nih.drop(columns="findings").to_csv(work / "nih.csv", index=False)
    nih_findings = nih.set_index("id")["findings"]

    at_home, away = [], []
    for name, settings in list(RUNS.items())[: arguments.runs]:
        out = work / name.replace(",", "").replace(" ", "-")
        run = bical.run(
            arguments.data / "iu_cxr/manifest.csv", settings={"seeds": SEEDS, **settings}, out=out
        )
        for seed in SEEDS:
            drafts = bical.draft(run, work / "iu.csv", seed=seed)
            reports = iu.loc[drafts["id"], "report"]
            if not at_home:
                shown = drafts[["draft", "suggested", "warning"]]
                shown.assign(report=reports.to_numpy()).to_csv(work / "drafts.csv")
            at_home.append((name, figures(drafts, reports)))
            if not away and arguments.nih:
                drafts = bical.draft(run, work / "nih.csv", seed=seed)
                away.append((name, elsewhere(drafts, nih_findings[drafts["id"]])))
    show(f"IU X-Ray's {arguments.split} split", at_home)
    if away:
        show("NIH", away)


if __name__ == "__main__":
    main()
