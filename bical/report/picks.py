"""What each strategy picked."""

import math

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bical.compute.seeds import derive_rng
from bical.encoders.neighbours import unit
from bical.labelers import can_read, label_reports
from bical.metrics.clinical import abnormal_studies
from bical.report import plots
from bical.report.curves import X_LABEL, arm_styles, draw_curve
from bical.report.page import Block, Plot, Table
from bical.report.results import RANDOM, Arm, Results
from bical.report.wording import number
from bical.store import RoundFolder
from bical.store.tables import read_arrays

POOL_SAMPLE = 2000
PICKS_SAMPLE = 6000
MAP_SAMPLE = 4000


def pick_blocks(results: Results) -> list[Block]:
    arms = [arm for arm in results.arms if not arm.is_ceiling]
    if not arms:
        return []
    folders = dict.fromkeys(round_.folder for arm in arms for round_ in arm.rounds)
    selections = {folder: pd.read_parquet(folder.selection) for folder in folders}
    return [*_map(arms, selections), *_shares(results, arms, selections)]


def tie_cautions(results: Results) -> list[str]:
    """A warning for each strategy whose scores decided less than half of its picks."""
    said = []
    for arm in results.arms:
        own = [round_.folder.selection for round_ in arm.rounds if not round_.shared]
        if own and arm.kind != RANDOM and not arm.is_ceiling:
            share = pd.concat(pd.read_parquet(path, columns=["tie"]) for path in own)["tie"].mean()
            if share > 0.5:
                said.append(
                    f"Ties decided {share:.0%} of {arm.name}'s picks, so it chose mostly at random."
                )
    return said


