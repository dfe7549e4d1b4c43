"""Score a campaign's models on its test sample, say where it stands, and write its page.

The scoring is `bical.evaluation`'s. Neither the results nor the page hold an image, report or id.
"""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from bical import __version__
from bical.campaign import models
from bical.campaign.ledger import Ledger
from bical.compute.cache import Memo, digest
from bical.compute.seeds import derive_rng
from bical.data.findings import FINDINGS, NO_FINDING
from bical.errors import storage_error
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
from bical.report.page import Block, Conclusions, Facts, Section, Table, Text, write_page
from bical.report.wording import count

log = logging.getLogger(__name__)

# Raise the number when a `_Point` or an `Evaluation` is worked out in another way.
_SCORES = Memo(f"campaign-scores-{__version__}-3")
_FEWEST_TIMED_REPORTS, _FEWEST_TO_ADVISE = 5, 30
_MANY_ABNORMAL = 0.2  # between the shares at which choosing did and did not pay in results.md

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class _Point:
    """One model on the curve."""

    scores: dict[str, tuple[float, float, float]]
    """Each metric's value and 95% interval."""
    resampled: list[float]
    """The forecast's metric, followed by its bootstrap samples."""


class Results:
    """A campaign's models on today's test reports. Each figure is worked out when first needed."""

    def __init__(self, ledger: Ledger) -> None:
        reports, studies = ledger.reports("test"), ledger.studies
        if "enriched" in studies:  # Studies that were chosen for their findings would bias it.
            reports = reports[~studies.loc[reports.index, "enriched"].eq(True)]
        self.ledger, self.ids, self.references = ledger, reports.index, reports.tolist()
        self.patients = _patients(ledger, self.ids)
        self.protocol = ledger.settings.scoring.protocols[0]
        self.convention = convention_of(self.protocol, ledger.settings.report.convention)

    @cached_property
    def labeler(self) -> Labeler:
        return load_labeler(self.ledger.settings.labeler)

    @cached_property
    def curve(self) -> pd.DataFrame:
        """round, n_labelled, metric, value, low and high, for every scored model."""
        rows = [
            (model.folder.number, len(model.reports), metric, *values)
            for model, _, point in self._scored
            for metric, values in point.scores.items()
        ]
        return pd.DataFrame(rows, columns=["round", "n_labelled", "metric", "value", "low", "high"])

    @cached_property
    def latest(self) -> Evaluation | None:
        """The evaluation of the last model on the curve."""
        if not self._scored:
            return None
        model, outputs, _ = self._scored[-1]
        return self._remembered(Evaluation, self._evaluate, model, outputs)

    @property
    def template(self) -> TemplateComparison:
        return self.latest.template if self.latest else TemplateComparison()

    @property
    def template_text(self) -> str:
        return " ".join(shared_parts.template_conclusion("The latest model", [self.template])[1:])

    @cached_property
    def findings(self) -> pd.DataFrame:
        """How many reports are positive for each finding: in training, last_batch and test."""
        training, batches = self.ledger.reports("train"), reversed(self.ledger.batches)
        last = next((batch.ids for batch in batches if training.index.isin(batch.ids).any()), [])
        groups = {"training": training, "last_batch": training[training.index.isin(last)]}
        groups["test"] = self.ledger.reports("test")
        labels = {name: labels_to_show(self.labeler, texts) for name, texts in groups.items()}
        return pd.DataFrame({name: (table == 1).sum() for name, table in labels.items()})

    @cached_property
    def forecast(self) -> tuple[pd.DataFrame, str]:
        """The table of gains, which may be empty, and words on the next batch's gain and cost."""
        ledger, latest = self.ledger, [self.latest] if self.latest else []
        curve = {len(model.reports): np.array(point.resampled) for model, _, point in self._scored}
        # With no budget left, the question is whether to pay for a batch of the usual size.
        batch, minutes = ledger.next_sizes()[0] or ledger.settings.batch, _minutes_a_report(ledger)
        text = _why_never_a_forecast(ledger) or why_no_forecast(len(curve), latest)
        gains = pd.DataFrame() if text else forecast([curve], batch, minutes or ASSUMED_MINUTES)
        text = text or shared_parts.forecast_sentence(gains)
        return gains, f"{text} {shared_parts.cost_sentence(batch, minutes)}"

    @cached_property
    def choosing_text(self) -> str:
        """Whether choosing is likely to save labels, by the test sample's abnormal share, or ""."""
        if len(self.references) < _FEWEST_TO_ADVISE:
            return ""
        labels = labels_to_show(self.labeler, self.references)
        if self.labeler.name == "rules":  # The public data's shares are by CheXpert's findings.
            labels = labels.filter(FINDINGS)
        share = labels.drop(columns=NO_FINDING, errors="ignore").eq(1).any(axis="columns").mean()
        evidence = "a tenth or fewer had one, choosing studies saved labels"
        if share >= _MANY_ABNORMAL:
            evidence = "a third or more had one, choosing studies gave no clear gain"
        return (
            f"Of the test studies, {share:.0%} have a finding. On public data where {evidence} "
            "over picking at random."
        )

    @cached_property
    def untrained(self) -> int:
        """How many models must be trained to bring the curve up to date."""
        return len(models.untrained_models(self.ledger))

    def outputs(self, model: models.Model) -> pd.DataFrame | None:
        """Return what the model wrote for the reported studies, or None if it cannot be scored."""
        outputs = models.outputs_on_test(self.ledger, model) if self.references else None
        return None if outputs is None else outputs.loc[self.ids]

    def progress(self) -> dict[str, int]:
        """Return the ledger's counts by their captions."""
        counts = self.ledger.counts()
        return {
            "Reports so far": counts["labelled"],
            "Of those, to learn from": counts["training"],
            "Of those, in the test sample": counts["test_labelled"],
            "Studies in the test sample": counts["test"],
            "Waiting for the readers": counts["pending"],
            "Marked unusable": counts["unusable"],
            "Still in the pool": counts["pool"],
            "Budget": counts["budget"],
            "Left of the budget": counts["budget_left"],
            "Batches": counts["batches"],
            "Submissions": counts["submissions"],
        }

    def next_step(self) -> str:
        ledger, sentences, (picks, tests) = self.ledger, [], self.ledger.next_sizes()
        if waiting := ", ".join(str(batch.number) for batch in ledger.open_batches):
            sentences.append(
                f"Waiting for answers to batch {waiting}: `bical campaign submit` takes them."
            )
        if picks or tests:
            of_which = f", of which {tests:,} from the test sample" if tests else ""
            sentences.append(
                f"The next batch will have {count(picks + tests, 'study', 'studies')}{of_which}: "
                "`bical campaign next` writes it."
            )
        elif not waiting:
            sentences.append(ledger.why_no_batch())
        if self.untrained:
            sentences.append(
                f"The curve lacks {count(self.untrained, 'model')}, because a report, the "
                "vocabulary or the template is new or has changed. `bical campaign train` or the "
                "next batch trains what is missing."
            )
        if (waiting or picks or tests or self.untrained) and ledger.folder.room.exists():
            sentences.append("While the reading room is open, no command is needed.")
        return " ".join(sentences)

    def summary(self) -> list[str]:
        """Return the paragraphs that the terminal shows."""
        seen = (self.findings["training"] + self.findings["test"]).loc[lambda n: n > 0]
        ranked = seen.sort_values(ascending=False, kind="stable")
        said = [f"Findings seen: {', '.join(f'{name} {n:,}' for name, n in ranked.items())}."]
        said = said if len(seen) else []
        if self.latest:
            table = parts.curve_table(self.curve).to_string(index=False)
            said += [f"Scores of the full best-guess reports:\n{table}", self.template_text]
        return list(filter(None, [*said, self.choosing_text, self.forecast[1], self.next_step()]))

    def as_json(self) -> dict[str, Any]:
        latest, template, controls = self.latest, self.template, {}
        if latest:
            sides = {"model": latest.scores, "shuffled": latest.shuffled, "fixed": latest.fixed}
            controls = {m: {name: side[m] for name, side in sides.items()} for m in latest.fixed}
        verdict = {"corrections": template.corrections, "better": template.better}
        return self.ledger.counts() | {
            "untrained": self.untrained,
            "readers": _answers_by_reader(self.ledger),
            "next_batch": dict(zip(("picked", "test"), self.ledger.next_sizes(), strict=True)),
            "findings": self.findings.to_dict("index"),
            "curve": self.curve.to_dict("records"),
            "controls": controls,
            "found": latest.found if latest else {},
            "template": asdict(template) | verdict,
            "forecast": self.forecast[0].to_dict("records"),
            "forecast_text": self.forecast[1],
            "choosing_text": self.choosing_text,
            "drafts_withheld": why_drafts_are_withheld(self.ledger, template),
        }

    @cached_property
    def _scored(self) -> list[tuple[models.Model, pd.DataFrame, _Point]]:
        return [
            (model, outputs, self._remembered(_Point, self._point, model, outputs))
            for model in models.curve_models(self.ledger)
            if (outputs := self.outputs(model)) is not None
        ]

    def _point(self, model: models.Model, outputs: pd.DataFrame, tally: Tally) -> _Point:
        weights = patient_weights(self.patients, derive_rng(0, "campaign"))
        scores = tally.resampled(self.convention, weights)
        wanted = [self.ledger.settings.report.endpoint, *headlines(self.labeler), *EDIT_METRICS]
        wanted += [metric for metric in scores if metric.endswith("_auc")]
        kept = {m: (scores[m][0], *interval(scores[m])) for m in wanted if m in scores}
        return _Point(kept, scores[FORECAST_METRIC].tolist())

    def _evaluate(self, model: models.Model, outputs: pd.DataFrame, tally: Tally) -> Evaluation:
        references, labeler, convention = self.references, self.labeler, self.convention
        fixed = fixed_report_scores(model.reports, references, labeler, self.protocol, convention)
        return evaluate(references, outputs, self.patients, tally, fixed, labeler, convention)

    def _remembered(
        self,
        kind: type[_Value],
        score: Callable[[models.Model, pd.DataFrame, Tally], _Value],
        model: models.Model,
        outputs: pd.DataFrame,
    ) -> _Value:
        """Every change rewrites the page, but seldom changes a score, so scores are cached."""
        # The name of a model's folder is a digest of the reports that it learnt from.
        key = digest(
            [kind.__name__, model.folder.path.name, outputs.to_json()],
            [self.references, self.patients],
            [self.labeler.name, self.labeler.version, self.ledger.record["settings"]],
        )
        if known := _SCORES.get([key]):
            return TypeAdapter(kind).validate_json(known[key])
        template = normal_template(model.reports.tolist(), self.labeler)
        tally = tally_reports(self.references, outputs, template, self.labeler, self.protocol)
        value = score(model, outputs, tally)
        _SCORES.put({key: TypeAdapter(kind).dump_json(value).decode()})
        return value


