"""Learning curves, and the differences between them."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from bical.config.scoring import ReportSettings
from bical.evaluation.intervals import ALPHA
from bical.evaluation.scores import headlines
from bical.labelers import Labeler
from bical.report import plots
from bical.report.results import RANDOM, Results, gather
from bical.report.verdicts import Verdict
from bical.report.wording import metric_title
from bical.store import FULL_TUNE, RunFolder

X_LABEL = "Labelled studies"

Style = dict[str, Any]


def arm_styles(results: Results) -> dict[str, Style]:
    """Return a line style for each strategy, which is the same in every figure."""
    colours, markers = cycle(plots.PALETTE), cycle(plots.MARKERS)
    greys, dashes = cycle((plots.MUTED, "#9aa4af", plots.INK)), cycle(("--", "-.", ":"))
    chosen: dict[str, Style] = {}
    for name, kind in ((arm.name, arm.kind) for arm in results.planned):
        if kind == FULL_TUNE:
            chosen[name] = {"color": plots.INK, "linestyle": next(dashes), "linewidth": 1}
        else:
            colour = next(greys if kind == RANDOM else colours)
            chosen[name] = {"color": colour, "marker": next(markers), "markersize": 3.5}
        chosen[name]["label"] = plots.plain(name)
    return chosen


def draw_curve(panel: Axes, curve: pd.DataFrame, style: Style, band: bool = False) -> None:
    """Draw the mean of the columns (seeds), and with `band` its t-interval. Full tune is flat."""
    if curve.empty:
        return
    mean = curve.mean(axis=1)
    if "marker" not in style:
        panel.axhline(mean.iloc[-1], **style)
        return
    panel.plot(curve.index, mean, **style)
    if band:
        reach = special.stdtrit(curve.count(axis=1) - 1, 1 - ALPHA / 2) * curve.sem(axis=1)
        low, high = mean - reach, mean + reach
        if curve.min(axis=None) >= 0 and curve.max(axis=None) <= 1:
            low, high = low.clip(0, 1), high.clip(0, 1)
        panel.fill_between(curve.index, low, high, color=style["color"], alpha=0.14, linewidth=0)


def endpoint_figure(results: Results) -> Figure:
    """A panel for each strategy, beside its baseline and ceiling."""
    style = arm_styles(results)
    curves = {arm: arm.curve(results.protocol, results.settings.endpoint) for arm in results.arms}
    learners = [arm for arm in results.arms if not arm.is_ceiling]
    subjects = [arm for arm in learners if not arm.is_baseline]
    baselines = {results.baseline(arm) for arm in subjects}
    subjects += [arm for arm in learners if arm.is_baseline and arm not in baselines]
    titles = [arm.name for arm in subjects] if len(subjects) > 1 else [""]
    columns = plots.columns_for(len(subjects))
    figure, axes = plots.panels(titles, columns, 2.0 if columns > 2 else 2.6, share=True)
    for panel, subject in zip(axes, subjects, strict=True):
        for arm in results.arms:
            if arm is results.baseline(subject) or (arm.is_ceiling and arm.setup == subject.setup):
                draw_curve(panel, curves[arm], style[arm.name], band=True)
        if not subject.is_baseline:
            named = style[subject.name] | ({"label": None} if len(subjects) > 3 else {})
            draw_curve(panel, curves[subject], named, band=True)
    return plots.finish(figure, X_LABEL)


def overview_figure(results: Results, metrics: Sequence[str]) -> Figure:
    """A panel for each metric, with every strategy's mean."""
    style, columns = arm_styles(results), min(len(metrics), 4)
    figure, axes = plots.panels([results.heading(metric) for metric in metrics], columns, 2.2)
    for panel, metric in zip(axes, metrics, strict=True):
        for arm in results.arms:
            draw_curve(panel, arm.curve(results.protocol, metric), style[arm.name])
    return plots.finish(figure, X_LABEL)


def differences_figure(verdicts: Sequence[Verdict], metric: str) -> Figure:
    compared = [(verdict, verdict.comparison) for verdict in verdicts if verdict.comparison]
    figure, (area, last) = plots.panels(
        ["Over the curve (the verdict)", "At the last round"],
        2,
        0.5 + 0.28 * len(compared),
        share=True,
    )
    for row, (verdict, comparison) in enumerate(compared):
        tone = {"good": plots.GOOD, "bad": plots.BAD}.get(verdict.tone, plots.MUTED)
        for panel, gap, colour in (
            (area, comparison.area, tone),
            (last, comparison.last, plots.MUTED),
        ):
            panel.plot([gap.low, gap.high], [row, row], color=colour, linewidth=2)
            panel.plot(gap.mean, row, "o", color=colour, markersize=6)
    for panel in (area, last):
        panel.axvline(0, color=plots.INK, linewidth=0.8)
        panel.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    area.set_yticks(np.arange(len(compared)), [plots.plain(v.arm.name) for v, _ in compared])
    area.set_ylim(len(compared) - 0.4, -0.6)
    area.tick_params(axis="y", labelsize=9.5, labelcolor=plots.INK)
    last.tick_params(labelleft=False)
    return plots.finish(figure, f"Strategy minus {verdicts[0].baseline}, in {metric_title(metric)}")


def learning_curves_png(run: RunFolder, labeler: Labeler, protocol: str) -> bytes:
    """Draw the curves so far, as means over the seeds that have finished each round."""
    results = gather([run], ReportSettings(), labeler, [protocol])
    metrics = [name for name in headlines(labeler) if name != "clinical_micro_f1"]
    return plots.png(overview_figure(results, metrics))
