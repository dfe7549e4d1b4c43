"""The parts that show an evaluation, on the page of a run and on that of a campaign."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bical.evaluation.controls import MOST_CANDIDATES, SHUFFLES
from bical.evaluation.forecast import ASSUMED_MINUTES, COVERAGE
from bical.evaluation.model import Evaluation, unbeaten_controls
from bical.evaluation.scores import unreadable_note
from bical.evaluation.template import TemplateComparison
from bical.report.page import Block, Conclusion, Conclusions, Table, Text
from bical.report.wording import count, listed, metric_heading, metric_title, number, signed

Models = Mapping[str, Sequence[Evaluation]]
"""The evaluations of each model that a page names: one for each seed, or only one."""

SCORED_TEXT = (
    "The scores are of each model's full best-guess report, which is what papers score. A model "
    "that gives probabilities shows readers a more careful draft instead: see the section Drafts."
)
_COUNTS = ("real", "stated", "right", "denied", "suggested", "suggested_right", "corrections")
_NOT_RECORDED = (
    "Its stored outputs hold only the best-guess report, as those of earlier releases do, so what "
    "its drafts would be worth is not known. Newly trained models record them."
)


def template_conclusion(name: str, trials: Sequence[TemplateComparison]) -> Conclusion:
    """Say whether a model beats the template, and why."""
    if any(trial.best_guess for trial in trials):
        return "plain", f"{name}: no drafts were recorded.", _NOT_RECORDED
    better = sum(trial.better for trial in trials)
    outcome = "better than the template" if better else "not shown to be better than the template"
    reason = trials[0].reason
    if len(trials) > 1:
        outcome += f" in {better} of {len(trials)} seeds" if better else ""
        corrections, real = np.mean([(trial.corrections, trial.real) for trial in trials], axis=0)
        reason = f"On average its drafts need {corrections:,.0f} corrections, against {real:,.0f}."
    return "good" if better == len(trials) else "plain", f"{name}: {outcome}.", reason


def draft_blocks(models: Models) -> list[Block]:
    """Show what each model's drafts would be worth to a reader, beside the normal template."""
    conclusions, rows = [], []
    for name, evaluations in models.items():
        trials = [evaluation.template for evaluation in evaluations]
        conclusions.append(template_conclusion(name, trials))
        if not any(trial.best_guess for trial in trials):
            counts = {key: np.mean([getattr(trial, key) for trial in trials]) for key in _COUNTS}
            rows.append({"model": name, **counts, "seeds_better": sum(t.better for t in trials)})
    explanation = (
        "A correction is a finding that a reader must remove from a draft or add to it. The normal "
        "template states none, so it needs one correction for each real finding. A model is better "
        "than the template when it needs clearly fewer."
    )
    return [Text(explanation), Conclusions(conclusions), *([_draft_table(rows)] if rows else [])]


def _draft_table(rows: list[dict[str, object]]) -> Table:
    data = pd.DataFrame(rows).assign(
        template_corrections=lambda t: t["real"],
        share_right=lambda t: t["right"] / t["stated"],
        share_denied=lambda t: t["denied"] / t["real"],
        share_stated_or_suggested=lambda t: (t["right"] + t["suggested_right"]) / t["real"],
    )
    columns = {
        "stated": "Statements",
        "share_right": "Statements that are right",
        "share_denied": "Real findings denied",
        "share_stated_or_suggested": "Real findings stated or suggested",
        "corrections": "Corrections",
        "template_corrections": "Template's corrections",
    }
    shown = pd.DataFrame({"Model": data["model"]})
    for column, heading in columns.items():
        shown[heading] = data[column].map(number, form=".0%" if "share" in column else ",.0f")
    note = (
        "A finding is real when it is positive in the true report or labels. The draft of "
        "a model that gives no probabilities is its whole text, as the labeler reads it. Counts "
        "are over all scored studies, and are means if there are several seeds."
    )
    return Table("drafts", "What drafts would be worth", shown, data, note)