def latest_against_template(
    ledger: Ledger, model: models.Model | None = None
) -> TemplateComparison:
    """Compare a model, by default the latest, with the template on today's test reports."""
    results = Results(ledger)
    if (outputs := results.outputs(model or models.latest_model(ledger))) is None:
        return TemplateComparison()
    return compare_with_template(results.references, outputs, results.patients, results.labeler)


def why_drafts_are_withheld(ledger: Ledger, template: TemplateComparison | None = None) -> str:
    """Say why readers should not be given the latest model's own text, or return ""."""
    # The drafts of `composed` say only what its held-out predictions allow, so they need no gate.
    if ledger.settings.generator.kind == "composed":
        return ""
    if (template := template or latest_against_template(ledger)).better:
        return ""
    return f"Drafts are withheld until the model is better than the template. {template.reason}"


def write_report(ledger: Ledger) -> Results:
    """Write the campaign's report.html as it stands now, and return the results that it shows."""
    # Reading within the lock keeps an older state from being written over a newer one.
    with ledger.folder.work.lock("report"):
        results = Results(ledger := ledger.refreshed())
        subtitle = (
            f"{count(len(ledger.reports('train')) + len(results.references), 'report')} after "
            f"{count(len(ledger.batches), 'batch', 'batches')}, "
            f"picked by {ledger.settings.strategies[0]}"
        )
        page = [Section(title, blocks) for title, blocks in _sections(results).items()]
        write_page(f"Campaign {ledger.folder.path.name}", subtitle, page, ledger.folder.report)
    return results


