"""Is a model better than the template? This is the only place that decides.

The template is a normal report, so it states no finding. A *correction* is a finding that a reader
must remove from a draft (stated, but not there) or add to it (there, but not stated). A model is
better than the template when its drafts need clearly fewer corrections on the test studies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.generator.interface import PROBABILITY
from bical.labelers import Labeler, can_read, label_reports

DRAFT_COLUMNS = ("stated", "denied", "suggested")
"""The columns in which a generator records what its drafts say: names joined by "; "."""

_Z_95 = 1.96


@dataclass(frozen=True)
class TemplateComparison:
    """Counts of findings, summed over the test studies. The default is a model never scored."""

    studies: int = 0
    real: int = 0
    """Findings in the true reports. Each is one correction to the template."""
    stated: int = 0
    right: int = 0
    """Findings that were stated and are real."""
    denied: int = 0
    """Real findings that were denied."""
    suggested: int = 0
    suggested_right: int = 0
    margin: float = 0
    """Half the width of the 95% interval of `saved`."""
    shuffled: float = 0
    """The corrections that the same drafts would need if they were given to studies at random."""
    best_guess: bool = False
    """The model gives probabilities, but did not record what its drafts say. The counts are then
    of its full best-guess report, which says more than a draft would."""

    @property
    def corrections(self) -> int:
        return (self.stated - self.right) + (self.real - self.right)

    @property
    def saved(self) -> int:
        """How many fewer corrections the drafts need than the template."""
        return self.real - self.corrections

    @property
    def better(self) -> bool:
        # Where most studies have a finding, stating it for all of them would save corrections too.
        return self.saved > self.margin and self.corrections < self.shuffled

    @property
    def reason(self) -> str:
        """The evidence for `better`, in whole sentences that hold no patient data."""
        if not self.studies:
            return "The model has not been scored on any test study."
        counts = (
            f"On {self.studies:,} test {'study' if self.studies == 1 else 'studies'}, the model's "
            f"{'best-guess reports' if self.best_guess else 'drafts'} need {self.corrections:,} "
            f"{'correction' if self.corrections == 1 else 'corrections'} and the normal template "
            f"needs {self.real:,}."
        )
        if not self.stated:
            return f"{counts} The model states no finding."
        if self.saved <= 0 or self.better:
            return counts
        if self.saved <= self.margin:
            return f"{counts} A difference of that size could be chance."
        return f"{counts} They would need no more if they were given to the wrong studies."


def compare_with_template(
    references: Sequence[str], outputs: pd.DataFrame, patients: Sequence[str], labeler: Labeler
) -> TemplateComparison:
    """Count the corrections in a generator's `outputs`, which have a row for each true report.

    The drafts are those of `DRAFT_COLUMNS`. Without those columns the generated text is the draft,
    and the labeler reads it. A finding is real when its label is positive, under every protocol.
    Studies whose true report the labeler cannot read are left out.
    """
    readable = can_read(labeler, references)
    if not readable.any():
        return TemplateComparison()
    references, patients = list(compress(references, readable)), list(compress(patients, readable))
    outputs = outputs[readable]
    findings = [finding for finding in labeler.findings if finding != NO_FINDING]
    real = label_reports(labeler, references)[findings].eq(1).to_numpy()
    recorded = set(DRAFT_COLUMNS) <= set(outputs.columns)
    if recorded:
        stated, denied, suggested = (_named(outputs[name], findings) for name in DRAFT_COLUMNS)
    else:
        stated, denied = _read_text(label_reports(labeler, outputs["generated"]), findings)
        suggested = np.zeros_like(real)
    best_guess = not recorded and any(name.startswith(PROBABILITY) for name in outputs.columns)
    counts = count_corrections(real, stated, denied, suggested, patients)
    return replace(counts, best_guess=best_guess)


def count_corrections(
    real: np.ndarray,
    stated: np.ndarray,
    denied: np.ndarray,
    suggested: np.ndarray,
    patients: Sequence[str],
) -> TemplateComparison:
    """Compare drafts with the template, from bool arrays of shape (studies, findings)."""
    saved_by_study = (stated & real).sum(axis=1) - (stated & ~real).sum(axis=1)
    saved_by_patient = pd.Series(saved_by_study).groupby(np.array(patients)).sum()
    right_by_chance = stated.sum(axis=0) @ real.sum(axis=0) / len(real)
    return TemplateComparison(
        studies=len(real),
        real=int(real.sum()),
        stated=int(stated.sum()),
        right=int((stated & real).sum()),
        denied=int((denied & real).sum()),
        suggested=int(suggested.sum()),
        suggested_right=int((suggested & real).sum()),
        # This is McNemar's test on each patient's total, with a continuity correction. Unlike a
        # bootstrap, it cannot be passed by a handful of patients who all happen to be right.
        margin=float(_Z_95 * np.sqrt((saved_by_patient**2).sum()) + 1),
        shuffled=float(stated.sum() + real.sum() - 2 * right_by_chance),
    )


def _named(cells: pd.Series, findings: Sequence[str]) -> np.ndarray:
    """Return which findings each cell names, with shape (studies, findings)."""
    names = (set(cell.split("; ")) for cell in cells.fillna(""))
    return np.array([[finding in own for finding in findings] for own in names], dtype=bool)


def _read_text(labels: pd.DataFrame, findings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return what the reports state and deny. A normal report denies all that it leaves out."""
    normal = labels.filter([NO_FINDING]).eq(1).any(axis=1).to_numpy()[:, None]
    own = labels[findings].to_numpy()
    return own == 1, (own == 0) | (normal & np.isnan(own))
