"""The parts that only a campaign's page has: the curve of its models, and counts of findings."""

import json
from dataclasses import asdict

import pandas as pd
from matplotlib.figure import Figure

from bical import __version__
from bical.compute.cache import Memo, digest
from bical.metrics.clinical import finding_metric
from bical.report import plots
from bical.report.page import Block, Drawing, Plot, Table, draw
from bical.report.wording import metric_heading, score_text, with_interval

# Raise the number when `curve_figure` changes.
_DRAWINGS = Memo(f"campaign-curves-{__version__}-1")


def curve_blocks(curve: pd.DataFrame, method: str) -> list[Block]:
    """`curve` has the columns round, n_labelled, metric, value, low and high."""
    note = (
        "Every model is scored on the same test reports, as they stand now. Bars are 95% intervals "
        "from resampling patients. They leave out the luck of training, as each point is one model."
    )
    return [
        Plot("learning-curve", "Scores on the test sample", _curve_drawing(curve), note),
        Table("scores", "Scores by round", curve_table(curve), curve, method),
    ]


def curve_figure(curve: pd.DataFrame) -> Figure:
    """Draw a panel for each metric. That of word edits also shows the normal template's."""
    by_metric = dict(list(curve.groupby("metric", sort=False)))
    metrics = [metric for metric in _main_metrics(curve) if metric != "template_word_edits"]
    titles = [metric_heading(metric) for metric in metrics]
    figure, axes = plots.panels(titles, plots.columns_for(len(titles)), 2.2)
    for panel, metric in zip(axes, metrics, strict=True):
        rows, colour = by_metric[metric], plots.PALETTE[0]
        labels = rows["n_labelled"]
        panel.vlines(labels, rows["low"], rows["high"], color=colour, alpha=0.25, linewidth=4)
        panel.plot(labels, rows["value"], color=colour, marker="o", markersize=3.5)
        if metric == "word_edits":
            template = by_metric["template_word_edits"]["value"]
            panel.plot(labels, template, ".:", color=plots.INK, label="one normal template")
        panel.set_xlim(0, labels.max() * 1.08)
        panel.set_ylim(0, panel.get_ylim()[1] * 1.05)
    return plots.finish(figure, "Reports learnt from")


def curve_table(curve: pd.DataFrame) -> pd.DataFrame:
    """Return a row of text for each model."""
    wide = curve.pivot(index=["round", "n_labelled"], columns="metric", values="value")
    shown = pd.DataFrame(
        {metric_heading(m): wide[m].map(score_text, metric=m) for m in _main_metrics(curve)}
    )
    return shown.rename_axis(index=["Round", "Reports"]).reset_index().astype(str)


def found_table(found: dict[str, dict[str, int]], curve: pd.DataFrame) -> Table:
    """Show what the latest model finds and misses, with its AUCs if it gives probabilities."""
    data = pd.DataFrame(found).T.reset_index(names="finding")
    shown = data.astype(str).set_axis(["Finding", "Found", "Missed", "False alarms"], axis=1)
    note = "Counts of test studies. A false alarm is a finding that the true report does not have."
    latest = curve[curve["n_labelled"] == curve["n_labelled"].max()].set_index("metric")
    aucs = latest.reindex([finding_metric(finding, "auc") for finding in found])
    if aucs["value"].notna().any():
        data[["auc", "auc_low", "auc_high"]] = estimates = aucs[["value", "low", "high"]].to_numpy()
        shown["AUC (95% interval)"] = list(map(with_interval, estimates))
        note += (
            " The AUC is of the model's probabilities, and 0.5 is chance. Its interval is too "
            "narrow for a finding that only a few studies have."
        )
    return Table("found", "What the latest model's full reports find and miss", shown, data, note)


def seen_table(findings: pd.DataFrame) -> Table:
    """`findings` has a row for each finding, and the columns training, last_batch and test."""
    data = findings.rename_axis("finding").reset_index()
    headings = ["Finding", "To learn from", "In its last batch", "Test sample"]
    shown = data.astype(str).set_axis(headings, axis=1)
    note = "Picks are not a random sample, so only the test sample tells how common a finding is."
    return Table("findings", "Reports that are positive for each finding", shown, data, note)


def _curve_drawing(curve: pd.DataFrame) -> Drawing:
    """Drawing takes longer than the rest of the page, and most changes leave the curve alone."""
    key = digest(curve.to_json())
    if known := _DRAWINGS.get([key]):
        return Drawing(**json.loads(known[key]))
    drawing = draw(curve_figure(curve))
    _DRAWINGS.put({key: json.dumps(asdict(drawing))})
    return drawing


def _main_metrics(curve: pd.DataFrame) -> list[str]:
    """Return all but single findings' AUCs. The first is the endpoint, whatever it is."""
    endpoint, *others = curve["metric"].unique()
    return [endpoint, *(metric for metric in others if not metric.startswith("finding_"))]
