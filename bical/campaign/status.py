"""Where a campaign stands. It holds counts and scores, and nothing of any patient."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from bical.campaign.advice import Advice, another_batch, usable_forecast, why_no_drafts
from bical.campaign.curve import CURVE_COLUMNS, Evaluation, evaluate, findings_seen
from bical.campaign.ledger import Ledger
from bical.campaign.rounds import stages_to_learn
from bical.campaign.trend import Trend
from bical.labelers import load_labeler
from bical.report.forecast import forecast_rows
from bical.report.wording import count

MEANINGS = {
    "labelled": "Reports so far",
    "training": "Of those, to learn from",
    "test_labelled": "Of those, in the test sample",
    "test": "Studies in the test sample",
    "pending": "Waiting for the readers",
    "unusable": "Marked unusable",
    "pool": "Still in the pool",
    "budget": "Budget",
    "budget_left": "Left of the budget",
    "batches": "Batches",
    "submissions": "Submissions",
}


@dataclass(frozen=True)
class Status:
    counts: dict[str, int]
    """By the keys of `MEANINGS`."""
    readers: dict[str, int]
    findings: pd.DataFrame
    evaluation: Evaluation
    untrained: int
    """How many models must be trained to bring the curve up to date."""
    next_batch: dict[str, int]
    """How many studies it would have: `picked` from the pool, and from the `test` sample."""
    forecast: pd.DataFrame
    """As `forecast_rows` gives it. It is empty while no forecast can be trusted."""
    advice: Advice
    next_step: str

    @property
    def curve(self) -> pd.DataFrame:
        return pd.DataFrame(self.evaluation.curve, columns=CURVE_COLUMNS)

    @property
    def trend(self) -> Trend:
        return self.evaluation.trend

    def as_json(self) -> dict[str, Any]:
        return self.counts | {
            "untrained": self.untrained,
            "readers": self.readers,
            "findings": self.findings.to_dict("index"),
            "curve": self.evaluation.curve,
            "trend": asdict(self.trend),
            "controls": self.evaluation.controls,
            "found": self.evaluation.found,
            "next_batch": self.next_batch,
            "forecast": self.forecast.to_dict("records"),
            "advice": asdict(self.advice),
            "drafts_withheld": why_no_drafts(self.evaluation),
        }


def counts(ledger: Ledger) -> dict[str, int]:
    training, test = len(ledger.reports("train")), len(ledger.reports("test"))
    return {
        "labelled": training + test,
        "training": training,
        "test_labelled": test,
        "test": len(ledger.usable("test")),
        "pending": len(ledger.asked - ledger.answers.keys()),
        "unusable": len(ledger.unusable),
        "pool": len(ledger.unasked("train")),
        "budget": ledger.record["budget"],
        "budget_left": ledger.budget_left,
        "batches": len(ledger.batches),
        "submissions": len(ledger.active_submissions),
    }


def status(ledger: Ledger) -> Status:
    labeler, untrained = load_labeler(ledger.settings.labeler), len(stages_to_learn(ledger))
    evaluation = evaluate(ledger, labeler)
    readers = Counter(answer.reader for answer in ledger.answers.values())
    picks, tests = ledger.next_sizes()
    # With no budget left, the question is whether to pay for a batch of the usual size.
    batch, forecast = picks or ledger.settings.batch, usable_forecast(evaluation)
    return Status(
        counts(ledger),
        dict(readers.most_common()),
        findings_seen(ledger, labeler),
        evaluation,
        untrained,
        {"picked": picks, "test": tests},
        forecast_rows(forecast, batch) if forecast else pd.DataFrame(),
        another_batch(evaluation, batch),
        _next_step(ledger, untrained),
    )


def why_drafts_are_withheld(ledger: Ledger) -> str:
    """A sentence if readers should get no drafts from the latest model, and else nothing."""
    return why_no_drafts(evaluate(ledger, load_labeler(ledger.settings.labeler)))


def why_no_batch(ledger: Ledger) -> str:
    if len(ledger.unasked("train")) or len(ledger.unasked("test")):
        return "The budget is spent. `bical campaign budget` raises it."
    return "No study is left to ask for. `bical campaign add` brings more."


def _next_step(ledger: Ledger, untrained: int) -> str:
    sentences, (picks, tests) = [], ledger.next_sizes()
    if waiting := ledger.open_batches:
        numbers = ", ".join(str(batch.number) for batch in waiting)
        sentences.append(
            f"Waiting for answers to batch {numbers}: `bical campaign submit` takes them."
        )
    if picks or tests:
        of_which = f", of which {tests:,} from the test sample" if tests else ""
        sentences.append(
            f"The next batch will have {count(picks + tests, 'study', 'studies')}{of_which}: "
            "`bical campaign next` writes it."
        )
    elif not waiting:
        sentences.append(why_no_batch(ledger))
    if untrained:
        sentences.append(
            f"The curve lacks {count(untrained, 'model')}, because reports are new or have "
            "changed. `bical campaign train` or the next batch trains what is missing."
        )
    if (waiting or picks or tests or untrained) and ledger.folder.room.exists():
        sentences.append("While the reading room is open, no command is needed.")
    return " ".join(sentences)