def _shares(
    results: Results, arms: list[Arm], selections: dict[RoundFolder, pd.DataFrame]
) -> list[Block]:
    per_batch = max(1, PICKS_SAMPLE // len(selections))
    picked = {}
    for folder, selection in selections.items():
        labelled = pd.read_parquet(folder.labelled)
        picked[folder] = _sample(labelled[labelled["id"].isin(selection["id"])], per_batch)
    pool = _sample(_pool_reports(arms[0]), POOL_SAMPLE)
    abnormal = _abnormal(results, pd.concat([pool, *picked.values()]).drop_duplicates().tolist())
    pool_share = pool.map(abnormal).mean()
    data = pd.DataFrame(
        {
            "strategy": arm.name,
            "seed": seed,
            "round": round_.folder.number,
            "n_labelled": round_.n_labelled,
            "own": not round_.shared and arm.kind != RANDOM,
            "abnormal_share": picked[round_.folder].map(abnormal).mean(),
            "tie_share": selections[round_.folder]["tie"].mean(),
            "pool_abnormal_share": pool_share,
        }
        for arm in arms
        for seed, rounds in arm.trials.items()
        for round_ in rounds
    )
    # A random batch has no scores to tie.
    data["tie_share"] = data["tie_share"].where(data.pop("own"))

    style = arm_styles(results)
    figure, axes = plots.panels(["Studies with a finding", "Picks decided by a tie"], 2, 2.6)
    if not np.isnan(pool_share):
        axes[0].axhline(pool_share, color=plots.INK, linestyle=":", linewidth=1.2, label="the pool")
    for panel, share in zip(axes, ("abnormal_share", "tie_share"), strict=True):
        for name, rows in data.groupby("strategy", sort=False):
            draw_curve(panel, rows.pivot_table(share, "n_labelled", "seed"), style[name])
        panel.set_ylim(-0.03, 1.03)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    axes[1].sharex(axes[0])

    means = data.groupby(["strategy", "round"], sort=False)["abnormal_share"].mean().unstack()
    shown = means.reindex(index=[arm.name for arm in arms], columns=sorted(means.columns))
    shown = shown.iloc[:, :: math.ceil(shown.shape[1] / 10)].rename(columns="Round {}".format)
    shown["Pool"] = pool_share
    shown["Ties"] = data.groupby("strategy")["tie_share"].mean()
    shown = shown.map(number, form=".0%").rename_axis(index="Strategy", columns=None)
    sampled = any(len(selection) > per_batch for selection in selections.values())
    note = (
        "Mean over seeds. A study has a finding unless its report or labels say No Finding. "
        f"The pool's share is from {len(pool):,} of its reports"
        + (f", and a batch's from at most {per_batch:,}. " if sampled else ". ")
        + "Where ties decide most picks, a strategy is close to random."
    )
    return [
        Plot("batches", "Each batch", plots.finish(figure, X_LABEL), note),
        Table(
            "batches",
            "Share of each batch that has a finding",
            shown.reset_index(),
            data,
            "The CSV has every round of every trial. Ties: the share of the strategy's own picks "
            "that a tie decided, over all rounds.",
        ),
    ]


def _pool_reports(arm: Arm) -> pd.DataFrame:
    studies = pd.read_parquet(arm.run.studies, columns=["id", "split"])
    reports = pd.read_parquet(arm.run.reports, columns=["id", "report"])
    pool = studies.loc[studies["split"] == "train", "id"]
    return reports[reports["id"].isin(pool) & (reports["report"] != "")]


def _sample(table: pd.DataFrame, most: int) -> pd.Series:
    reports = table.sort_values("id")["report"]
    rng = derive_rng(0, "picks", *sorted(table["id"].tolist()))
    return reports.sample(min(most, len(reports)), random_state=rng)


def _abnormal(results: Results, reports: list[str]) -> pd.Series:
    """Return 1 or 0 by report, and NaN for one that the labeler cannot read."""
    abnormal = pd.Series(abnormal_studies(label_reports(results.labeler, reports)), reports, float)
    return abnormal.where(can_read(results.labeler, reports))


def _map(arms: list[Arm], selections: dict[RoundFolder, pd.DataFrame]) -> list[Block]:
    sources = [(arm.run, encoder) for arm in arms for encoder in arm.run.image_encoders()]
    if not sources:
        return []
    run, encoder = sources[0]
    arrays = read_arrays(run.image_embeddings(encoder))
    if min(arrays["embedding"].shape) < 3 or not np.ptp(arrays["embedding"], axis=0).any():
        return []
    background = derive_rng(0, "map").permutation(len(arrays["id"]))[:MAP_SAMPLE]
    vectors = unit(arrays["embedding"])
    variances, directions = np.linalg.eigh(np.cov(vectors[background], rowvar=False))
    points, explained = vectors @ directions[:, [-1, -2]], variances[-2:].sum() / variances.sum()
    places = pd.DataFrame(points, index=arrays["id"])

    seeds = [seed for arm in arms for seed in arm.trials]
    seed = max(sorted(set(seeds)), key=lambda s: sum(len(arm.trials.get(s, [])) for arm in arms))
    arms = [arm for arm in arms if seed in arm.trials]
    rounds = max(arm.trials[seed][-1].folder.number for arm in arms)
    colours = colormaps["viridis"](np.linspace(0.85, 0, rounds))
    scale = ScalarMappable(Normalize(0.5, rounds + 0.5), ListedColormap(colours))
    columns = plots.columns_for(len(arms))
    figure, axes = plots.panels(
        [arm.name for arm in arms], columns, min(3, 8 / columns), share=True
    )
    for panel, arm in zip(axes, arms, strict=True):
        panel.set_axis_off()
        panel.plot(*points[background].T, ".", markersize=3, color="#d9dee3", rasterized=True)
        for round_ in arm.trials[seed]:
            picks = places.reindex(selections[round_.folder]["id"]).to_numpy()
            colour = colours[round_.folder.number - 1]
            size = 6 if arm.trials[seed][-1].n_labelled < 400 else 3.5
            panel.plot(*picks.T, ".", markersize=size, color=colour, mew=0, rasterized=True)
    bar = figure.colorbar(scale, ax=axes, ticks=MaxNLocator(integer=True), shrink=0.6, aspect=25)
    bar.set_label("Round", fontsize=9, color=plots.MUTED)
    bar.ax.tick_params(length=0, labelsize=8.5, labelcolor=plots.MUTED)
    bar.ax.spines[:].set_visible(False)
    note = (
        f"Seed {seed}. Grey: {len(background):,} of the pool's {len(points):,} images. The plane "
        f"is the first two principal components of their embeddings ({encoder}), which hold "
        f"{explained:.0%} of the variance, so points that look close need not be."
    )
    return [Plot("map", "The picks among the pool's images", figure, note)]
