"""The labeler of data whose labels are given, by a table or by readers who tick them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bical.compute.cache import digest
from bical.data.labels import finding_key, label_columns, read_answer
from bical.labelers.interface import Labeler
from bical.labelers.reports import label_reports


@dataclass(frozen=True)
class GivenLabeler:
    """Takes the labels that an answer holds, as `bical.data.labels` writes them."""

    findings: tuple[str, ...]
    reader: Labeler | None = None
    """Reads any other text, such as a generated report. It is None if the data has no reports."""
    name: str = "given"

    @property
    def version(self) -> str:
        reader = self.reader and (self.reader.name, self.reader.version)
        return digest(1, self.findings, reader)[:12]

    def label(self, texts: Sequence[str]) -> np.ndarray:
        given = label_columns(texts, self.findings)
        is_prose = given.isna().all(axis=1).to_numpy()
        # A 0 would mean that the finding was mentioned, which some conventions count.
        labels = given.mask(given == 0).to_numpy(copy=True)
        if self.reader and is_prose.any():
            read = label_reports(self.reader, pd.Series(texts)[is_prose])
            keys = list(map(finding_key, self.findings))
            labels[is_prose] = read.rename(columns=finding_key).reindex(columns=keys).to_numpy()
        return labels


def has_labels_only(labeler: Labeler) -> bool:
    """Whether the answers are labels without reports, so that no text can be scored."""
    return isinstance(labeler, GivenLabeler) and labeler.reader is None


def without_labels(labeler: Labeler, answers: Iterable[str]) -> list[str]:
    """Return the report that each answer holds."""
    if not isinstance(labeler, GivenLabeler):
        return list(answers)
    return [read_answer(answer)[0] for answer in answers]


class LabelledReport(str):
    """A report as a generator gets it: its text alone. `Context.label` finds its given labels."""

    answer: str

    @classmethod
    def of(cls, answer: str) -> "LabelledReport":
        report = cls(read_answer(answer)[0])
        report.answer = answer
        return report
