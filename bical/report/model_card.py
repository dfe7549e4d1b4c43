"""The page of `bical evaluate`: what a model can be trusted for, and the evidence."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bical.evaluation.frozen import (
    ALL,
    ANY,
    FEWEST_CASES,
    WANTED_CASES,
    Outcomes,
    measure,
    names_in,
    sample_of,
    studies_needed,
)
from bical.evaluation.frozen_findings import Matching
from bical.evaluation.intervals import Estimate
from bical.evaluation.subgroups import UNKNOWN, find_gaps
from bical.evaluation.template import TemplateComparison
from bical.evaluation.worklist import LIMITS, SetAside, set_aside
from bical.report import page, plots
from bical.report.evaluation import template_conclusion
from bical.report.page import Block, Card, Conclusion, Conclusions, Facts, Plot, Table, Text
from bical.report.wording import count, listed, number, with_interval

_TITLES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "stated_sensitivity": "Cases stated",
    "stated_ppv": "Statements that are right",
    "denied_share": "Studies in which it is denied",
    "cases_denied": "Cases denied",
    "correction_rate": "Drafts to correct",
    "prevalence": "Prevalence",
    "mean_probability": "Mean probability",
    "brier": "Brier score",
}
_MOST_DENIED, _MOST_CRITICAL_DENIED = 0.1, 0.02
_GOOD_AUC, _GOOD_YOUDEN = 0.7, 0.25
# What the page can say of a finding: its tone, the metric that it quotes, and the heading.
_CLAIMS = {
    "states": ("good", "stated_ppv", "Its statements of {} are mostly right."),
    "denies": ("good", "cases_denied", "It seldom denies a real case of {}."),
    "flags": ("good", "sensitivity", "It flags most cases of {}, and spares most other studies."),
    "ranks": ("good", "auc", "It ranks cases of {} well above other studies."),
    "misses": ("bad", "sensitivity", "It misses most cases of {}."),
    "overcalls": ("bad", "specificity", "It flags {} in most studies that are free of it."),
    "misstates": ("bad", "stated_ppv", "Its statements of {} are not shown to be mostly right."),
    "misdenies": ("bad", "cases_denied", "Its denials of {} are not shown to be safe."),
    "guesses": ("bad", "auc", "It is not shown to be better than guessing at {}."),
    "weak": ("plain", "auc", "It ranks cases of {} above other studies, but perhaps weakly."),
}
_MISSES = (
    "Denied cases come first, then critical findings, then the cases with the lowest probability. "
    "Rows are those of predictions.parquet, from 0. A miss can also be a wrong label."
)
_MOST_NAMED = 3
_MOST_GAPS = 4
_CALIBRATION_EDGES = (0.02, 0.05, 0.13, 0.3, 0.55, 0.75)


@dataclass(frozen=True)
class ModelCard:
    model_id: str
    predictions: pd.DataFrame
    """As `bical.evaluation.frozen` describes them."""
    matching: Matching
    template: TemplateComparison
    critical: Sequence[str]
    facts: Sequence[tuple[str, str]]
    """What the model learnt from, and what it was tested on."""
    cautions: Sequence[str]
    misses: Sequence[Card]
    other: str = ""
    """The name of a second model."""
    comparison: pd.DataFrame | None = None

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return measure(self.predictions)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        return find_gaps(self.predictions)

    @cached_property
    def worklist(self) -> list[SetAside]:
        return [set_aside(self.predictions, limit) for limit in LIMITS]

    @cached_property
    def overall(self) -> pd.DataFrame:
        return self.metrics[(self.metrics["by"] == ALL) & (self.metrics["group"] == ALL)]

    @cached_property
    def judged(self) -> list[str]:
        """The findings that have enough cases for a conclusion."""
        sample, findings = sample_of(self.predictions), names_in(self.predictions)
        return [name for name in findings if Outcomes.of(self.predictions, name).has_enough(sample)]

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """Those of `overall`, by finding and metric."""
        return {
            finding: {
                row.metric: Estimate(row.value, row.low, row.high) for row in own.itertuples()
            }
            for finding, own in self.overall.groupby("finding")
        }

    @cached_property
    def _claims(self) -> dict[str, dict[str, bool]]:
        return {name: _claims(self, name) for name in self.judged}

    def findings_with(self, claim: str) -> list[str]:
        return [name for name in self.judged if self._claims[name][claim]]

    @property
    def summary(self) -> str:
        uses = {
            "states": "when it states",
            "denies": "when it denies",
            "flags": "to point out most cases of",
        }
        findings = {use: self.findings_with(claim) for claim, use in uses.items()}
        earned = [f"{use} {listed(names)}" for use, names in findings.items() if names]
        said = [f"These studies show that the model can be trusted {'; and '.join(earned)}."]
        if not earned:
            said = ["These studies do not show that the model can be trusted for any finding."]
        if unsafe := [name for name in self.critical if name not in self.findings_with("denies")]:
            said.append(f"Do not rely on it to rule out {listed(unsafe)}.")
        return " ".join([*said, "Whatever a draft leaves out may still be there."])

    def conclusions(self, with_groups: bool = True) -> list[Conclusion]:
        """Return the page's opening sentences. Only the names of groups can be patient data."""
        found = [*_trust(self), template_conclusion("Its drafts", [self.template])]
        found += [*_gap_conclusions(self)] if with_groups else []
        found += [_worklist_conclusion(self), *_comparison_conclusions(self), *_unknowns(self)]
        return sorted(found, key=lambda one: ("good", "bad", "plain").index(one[0]))


