"""One model on its test studies: its scores, its controls, and its drafts against the template."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bical.evaluation.controls import shuffled_scores
from bical.evaluation.scores import Tally
from bical.evaluation.template import TemplateComparison, compare_with_template
from bical.labelers import Labeler


@dataclass(frozen=True)
class Evaluation:
    """It holds counts and scores, and no patient data."""

    studies: int
    patients: int
    unreadable: int
    """How many of the true reports the labeler cannot read."""
    scores: dict[str, float]
    """Every metric of the model's full reports."""
    shuffled: dict[str, float]
    """The main metrics of the same reports, when they are given to the wrong studies."""
    fixed: dict[str, float]
    """The main metrics of one report that is given to every study."""
    found: dict[str, dict[str, int]]
    """As `Tally.count_findings` gives it."""
    template: TemplateComparison


def evaluate(
    references: Sequence[str],
    outputs: pd.DataFrame,
    patients: Sequence[str],
    tally: Tally,
    fixed: dict[str, float],
    labeler: Labeler,
    convention: str,
) -> Evaluation:
    """Evaluate a generator's `outputs`. The first four arguments have the same order of studies.

    The caller makes `tally` and `fixed` (see `fixed_report_scores`), because a run has the first
    stored and shares the second between its strategies.
    """
    generated = outputs["generated"].tolist()
    return Evaluation(
        studies=len(references),
        patients=len(set(patients)),
        unreadable=int((~tally.readable).sum()),
        scores=tally.scores(convention) | {"distinct_outputs": len(set(generated))},
        shuffled=shuffled_scores(references, generated, tally, convention),
        fixed=fixed,
        found=tally.count_findings(convention),
        template=compare_with_template(references, outputs, patients, labeler),
    )


def unbeaten_controls(trials: Sequence[Evaluation], metric: str) -> dict[str, float]:
    """Return those of `shuffled` and `fixed` that score as well as the model, on average."""
    rows = [(trial.scores[metric], trial.shuffled[metric], trial.fixed[metric]) for trial in trials]
    model, shuffled, fixed = np.mean(rows, axis=0)
    controls = {"shuffled": shuffled, "fixed": fixed}
    return {name: score for name, score in controls.items() if score >= model - 1e-9}
