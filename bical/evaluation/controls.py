"""Controls: how well reports score when they are written without looking at the image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bical.compute.seeds import derive_rng
from bical.data.labels import read_answer
from bical.evaluation.scores import HEADLINES, Tally, tally_reports
from bical.labelers import Labeler, label_reports
from bical.labelers.given import has_labels_only, without_labels
from bical.metrics.added import CIDER
from bical.metrics.cider import cider
from bical.metrics.clinical import present
from bical.metrics.protocols import PROTOCOLS
from bical.metrics.text import TALLY_COLUMNS, best_fixed_report, text_metrics, text_tally

SHUFFLES = 20
MOST_CANDIDATES = 1000


def shuffled_scores(
    references: Sequence[str], generated: Sequence[str], tally: Tally, convention: str
) -> dict[str, float]:
    """Score a model's reports when they are given to the wrong studies.

    The result has `HEADLINES`, and CIDEr if the tally has it. Text metrics are slow, so they use
    one order, and clinical ones are means over `SHUFFLES` orders.
    """
    protocol = PROTOCOLS[tally.protocol]
    moved = [generated[row] for row in _orders(len(generated))[0]]
    scores = shuffled_findings(tally, convention)
    if tally.given:
        references = [read_answer(answer)[0] for answer in references]
    if TALLY_COLUMNS[0] in tally.text:
        scores |= text_metrics(text_tally(references, moved, protocol).sum(axis=0))
    if CIDER in tally.text:
        scores[CIDER] = cider(references, moved, protocol.cider_tokens).mean()
    return {name: float(scores[name]) for name in (*HEADLINES, CIDER) if name in scores}


def shuffled_findings(tally: Tally, convention: str) -> dict[str, np.ndarray]:
    """Return each clinical metric's mean over `SHUFFLES` orders of the generated reports."""
    once = np.ones(len(tally.generated))
    shuffles = [
        replace(tally, generated=tally.generated.iloc[order]).clinical(convention, once)
        for order in _orders(len(once))
    ]
    return {name: np.mean([scores[name] for scores in shuffles]) for name in shuffles[0]}


def fixed_report_scores(
    labelled: pd.Series,
    references: Sequence[str],
    labeler: Labeler,
    protocol: str,
    convention: str,
    with_cider: bool = False,
) -> dict[str, float]:
    """Score one report that is given to every study. Each metric takes the better of two.

    The two are the `labelled` reports that score best on the others in macro F1 and in BLEU-4.
    """
    size = min(len(labelled), MOST_CANDIDATES)
    reports = labelled.sample(size, random_state=derive_rng(0, "fixed report")).tolist()
    found = present(label_reports(labeler, reports), convention)
    # A finding that is claimed for every study has precision = its share, and recall = 1.
    share = found.mean(axis=0)
    f1 = np.where(found, 2 * share / (1 + share), (share == 0) * PROTOCOLS[protocol].empty)
    chosen = [reports[f1.mean(axis=1).argmax()]]
    if not has_labels_only(labeler):
        chosen.append(best_fixed_report(without_labels(labeler, reports), PROTOCOLS[protocol]))
    rows = []
    for report in chosen:
        generated = [report] * len(references)
        outputs = pd.DataFrame({"generated": generated})
        rows.append(tally_reports(references, outputs, "", labeler, protocol).scores(convention))
        if with_cider:
            texts = without_labels(labeler, references), without_labels(labeler, generated)
            rows[-1][CIDER] = cider(*texts, PROTOCOLS[protocol].cider_tokens).mean()
    return dict(pd.DataFrame(rows).filter([*HEADLINES, CIDER]).max().to_dict())


def _orders(studies: int) -> list[np.ndarray]:
    rng = derive_rng(0, "shuffle")
    return [rng.permutation(studies) for _ in range(SHUFFLES)]
