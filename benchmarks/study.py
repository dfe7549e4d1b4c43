"""The study at two hospitals: does choosing the studies to label save labels?

    python benchmarks/study.py WORK --iu MANIFEST --nih MANIFEST [--parts PART ...]

Each pool and seed is a run in WORK, and the same command resumes them. WORK/study.csv and
WORK/study.png compare every strategy that has finished with `random`, on the same pools and seeds.

A hospital's scored studies are the same for all its pools. They come from patients who took no part
in developing `novelty`, and are weighted to the pool's share of abnormal studies. A rare pool keeps
all other studies without a finding, and each seed draws its own abnormal ones.
"""

import argparse
import logging
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import bical
from bical.compute.seeds import derive_rng, derive_seed
from bical.config.resolve import read_request
from bical.config.scoring import ReportSettings
from bical.config.stored import recorded_settings
from bical.data.findings import NO_FINDING
from bical.evaluation.comparisons import paired_difference
from bical.evaluation.intervals import patient_weights
from bical.experiment.loop import run_trial
from bical.experiment.rounds import run_labeler
from bical.experiment.runs import start_run, trials_of
from bical.experiment.scoring import read_patients, read_tally
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION, auc_metrics
from bical.metrics.clinical import clinical_metrics, clinical_tally
from bical.report import plots
from bical.report.results import gather
from bical.store import RoundFolder, RunFolder

POOLS = ("iu", "iu-10", "iu-2", "nih", "nih-unselected", "nih-10", "nih-2")
"""A number is the percentage of abnormal studies."""
MAIN = ("novelty", "findings")
OTHERS = (
    *("entropy", "margin", "badge", "bical", "nsp", "coreset", "typiclust", "maxherding", "idds"),
    *("ensp", "ensv", "bleuvar"),
)
BATCH, ROUNDS, RANDOM_ROUNDS, OTHERS_SEEDS = 125, 4, 8, 3
METRICS = {MEAN_AUC: "AUC", MEAN_PRECISION: "Average precision", "clinical_macro_f1": "F1"}
FEWEST_POSITIVES, RESAMPLES = 10, 200
SETTINGS = {"iu": [], "nih": ["data.columns.labels=findings"]}

PAPER = ("strategies=random", "seeds=0", "rounds=1", "batch=1000", "training.warmup_steps=20")


@cache
def read_hospital(hospital: str, manifest: Path) -> pd.DataFrame:
    """Return the manifest with its new `split`, and whether each study is `abnormal`."""
    rows = pd.read_csv(manifest, dtype=str, keep_default_na=False)
    rows["image"] = [str(manifest.absolute().parent / image) for image in rows["image"]]
    place = rows["patient_id"].map(lambda patient: derive_seed(0, "development", patient) / 2**63)
    # `novelty` was developed on places below 0.625 at IU, less its test split, and 0.5 at NIH.
    if hospital == "iu":
        abnormal = (bical.label(rows["report"]).drop(columns=NO_FINDING) == 1).any(axis="columns")
        scored = (rows["split"] == "test") | (place > 0.85)
    else:
        abnormal, rows["study_id"] = rows["findings"] != NO_FINDING, rows["id"]
        unselected = rows["patient_id"].isin(rows.query("sample == 'unselected'")["patient_id"])
        scored = (place > 0.6) & ~unselected
    return rows.assign(split=np.where(scored, "test", "train"), abnormal=abnormal.to_numpy())


def write_pool(pool: str, manifest: Path, seed: int, target: Path) -> None:
    hospital, _, kind = pool.partition("-")
    rows = read_hospital(hospital, manifest)
    studies, left_out = rows[rows["split"] == "train"].drop_duplicates("study_id"), []
    if kind == "unselected":
        left_out = studies.loc[studies["sample"] != kind, "study_id"]
    elif kind:
        count = round((~studies["abnormal"]).sum() * int(kind) / (100 - int(kind)))
        abnormal = studies.loc[studies["abnormal"], "study_id"].sort_values()
        left_out = derive_rng(seed, pool).permutation(abnormal)[count:]
    target.parent.mkdir(parents=True, exist_ok=True)
    rows[~rows["study_id"].isin(left_out)].to_csv(target, index=False)


