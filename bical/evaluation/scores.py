"""Every metric of generated reports against their references.

A *tally* holds the counts behind the metrics, with a row for each study, so a bootstrap only has to
weight its rows.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bical.data.labels import write_answer
from bical.errors import BicalError
from bical.generator.interface import PROBABILITY
from bical.labelers import Labeler, can_read, label_reports
from bical.labelers.given import GivenLabeler, has_labels_only, without_labels
from bical.metrics.added import ADDED_SCORES, CIDER
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION, auc_metrics
from bical.metrics.cider import cider
from bical.metrics.clinical import abnormal_studies, clinical_metrics, clinical_tally, present
from bical.metrics.edits import EDIT_METRICS, most_typical, word_edits
from bical.metrics.protocols import PROTOCOLS, convention_of, rouge_notes
from bical.metrics.radeval import RadEval, check_metrics
from bical.metrics.text import TALLY_COLUMNS, References, each_reference, text_metrics, text_tally

log = logging.getLogger(__name__)

HEADLINES = ("clinical_macro_f1", "clinical_micro_f1", "bleu_4", "rouge_l")

_TEMPLATE_CANDIDATES = 20


@dataclass(frozen=True)
class Tally:
    """Each table has a row for each study, in the same order."""

    protocol: str
    text: pd.DataFrame
    """The columns `TALLY_COLUMNS` and `EDIT_METRICS`, and any of `ADDED_SCORES`. It has none of
    them where there are labels and no reports."""
    references: pd.DataFrame
    """The labels of the true reports, with a column for each finding."""
    generated: pd.DataFrame
    """The labels of the generated reports."""
    probabilities: pd.DataFrame
    """A column for each finding that the generator gave a probability for, if any."""
    readable: np.ndarray
    """Whether the labeler can read the true report. The others count only in text metrics."""
    given: bool = False
    """Whether the true labels were given. Average precision is then scored too."""

    def with_added(self, scores: Iterable[pd.DataFrame]) -> "Tally":
        """Return this tally with each study's values of some added metrics."""
        return replace(self, text=pd.concat([self.text, *scores], axis=1))

    def scores(self, convention: str) -> dict[str, float]:
        """Return every metric, by name."""
        resampled = self.resampled(convention, np.ones((1, len(self.text))))
        return {name: float(values[0]) for name, values in resampled.items()}

    def resampled(self, convention: str, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return every metric for each row of `weights`, which says how often each study counts."""
        studies, rows = weights.sum(axis=1), self.readable
        means = [name for name in (*EDIT_METRICS, *ADDED_SCORES) if name in self.text]
        counts = self.text.filter(TALLY_COLUMNS).to_numpy()
        references, probabilities = self.references[rows], self.probabilities[rows]
        return {
            **(text_metrics(weights @ counts) if counts.size else {}),
            **{name: weights @ self.text[name].to_numpy() / studies for name in means},
            **self.clinical(convention, weights),
            **auc_metrics(references, probabilities, convention, weights[:, rows], self.given),
        }

    def clinical(self, convention: str, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return only the precisions, recalls and F1 scores of `resampled`."""
        empty = PROTOCOLS[self.protocol].empty if self.readable.any() else 0
        counts = clinical_tally(self.references, self.generated, convention, empty)
        return clinical_metrics((weights * self.readable) @ counts, list(self.references), empty)

    def count_findings(self, convention: str) -> dict[str, dict[str, int]]:
        """Count, by finding, the studies in which it was `found`, `missed` or a `false` alarm."""
        wanted = present(self.references[self.readable], convention)
        written = present(self.generated[self.readable], convention)
        cells = {"found": wanted & written, "missed": wanted & ~written, "false": written & ~wanted}
        counts = {name: studies.sum(axis=0) for name, studies in cells.items()}
        return dict(pd.DataFrame(counts, index=self.references.columns).to_dict("index"))


def tally_reports(
    references: Sequence[References],
    outputs: pd.DataFrame,
    template: str,
    labeler: Labeler,
    protocol: str,
) -> Tally:
    """Compare a generator's `outputs`, and for word edits also `template`, with the references."""
    generated, probabilities = outputs["generated"].tolist(), read_probabilities(outputs)
    first, given = [each_reference(own)[0] for own in references], isinstance(labeler, GivenLabeler)
    text = pd.DataFrame(index=range(len(first)))
    if not has_labels_only(labeler):
        reports = without_labels(labeler, first) if given else references
        template, *texts = without_labels(labeler, [template, *generated])
        counts = text_tally(reports, texts, PROTOCOLS[protocol])
        text = pd.DataFrame(counts, columns=TALLY_COLUMNS).assign(
            word_edits=word_edits(reports, texts),
            template_word_edits=word_edits(reports, [template] * len(reports)),
        )
    if given and "findings" in outputs:  # No labeler need know the data's own findings.
        named = outputs.reindex(columns=["findings", "hedged"], fill_value="").to_numpy()
        generated = [write_answer(_labels(hedged, -1) | _labels(said, 1)) for said, hedged in named]
    labels = label_reports(labeler, [*first, *generated])[list(labeler.findings)]
    wanted, written = labels.iloc[: len(first)], labels.iloc[len(first) :].reset_index(drop=True)
    return Tally(protocol, text, wanted, written, probabilities, can_read(labeler, first), given)


def _labels(names: str, label: int) -> dict[str, int]:
    return dict.fromkeys(filter(None, names.split("; ")), label)


def headlines(labeler: Labeler) -> tuple[str, ...]:
    """Return the main metrics of the answers that this labeler reads."""
    return (MEAN_AUC, MEAN_PRECISION, *HEADLINES[:2]) if has_labels_only(labeler) else HEADLINES


def check_no_text_metrics(endpoint: str, added: Sequence[str]) -> None:
    """Refuse to score text where there are labels and no reports."""
    if added or not (endpoint.startswith(("clinical_", "finding_")) or "." in endpoint):
        raise BicalError(
            f"{added[0] if added else endpoint} compares reports, and this data has labels but no "
            f"reports. Leave out scoring.metrics, and use an endpoint such as {MEAN_AUC}."
        )


def score_reports(
    references: Sequence[References],
    generated: Sequence[str],
    labeler: Labeler,
    protocol: str = "words",
    convention: str | None = None,
    probabilities: pd.DataFrame | None = None,
    metrics: Sequence[str] = (),
) -> dict[str, float]:
    """Return every metric of a user's generated reports against their references, by name.

    `probabilities` has a row for each study, with columns named as a generator names them.
    `metrics` are those to add.
    """
    check_metrics(metrics, load_models=False)
    every = [text for own in references for text in each_reference(own)]
    for note in rouge_notes([*every, *generated], protocol):
        log.warning("%s", note)
    if len(every) > len(references):
        which = "Clinical scores and BERTScore" if "bertscore" in metrics else "Clinical scores"
        log.warning("%s use only the first of a study's several references.", which)
    if CIDER in metrics and len(references) == 1:
        log.warning("CIDEr weights words by how few references have them, so one study scores 0.")
    outputs = pd.DataFrame({"generated": generated})
    if probabilities is not None:
        outputs = outputs.join(probabilities.reset_index(drop=True))
    tally = tally_reports(references, outputs, normal_template(every, labeler), labeler, protocol)
    if unreadable := int((~tally.readable).sum()):
        log.warning("%s", unreadable_note(unreadable, len(references)))
    with RadEval() as radeval:
        added = [added_scores(name, references, generated, protocol, radeval) for name in metrics]
    scores = tally.with_added(added).scores(convention_of(protocol, convention))
    return scores | {"distinct_outputs": float(len(set(generated)))}


def unreadable_note(unreadable: int, studies: int) -> str:
    return (
        f"The labeler cannot read {unreadable:,} of the {studies:,} true reports. Those studies "
        "count in text metrics, and are left out of every clinical score."
    )


def added_scores(
    metric: str,
    references: Sequence[References],
    generated: Sequence[str],
    protocol: str,
    radeval: RadEval,
) -> pd.DataFrame:
    """Return a row for each study, and a column for each of an added metric's scores.

    Only CIDEr depends on the protocol. RadEval takes the first of a study's references.
    """
    if metric == CIDER:
        return pd.DataFrame({CIDER: cider(references, generated, PROTOCOLS[protocol].cider_tokens)})
    return radeval.scores(metric, [each_reference(own)[0] for own in references], generated)


def normal_template(reports: Sequence[str], labeler: Labeler) -> str:
    """Return the normal report that needs the fewest word edits to become the others.

    If none of the most typical reports is normal, this is the most typical one.
    """
    written = [report for report in reports if report.strip()] or [""]
    candidates = most_typical(written)[:_TEMPLATE_CANDIDATES]
    return candidates[int(abnormal_studies(label_reports(labeler, candidates)).argmin())]


def read_probabilities(outputs: pd.DataFrame) -> pd.DataFrame:
    """Return a generator's probabilities, with a column for each finding that it gave one for."""
    columns = [name for name in outputs.columns if name.startswith(PROBABILITY)]
    values = outputs[columns].to_numpy(float, na_value=np.nan)
    for name, bad in zip(columns, (~np.isfinite(values)).sum(0), strict=True):
        if bad:
            raise BicalError(
                f"{name!r} is missing or is not a finite number for {bad:,} of {len(values):,} "
                "studies, so these outputs cannot be scored. If they are stored, delete that "
                "round's folder (in a campaign, the folder `work`) to train the model again."
            )
    return pd.DataFrame(values, columns=[name.removeprefix(PROBABILITY) for name in columns])
