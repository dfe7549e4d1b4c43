"""evaluation.html: how well a classifier reads reports that it has not seen."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from optuna.trial import FrozenTrial

from bical.classifier import scores
from bical.classifier.building import Evaluation
from bical.classifier.examples import Splits
from bical.classifier.labels import Label
from bical.classifier.model import Classifier
from bical.classifier.tokens import SHORTENINGS
from bical.report import plots
from bical.report.classifier.search_page import search_blocks
from bical.report.page import (
    Block,
    Card,
    Conclusions,
    Facts,
    Plot,
    Table,
    Text,
    write_page,
)
from bical.report.wording import count, heading, listed, number, row_title
from bical.schema.layers import flatten

_MACRO_F1 = (
    "The mean over the positive class of each yes-or-no label, and every class of other labels. A "
    "class that no report has, and none was given, is left out."
)
_DOUBTS = {
    "expected-f1": "What a report is expected to cost macro F1. It rises with the chance of a miss "
    "or a false alarm, the more for a rare class, and falls with each finding that is sure.",
    "confidence": "1 − confidence.",
}
_FEW = 10
_ERRORS_SHOWN = 30
_MATRICES_SHOWN = 24
_COUNTED_TEXTS = 5000
_BLUE, _ORANGE = plots.PALETTE[:2]
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f5f7f9", _BLUE])
_MOST_NUMBERED = 20  # classes; a larger matrix is only shaded


def write_evaluation(
    evaluation: Evaluation, history: pd.DataFrame, target: Path, trials: Sequence[FrozenTrial] = ()
) -> None:
    """`history` has a row an epoch. `trials` are those of the search, if there was one."""
    classifier, splits, settings = evaluation.classifier, evaluation.splits, evaluation.settings
    shown = settings.model_dump(mode="json", exclude={"search", "tracking", "runtime"})
    confidence = (
        "The product over labels of the answer's probability, at a temperature of "
        f"{classifier.temperature:.2f} that was fitted on the validation texts."
    )
    method = [
        ("Texts", f"{splits.sizes}. Rows that share a text or a patient are in one split."),
        *(("Note", note) for note in splits.notes),
        ("Macro F1", _MACRO_F1),
        ("Confidence", confidence),
        ("Doubt", _DOUBTS[settings.defer_by]),
    ]
    every_setting = Facts([(key, str(value)) for key, value in flatten(shown).items()], "Settings")
    sections: dict[str, Sequence[Block]] = {
        "Summary": _summary(evaluation, tuned=bool(trials)),
        "Classes": _classes(evaluation),
        "Review": _review(evaluation),
        "Errors": _errors(evaluation),
        "Length": _lengths(classifier, splits),
        "Training": _training(history),
        "Search": search_blocks(trials) if trials else [],
        "Method": [Facts(method), every_setting],
    }
    subtitle = (
        f"{count(len(classifier.labels), 'label')} · {Path(settings.model.encoder).name} · "
        f"{count(len(evaluation.examples), evaluation.split + ' text')}"
    )
    write_page("Report classifier", subtitle, sections.items(), target)


def macro_basis(class_scores: pd.DataFrame) -> str:
    """What macro F1 is the mean of, such as "5 of 8 findings". The others never occur."""
    rows = class_scores[class_scores["in_macro"]]
    names = ("finding", "findings") if rows["label"].is_unique else ("class", "classes")
    scored, every = int(rows["f1"].notna().sum()), count(len(rows), *names)
    return every if scored == len(rows) else f"{scored:,} of {every}"


def _summary(evaluation: Evaluation, tuned: bool) -> list[Block]:
    found, split = evaluation.summary, evaluation.split
    rows = evaluation.class_scores()
    errors = scores.wrong(evaluation.answers.classes, evaluation.examples.targets).any(axis=1)
    items = [
        (
            "plain",
            f"Macro F1 {number(found['macro_f1'])} over {macro_basis(rows)}",
            f"{(~errors).sum():,} of {count(errors.size, split + ' text')} have every "
            "answer right.",
        ),
        (
            "good" if found["macro_f1_kept"] > found["macro_f1"] else "plain",
            f"Macro F1 {number(found['macro_f1_kept'])} with {found['deferred']:.0%} deferred",
            f"This mean is over {macro_basis(evaluation.class_scores(~evaluation.deferred))}. "
            f"The threshold was chosen on the validation texts. It sends a person "
            f"{(errors & evaluation.deferred).sum():,} of the "
            f"{count(errors.sum(), 'report')} with an error.",
        ),
    ]
    names = rows["label"] + ": " + rows["class"]
    cautions = []
    if absent := names[rows["support"] == 0].tolist():
        cautions.append(f"No {split} text has {listed(absent)}, so recall is not known there.")
    if rare := names[rows["support"].between(1, _FEW - 1)].tolist():
        cautions.append(
            f"Scores are rough for {listed(rare)}: each has under {_FEW} {split} texts."
        )
    if split == "validation":
        used = "the search and the calibration" if tuned else "the calibration"
        cautions.append(f"There is no test split. These texts also served {used}.")
    return [Conclusions(items), *(Text(caution, "caution") for caution in cautions)]


def _classes(evaluation: Evaluation) -> list[Block]:
    rows, labels = evaluation.class_scores(), evaluation.examples.labels
    listed_rows = rows if len(labels) == 1 else rows[rows["in_macro"]]
    shown = pd.DataFrame({"Class": listed_rows["label"] + ": " + listed_rows["class"]})
    for measure in ("precision", "recall", "f1"):
        shown[measure.capitalize()] = listed_rows[measure].map(number)
    shown["Support"] = listed_rows["support"].map("{:,}".format)
    shades = pd.DataFrame({"F1": listed_rows["f1"].fillna(0)})
    matrices = scores.confusions(evaluation.answers.classes, evaluation.examples.targets, labels)
    some = f" The first {_MATRICES_SHOWN} labels." if len(labels) > _MATRICES_SHOWN else ""
    return [
        Table("classes", "F1 for each class", shown, rows, "The CSV has every class.", shades),
        Plot(
            "confusion",
            "Confusion matrix",
            _confusion_figure(labels[:_MATRICES_SHOWN], matrices[:_MATRICES_SHOWN]),
            f"A row for each true class, shaded by the share of that row.{some}",
        ),
    ]


def _review(evaluation: Evaluation) -> list[Block]:
    answers, found, targets = evaluation.answers, evaluation.summary, evaluation.examples.targets
    figure, (left, right) = plots.panels(["Macro F1", "Reports with every answer right"], 2, 2.8)
    labels = evaluation.examples.labels
    curve = scores.deferral_curve(answers, evaluation.review.doubt(answers), targets, labels)
    shares = curve["deferred"]
    left.plot(shares, curve["kept"], color=_BLUE, label="the reports kept")
    left.plot(shares, curve["reviewed"], color=_ORANGE, label="all, once a person has reviewed")
    if evaluation.review.weights:
        kept = scores.deferral_curve(answers, -answers.confidence, targets, labels)["kept"]
        left.plot(shares, kept, color=plots.PALE, label="those kept by confidence alone", zorder=1)
    bins = scores.reliability(answers, targets)
    left.axvline(found["deferred"], color=plots.INK, linestyle=":", linewidth=1.2)
    right.plot([0, 1], [0, 1], color=plots.PALE, linewidth=1)
    sizes = 8 + 250 * bins["reports"] / bins["reports"].sum()
    right.scatter(bins["confidence"], bins["right"], sizes, color=plots.MUTED, clip_on=False)
    right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for panel, name in ((left, "Share deferred"), (right, "Confidence")):
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        plots.name_axis(panel, name)
    note = (
        "The most doubtful reports are deferred first. The dotted line is the chosen threshold. "
        f"On the right, a dot's area is its number of reports; confidence is off by "
        f"{number(found['calibration_error'])} on average (expected calibration error)."
    )
    return [Plot("deferral", "Deferring to a person", plots.finish(figure), note)]


def _errors(evaluation: Evaluation) -> list[Block]:
    show_reports = evaluation.settings.show_reports
    examples, answers = evaluation.examples, evaluation.answers
    rows, columns = np.nonzero(scores.wrong(answers.classes, examples.targets))
    if not len(rows):
        return [Text("Every answer agrees with the table.")]
    errors = pd.DataFrame(
        {
            "row": examples.rows[row],
            "id": examples.ids[row],
            "label": (label := examples.labels[column]).name,
            "true": label.classes[examples.targets[row, column]],
            "answer": label.classes[answers.classes[row, column]],
            "confidence": answers.confidences[row, column],
            "needs_review": evaluation.deferred[row],
        }
        | ({"text": examples.texts[row]} if show_reports else {})
        for row, column in zip(rows, columns, strict=True)
    ).sort_values("confidence", ascending=False, kind="stable")
    worst = errors.head(_ERRORS_SHOWN)
    place = ["row", "id"] if examples.ids.any() else ["row"]
    shown = worst[["label", *place, "true", "answer"]].astype(str).rename(columns=heading)
    shown["Confidence"] = worst["confidence"].map(number)
    shown["Needs review"] = np.where(worst["needs_review"], "yes", "no")
    note = (
        f"{len(worst):,} of {count(len(errors), 'error')}, the most confident first; the CSV has "
        "all. A confident error is often a wrong label. Rows are numbered as in your table."
    )
    blocks: list[Block] = [Table("errors", "Errors", shown, errors, note)]
    if show_reports:
        for row, own in worst.groupby("row", sort=False):
            said = [f"{e.label}: {e.answer}, but the table has {e.true}" for e in own.itertuples()]
            items = [("Answer", "\n".join(said)), ("Report", own["text"].iloc[0])]
            blocks.append(Card(row_title(row, own["id"].iloc[0]), items))
    else:
        cure = "The same command with --set show_reports=true adds them, without training again."
        blocks.append(Text(f"The reports' text is left out of this page. {cure}"))
    return blocks


def _lengths(classifier: Classifier, splits: Splits) -> list[Block]:
    texts = np.concatenate([part.texts for part in splits.parts.values()])
    tokens = classifier.tokenize(texts[:: -(-len(texts) // _COUNTED_TEXTS)])
    ways = Counter(row.shortened for row in tokens)
    shortened = [f"{way} in {ways[way]:,}" for way in SHORTENINGS if ways[way]]
    note = (
        f"Of {count(len(tokens), 'text')}, with the share that has each section. Boxes span the "
        f"middle half, and whiskers all. The limit is {classifier.max_tokens} tokens: "
        + (f"{listed(shortened)}." if shortened else "every text fits.")
    )
    counts = pd.DataFrame([row.sections for row in tokens])
    names = counts.count().sort_values(kind="stable").index
    figure, (panel,) = plots.panels([""], 1, 0.3 + 0.32 * len(names))
    shares = counts.notna().mean().map(lambda share: f"{share:.0%}" if share >= 0.01 else "< 1%")
    line = {"color": plots.MUTED}
    panel.boxplot(
        [counts[name].dropna() for name in names],
        orientation="horizontal",
        whis=(0, 100),
        widths=0.55,
        tick_labels=[f"{name}, {shares[name]}" for name in names],
        patch_artist=True,
        boxprops={"facecolor": _BLUE, "edgecolor": _BLUE},
        medianprops={"color": "white"},
        whiskerprops=line,
        capprops=line,
    )
    panel.grid(False, axis="y")
    panel.grid(axis="x", color=plots.RULE)
    panel.set_xlim(left=0)
    return [Plot("sections", "Tokens in each section", plots.finish(figure, "Tokens"), note)]


def _confusion_figure(labels: Sequence[Label], matrices: Sequence[np.ndarray]) -> Figure:
    most = max(len(label.classes) for label in labels)
    columns = plots.columns_for(len(labels), 4 if most < 5 else 2 if most < 9 else 1)
    height = min(1.1 + 0.42 * most, 9)
    figure, axes = plots.panels([label.name for label in labels], columns, height)
    for panel, label, matrix in zip(axes, labels, matrices, strict=True):
        shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
        panel.imshow(shares, cmap=_SHADES, vmin=0, vmax=1, aspect=0.6)
        names = [plots.plain(textwrap.shorten(name, 32, placeholder="…")) for name in label.classes]
        slanted = len(names) > 2 or max(map(len, names)) > 10
        panel.set_xticks(range(len(names)), names, rotation=30 if slanted else 0)
        panel.set_yticks(range(len(names)), names)
        for tick in panel.get_xticklabels():
            tick.set_horizontalalignment("right" if slanted else "center")
        panel.grid(False)
        panel.spines[:].set_visible(False)
        if len(names) <= _MOST_NUMBERED:
            for (row, column), cell in np.ndenumerate(matrix):
                colour = "white" if shares[row, column] > 0.6 else plots.INK
                panel.text(column, row, f"{cell:,}", ha="center", va="center", color=colour, size=9)
    return plots.finish(figure, "The classifier's answer")


def _training(history: pd.DataFrame) -> list[Block]:
    figure, (loss, f1) = plots.panels(["Loss", "Macro F1"], 2, 2.2)
    epochs = history["epoch"]
    loss.plot(epochs, history["loss"], "o-", color=_ORANGE, markersize=4, label="training")
    for panel, name in ((loss, "validation_loss"), (f1, "validation_macro_f1")):
        panel.plot(epochs, history[name], "o-", color=_BLUE, markersize=4, label="validation")
        panel.set_ylim(bottom=0)
    f1.set_ylim(top=1.03)
    return [Plot("training", "Each epoch", plots.finish(figure, "Epoch"))]