def run_pool(pool: str, data: Path, seed: int, strategies: list[str], given: list[str]) -> None:
    """`random` goes on for longer, to show how many labels it needs to catch up."""
    named = ",".join(["random", *strategies])
    settings = [f"strategies={named}", f"seeds={seed}", f"batch={BATCH}", f"rounds={RANDOM_ROUNDS}"]
    settings += [*SETTINGS[pool.partition("-")[0]], *given]
    run, resolved = start_run(data, read_request("composed", None, settings), data.with_suffix(""))
    shorter = resolved.model_copy(update={"rounds": ROUNDS})
    for trial in trials_of(run, resolved):
        run_trial(run, trial, resolved if trial.strategy == "random" else shorter)


def read_curves(path: Path) -> dict[str, np.ndarray]:
    """Return each finished strategy's scores, of shape (rounds, metrics, 1 + resamples)."""
    run, studies = RunFolder.open(path), pd.read_csv(path.with_suffix(".csv"), low_memory=False)
    share = studies.query("split == 'train'").drop_duplicates("study_id")["abnormal"].mean()
    labeler, curves = run_labeler(recorded_settings(run)), {}
    ids = pd.read_parquet(run.studies).query("split == 'test'")["id"].sort_values()
    drawn = patient_weights(read_patients(run, ids), derive_rng(0, "study"), RESAMPLES)

    @cache
    def scores(folder: RoundFolder) -> list[np.ndarray]:
        tally = read_tally(folder, labeler, "words")
        present = tally.references.drop(columns=NO_FINDING, errors="ignore") == 1
        abnormal, common = present.any(axis="columns"), present.sum() >= FEWEST_POSITIVES
        own = np.where(abnormal, share / abnormal.mean(), (1 - share) / (1 - abnormal.mean()))
        weights, truth = drawn * own / own.min(), tally.references[common.index[common]]
        counts = weights @ clinical_tally(truth, tally.generated, "positive", 0)
        found = clinical_metrics(counts, list(truth), 0)
        found |= auc_metrics(truth, tally.probabilities, "positive", weights, with_precision=True)
        return [found[metric] for metric in METRICS]

    for trial in run.trials():
        rounds = RANDOM_ROUNDS if trial.strategy == "random" else ROUNDS
        folders = [run.round(trial, number + 1) for number in range(rounds)]
        if all(folder.finished for folder in folders):
            curves[trial.strategy] = np.array([scores(folder) for folder in folders])
    return curves


def compare(ours: np.ndarray, theirs: np.ndarray) -> list[dict[str, object]]:
    """Both are (seeds, rounds, metrics, 1 + resamples). All strategies share their first round."""
    gaps, rows = (ours[:, 1:ROUNDS] - theirs[:, 1:ROUNDS]).mean(axis=1), []
    for place, metric in enumerate(METRICS.values()):
        gap, last = paired_difference(gaps[:, place]), ours[:, ROUNDS - 1, place, 0].mean()
        curve = np.maximum.accumulate(theirs[:, :, place, 0].mean(axis=0))
        needed = np.interp(last, curve, BATCH * np.arange(1, len(curve) + 1), right=np.inf)
        rows.append(
            {"metric": metric, "seeds": len(ours), "last": last, "gain": gap.mean}
            | {"low": gap.low, "high": gap.high, "baseline_labels_to_match": np.round(needed, -1)}
        )
    return rows


def summarise(work: Path) -> pd.DataFrame:
    """The pool `all` is the mean of the pools, over the seeds that have finished in each."""
    curves = {
        (path.parents[1].name, int(path.parent.name), strategy): curve
        for pool in POOLS
        for path in work.glob(f"{pool}/*/run.json")
        for strategy, curve in read_curves(path.parent).items()
    }
    pairs = [(name, "random") for name in ("random", *MAIN, *OTHERS)]
    seeds, rows = sorted({seed for _, seed, _ in curves}), []
    for name, pools in ({pool: [pool] for pool in POOLS} | {"all": POOLS}).items():
        for pair in [*pairs, MAIN]:
            done = [n for n in seeds if all((p, n, s) in curves for p in pools for s in pair)]
            if done:
                sides = (np.mean([[curves[p, n, s] for n in done] for p in pools], 0) for s in pair)
                about = {"pool": name, "strategy": pair[0], "baseline": pair[1]}
                rows += [about | row for row in compare(*sides)]
    return pd.DataFrame(rows).round(4)


