"""Where a campaign stands. It holds counts and scores, and nothing of any patient."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bical.campaign import results
from bical.campaign.ledger import Ledger
from bical.campaign.models import untrained_models
from bical.errors import storage_error
from bical.report.wording import count
from bical.store import CampaignFolder

log = logging.getLogger(__name__)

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
    untrained: int
    """How many models must be trained to bring the curve up to date."""
    next_batch: dict[str, int]
    """How many studies it would have: `picked` from the pool, and from the `test` sample."""
    next_step: str
    results: results.Results

    def as_json(self) -> dict[str, Any]:
        own = {"untrained": self.untrained, "readers": self.readers, "next_batch": self.next_batch}
        return self.counts | own | self.results.as_json()


def counts(ledger: Ledger) -> dict[str, int]:
    training, test = len(ledger.reports("train")), len(ledger.reports("test"))
    return {
        "labelled": training + test,
        "training": training,
        "test_labelled": test,
        "test": len(ledger.usable("test")),
        "pending": len(ledger.waiting),
        "unusable": len(ledger.unusable),
        "pool": len(ledger.unasked("train")),
        "budget": ledger.record["budget"],
        "budget_left": ledger.budget_left,
        "batches": len(ledger.batches),
        "submissions": len(ledger.active_submissions),
    }


def status(ledger: Ledger) -> Status:
    readers = Counter(answer.reader for answer in ledger.answers.values())
    untrained, (picks, tests) = len(untrained_models(ledger)), ledger.next_sizes()
    return Status(
        counts(ledger),
        dict(readers.most_common()),
        untrained,
        {"picked": picks, "test": tests},
        _next_step(ledger, untrained),
        results.score_campaign(ledger),
    )


def write_report(ledger: Ledger, found: Status) -> Path:
    """Write the campaign's report.html, and return its path."""
    with ledger.folder.work.lock("report"):
        return _write_report(ledger, found)


def refresh_report(folder: CampaignFolder) -> None:
    """Rewrite the page after a change. The change is made, so a failure is only a warning."""
    try:
        # Reading within the lock keeps an older state from being written over a newer one.
        with folder.work.lock("report"):
            _write_report(ledger := Ledger.read(folder), status(ledger))
    except Exception as error:
        # The error's own text might quote a report, and this warning can reach Prefect.
        log.warning(
            "The change is saved, but %s could not be rewritten (%s). `bical campaign status` "
            "tries again, and says why if it fails.",
            folder.report,
            storage_error(error) or type(error).__name__,
        )


def _write_report(ledger: Ledger, found: Status) -> Path:
    progress = {MEANINGS[key]: number for key, number in found.counts.items()}
    return results.write_report(ledger, found.results, progress, found.next_step)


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
            f"The curve lacks {count(untrained, 'model')}, because a report, the vocabulary or "
            "the template is new or has changed. `bical campaign train` or the next batch trains "
            "what is missing."
        )
    if (waiting or picks or tests or untrained) and ledger.folder.room.exists():
        sentences.append("While the reading room is open, no command is needed.")
    return " ".join(sentences)
