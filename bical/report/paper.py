"""One table and one figure that can go into a paper as they are."""

import io
import math
from collections.abc import Sequence
from itertools import groupby

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bical.metrics.added import ADDED_METRICS, ADDED_SCORES
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION
from bical.metrics.text import TEXT_METRICS
from bical.report import plots
from bical.report.curves import X_LABEL, arm_styles, draw_curve
from bical.report.page import Block, Plot, Table
from bical.report.results import Results
from bical.report.tables import last_round
from bical.report.wording import count, score_format

COLUMN_WIDTH = 3.25
"""In inches: one of a page's two columns."""

_USUAL = (
    *("bleu_1", "bleu_4", "rouge_l", "clinical_macro_precision", "clinical_macro_recall"),
    *("clinical_macro_f1", "clinical_micro_f1", MEAN_AUC, MEAN_PRECISION),
)
_SHORT_NAMES = {name: name.removeprefix("clinical_") for name in _USUAL}
_GROUPS = ("Text", "Clinical", "Imported", "Other")
_MOST_BANDS = 4
_FONT_SIZE = 8
_LEGEND_CHARACTERS = 60


class PaperFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=170)
        return picture.getvalue()


def paper_blocks(results: Results) -> list[Block]:
    blocks: list[Block] = [main_table(results)]
    if not all(arm.is_ceiling for arm in results.arms):
        figure = main_figure(results, results.settings.endpoint)
        bands = ", with a band of one standard deviation" if _has_bands(results) else ""
        note = f"Means over seeds{bands}. It is {COLUMN_WIDTH} inches wide, for one column of two."
        blocks.append(Plot("main-figure", "All strategies", figure, note, for_paper=True))
    return blocks


def main_table(results: Results, metrics: Sequence[str] = ()) -> Table:
    """Each strategy at its last round, with the best of each column in bold.

    Unless `metrics` are given: the usual ones, the endpoint, and all that were added or imported.
    """
    if not metrics:
        added = [name for name in results.added if name in ADDED_METRICS]
        usual = dict.fromkeys([*_USUAL, *added, *results.imported, results.settings.endpoint])
        metrics = sorted(filter(results.has, usual), key=lambda name: _GROUPS.index(_group(name)))
    headings = {m: results.heading(m, _SHORT_NAMES.get(m, "")) for m in metrics}
    shown, data = last_round({arm.name: arm for arm in results.arms}, headings, results.protocol)
    shared = []
    for column, unit in (("n_labelled", "label"), ("seeds", "seed")):
        if data[column].nunique() == 1:
            shared.append(count(data[column][0], unit))
            del shown[f"{unit.capitalize()}s"]
    metrics = [metric for metric in metrics if metric in data]
    groups = [("", len(shown.columns) - len(metrics))]
    groups += [(name, len(list(members))) for name, members in groupby(metrics, _group)]
    marks = pd.DataFrame({headings[m]: _best(results, m, data[m]) for m in metrics})
    sentences = [
        f"Each has {' and '.join(shared)}." if shared else "",
        "Mean ± standard deviation over seeds." if data["seeds"].max() > 1 else "",
        "The best mean is in bold." if marks.any(axis=None) else "",
        "Full tune is a ceiling, and is not ranked."
        if any(a.is_ceiling for a in results.arms)
        else "",
        "↓ marks where lower is better." if any(map(results.wants_lower, metrics)) else "",
        f"Protocol: {results.protocol}. Labeler: {results.labeler.name}. "
        f"Convention: {results.convention(results.protocol)}.",
    ]
    title, note = "Each strategy at its last round", " ".join(filter(None, sentences))
    return Table("main-table", title, shown, data, note, bold=marks, groups=groups)


def main_figure(results: Results, metric: str) -> PaperFigure:
    """Every strategy's learning curve in one panel, a column wide, with the legend above it."""
    longest = max(len(arm.name) for arm in results.arms)
    columns = plots.columns_for(len(results.arms), max(1, _LEGEND_CHARACTERS // (longest + 8)))
    height = 2.1 + 0.16 * math.ceil(len(results.arms) / columns)
    figure = PaperFigure(figsize=(COLUMN_WIDTH, height), layout="constrained")
    panel, styles = figure.add_subplot(), arm_styles(results)
    for arm in results.arms:
        curve, style = arm.curve(results.protocol, metric), styles[arm.name]
        draw_curve(panel, curve, {"linewidth": 1.1} | style | {"markersize": 3})
        if _has_bands(results) and not arm.is_ceiling and not curve.empty:
            mean, spread = curve.mean(axis=1), curve.std(axis=1)
            low, high = mean - spread, mean + spread
            panel.fill_between(curve.index, low, high, color=style["color"], alpha=0.14, lw=0)
    panel.set_xlabel(X_LABEL, fontsize=_FONT_SIZE)
    panel.set_ylabel(plots.plain(results.heading(metric)), fontsize=_FONT_SIZE)
    panel.tick_params(labelsize=_FONT_SIZE - 1, length=2.5, width=0.6)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panel.spines[["top", "right"]].set_visible(False)
    panel.spines[:].set_linewidth(0.6)
    panel.grid(axis="y", color=plots.RULE, linewidth=0.6)
    panel.set_axisbelow(True)
    figure.legend(
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        # A name that is too long for a line of its own makes the whole legend smaller.
        fontsize=(_FONT_SIZE - 1) * min(1, 46 / longest),
        columnspacing=1.2,
        handletextpad=0.5,
        borderaxespad=0.1,
    )
    return figure


def _has_bands(results: Results) -> bool:
    learners = [arm for arm in results.arms if not arm.is_ceiling]
    return len(learners) <= _MOST_BANDS and any(len(arm.trials) > 1 for arm in learners)


def _group(metric: str) -> str:
    if "." in metric:
        return "Imported"
    if metric in ADDED_SCORES:
        return ADDED_METRICS[ADDED_SCORES[metric]].kind.capitalize()
    if metric.startswith(("clinical_", "finding_")):
        return "Clinical"
    return "Text" if metric in TEXT_METRICS else "Other"


def _best(results: Results, metric: str, means: pd.Series) -> pd.Series:
    """Mark the strategies that have the best mean as it is shown. If all have it, none does."""
    rounded = means.map(lambda mean: float(format(mean, score_format(metric))))
    ranked = rounded.mask([arm.is_ceiling for arm in results.arms])
    best = ranked.min() if results.wants_lower(metric) else ranked.max()
    return ranked.eq(best) & (ranked.nunique() > 1)