def write_model_card(card: ModelCard, target: Path) -> None:
    cautions = [Text(caution, "caution") for caution in card.cautions]
    opening: list[Block] = [Text(card.summary), *cautions, Conclusions(card.conclusions())]
    sections: dict[str, Sequence[Block]] = {
        "What it can be trusted for": opening,
        "Model and data": [Facts([("Model id", card.model_id), *card.facts, *_matches(card)])],
        "Accuracy": _accuracy_blocks(card),
        "Two models": _comparison_blocks(card),
        "Groups": _group_blocks(card),
        "Calibration": _calibration_blocks(card),
        "Worst misses": [Text(_MISSES), *card.misses] if card.misses else [],
    }
    studies, patients = len(card.predictions), card.predictions["patient"].nunique()
    subtitle = f"Tested on {count(studies, 'study', 'studies')} of {count(patients, 'patient')}"
    page.write_page(f"Model card: {card.model_id}", subtitle, sections.items(), target)


def _figure(value: float, metric: str) -> str:
    is_extreme = 0 < abs(value) < 0.1 or 0.99 < value < 1
    return number(value, {"auc": ".2f", "brier": ".3f"}.get(metric, ".1%" if is_extreme else ".0%"))


def _with_interval(estimate: Sequence[float], metric: str) -> str:
    return with_interval(estimate, lambda value: _figure(value, metric))


def _claims(card: ModelCard, name: str) -> dict[str, bool]:
    """Praise rests on the worse end of an interval, so a lucky sample earns none."""
    own = card.estimates[name]
    auc, found, spared = own["auc"], own["sensitivity"], own["specificity"]
    right, denied, denials = own["stated_ppv"], own["cases_denied"], own["denied_share"]
    limit = _MOST_CRITICAL_DENIED if name in card.critical else _MOST_DENIED
    # Denying a few studies at random would also deny few cases.
    is_safe = denied.high <= min(limit, denials.value)
    return {
        "states": right.low > 0.5 and name != ANY,
        "denies": is_safe,
        "flags": min(found.low, spared.low) > 0.5 and found.low + spared.low - 1 >= _GOOD_YOUDEN,
        "ranks": auc.low >= _GOOD_AUC,
        "misses": found.value < 0.5,
        "overcalls": spared.value < 0.5,
        "misstates": right.low <= 0.5 and name != ANY,
        "misdenies": denials.value > 0 and not is_safe,
        "guesses": auc.low <= 0.5,
        "weak": 0.5 < auc.low < _GOOD_AUC,
    }


