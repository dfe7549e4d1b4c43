"""The study on IU X-Ray: does choosing the studies to label save labels?

    python benchmarks/study.py MANIFEST FOLDER PART [PART ...]

Each part is a run in FOLDER, and the same command resumes it. The tables are printed as Markdown.
With `--no-run`, they are made from the rounds that had finished when each run was last reported on.
"""

import argparse
import logging
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import bical
from bical.compute.seeds import derive_rng
from bical.config.scoring import ReportSettings
from bical.data.findings import NO_FINDING
from bical.labelers import load_labeler
from bical.labelers.settings import LabelerSettings
from bical.report import curves, plots
from bical.report.results import Arm, Results, gather
from bical.report.verdicts import comparison_table, judge
from bical.store import RunFolder

ENDPOINT = "clinical_macro_f1"
ABNORMAL_SHARE = 0.1
BOUGHT_BY = 500
PAPER_ROW = {"Outputs": "The BiCAL paper's IU X-Ray row", "BLEU-4": "0.318", "ROUGE-L": "0.284"}

_SPLITS = ("scoring.repeated_splits=true", "seeds=0,1,2,3,4,5,6,7,8,9")
_PAIR = "strategies=random,findings"
_ONCE = ("strategies=random", "seeds=0", "rounds=1", "batch=1000", "training.warmup_steps=20")


@dataclass(frozen=True)
class Part:
    """Unless its settings say otherwise, a run has 3 seeds and 10 rounds of 100."""

    folder: str
    preset: str
    settings: tuple[str, ...]


PARTS = {
    "splits": Part("splits", "composed", (_PAIR, *_SPLITS)),
    "screening": Part("screening", "composed", (_PAIR, *_SPLITS)),
    "test": Part("test", "composed", (_PAIR,)),
    "others": Part("splits", "composed", ("strategies=random,typiclust,coreset,bical", *_SPLITS)),
    "guided": Part("guided", "guided", ("strategies=random,bical", "rounds=3", "batch=200")),
    "paper": Part("paper", "paper", _ONCE),
}


def write_screening_manifest(manifest: Path, target: Path) -> None:
    """Keep the studies without a positive finding, and draw others until they are a tenth."""
    rows = pd.read_csv(manifest, dtype=str, keep_default_na=False)
    studies = rows.drop_duplicates("study_id").sort_values("study_id")
    abnormal = positives(studies["report"]).any(axis="columns").to_numpy()
    count = round((~abnormal).sum() * ABNORMAL_SHARE / (1 - ABNORMAL_SHARE))
    left_out = derive_rng(0, "screening").permutation(studies.loc[abnormal, "study_id"])[count:]
    kept = rows[~rows["study_id"].isin(left_out)]
    images = [str(manifest.absolute().parent / image) for image in kept["image"]]
    target.parent.mkdir(parents=True, exist_ok=True)
    kept.assign(image=images).to_csv(target, index=False)


def positives(reports: pd.Series) -> pd.DataFrame:
    return bical.label(reports).drop(columns=NO_FINDING) == 1


def read_results(folder: Path, protocol: str = "words") -> Results:
    """Only the seeds that every strategy has finished, so that all means are of the same splits."""
    labeler = load_labeler(LabelerSettings())
    results = gather([RunFolder.open(folder)], ReportSettings(), labeler, [protocol])
    finished = [
        {seed for seed, rounds in arm.trials.items() if len(rounds) == arm.planned[seed]}
        for arm in results.arms
    ]
    for arm in results.arms:
        arm.trials = {seed: arm.trials[seed] for seed in sorted(set.intersection(*finished))}
    return results


def findings_bought(arm: Arm) -> pd.DataFrame:
    """The positive findings in the labelled reports, by number of labels (rows) and seed."""

    def count(labelled: Path) -> int:
        return int(positives(pd.read_parquet(labelled)["report"]).sum(axis=None))

    counts = {
        seed: {round_.n_labelled: count(round_.folder.labelled) for round_ in rounds}
        for seed, rounds in arm.trials.items()
    }
    return pd.DataFrame(counts).sort_index()


