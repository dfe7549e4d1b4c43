"""Settings for scoring generated reports and for the HTML report."""

import re
from collections.abc import Iterable
from typing import Literal

from pydantic import Field, field_validator

from bical.errors import BicalError
from bical.metrics.added import ADDED_METRICS, ADDED_SCORES, read_metrics
from bical.schema.section import Section

Protocol = Literal["words", "coco", "paper"]
Convention = Literal["positive", "positive-or-uncertain", "mention"]
Metric = Literal["cider", "bertscore", "radgraph", "radcliq", "ratescore", "green"]

_ENDPOINT = re.compile(
    r"bleu_[1-4]|rouge_[12l]|word_edits|[\w-]+\.\w+"
    r"|(clinical_macro|finding_\w+)_(auc|average_precision)"
    r"|(clinical_(five_)?(macro|micro|report)|finding_\w+)_(precision|recall|f1)"
)
_IMPORTED_RADCLIQ = re.compile(r"[\w-]+\.radcliq(_?v[01])?")


class ScoringSettings(Section):
    """How each round is scored."""

    split: Literal["test", "validation"] = "test"
    """The split that is scored. Use validation while developing a method."""
    repeated_splits: bool = False
    """Each seed draws its own scored patients, from all studies. Under `split: validation`, the
    test studies are left out."""
    protocols: tuple[Protocol, ...] = Field(("words",), min_length=1)
    """Ways of computing the metrics. The first one leads the report."""
    metrics: tuple[Metric, ...] = ()
    """Metrics to add to BLEU, ROUGE and clinical F1. All but cider need RadEval. They can be added
    to a finished run."""

    @field_validator("metrics", mode="before")
    @classmethod
    def _read_metrics(cls, given: object) -> tuple[str, ...]:
        try:
            return read_metrics(given if isinstance(given, list | tuple) else str(given or ""))
        except BicalError as error:
            raise ValueError(str(error).rstrip(".")) from None


class ReportSettings(Section):
    """What report.html compares and shows."""

    endpoint: str = "clinical_macro_f1"
    """The metric whose area under the learning curve decides each verdict. Unless set, it is
    clinical_macro_auc for data with labels and no reports."""
    baseline: str = "random"
    """The strategy that the others are compared with."""
    lower_is_better: bool = False
    """Set this where the endpoint is an imported score that counts errors."""
    convention: Convention | None = None
    """Which labels count as present. Unless set: `mention` under `paper`, else `positive`."""
    samples: int = Field(0, ge=0, le=50)
    """Sample reports and images to show in report.html and artifacts. Keep 0 for patient data."""

    def wants_lower(self, metric: str) -> bool:
        return (
            metric in ("word_edits", "template_word_edits")
            or (metric in ADDED_METRICS and ADDED_METRICS[metric].lower_is_better)
            or _IMPORTED_RADCLIQ.fullmatch(metric) is not None
            or (self.lower_is_better and metric == self.endpoint)
        )

    def check_baseline(self, strategies: Iterable[str]) -> None:
        """A run without `random` is allowed. It has no verdicts until it is given a baseline."""
        known = sorted({"random", *strategies} - {"full-tune"})
        if self.baseline not in known:
            raise BicalError(
                f"report.baseline is {self.baseline}, which is not one of the run's strategies. "
                f"Choose from {', '.join(known)}."
            )

    @field_validator("endpoint")
    @classmethod
    def _names_a_metric(cls, endpoint: str) -> str:
        if endpoint not in ADDED_SCORES and not _ENDPOINT.fullmatch(endpoint):
            raise ValueError(
                "must be a metric such as clinical_macro_f1, bleu_4, cider or "
                "finding_edema_recall, or SCORER.COLUMN for imported scores"
            )
        return endpoint