def _trust(card: ModelCard) -> Iterator[Conclusion]:
    for claim, (tone, metric, heading) in _CLAIMS.items():
        if names := card.findings_with(claim):
            figures = (f"{n} {_with_interval(card.estimates[n][metric], metric)}" for n in names)
            named = listed(names) if len(names) <= _MOST_NAMED else f"{len(names)} findings"
            yield tone, heading.format(named), f"{_TITLES[metric]}: {'; '.join(figures)}."


def _unknowns(card: ModelCard) -> Iterator[Conclusion]:
    cases = card.overall.groupby("finding", sort=False)["positives"].first().drop(card.judged)
    size = len(card.predictions)
    if len(cases):
        needs = [
            f"{name} ({count(n, 'case')} here): {studies_needed(min(n, size - n), size)}"
            for name, n in cases.items()
        ]
        lead = f"Studies needed to have {WANTED_CASES} with it and {WANTED_CASES} without"
        yield "plain", "There are too few cases to judge these.", ". ".join([lead, *needs]) + "."
    if names := card.matching.untested:
        yield "plain", "These were not tested, as the data has no such label.", f"{listed(names)}."
    if names := card.matching.unknown:
        yield "bad", "The model does not look for these, which the data has.", f"{listed(names)}."


def _gap_conclusions(card: ModelCard) -> Iterator[Conclusion]:
    for by in names_in(card.predictions, "by"):
        gaps = card.gaps[card.gaps["by"] == by]
        # A gap in AUC says most, since it does not depend on where the thresholds lie.
        order = {"is_rate": gaps["metric"] != "auc", "size": -(gaps["value"] - gaps["rest"]).abs()}
        real = gaps.assign(**order).sort_values(list(order)).query("real")
        if len(real):
            shown = [
                f"{gap.finding}: {_TITLES[gap.metric]} {_figure(gap.value, gap.metric)} for "
                f"{gap.group}, against {_figure(gap.rest, gap.metric)} for {gap.against}."
                for gap in real[:_MOST_GAPS].itertuples()
            ]
            more = [f"The section Groups has all {len(real)}."] * (len(real) > _MOST_GAPS)
            yield "bad", f"It performs differently by {by}.", " ".join(shown + more)
        elif len(gaps):
            yield "plain", f"No gap by {by} was found.", "A small one could have been missed."
        else:
            reason = f"That takes two groups with {FEWEST_CASES} cases each."
            if (card.predictions[f"by: {by}"] == UNKNOWN).all():
                reason = "The data does not give it for any study."
            yield "plain", f"It could not be compared by {by}.", reason


def _worklist_conclusion(card: ModelCard) -> Conclusion:
    abnormal = sample_of(card.predictions).count_patients(Outcomes.of(card.predictions, ANY).truth)
    sentences = []
    for own in card.worklist:
        share = _with_interval(own.normal, "") if own.threshold else "none"
        if abnormal < own.cases_needed:
            share += (
                f", as that takes {own.cases_needed} abnormal patients and there are {abnormal}"
            )
        sentences.append(f"Missing at most {own.limit:.0%} of the abnormal ones: {share}.")
    sentences.append("Each limit holds with 95% confidence. A study in doubt is never set aside.")
    if any(own.threshold for own in card.worklist):
        # Setting studies aside at random would take as many normal as abnormal ones.
        tone = "good" if any(own.normal.low > own.limit for own in card.worklist) else "plain"
        return tone, "Some normal studies could be set aside.", " ".join(sentences)
    return "plain", "No normal studies can be set aside.", " ".join(sentences)


def _comparison_conclusions(card: ModelCard) -> Iterator[Conclusion]:
    if card.comparison is None:
        return
    rows = card.comparison[card.comparison["clear"]]
    is_better = (rows["value"] > 0) != rows["metric"].isin(["cases_denied", "correction_rate"])
    sides = {("good", "better"): rows[is_better], ("bad", "worse"): rows[~is_better]}
    for (tone, word), own in sides.items():
        named = own.groupby("metric", sort=False)["finding"].agg(listed)
        if len(named):
            sentence = " ".join(f"{_TITLES[metric]}: {names}." for metric, names in named.items())
            yield tone, f"It is {word} than {card.other} in some measures.", sentence
    if rows.empty:
        heading = f"It does not clearly differ from {card.other}."
        yield "plain", heading, "See the section Two models."