def strategies_table(results: Results) -> pd.DataFrame:
    rows = []
    for arm in results.arms:
        macro, micro = (arm.curve("words", name) for name in (ENDPOINT, "clinical_micro_f1"))
        bought = findings_bought(arm).mean(axis="columns")
        halfway = min(BOUGHT_BY, bought.index[-1])
        rows.append(
            {
                "Strategy": arm.name,
                f"Macro F1 at {halfway:,}": f"{macro.loc[:halfway].iloc[-1].mean():.3f}",
                "Last macro F1": f"{macro.iloc[-1].mean():.3f}",
                "Last micro F1": f"{micro.iloc[-1].mean():.3f}",
                f"Findings bought by {halfway:,}": f"{bought.loc[:halfway].iloc[-1]:,.0f}",
            }
        )
    table = pd.DataFrame(rows)
    if verdicts := [verdict for verdict in judge(results, ENDPOINT) if verdict.comparison]:
        compared = comparison_table(verdicts, ENDPOINT, "", "").shown
        table = table.merge(compared, how="left", on="Strategy")
    return table.fillna("")


def rounds_table(results: Results) -> pd.DataFrame:
    means = {arm.name: arm.curve("words", ENDPOINT).mean(axis="columns") for arm in results.arms}
    table = pd.DataFrame(means).T.map("{:.3f}".format).rename(columns="{:,}".format)
    return table.reset_index(names="Macro F1, by labels")


def paper_table(results: Results) -> pd.DataFrame:
    own = results.arms[0].last_rounds[0].scores["paper"]
    fixed = results.evaluations[results.arms[0].name][0].fixed
    rows = [
        {"Outputs": name, "BLEU-4": f"{row['bleu_4']:.3f}", "ROUGE-L": f"{row['rouge_l']:.3f}"}
        for name, row in (("ViT and GPT-2", own), ("One fixed report", fixed))
    ]
    return pd.DataFrame([*rows, PAPER_ROW])


def draw(results: Results, target: Path) -> None:
    """Each strategy's mean over the seeds: its score, and the findings that it has bought."""
    titles = ["Clinical macro F1", "Findings in the labelled reports"]
    figure, (score, bought) = plots.panels(titles, 2, 3.0)
    styles = curves.arm_styles(results)
    for arm in results.arms:
        curves.draw_curve(score, arm.curve("words", ENDPOINT), styles[arm.name])
        curves.draw_curve(bought, findings_bought(arm), styles[arm.name])
    target_score = results.arms[0].curve("words", ENDPOINT).iloc[-1].mean()
    score.axhline(target_score, color=plots.MUTED, linestyle=":", label="random's last score")
    bought.set_ylim(bottom=0)
    for panel in (score, bought):
        panel.locator_params(axis="y", nbins=6)
    plots.finish(figure, curves.X_LABEL).savefig(target, dpi=110)


def show(title: str, table: pd.DataFrame) -> None:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n{title}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a manifest with study_id, image and report")
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--set", action="append", default=[], help="a setting, as for bical run")
    parser.add_argument("--no-run", action="store_true", help="only print tables and draw")
    given = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("bical").setLevel(logging.INFO)

    for name in given.parts:
        part, data = PARTS[name], given.data
        out = given.folder / part.folder
        if not given.no_run:
            if name == "screening":
                data = given.folder / "screening.csv"
                write_screening_manifest(given.data, data)
            bical.run(data, part.preset, [*part.settings, *given.set], out)
        if name == "paper":
            show(name, paper_table(read_results(out, "paper")))
        else:
            results = read_results(out)
            show(name, strategies_table(results))
            show(name, rounds_table(results))
            draw(results, given.folder / f"{part.folder}.png")


if __name__ == "__main__":
    main()
