"""Small plots of one step, as PNG, for its task's artifacts."""

from functools import partial

import pandas as pd

from bical.report import plots

_BLUE = plots.PALETTE[0]


def loss_curve(history: pd.DataFrame) -> bytes:
    figure, (panel,) = plots.panels(["Loss per token"], 1, 3)
    steps, loss, window = history["step"], history["loss"], max(len(history) // 20, 1)
    panel.plot(steps, loss, color=plots.PALE, linewidth=0.8, marker="." if window == 1 else "")
    panel.plot(steps, loss.rolling(window, 1, center=True).mean(), color=_BLUE)
    return plots.png(plots.finish(figure, "Optimiser step"))


def score_distributions(candidates: pd.DataFrame, picks: pd.DataFrame) -> bytes:
    """A histogram of each column of `candidates`, with the picks' values over it."""
    figure, axes = plots.panels(["Studies"] * candidates.shape[1], candidates.shape[1], 3)
    for panel, name in zip(axes, candidates.columns, strict=True):
        histogram = partial(panel.hist, histtype="stepfilled")
        _, edges, _ = histogram(candidates[name], 30, color=plots.PALE, label="Candidates")
        histogram(picks[name], list(edges), color=_BLUE, label="Picked")
        panel.locator_params(axis="x", integer=False)
        plots.name_axis(panel, name)
    return plots.png(plots.finish(figure))