def draw(table: pd.DataFrame, target: Path) -> None:
    """Above, the two main strategies in each pool. Below, every strategy over all the pools."""
    table = table.query("baseline == 'random' and strategy != 'random'")
    titles = [f"{metric}, {by}" for by in ("by pool", "all pools") for metric in METRICS.values()]
    figure, panels = plots.panels(titles, len(METRICS), 3.0)
    overall = table.query("pool == 'all' and metric == 'AUC'").sort_values("gain", ascending=False)
    for place, panel in enumerate(panels):
        own = table[table["metric"] == list(METRICS.values())[place % len(METRICS)]]
        by_pool = place < len(METRICS)
        names = list(POOLS if by_pool else overall["strategy"])
        for strategy, rows in own[(own["pool"] != "all") == by_pool].groupby("strategy"):
            if strategy in MAIN or not by_pool:
                shift = 0.3 * MAIN.index(strategy) - 0.15 if by_pool else 0
                heights = rows["pool" if by_pool else "strategy"].map(names.index) + shift
                colour = dict(zip(MAIN, plots.PALETTE, strict=False)).get(strategy, plots.MUTED)
                panel.hlines(heights, rows["low"], rows["high"], colour)
                label = strategy if place == 0 else None
                panel.plot(rows["gain"], heights, "o", color=colour, markersize=4, label=label)
        panel.axvline(0, color=plots.INK, linewidth=0.8)
        panel.set_yticks(range(len(names)), map(_title, names) if by_pool else names)
        panel.tick_params(labelleft=place % len(METRICS) == 0)
        panel.locator_params(axis="x", integer=False, nbins=5)
        panel.invert_yaxis()
    caption = f"Gain over random from {2 * BATCH} to {ROUNDS * BATCH} labels, with its 95% interval"
    plots.finish(figure, caption).savefig(target, dpi=110)


def _title(pool: str) -> str:
    hospital, _, kind = pool.partition("-")
    return f"{hospital.upper()}, {f'{kind}% abnormal' if kind.isdigit() else kind or 'as it is'}"


def paper(manifest: Path, out: Path, settings: list[str]) -> None:
    """Train the BiCAL paper's generator once, and score it as the paper does."""
    run = RunFolder.open(bical.run(manifest, "paper", [*PAPER, *settings], out))
    results = gather([run], ReportSettings(), run_labeler(recorded_settings(run)), ["paper"])
    arm = results.arms[0]
    scores = {
        "ViT and GPT-2": arm.last_rounds[0].scores["paper"],
        "One fixed report": results.evaluations[arm.name][0].fixed,
    }
    for name, row in scores.items():
        print(f"{name}: BLEU-4 {row['bleu_4']:.3f}, ROUGE-L {row['rouge_l']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--iu", type=Path, required=True, help="IU X-Ray's manifest")
    parser.add_argument("--nih", type=Path, help="NIH's manifest, with `findings` and `sample`")
    parts = ["main", "others", "figures"]
    parser.add_argument("--parts", nargs="+", choices=[*parts, "paper"], default=parts)
    parser.add_argument("--seeds", type=int, default=8, help="for the part `main`")
    parser.add_argument("--set", action="append", default=[], help="a setting, as for bical run")
    given = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("bical").setLevel(logging.INFO)

    plans = {"main": (MAIN, given.seeds), "others": (OTHERS, OTHERS_SEEDS)}
    for part in given.parts:
        if part == "paper":
            paper(given.iu, given.work / "paper", given.set)
        elif part == "figures":
            table = summarise(given.work)
            table.to_csv(given.work / "study.csv", index=False)
            draw(table, given.work / "study.png")
        else:
            strategies, seeds = plans[part]
            for seed in range(seeds):
                for pool in POOLS:
                    if manifest := getattr(given, pool.partition("-")[0]):
                        data = given.work / pool / f"{seed}.csv"
                        write_pool(pool, manifest, seed, data)
                        run_pool(pool, data, seed, list(strategies), given.set)


if __name__ == "__main__":
    main()
