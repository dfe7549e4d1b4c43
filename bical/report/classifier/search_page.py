"""The search's part of evaluation.html."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from bical.classifier.search import best_trial, setting_text
from bical.report import plots
from bical.report.page import Block, Facts, Plot, Table, Text
from bical.report.wording import count, number

_COLOURS = {"stopped early": plots.PALE, "finished": plots.PALETTE[0], "best": plots.PALETTE[1]}
_TRIALS_SHOWN = 10


def trial_table(trials: Sequence[FrozenTrial]) -> pd.DataFrame:
    """A row a trial, with its last macro F1 on the validation texts and its settings."""
    return pd.DataFrame(
        {
            "trial": trial.number,
            "state": "finished" if trial.state == TrialState.COMPLETE else "stopped early",
            "epochs_run": trial.last_step or 0,
            "macro_f1": trial.intermediate_values.get(trial.last_step or 0, np.nan),
            **trial.params,
        }
        for trial in trials
    )


def search_blocks(trials: Sequence[FrozenTrial]) -> list[Block]:
    table, best = trial_table(trials), best_trial(trials)
    assert best, "a search is finished only if some trial was"
    table.loc[table["trial"] == best.number, "state"] = "best"
    top = table.sort_values("macro_f1", ascending=False, kind="stable").head(_TRIALS_SHOWN)
    shown = top[["trial", "state", "epochs_run"]].astype(str)
    shown = shown.set_axis(["Trial", "State", "Epochs"], axis=1)
    shown["Macro F1"] = top["macro_f1"].map(number)
    stopped = (table["state"] == "stopped early").sum()
    summary = (
        f"Of {count(len(trials), 'trial')}, {stopped} stopped early. Scores here are on the "
        f"validation texts, which chose trial {best.number}, so they flatter it."
    )
    hint = "The other settings vary too, so a trend is a hint."
    slices = _slices(table, best)
    return [
        Text(summary),
        Plot("search", "Validation macro F1", _progress(trials, table)),
        Plot("search-settings", "Validation macro F1 against each setting", slices, hint),
        Table("trials", "The best trials", shown, table, "The CSV has every trial's settings."),
        Facts([(k, setting_text(v)) for k, v in best.params.items()], "The best trial's settings"),
    ]


def _progress(trials: Sequence[FrozenTrial], table: pd.DataFrame) -> Figure:
    figure, (history, curves) = plots.panels(["Each trial", "Each epoch"], 2, 2.6)
    finished = table["macro_f1"].where(table["state"] != "stopped early")
    history.step(table["trial"], finished.cummax().ffill(), where="post", color=plots.MUTED, lw=1)
    _scatter(history, table["trial"], table)
    for trial, state in zip(trials, table["state"], strict=True):
        values, layer = trial.intermediate_values, 2 + list(_COLOURS).index(state)
        curves.plot(list(values), list(values.values()), ".-", color=_COLOURS[state], zorder=layer)
    plots.name_axis(history, "Trial")
    plots.name_axis(curves, "Epoch")
    return plots.finish(figure)


def _slices(table: pd.DataFrame, best: FrozenTrial) -> Figure:
    names = list(best.params)
    figure, axes = plots.panels(names, plots.columns_for(len(names)), 1.9)
    for panel, name in zip(axes, names, strict=True):
        values, distribution = table[name], best.distributions[name]
        if isinstance(distribution, CategoricalDistribution):
            choices = distribution.choices
            values = values.map({choice: place for place, choice in enumerate(choices)})
            ticks = [
                plots.plain(textwrap.fill(setting_text(choice)[-30:], 10)) for choice in choices
            ]
            panel.set_xticks(range(len(choices)), ticks, fontsize=7.5)
            panel.set_xlim(-0.5, len(choices) - 0.5)
        elif getattr(distribution, "log", False):
            panel.set_xscale("log")
            panel.set_xlim(distribution.low / 1.3, distribution.high * 1.3)  # type: ignore[attr-defined]
            panel.xaxis.set_minor_locator(NullLocator())
        else:
            panel.xaxis.set_major_locator(MaxNLocator(4, integer=values.dtype == int))
        _scatter(panel, values, table)
    return plots.finish(figure)


def _scatter(panel: Axes, x: pd.Series, table: pd.DataFrame) -> None:
    for state, colour in _COLOURS.items():
        if (rows := table["state"] == state).any():
            panel.scatter(x[rows], table["macro_f1"][rows], 22, color=colour, label=state, zorder=3)
