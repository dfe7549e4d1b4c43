"""Accuracy and speed of the rules labeler.

    python benchmarks/labeler.py accuracy DATA [--part development|held-out]
    python benchmarks/labeler.py wordings benchmarks/wordings.csv
    python benchmarks/labeler.py normal DATA [--split train|validation|test]
    python benchmarks/labeler.py wider DATA [--split train|validation|test]
    python benchmarks/labeler.py speed DATA

DATA holds labels/iu_human.csv, iu_chexpert.csv and iu_chexbert.csv: `id`, `text`, and a column a
finding. Change the vocabulary against the development part only. `normal` and `wider` read
DATA/iu_cxr, and their word lists were tuned on the train split.

wordings.csv holds invented, model-labelled sentences of 38 kinds that the labeler was not developed
on. Do not change the labeler to fit it.
"""

import argparse
import hashlib
import os
import tempfile
import time
from pathlib import Path

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from sklearn.metrics import f1_score, precision_recall_fscore_support

from bical.labelers import label_reports, labels_to_show
from bical.labelers.rules import RulesLabeler

SOURCES = ("human", "chexpert", "chexbert")
HELD_OUT_SHARE = 0.4

# IU's codes for the wider list's findings. A code is a heading, such as Lung, and its qualifiers.
# The manifest's `coded` has only the headings, so the whole codes are read from the Kaggle edition.
CODES = {
    "Emphysema": "(pulmonary |bullous )?emphysema|pulmonary disease, chronic obstructive",
    "Hyperinflation": "lung/.*hyperdistention",
    "Low Lung Volumes": "lung/.*hypoinflation",
    "Scarring": "cicatrix|(pulmonary )?fibrosis",
    "Granuloma": "(calcified )?granuloma",
    "Tortuous Aorta": "aorta.*tortuous",
    "Aortic Calcification": "atherosclerosis|calcinosis/.*aorta",
    "Hiatal Hernia": "hernia, hiatal",
    "Raised Diaphragm": "diaphragm/.*elevated|diaphragmatic eventration",
    "Scoliosis": "scoliosis",
    "Kyphosis": "kyphosis",
    "Degenerative Change": ".*degenerative|spondylosis|osteophyte|arthritis",
    "Osteopenia": "bone diseases, metabolic|osteoporosis",
    "Surgical Clips": "surgical instruments",
}
# The nearest that `coded` comes for findings which only a qualifier names.
HEADINGS = {
    "Hyperinflation": "lung$",
    "Low Lung Volumes": "lung$",
    "Tortuous Aorta": "aorta",
    "Aortic Calcification": "atherosclerosis",
    "Raised Diaphragm": "diaphragm",
    "Degenerative Change": "spine|(thoracic|lumbar) vertebrae|spondylosis|osteophyte|arthritis",
}


def read_labels(data: Path) -> dict[str, pd.DataFrame]:
    """Each source's distinct texts, by study, with the `part` of each.

    The files hold different sections of the same reports. Studies that share a text in any of them
    form a group, and a hash of the group decides its part, so no study or text is in both.
    """
    tables = {name: pd.read_csv(data / "labels" / f"iu_{name}.csv") for name in SOURCES}
    groups = DisjointSet()
    for table in tables.values():
        table["text"] = table["text"].fillna("")
        table["study"] = table["id"].str.split("_").str[0]
        for study, text in zip(table["study"], table["text"], strict=True):
            words = " ".join(text.lower().split())
            groups.add(study)
            groups.add(words)
            groups.merge(study, words)
    parts = {}
    for group in groups.subsets():
        held_out = hashlib.sha256(min(group).encode()).digest()[0] < 256 * HELD_OUT_SHARE
        parts |= dict.fromkeys(group, "held-out" if held_out else "development")
    return {
        name: table.assign(part=table["study"].map(parts))
        .drop_duplicates("text")
        .set_index("study")
        for name, table in tables.items()
    }


def compare(truth: pd.DataFrame, labels: pd.DataFrame, title: str) -> None:
    findings = [name for name in labels if name in truth]
    expected, found = truth[findings].to_numpy() == 1, labels[findings].to_numpy() == 1
    scores = precision_recall_fscore_support(expected, found, zero_division=0)
    micro, macro = (f1_score(expected, found, average=mean) for mean in ("micro", "macro"))
    print(f"\n{title}, {len(truth):,} texts: micro F1 {micro:.3f}, macro F1 {macro:.3f}")
    columns = dict(zip(["precision", "recall", "F1", "positives"], scores, strict=True))
    print(pd.DataFrame(columns, index=findings).round(2).to_string())


def arbitrate(human: pd.DataFrame, chexpert: pd.DataFrame, ours: pd.DataFrame) -> None:
    """Where rules and CheXpert read the same text differently, see what the human coding says."""
    studies, findings = (
        human.index.intersection(chexpert.index),
        ours.columns.intersection(human.columns),
    )
    coded, theirs, mine = (table.loc[studies, findings] == 1 for table in (human, chexpert, ours))
    differ = theirs != mine
    print(
        f"\nrules and chexpert differ on {differ.to_numpy().sum()} positives of the human-coded "
        f"findings; the coding sides with rules on {(differ & (mine == coded)).to_numpy().sum()}"
    )


