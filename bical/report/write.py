"""The report's sections, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bical.config.scoring import ReportSettings
from bical.config.stored import recorded_settings
from bical.errors import BicalError
from bical.evaluation.forecast import ASSUMED_MINUTES, FORECAST_METRIC, forecast, why_no_forecast
from bical.evaluation.scores import HEADLINES, check_no_text_metrics
from bical.experiment.scoring import read_pairs, rescore
from bical.labelers import Labeler
from bical.labelers.given import has_labels_only
from bical.metrics.added import metrics_behind, read_metrics
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION
from bical.metrics.protocols import rouge_notes
from bical.report import curves, evaluation
from bical.report.method import (
    account_for_studies,
    data_blocks,
    labeler_cautions,
    method_blocks,
    scored_model_note,
    time_blocks,
)
from bical.report.page import Block, Conclusions, Plot, Section, Text, write_page
from bical.report.paper import paper_blocks
from bical.report.picks import pick_blocks, tie_cautions
from bical.report.results import Results, check_mergeable, gather, run_label
from bical.report.samples import sample_blocks
from bical.report.tables import finding_tables, score_tables
from bical.report.verdicts import Verdict, comparison_table, judge, overall, resample
from bical.report.wording import count, listed, metric_title, number, with_spread
from bical.store import RunFolder

_OVERVIEW = (
    *("clinical_macro_precision", "clinical_macro_recall", "clinical_micro_f1"),
    *("bleu_4", "rouge_l", "word_edits", MEAN_AUC, MEAN_PRECISION, "distinct_outputs"),
)
_SHORT_NAMES = {
    "clinical_micro_f1": "micro F1",
    MEAN_AUC: "AUC",
    MEAN_PRECISION: "average precision",
}


@dataclass(frozen=True)
class Report:
    """What the terminal and Prefect show of a report. It holds no patient data."""

    path: Path
    overall: str
    """One sentence that sums up the verdicts."""
    verdicts: list[str]
    """A verdict for each strategy, the best first; any cautions; and what drafts are worth."""
    summary: pd.DataFrame
    """Each strategy at its last round, as text."""


def write_report(
    runs: Sequence[RunFolder],
    settings: ReportSettings,
    labeler: Labeler,
    protocols: Sequence[str],
    out: Path | None = None,
    metrics: Sequence[str] = (),
) -> Report:
    """Score what is finished and not yet scored, and write the page: in the run, unless `out`.

    `metrics` are added to the runs, and so is the endpoint if it is a metric that can be.
    """
    metrics = read_metrics([*metrics, *metrics_behind([settings.endpoint])])
    if has_labels_only(labeler):
        check_no_text_metrics(settings.endpoint, metrics)
    runs = list({run.path.resolve(): run for run in runs}.values())
    protocols = list(dict.fromkeys(protocols))
    if out is None and len(runs) > 1:
        raise BicalError("A report on several runs belongs to none of them. Give it --out FILE.")
    target = out or runs[0].report
    if target.is_dir() or target.suffix.lower() not in (".html", ".htm"):
        raise BicalError(f"{target} is not the name of a page. Give --out a file ending in .html.")
    check_mergeable(runs)
    try:
        for run in runs:
            rescore(run, labeler, protocols, metrics)
        results = gather(runs, settings, labeler, protocols)
        _check_endpoint(results)
        settings.check_baseline([name for run in runs for name in run.record()["strategies"]])
        verdicts = judge(results, settings.endpoint)
        controlled = settings.endpoint if settings.endpoint in HEADLINES else HEADLINES[0]
        warnings = [
            *_unfinished(results),
            *_partly_scored(results),
            *tie_cautions(results),
            *evaluation.cautions(results.evaluations, controlled),
            *labeler_cautions(results),
            *_rouge_notes(results),
        ]
        with runs[0].lock("report"):
            sections = _sections(results, verdicts, warnings)
            write_page(_title(results), _subtitle(results), sections, target)
    except OSError as error:
        raise BicalError(f"The report on {runs[0].path} cannot be written: {error}.") from error
    said = [*map(str, verdicts), *warnings]
    for name, trials in results.evaluations.items():
        _, *sentences = evaluation.template_conclusion(name, [trial.template for trial in trials])
        said.append(f"Drafts of {' '.join(sentences)}")
    return Report(target, overall(verdicts, results), said, _summary(results))


def _sections(results: Results, verdicts: list[Verdict], warnings: list[str]) -> list[Section]:
    lead, *others = results.protocols
    return [
        Section("Verdict", _verdict_blocks(results, verdicts, warnings)),
        Section("Drafts", evaluation.draft_blocks(results.evaluations)),
        Section("Learning curves", [*_curve_blocks(results), *_forecast_blocks(results)]),
        Section("For a paper", paper_blocks(results)),
        Section("Last round", score_tables(results, lead)),
        Section("Controls", evaluation.control_blocks(results.evaluations)),
        Section("Findings", finding_tables(results, lead)),
        *(
            Section(
                f"Protocol: {name}", score_tables(results, name) + finding_tables(results, name)
            )
            for name in others
        ),
        Section("What was picked", pick_blocks(results)),
        Section("Samples", sample_blocks(results)),
        Section("Data", data_blocks(results)),
        Section("Time", time_blocks(results)),
        Section("Method", method_blocks(results)),
    ]


def _verdict_blocks(results: Results, verdicts: list[Verdict], warnings: list[str]) -> list[Block]:
    endpoint, baseline = results.settings.endpoint, results.settings.baseline
    notes = dict.fromkeys(scored_model_note(recorded_settings(run)) for run in results.runs)
    blocks: list[Block] = [
        Text(overall(verdicts, results)),
        Conclusions([(verdict.tone, verdict.heading, verdict.reason) for verdict in verdicts]),
        *(Text(warning, "caution") for warning in warnings),
        Text(evaluation.SCORED_TEXT),
        *(Text(note) for note in notes if note),
        Text(account_for_studies(results.runs[0])),
    ]
    if any(verdict.comparison for verdict in verdicts):
        blocks += [
            Plot(
                "differences",
                f"Differences from {baseline}, with 95% intervals",
                curves.differences_figure(verdicts, endpoint),
            ),
            comparison_table(verdicts, endpoint, "comparisons", f"Comparisons with {baseline}"),
        ]
    for metric in (metric for metric in results.further if metric != endpoint):
        found = judge(results, metric)
        if any(verdict.comparison for verdict in found):
            title = f"Not the endpoint: {results.heading(metric)}"
            blocks.append(comparison_table(found, metric, f"comparisons-{metric}", title))
    return blocks


def _curve_blocks(results: Results) -> list[Block]:
    if all(arm.is_ceiling for arm in results.arms):
        return []
    ceiling = " Full tune, trained on the whole pool, is the level line."
    return [
        Plot(
            "learning-curves",
            results.heading(results.settings.endpoint),
            curves.endpoint_figure(results),
            "Means over the seeds that finished each round. Bands are 95% t-intervals over seeds "
            "alone, and are not paired, so read differences from the verdict."
            + (ceiling if any(arm.is_ceiling for arm in results.arms) else ""),
        ),
        Plot(
            "other-curves",
            "Other metrics",
            curves.overview_figure(results, [*filter(results.has, _OVERVIEW), *results.further]),
            f"Means over seeds. Protocol: {results.protocol}.",
        ),
    ]


def _forecast_blocks(results: Results) -> list[Block]:
    tables = []
    for arm in results.arms:
        trials = [rounds for rounds in arm.trials.values() if rounds[-1] in arm.last_rounds]
        if not why_no_forecast(min(map(len, trials)), results.evaluations[arm.name]):
            scores = [
                {r.n_labelled: resample(results, r, FORECAST_METRIC) for r in rounds}
                for rounds in trials
            ]
            batch = trials[0][-1].n_labelled - trials[0][-2].n_labelled
            tables.append(forecast(scores, batch).assign(strategy=arm.name))
    if not tables:
        return []
    remark = (
        f"For one trial that goes on, averaged over seeds, at an assumed {ASSUMED_MINUTES:g} "
        "minutes a report. A strategy that does not score above its controls has no forecast."
    )
    return [evaluation.forecast_table(pd.concat(tables, ignore_index=True), remark)]


def _check_endpoint(results: Results) -> None:
    endpoint = results.settings.endpoint
    if not results.has(endpoint):
        known = listed([*filter(results.has, ["clinical_macro_f1", "bleu_4"]), *results.further])
        raise BicalError(
            f"report.endpoint is {endpoint}, which no round has a score for. The rounds have "
            f"metrics such as {known}; `bical import` adds an outside scorer's."
        )


def _unfinished(results: Results) -> list[str]:
    short = {
        arm.name: [
            f"{done} of {planned} in seed {seed}"
            for seed, planned in arm.planned.items()
            if (done := len(arm.trials.get(seed, []))) < planned
        ]
        for arm in results.planned
    }
    behind = "; ".join(f"{name} has {listed(seeds)}" for name, seeds in short.items() if seeds)
    return [f"Not every planned round is here: {behind}."] if behind else []


def _partly_scored(results: Results) -> list[str]:
    """A warning if a mean at the last round is over fewer seeds than its table says."""
    last = [round_.scores[results.protocol] for arm in results.arms for round_ in arm.last_rounds]
    partial = [metric for metric in results.further if not all(metric in found for found in last)]
    if not partial:
        return []
    return [
        f"Some trials' last rounds have no score for {listed(map(metric_title, partial))}, and are "
        "left out of those means. `bical report --metrics` or `bical import` adds them."
    ]


def _rouge_notes(results: Results) -> list[str]:
    if has_labels_only(results.labeler):
        return []
    round_ = results.arms[0].last_rounds[0]
    references = read_pairs(round_.run, round_.folder)["reference"].tolist()
    notes = (note for name in results.protocols for note in rouge_notes(references, name))
    return [f"In the true reports: {note}" for note in dict.fromkeys(notes)]


def _title(results: Results) -> str:
    names = list(dict.fromkeys(arm.name for arm in results.planned))
    if len(names) == 1:
        return f"Results of {names[0]}"
    return f"Comparing {listed(names) if len(names) < 4 else f'{len(names)} strategies'}"


def _subtitle(results: Results) -> str:
    record = results.runs[0].record()
    seeds = {seed for arm in results.arms for seed in arm.trials}
    split = record["settings"]["scoring"]["split"]
    scored = len(results.arms[0].rounds[0].scored)
    drawn = ", drawn anew for each seed" if scored < len(results.patients) else ""
    how_scored = [f"{results.labeler.name} labeler", f"{results.protocol} protocol"]
    return " · ".join(
        [
            listed(run_label(run, results.runs) for run in results.runs),
            count(len(seeds), "seed"),
            f"pool of {record['data']['pool']:,}",
            count(scored, f"{split} study", f"{split} studies") + drawn,
            *(["given labels"] if has_labels_only(results.labeler) else how_scored),
        ]
    )


def _summary(results: Results) -> pd.DataFrame:
    usual = filter(results.has, [*HEADLINES[1:], MEAN_AUC, MEAN_PRECISION])
    rows, others = [], [*usual, *results.further]
    for arm in results.arms:
        scores, trials = arm.last_scores(results.protocol), results.evaluations[arm.name]
        f1, means = scores["clinical_macro_f1"], scores.mean().reindex(others)
        shuffled = sum(trial.shuffled["clinical_macro_f1"] for trial in trials) / len(trials)
        rows.append(
            {
                "strategy": arm.name,
                "labels": f"{arm.last_rounds[0].n_labelled:,}",
                "seeds": str(len(scores)),
                "macro F1": with_spread(f1.mean(), f1.std()),
                "macro F1 by chance": number(shuffled),
                **{_SHORT_NAMES.get(m, results.heading(m)): number(means[m]) for m in others},
            }
        )
    table = pd.DataFrame(rows)
    if has_labels_only(results.labeler):  # The endpoint comes first.
        last = ["macro F1", "macro F1 by chance", "micro F1"]
        table = table[[*table.columns.drop(last), *last]].rename(columns={"AUC": "macro AUC"})
    return table
