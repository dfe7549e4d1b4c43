"""A campaign's models on its test sample, and the page that shows them.

The scoring is `bical.evaluation`'s. Neither the results nor the page hold an image, report or id.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from bical import __version__
from bical.campaign.ledger import Ledger
from bical.campaign.models import Model, curve_models, latest_model, outputs_on_test
from bical.compute.cache import Memo, digest
from bical.compute.seeds import derive_rng
from bical.evaluation.controls import fixed_report_scores
from bical.evaluation.forecast import (
    ASSUMED_MINUTES,
    FEWEST_PATIENTS,
    FORECAST_METRIC,
    forecast,
    why_no_forecast,
)
from bical.evaluation.intervals import interval, patient_weights
from bical.evaluation.model import Evaluation, evaluate
from bical.evaluation.scores import Tally, headlines, normal_template, tally_reports
from bical.evaluation.template import TemplateComparison, compare_with_template
from bical.labelers import Labeler, labels_to_show, load_labeler
from bical.labelers.given import without_labels
from bical.metrics.clinical import CONVENTIONS
from bical.metrics.edits import EDIT_METRICS
from bical.metrics.protocols import convention_of, rouge_notes
from bical.report import campaign as parts
from bical.report import evaluation as shared_parts
from bical.report import plots
from bical.report.page import Block, Conclusions, Facts, Section, Table, Text, write_page
from bical.report.wording import count

# Raise the number when a `_Point` or an `Evaluation` is worked out in another way.
_SCORES = Memo(f"campaign-scores-{__version__}-3")
_FEWEST_TIMED_REPORTS = 5

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Results:
    curve: pd.DataFrame
    """round, n_labelled, metric, value, low and high, for every scored model."""
    latest: Evaluation | None
    """The evaluation of the last model on the curve."""
    findings: pd.DataFrame
    """How many reports are positive for each finding: in training, last_batch and test."""
    forecast: pd.DataFrame
    """As `forecast` gives it. It is empty while there is none."""
    forecast_text: str
    """What the next batch should gain, or why that is not known, and what it costs."""
    drafts_withheld: str
    """Why a sheet would be given no drafts, or ""."""

    def summary(self) -> list[str]:
        """Return the paragraphs that the terminal shows."""
        seen = (self.findings["training"] + self.findings["test"]).loc[lambda n: n > 0]
        ranked = seen.sort_values(ascending=False, kind="stable")
        said = [f"Findings seen: {', '.join(f'{name} {n:,}' for name, n in ranked.items())}."]
        said = said if len(seen) else []
        if self.latest:
            table = parts.curve_table(self.curve).to_string(index=False)
            said += [f"Scores of the full best-guess reports:\n{table}", self.template_text]
        return [*said, self.forecast_text]

    @property
    def template_text(self) -> str:
        template = self.latest.template if self.latest else TemplateComparison()
        return " ".join(shared_parts.template_conclusion("The latest model", [template])[1:])

    def curve_png(self) -> bytes:
        return plots.png(parts.curve_figure(self.curve))

    def as_json(self) -> dict[str, Any]:
        latest, controls = self.latest, {}
        if latest:
            sides = {"model": latest.scores, "shuffled": latest.shuffled, "fixed": latest.fixed}
            controls = {m: {name: side[m] for name, side in sides.items()} for m in latest.fixed}
        template = latest.template if latest else TemplateComparison()
        verdict = {"corrections": template.corrections, "better": template.better}
        return {
            "findings": self.findings.to_dict("index"),
            "curve": self.curve.to_dict("records"),
            "controls": controls,
            "found": latest.found if latest else {},
            "template": asdict(template) | verdict,
            "forecast": self.forecast.to_dict("records"),
            "forecast_text": self.forecast_text,
            "drafts_withheld": self.drafts_withheld,
        }


@dataclass(frozen=True)
class _Point:
    """One model on the curve."""

    scores: dict[str, tuple[float, float, float]]
    """Each metric's value and 95% interval."""
    resampled: list[float]
    """The forecast's metric, followed by its bootstrap samples."""