def _matches(card: ModelCard) -> list[tuple[str, str]]:
    matches = card.matching.matches
    lines = [
        f"{match.name} is scored against {' or '.join(match.data)} ({match.how})."
        for match in matches
        if match.how != "by name"
    ]
    same = [match.name for match in matches if match.how == "by name"]
    return [
        ("Matched by name", ", ".join(same)),
        ("Matched otherwise", "\n".join(lines)),
        ("Only in the model", ", ".join(card.matching.untested)),
        ("Only in the data", ", ".join(card.matching.unknown)),
    ]


def _metric_table(
    card: ModelCard, name: str, title: str, metrics: Sequence[str], note: str, by: str = ALL
) -> Table:
    """Show a line for each finding, or for each judged finding in each group of `by`."""
    rows, lines, sample = card.overall, [], sample_of(card.predictions)
    if by != ALL:
        rows = card.metrics[card.metrics["by"] == by]
        rows = pd.concat(rows[rows["finding"] == finding] for finding in card.judged or [ANY])
    rows = rows[rows["metric"].isin(metrics)]
    real = card.gaps[card.gaps["real"]].melt(
        ["by", "finding", "metric"], ["group", "against"], value_name="side"
    )
    marked = set(real[["by", "side", "finding", "metric"]].itertuples(index=False))
    for (finding, group), own in rows.groupby(["finding", "group"], sort=False):
        inside = True if by == ALL else (card.predictions[f"by: {by}"] == group).to_numpy()
        enough = Outcomes.of(card.predictions, finding).has_enough(sample, inside)
        line = {"Finding": finding} | ({} if by == ALL else {"Group": group})
        line["Cases"] = f"{own['positives'].iloc[0]:,}{'' if enough else '*'}"
        for metric, *estimate in own[["metric", "value", "low", "high"]].to_numpy():
            mark = "† " if (by, group, finding, metric) in marked else ""
            line[_TITLES[metric]] = mark + _with_interval(estimate, metric)
        lines.append(line)
    shown = pd.DataFrame(lines)
    shown["Finding"] = shown["Finding"].mask(shown["Finding"].duplicated(), "")
    bold = shown.map(lambda cell: cell.startswith("†"))
    return Table(name, title, shown, rows, note, bold=bold)


def _accuracy_blocks(card: ModelCard) -> list[Block]:
    method = (
        "Brackets hold 95% intervals. They are Clopper and Pearson's, widened for patients with "
        f"several studies and for sampling weights. * marks fewer than {FEWEST_CASES} patients "
        "with the finding, or without it, which is too few to judge."
    )
    flags = ["auc", "sensitivity", "specificity", "ppv", "npv"]
    of_flags = (
        "A finding counts as flagged if the draft states or suggests it. Sensitivity is the share "
        "of cases that are flagged, and specificity the share of other studies that are not. PPV "
        "is how often a flag is right, and NPV how often its absence is: both depend on how common "
        "the finding is here. AUC is the chance that a case ranks above another study, so 0.5 is "
        "guessing."
    )
    text = ["stated_sensitivity", "stated_ppv", "denied_share", "cases_denied"]
    of_text = (
        f"A denied case is a finding that is there, and that the text calls absent. {ANY} is "
        "denied where the text calls the whole study normal. Denials count as safe if they are "
        f"shown to take at most {_MOST_DENIED:.0%} of the cases ({_MOST_CRITICAL_DENIED:.0%} of "
        "a critical finding's), and fewer than chance would."
    )
    return [
        Text(method),
        _metric_table(card, "accuracy", "Each finding", flags, of_flags),
        _metric_table(card, "drafts", "What the drafts' text says", text, of_text),
    ]


