"""Precision, recall and F1 of the findings in generated reports, against the references'."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING

CONVENTIONS = {
    "positive": "A finding is present when it is labelled positive.",
    "positive-or-uncertain": "A finding is present when it is labelled positive or uncertain.",
    "mention": "A finding is present when it is mentioned at all, even to deny it.",
}
FIVE = ("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion")
MEASURES = ("precision", "recall", "f1")


def present(labels: pd.DataFrame, convention: str) -> np.ndarray:
    """Which labels (1, 0, -1 or NaN) count as present under one of `CONVENTIONS`."""
    values = {"positive": [1], "positive-or-uncertain": [1, -1], "mention": [1, -1, 0]}
    cells = labels.to_numpy(float)
    # Some labelers write 0 for No Finding where others leave a blank. It is never a mention.
    no_finding = np.array([finding == NO_FINDING for finding in labels.columns])
    return np.where(no_finding, cells == 1, np.isin(cells, values[convention]))


def abnormal_studies(labels: pd.DataFrame) -> np.ndarray:
    """Which reports have a finding, going by No Finding where the labeler has it."""
    abnormal = labels[NO_FINDING].ne(1) if NO_FINDING in labels else labels.eq(1).any(axis=1)
    return abnormal.to_numpy()


def finding_metric(finding: str, measure: str) -> str:
    """A name such as finding_pleural_effusion_f1."""
    return "_".join(["finding", *re.findall(r"\w+", finding.lower()), measure])


def clinical_tally(
    references: pd.DataFrame, generated: pd.DataFrame, convention: str, empty: float
) -> np.ndarray:
    """Counts for each study, from two tables of labels whose columns are matched by name.

    The columns are hits, then findings written, then findings wanted, each for every finding;
    then the study's own precision, recall and F1 in each group of findings; then a 1.
    """
    wanted = present(references, convention)
    written = present(generated[references.columns], convention)
    counts = [wanted & written, written, wanted]
    own = [
        score
        for group in _groups(list(references.columns)).values()
        for score in measures([count[:, group].sum(axis=1) for count in counts], empty).values()
    ]
    return np.column_stack([*counts, *own, np.ones(len(wanted))])


def clinical_metrics(
    total: np.ndarray, findings: Sequence[str], empty: float
) -> dict[str, np.ndarray]:
    """Every clinical metric, from a tally summed over studies, of shape (..., columns)."""
    *counts, own, studies = np.split(
        np.moveaxis(total, -1, 0), [len(findings), 2 * len(findings), 3 * len(findings), -1]
    )
    each = measures(counts, empty)
    per_report = iter(own / np.maximum(studies, 1))
    metrics: dict[str, np.ndarray] = {}
    for prefix, group in _groups(findings).items():
        micro = measures([count[group].sum(axis=0) for count in counts], empty)
        metrics |= {f"{prefix}_macro_{name}": each[name][group].mean(axis=0) for name in MEASURES}
        metrics |= {f"{prefix}_micro_{name}": micro[name] for name in MEASURES}
        metrics |= {f"{prefix}_report_{name}": next(per_report) for name in MEASURES}
    for place, finding in enumerate(findings):
        for name, values in (each | {"support": counts[2]}).items():
            metrics[finding_metric(finding, name)] = values[place]
    return metrics


def _groups(findings: Sequence[str]) -> dict[str, list[int]]:
    groups = {"clinical": list(range(len(findings)))}
    if set(FIVE) <= set(findings):
        groups["clinical_five"] = [findings.index(finding) for finding in FIVE]
    return groups


def measures(counts: Sequence[np.ndarray], empty: float) -> dict[str, np.ndarray]:
    """`MEASURES` from counts of hits, of findings written and of findings wanted."""
    hits, written, wanted = counts
    fractions = ((hits, written), (hits, wanted), (2 * hits, written + wanted))
    return {
        name: np.where(below > 0, above / np.maximum(below, 1), empty)
        for name, (above, below) in zip(MEASURES, fractions, strict=True)
    }