@dataclass(frozen=True)
class _TestSample:
    """Scores models on today's test reports, and remembers the scores, which seldom change."""

    ledger: Ledger

    @cached_property
    def references(self) -> pd.Series:
        reports, studies = self.ledger.reports("test"), self.ledger.studies
        if "enriched" not in studies:
            return reports
        # Studies that were chosen for their findings would bias the curve.
        return reports[~studies.loc[reports.index, "enriched"].eq(True)]

    @cached_property
    def patients(self) -> list[str]:
        return _patients(self.ledger, self.references.index)

    @cached_property
    def labeler(self) -> Labeler:
        return load_labeler(self.ledger.settings.labeler)

    @property
    def protocol(self) -> str:
        return self.ledger.settings.scoring.protocols[0]

    @property
    def convention(self) -> str:
        return convention_of(self.protocol, self.ledger.settings.report.convention)

    def outputs(self, model: Model) -> pd.DataFrame | None:
        """Return what the model wrote for the reported studies, or None if it cannot be scored."""
        outputs = outputs_on_test(self.ledger, model) if len(self.references) else None
        return None if outputs is None else outputs.loc[self.references.index]

    def point(self, model: Model, outputs: pd.DataFrame) -> _Point:
        def score() -> _Point:
            weights = patient_weights(self.patients, derive_rng(0, "campaign"))
            scores = self._tally(model, outputs).resampled(self.convention, weights)
            aucs = [metric for metric in scores if metric.endswith("_auc")]
            wanted = [
                self.ledger.settings.report.endpoint,
                *headlines(self.labeler),
                *EDIT_METRICS,
                *aucs,
            ]
            kept = {m: (scores[m][0], *interval(scores[m])) for m in wanted if m in scores}
            return _Point(kept, scores[FORECAST_METRIC].tolist())

        return self._remembered(_Point, model, outputs, score)

    def evaluation(self, model: Model, outputs: pd.DataFrame) -> Evaluation:
        def score() -> Evaluation:
            references, tally = self.references.tolist(), self._tally(model, outputs)
            labeler, convention = self.labeler, self.convention
            fixed = fixed_report_scores(
                model.reports, references, labeler, self.protocol, convention
            )
            return evaluate(references, outputs, self.patients, tally, fixed, labeler, convention)

        return self._remembered(Evaluation, model, outputs, score)

    def _tally(self, model: Model, outputs: pd.DataFrame) -> Tally:
        template = normal_template(model.reports.tolist(), self.labeler)
        references = self.references.tolist()
        return tally_reports(references, outputs, template, self.labeler, self.protocol)

    def _remembered(
        self, kind: type[_Value], model: Model, outputs: pd.DataFrame, score: Callable[[], _Value]
    ) -> _Value:
        # The name of a model's folder is a digest of the reports that it learnt from.
        key = digest(
            [kind.__name__, model.folder.path.name, outputs.to_json()],
            [self.references.tolist(), self.patients],
            [self.labeler.name, self.labeler.version, self.ledger.record["settings"]],
        )
        if known := _SCORES.get([key]):
            return TypeAdapter(kind).validate_json(known[key])
        value = score()
        _SCORES.put({key: TypeAdapter(kind).dump_json(value).decode()})
        return value


def score_campaign(ledger: Ledger) -> Results:
    """Score every model so far on the test reports as they stand now."""
    sample, rows, curve, last = _TestSample(ledger), [], {}, None
    for model in curve_models(ledger):
        if (outputs := sample.outputs(model)) is not None:
            point, place = sample.point(model, outputs), (model.folder.number, len(model.reports))
            rows += [(*place, metric, *values) for metric, values in point.scores.items()]
            curve[len(model.reports)], last = np.array(point.resampled), (model, outputs)
    latest = sample.evaluation(*last) if last else None

    # With no budget left, the question is whether to pay for a batch of the usual size.
    batch, minutes = ledger.next_sizes()[0] or ledger.settings.batch, _minutes_a_report(ledger)
    text = _why_never_a_forecast(ledger) or why_no_forecast(len(curve), [latest] if latest else [])
    gains = pd.DataFrame() if text else forecast([curve], batch, minutes or ASSUMED_MINUTES)
    text = text or shared_parts.forecast_sentence(gains)
    return Results(
        pd.DataFrame(rows, columns=["round", "n_labelled", "metric", "value", "low", "high"]),
        latest,
        _findings_seen(ledger, sample.labeler),
        gains,
        f"{text} {shared_parts.cost_sentence(batch, minutes)}",
        _why_withheld(ledger, latest.template if latest else TemplateComparison()),
    )


def latest_against_template(ledger: Ledger, model: Model | None = None) -> TemplateComparison:
    """Compare a model, by default the latest, with the template on today's test reports."""
    sample = _TestSample(ledger)
    if (outputs := sample.outputs(model or latest_model(ledger))) is None:
        return TemplateComparison()
    references = sample.references.tolist()
    return compare_with_template(references, outputs, sample.patients, sample.labeler)


def why_drafts_are_withheld(ledger: Ledger) -> str:
    """Say why readers should not be given the latest model's own text, or return ""."""
    return _why_withheld(ledger, latest_against_template(ledger))


def _why_withheld(ledger: Ledger, template: TemplateComparison) -> str:
    # The drafts of `composed` say only what its held-out predictions allow, so they need no gate.
    if template.better or ledger.settings.generator.kind == "composed":
        return ""
    return f"Drafts are withheld until the model is better than the template. {template.reason}"