def _group_blocks(card: ModelCard) -> list[Block]:
    blocks: list[Block] = []
    for place, by in enumerate(names_in(card.predictions, "by"), 1):
        sizes = card.predictions[f"by: {by}"].value_counts(sort=False)
        note = "Studies: " + "; ".join(f"{group} ({n:,})" for group, n in sizes[sizes > 0].items())
        metrics = ["auc", "sensitivity", "specificity"]
        blocks.append(_metric_table(card, f"by-{place}", f"By {by}", metrics, f"{note}.", by))
    explanation = (
        f"† marks a real gap between a group and the rest, allowing for all {len(card.gaps):,} "
        "comparisons. A gap does not name its cause: sicker patients get AP films, for example."
    )
    return [Text(explanation), *blocks] if blocks else []


def _comparison_blocks(card: ModelCard) -> list[Block]:
    if card.comparison is None:
        return []
    rows = card.comparison[card.comparison["finding"].isin(card.judged or [ANY])]
    pairs, differences = [], []
    for row in rows.itertuples():
        pairs.append(" v ".join(_figure(value, row.metric) for value in (row.first, row.second)))
        differences.append(_with_interval((row.value, row.low, row.high), row.metric))
    rows = rows.assign(Finding=rows["finding"], metric=rows["metric"].map(_TITLES))

    def wide(cells: object) -> pd.DataFrame:
        own = rows.assign(cell=cells).pivot_table("cell", "Finding", "metric", "first", sort=False)
        return own.reset_index()

    note = "Both read the same studies. Bold differences hold after allowing for all of them."
    tables = {
        "two-models": (f"This model v {card.other}", wide(pairs)),
        "differences": (f"This model minus {card.other}", wide(differences)),
    }
    bold = wide(rows["clear"])
    return [Table(name, *own, card.comparison, note, bold=bold) for name, own in tables.items()]


def _calibration_blocks(card: ModelCard) -> list[Block]:
    findings = [name for name in card.judged if f"probability: {name}" in card.predictions]
    if not findings:
        return []
    figure, axes = plots.panels(findings, plots.columns_for(len(findings)), 2.1, share=True)
    sample = sample_of(card.predictions)
    for panel, name in zip(axes, findings, strict=True):
        truth = card.predictions[f"truth: {name}"].to_numpy()
        chance = card.predictions[f"probability: {name}"].to_numpy()
        bins = np.digitize(chance, _CALIBRATION_EDGES)
        panel.plot([0, 1], [0, 1], color=plots.PALE, linewidth=1)
        for rows in (bins == n for n in np.unique(bins)):
            if sample.count_patients(rows) >= FEWEST_CASES:
                said, (seen, low, high) = sample.mean(chance, rows).value, sample.mean(truth, rows)
                error = [[seen - low], [high - seen]]
                panel.errorbar(said, seen, error, fmt="o", ms=3.5, lw=1, color=plots.PALETTE[0])
    axes[0].set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    note = "Points below the line mean that the model's probabilities are too high."
    title = "How often a finding was there, by the model's probability"
    metrics = ["prevalence", "mean_probability", "brier"]
    meaning = (
        "If the model is calibrated, its mean probability is the prevalence. The Brier score is "
        "the mean squared error of its probabilities."
    )
    return [
        Plot("calibration-plot", title, plots.finish(figure, "The model's probability"), note),
        _metric_table(
            card, "calibration", "Probabilities against what was found", metrics, meaning
        ),
    ]


def trend_png(trend: pd.DataFrame) -> bytes:
    """Plot the monitor's `trend`, with the baseline's interval as a band."""
    metrics = trend.dropna().groupby("metric", sort=False)
    titles = [textwrap.fill(name[0].upper() + name[1:], 40) for name, _ in metrics]
    figure, axes = plots.panels(titles, 3, 2.4)
    for panel, (_, own) in zip(axes, metrics, strict=True):
        panel.axhspan(*own.iloc[0][["low", "high"]], color=plots.RULE)
        error = [own["value"] - own["low"], own["high"] - own["value"]]
        panel.errorbar(own["period"], own["value"], error, fmt="o-", color=plots.PALETTE[0])
        panel.set_xlim(-0.5, trend["period"].max() + 1)
    return plots.png(plots.finish(figure, "Period (0 is the baseline), with 95% intervals"))