def refresh_report(ledger: Ledger) -> None:
    """Rewrite the page after a change. The change is made, so a failure is only a warning."""
    try:
        write_report(ledger)
    except Exception as error:
        # The error's own text might quote a report, and this warning can reach Prefect.
        log.warning(
            "The change is saved, but %s could not be rewritten (%s). `bical campaign status` "
            "tries again, and says why if it fails.",
            ledger.folder.report,
            storage_error(error) or type(error).__name__,
        )


def _sections(results: Results) -> dict[str, list[Block]]:
    gains, gain_text = results.forecast
    said = {
        "What more reports would bring": gain_text,
        "Whether choosing saves labels": results.choosing_text,
        "Next": results.next_step().replace("`", '"'),
    }
    summary: list[Block] = [Conclusions([("plain", *item) for item in said.items() if item[1]])]
    if len(gains):
        remark = "The first row is the next batch, and any second doubles the reports."
        summary.append(shared_parts.forecast_table(gains, remark))
    sections: dict[str, list[Block]] = {"Summary": summary, "Drafts": [Text(results.template_text)]}
    if results.latest:
        sections |= _score_sections(results, results.latest)
    if results.findings.any(axis=None):
        sections.setdefault("Findings", []).append(parts.seen_table(results.findings))
    counts = Facts([(caption, f"{n:,}") for caption, n in results.progress().items()])
    return sections | {"Progress": [counts, *_history_tables(results.ledger)]}