def write_report(
    ledger: Ledger, results: Results, progress: Mapping[str, int], next_step: str
) -> Path:
    """Write report.html. `progress` has the counts to show, by their captions."""
    sample, training = _TestSample(ledger), len(ledger.reports("train"))
    steps = [("What more reports would bring", results.forecast_text)]
    steps += [("Next", next_step.replace("`", '"'))]
    summary: list[Block] = [Conclusions([("plain", *step) for step in steps])]
    if len(results.forecast):
        remark = "The first row is the next batch, and any second doubles the reports."
        summary.append(shared_parts.forecast_table(results.forecast, remark))
    sections: dict[str, list[Block]] = {"Summary": summary, "Drafts": [Text(results.template_text)]}
    if results.latest:
        sections |= _score_sections(sample, results.curve, results.latest, training)
    if results.findings.any(axis=None):
        sections.setdefault("Findings", []).append(parts.seen_table(results.findings))
    counts = Facts([(caption, f"{n:,}") for caption, n in progress.items()])
    sections["Progress"] = [counts, *_history_tables(ledger)]
    subtitle = (
        f"{count(training + len(sample.references), 'report')} after "
        f"{count(len(ledger.batches), 'batch', 'batches')}, "
        f"picked by {ledger.settings.strategies[0]}"
    )
    page = [Section(title, blocks) for title, blocks in sections.items()]
    write_page(f"Campaign {ledger.folder.path.name}", subtitle, page, ledger.folder.report)
    return ledger.folder.report


def _score_sections(
    sample: _TestSample, curve: pd.DataFrame, latest: Evaluation, training: int
) -> dict[str, list[Block]]:
    learnt = curve["n_labelled"].max()
    models = {f"The model of {count(learnt, 'report')}": [latest]}
    cautions = shared_parts.cautions(models, FORECAST_METRIC)
    cautions += rouge_notes(without_labels(sample.labeler, sample.references), sample.protocol)
    drafts = shared_parts.draft_blocks(models)
    if learnt < training:
        behind = f"The latest scored model learnt from {learnt:,} of today's {training:,} reports."
        drafts.insert(0, Text(f"{behind} The others count once a model is trained.", "caution"))
    method = (
        f"On {count(latest.studies, 'test report')} of {count(latest.patients, 'patient')}. "
        f"Protocol: {sample.protocol}. Labeler: {sample.labeler.name}. "
        f"{CONVENTIONS[sample.convention]}"
    )
    return {
        "Drafts": drafts,
        "Learning curve": [Text(shared_parts.SCORED_TEXT), *parts.curve_blocks(curve, method)],
        "Controls": [*shared_parts.control_blocks(models), *(Text(c, "caution") for c in cautions)],
        "Findings": [parts.found_table(latest.found, curve)],
    }


def _history_tables(ledger: Ledger) -> list[Block]:
    batches = pd.DataFrame(
        {
            "Batch": batch.number,
            "Written": batch.time[:10],
            "Picked": len(batch.picks),
            "Test": len(batch.ids) - len(batch.picks),
            "Unusable": len(ledger.unusable.intersection(batch.ids)),
            "Pending": len(ledger.pending(batch)),
        }
        for batch in ledger.batches
    )
    readers = pd.Series([answer.reader for answer in ledger.answers.values()], name="Reader")
    tables = {"batches": batches, "readers": readers.value_counts().reset_index(name="Answers")}
    return [Table(n, n.capitalize(), t.astype(str), t) for n, t in tables.items() if len(t)]


def _why_never_a_forecast(ledger: Ledger) -> str:
    patients = len(set(_patients(ledger, ledger.usable("test"))))
    if patients >= FEWEST_PATIENTS:
        return ""
    return (
        f"This campaign will have no forecast, however many batches are reported: that needs "
        f"{FEWEST_PATIENTS} test patients, and its test sample has {patients}. "
        "`bical campaign test --add N` enlarges it."
    )


def _minutes_a_report(ledger: Ledger) -> float | None:
    """Return the readers' mean time, once the reading room has timed a few reports."""
    # A later signing of a study includes the time of that reader's earlier ones.
    seconds = {
        (answer.id, entry.reader): entry.signing.seconds
        for entry in ledger.active_submissions
        for answer in entry.accepted
        if entry.signing and entry.signing.seconds and not answer.unusable
    }
    return (
        sum(seconds.values()) / len(seconds) / 60 if len(seconds) >= _FEWEST_TIMED_REPORTS else None
    )


def _findings_seen(ledger: Ledger, labeler: Labeler) -> pd.DataFrame:
    training, test = ledger.reports("train"), ledger.reports("test")
    answered = (batch for batch in reversed(ledger.batches) if training.index.isin(batch.ids).any())
    latest = training[training.index.isin(next((batch.ids for batch in answered), []))]
    groups = {"training": training, "last_batch": latest, "test": test}
    return pd.DataFrame(
        {name: (labels_to_show(labeler, texts) == 1).sum() for name, texts in groups.items()}
    )


def _patients(ledger: Ledger, ids: pd.Index) -> list[str]:
    patients = ledger.studies.loc[ids, "patient_id"].str.casefold()
    return list(patients.where(patients != "", ids))