def accuracy(data: Path, part: str) -> None:
    labeler = RulesLabeler()
    tables = {name: table[table["part"] == part] for name, table in read_labels(data).items()}
    ours = {
        name: pd.DataFrame(labeler.label(list(table["text"])), table.index, labeler.findings)
        for name, table in tables.items()
    }
    for name, table in tables.items():
        compare(table, ours[name], f"rules against {name}")
    arbitrate(tables["human"], tables["chexpert"], ours["chexpert"])
    # The baseline: the other labelers on the same studies, though not always on the same sections.
    for name, truth in [("chexpert", "human"), ("chexbert", "chexpert")]:
        left, right = tables[truth], tables[name]
        shared = left.index.intersection(right.index)
        labels = right.loc[shared, list(labeler.findings)]
        compare(left.loc[shared], labels, f"{name} against {truth}")


def wordings(path: Path) -> None:
    cases, labeler = pd.read_csv(path), RulesLabeler()
    labels = labels_to_show(labeler, cases["text"])
    found = pd.Series([labels.at[row, finding] for row, finding in cases["finding"].items()])
    right = (found == cases["expected"]) | (found.isna() & cases["expected"].isna())
    print(right.groupby(cases["kind"]).agg(right="sum", cases="size").to_string())
    print(f"\n{right.sum()} of {len(right)} are right ({right.mean():.1%})")


def read_split(data: Path, split: str) -> pd.DataFrame:
    studies = pd.read_csv(data / "iu_cxr" / "manifest.csv").drop_duplicates("study_id")
    return studies[studies["split"].isin(split.split(","))].dropna(subset="report")


def coded_as(codes: pd.Series, patterns: dict[str, str]) -> pd.DataFrame:
    each = codes.str.lower().str.split(";").explode().str.strip()
    found = {name: each.str.match(pattern) for name, pattern in patterns.items()}
    return pd.DataFrame(found).groupby(level=0).any()


def wider(data: Path, split: str) -> None:
    """Compare the wider list's own findings with IU's coding."""
    studies, labeler = read_split(data, split), RulesLabeler(wider=True)
    labels = label_reports(labeler, studies["report"])
    whole = pd.read_csv(data / "iu_xray" / "kaggle" / "indiana_reports.csv", index_col="uid")[
        "MeSH"
    ]
    compare(coded_as(studies["study_id"].map(whole), CODES), labels, "against the whole codes")
    compare(coded_as(studies["coded"], CODES | HEADINGS), labels, "against the headings alone")
    normal(data, split, labeler)


def normal(data: Path, split: str, labeler: RulesLabeler) -> None:
    """Compare both readings of No Finding with the studies that IU's coders called normal."""
    studies = read_split(data, split)
    coded = (studies["coded"] == "normal").to_numpy()
    print(f"{len(studies):,} studies, of which {coded.sum():,} are coded normal")
    for name, strict in [("CheXpert's convention", False), ("strict", True)]:
        labels = label_reports(labeler, studies["report"], strict)
        called = (labels["No Finding"] == 1).to_numpy()
        right = (called & coded).sum()
        print(
            f"{name}: {called.sum()} called normal, {right} of them rightly: "
            f"precision {right / called.sum():.3f}, recall {right / coded.sum():.3f}"
        )


def cpu_seconds(labeler: RulesLabeler, texts: list[str]) -> float:
    """The best of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        labeler.label(texts)
        times.append(time.process_time() - start)
    return min(times)


def speed(data: Path) -> None:
    labeler = RulesLabeler()
    texts = list(read_labels(data)["human"]["text"])
    # The labeler reuses its reading of a repeated sentence, which a number in each one prevents.
    unrepeated = [text.replace(".", f" {number}.") for number, text in enumerate(texts)]
    for name, reports in [("as written", texts), ("with no sentence repeated", unrepeated)]:
        rate = len(reports) / cpu_seconds(labeler, reports)
        print(f"{len(reports):,} distinct reports {name}: {rate:,.0f} a second of CPU time")
    with tempfile.TemporaryDirectory() as os.environ["BICAL_CACHE"]:
        for name in ("empty", "full"):
            start = time.process_time()
            label_reports(labeler, texts)
            rate = len(texts) / (time.process_time() - start)
            print(f"through the cache, when it is {name}: {rate:,.0f}")
    print()
    shapes = {
        "reports with no full stop": " ".join(texts).replace(".", " "),
        "one negated list": "no effusion, mass or ",
        "sites with no description": "heart and mediastinum and ",
        "headings": "history: findings:\n",
        "a list, an item a line": "no effusion\nmild edema\n",
        "HTML": "<p>No effusion</p><b ",
        "a checklist": "effusion: n, edema (+) ",
        "addenda": "left effusion. Addendum: no effusion. ",
        "one word": "a",
        "blank lines": "a" + " \n" * 500_000,
    }
    print(f"{'one report of':28}{'250 kB':>9}{'1 MB':>9}  ratio (4 is linear)")
    for name, unit in shapes.items():
        text = unit * (1_000_000 // len(unit) + 1)
        short, long = (cpu_seconds(labeler, [text[:size] + "a"]) for size in (250_000, 1_000_000))
        print(f"{name:28}{short:8.3f}s{long:8.3f}s  {long / short:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Accuracy and speed of the rules labeler.")
    parser.add_argument("measure", choices=["accuracy", "wordings", "normal", "wider", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["development", "held-out"], default="development")
    parser.add_argument(
        "--split", default="train", help="train, validation or test, or several with commas"
    )
    arguments = parser.parse_args()
    if arguments.measure == "accuracy":
        accuracy(arguments.data, arguments.part)
    elif arguments.measure == "wordings":
        wordings(arguments.data)
    elif arguments.measure == "normal":
        normal(arguments.data, arguments.split, RulesLabeler())
    elif arguments.measure == "wider":
        wider(arguments.data, arguments.split)
    else:
        speed(arguments.data)
