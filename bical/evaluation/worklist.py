"""How many normal studies could be set aside, unread, while few abnormal ones are missed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bical.compute.records import Entry, RecordedFolder, RecordFormat
from bical.errors import BicalError
from bical.evaluation.frozen import ANY, sample_of
from bical.evaluation.intervals import ALPHA, Estimate

LIMITS = (0.01, 0.05)
"""The shares of abnormal studies that may be missed."""

_MOST_THRESHOLDS = 200


@dataclass(frozen=True)
class SetAside:
    limit: float
    threshold: float
    """Studies with a lower priority and no doubt can be set aside. It is 0 if none can."""
    normal: Estimate
    """The share of normal studies that are set aside."""
    missed: Estimate
    """The share of abnormal studies that are. Its `high` is a one-sided 95% bound."""

    @property
    def cases_needed(self) -> int:
        """The fewest patients with an abnormality who could show that the limit holds."""
        return int(np.ceil(np.log(ALPHA) / np.log(1 - self.limit)))


def set_aside(predictions: pd.DataFrame, limit: float) -> SetAside:
    """Find the highest threshold that misses at most `limit` of the abnormal studies.

    Thresholds are tried from the lowest, until one fails. The bound, which has 95% confidence,
    then needs no correction for their number.
    """
    abnormal, one_sided = predictions[f"truth: {ANY}"].to_numpy(), sample_of(predictions, 2 * ALPHA)
    priority = predictions["priority"].mask(predictions["doubted"], 1).clip(upper=1).to_numpy()
    lowest = np.sort(priority[abnormal])[: int(limit * abnormal.sum()) + 1]
    threshold = 0.0
    for candidate in lowest[:: len(lowest) // _MOST_THRESHOLDS + 1]:
        if one_sided.mean(priority < candidate, abnormal).high > limit:
            break
        threshold = float(candidate)
    aside = priority < threshold
    normal = sample_of(predictions).mean(aside, ~abnormal)
    return SetAside(
        limit, threshold if normal.value > 0 else 0, normal, one_sided.mean(aside, abnormal)
    )


@dataclass(frozen=True)
class EvaluationFolder(RecordedFolder):
    """What `bical evaluate` writes. Its record has the model's id and the set-aside thresholds."""

    FORMAT = RecordFormat("model evaluation", "evaluation.json")

    report = Entry("report.html")
    metrics = Entry("metrics.parquet")
    other_metrics = Entry("other-metrics.parquet")
    """The same for the model that it was compared with."""
    predictions = Entry("predictions.parquet")

    def write_thresholds(self, model_id: str, worklist: Sequence[SetAside]) -> None:
        thresholds = {f"{100 * own.limit:g}": own.threshold for own in worklist}
        self.write_record({"model": model_id, "set_aside_below": thresholds})

    def check_model(self, model_id: str) -> None:
        if self.record().get("model") != model_id:
            raise BicalError(
                f"{self.path} is not a finished evaluation of this model ({model_id}). Run "
                "`bical evaluate` on it."
            )

    def threshold(self, model_id: str, percent: float) -> float:
        """Return the priority below which this model may set studies aside, or 0 if it may not."""
        self.check_model(model_id)
        thresholds = self.record()["set_aside_below"]
        if f"{percent:g}" not in thresholds:
            raise BicalError(f"--set-aside takes {' or '.join(thresholds)}, the percent missed.")
        return float(thresholds[f"{percent:g}"])