def control_blocks(models: Models) -> list[Block]:
    """Show each model's main scores beside what can be scored without the image."""
    first = next(iter(models.values()))
    fixed, rows = pd.DataFrame(trial.fixed for trial in first).mean(), {}
    counts = ["word_edits", "template_word_edits", "distinct_outputs"]
    for name, trials in models.items():
        own = pd.DataFrame(trial.scores for trial in trials).reindex(
            columns=[*fixed.index, *counts]
        )
        shuffled = pd.DataFrame(trial.shuffled for trial in trials).reindex(columns=fixed.index)
        rows[name] = pd.concat([own.mean(), shuffled.mean().add_suffix("_shuffled")])
    data = pd.DataFrame(rows | {"One fixed report": fixed}).T.reset_index(names="outputs")

    def beside(metric: str, other: str, form: str = ".3f") -> pd.Series:
        brackets = data[other].map(lambda x: "" if pd.isna(x) else f" ({number(x, form)})")
        return data[metric].map(number, form=form) + brackets

    shown = pd.DataFrame({"Reports": data["outputs"]})
    for metric in fixed.index:
        heading = metric_heading(metric.removeprefix("clinical_"))
        shown[f"{heading} (shuffled)"] = beside(metric, f"{metric}_shuffled")
    if has_text := "bleu_4" in fixed:
        shown["Word edits (template's)"] = beside("word_edits", "template_word_edits", ".1f")
    shown["Distinct reports"] = data["distinct_outputs"].map(number, form=",.0f")
    note = (
        f"Shuffled: the same reports given to the studies at random, {SHUFFLES} times for the "
        "clinical metrics and once for the text metrics. One fixed report: the same text for every "
        f"study, chosen from up to {MOST_CANDIDATES:,} labelled reports by its score on those. "
        "Word edits: the words to insert, delete or replace to reach the true report, from the "
        "best-guess report and from the most typical normal report."
    )
    explanation = (
        "A model can score well without looking at the image, above all in BLEU and ROUGE. It has "
        "learnt from the images only if it scores above both of these controls."
    )
    if not has_text:
        note = (
            f"Shuffled: the same findings given to the studies at random, {SHUFFLES} times. One "
            "fixed report: the same findings for every study. Either has an AUC of 0.5."
        )
        explanation = explanation.replace(", above all in BLEU and ROUGE", "")
    title = "Scores with and without the image"
    return [Text(explanation), Table("controls", title, shown, data, note)]


def cautions(models: Models, metric: str) -> list[str]:
    """Warn of true reports that cannot be read, and of controls that score as well as a model."""
    first = next(iter(models.values()))[0]
    said = [unreadable_note(first.unreadable, first.studies)] if first.unreadable else []
    unbeaten = {name: unbeaten_controls(trials, metric) for name, trials in models.items()}
    controls = {"shuffled": "shuffling the reports across studies", "fixed": "one fixed report"}
    for control, what in controls.items():
        if names := [name for name in models if control in unbeaten[name]]:
            said.append(f"In {metric_title(metric)}, {what} scores as well as {listed(names)}.")
    return said


def forecast_table(rows: pd.DataFrame, remark: str) -> Table:
    """Show the rows of `forecast`, which have a column `strategy` if there are several curves."""
    steps = [f"{row.n_labelled:,} to {row.n_labelled + row.more:,}" for row in rows.itertuples()]
    shown = pd.DataFrame(
        {
            "Reports": steps,
            "Gain": rows["expected"].map(signed),
            f"{COVERAGE:.0%} range": rows["low"].map(signed) + " to " + rows["high"].map(signed),
            "Readers' time": rows["hours"].map(_duration),
        }
    )
    if "strategy" in rows:
        shown.insert(0, "Strategy", rows["strategy"])
    note = (
        f"{remark} The forecast supposes that each doubling of the reports adds as much as the "
        "latest ones did. The range allows for which patients were scored and for the luck of "
        "training. It was set on IU X-Ray, and may be too narrow for other data."
    )
    return Table("forecast", "What more reports would add to clinical macro F1", shown, rows, note)


def forecast_sentence(rows: pd.DataFrame) -> str:
    """Give the gain from the next batch, which is the first row of `forecast`."""
    row = next(rows.itertuples())
    return (
        f"Learning from {row.n_labelled + row.more:,} reports in place of {row.n_labelled:,} is "
        f"forecast to change clinical macro F1 by {signed(row.expected)} ({COVERAGE:.0%} range "
        f"{signed(row.low)} to {signed(row.high)})."
    )


def cost_sentence(reports: int, timed_minutes: float | None = None) -> str:
    """Say what a batch costs in readers' time, at their own pace if that has been timed."""
    minutes = timed_minutes or ASSUMED_MINUTES
    pace = "at the readers' own" if timed_minutes else "at an assumed"
    return (
        f"A batch of {reports:,} costs about {_duration(reports * minutes / 60)} of readers' time, "
        f"{pace} {minutes:.3g} minutes a report."
    )


def _duration(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1.5 else count(max(1, round(hours * 60)), "minute")