def _score_sections(results: Results, latest: Evaluation) -> dict[str, list[Block]]:
    curve, labeler = results.curve, results.labeler
    learnt, training = curve["n_labelled"].max(), len(results.ledger.reports("train"))
    named = {f"The model of {count(learnt, 'report')}": [latest]}
    cautions = shared_parts.cautions(named, FORECAST_METRIC)
    cautions += rouge_notes(without_labels(labeler, results.references), results.protocol)
    drafts = shared_parts.draft_blocks(named)
    if learnt < training:
        behind = f"The latest scored model learnt from {learnt:,} of today's {training:,} reports."
        drafts.insert(0, Text(f"{behind} The others count once a model is trained.", "caution"))
    method = (
        f"On {count(latest.studies, 'test report')} of {count(latest.patients, 'patient')}. "
        f"Protocol: {results.protocol}. Labeler: {labeler.name}. {CONVENTIONS[results.convention]}"
    )
    return {
        "Drafts": drafts,
        "Learning curve": [Text(shared_parts.SCORED_TEXT), *parts.curve_blocks(curve, method)],
        "Controls": [*shared_parts.control_blocks(named), *(Text(c, "caution") for c in cautions)],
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
    readers = pd.DataFrame(_answers_by_reader(ledger).items(), columns=["Reader", "Answers"])
    tables = {"batches": batches, "readers": readers}
    return [Table(n, n.capitalize(), t.astype(str), t) for n, t in tables.items() if len(t)]


def _answers_by_reader(ledger: Ledger) -> dict[str, int]:
    return dict(Counter(answer.reader for answer in ledger.answers.values()).most_common())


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
    minutes = {
        (answer.id, entry.reader): entry.signing.seconds / 60
        for entry in ledger.active_submissions
        for answer in entry.accepted
        if entry.signing and entry.signing.seconds and not answer.unusable
    }
    return sum(minutes.values()) / len(minutes) if len(minutes) >= _FEWEST_TIMED_REPORTS else None


def _patients(ledger: Ledger, ids: pd.Index) -> list[str]:
    patients = ledger.studies.loc[ids, "patient_id"].str.casefold()
    return list(patients.where(patients != "", ids))
