"""What helps a reader to write: the model's drafts, and the sentences of earlier reports.

Drafts are written ahead by the background work, so that no reader waits for a model.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

from pydantic import TypeAdapter

from bical.campaign import exports, models
from bical.campaign.ledger import Ledger
from bical.campaign.results import why_drafts_are_withheld
from bical.campaign.room.state import DRAFT_SHARES, Options
from bical.campaign.room.text import Text
from bical.compute.cache import digest
from bical.compute.files import write_text
from bical.compute.runtime import Runtime
from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.generator.composed.drafting import accept
from bical.generator.composed.words import lexicon
from bical.generator.drafts import Draft, write_drafts
from bical.labelers.rules import RulesLabeler

WHOLE_TEXT = "text"
"""Accepted in place of a finding, it takes the whole draft of a model that writes free text."""

_FORMAT_VERSION = 2
_MOST_REPORTS, _MOST_SENTENCES = 3000, 3000
_ONLY_WORDS = re.compile(r"[A-Za-z][A-Za-z ,;:/-]{3,200}\.")
# A capital within a sentence may start a name, and XXXX is what de-identification leaves of one.
_NAME = re.compile(r"(?<!^)(?<!: )\b[A-Z][a-z]|(?i:xx|\b(?:dr|doctor|mrs?|ms)\b)")
_NUMBER_OR_DATE = re.compile(
    r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty|first|second|third|fourth|fifth|"
    r"(?:six|seven|eigh|nin|ten|eleven|twelf)th|half|hundred|[mc]m|year|"
    r"(?:jan|febr)uary|march|april|june|july|august|(?:septem|octo|novem|decem)ber|\w+day)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class StoredDrafts:
    model_version: str
    withheld: str
    """Why readers should not get them, if they should not."""
    by_study: dict[str, Draft]
    format_version: int


_STORED = TypeAdapter(StoredDrafts)


def read_drafts(ledger: Ledger) -> StoredDrafts | None:
    """Return None if they are missing, damaged, of an older format or of a withdrawn model."""
    try:
        drafts = _STORED.validate_json(ledger.folder.room_drafts.read_bytes())
    except (OSError, ValueError):
        return None
    is_usable = drafts.format_version == _FORMAT_VERSION
    return drafts if is_usable and models.is_current(ledger, drafts.model_version) else None


def are_drafts_due(ledger: Ledger) -> bool:
    drafts = read_drafts(ledger)
    lacking = set(_to_draft(ledger)) - set(drafts.by_study if drafts else ())
    return bool(lacking) and not ledger.reports("train").empty


def store_drafts(ledger: Ledger, runtime: Runtime, picks: Sequence[str] = ()) -> None:
    """Draft the waiting studies and `picks`, if there is a model. Hold the work's lock for it."""
    try:
        model = models.latest_model(ledger)
    except BicalError:
        return
    ids = [*_to_draft(ledger), *picks]
    studies = Studies.from_table(ledger.studies.loc[ids])
    written = write_drafts(models.latest_generator(ledger, runtime), studies)
    # The room shows no probability but a prediction's own.
    shown = [replace(draft, probabilities={}, log_probability=0) for draft in written]
    by_study = dict(zip(ids, shown, strict=True))
    withheld = "" if all(draft.checked for draft in shown) else why_drafts_are_withheld(ledger)
    stored = StoredDrafts(model.version, withheld, by_study, _FORMAT_VERSION)
    write_text(json.dumps(asdict(stored)), ledger.folder.room_drafts)


def draft_for(ledger: Ledger, options: Options, study: str) -> tuple[Draft | None, bool]:
    """Return the draft that a study's first reader gets, and whether chance decided that."""
    share = DRAFT_SHARES[options.drafts]
    drafts = read_drafts(ledger) if share else None
    if not drafts or study not in drafts.by_study or (drafts.withheld and not options.weak_drafts):
        return None, False
    chance = int(digest(ledger.record["salt"], "draft", study)[:8], 16) / 16**8
    return drafts.by_study[study] if chance < share else None, share < 1


def put_in(text: Text, draft: Draft, finding: str, side: str = "", ticks: bool = False) -> Text:
    """Put a draft's finding into a text or its `ticks`, and take out what it contradicts."""
    if ticks and finding in [one.finding for one in (*draft.stated, *draft.suggested)]:
        gone = ("", NO_FINDING, finding, f"{finding}?")
        return Text("; ".join([*(n for n in text.findings.split("; ") if n not in gone), finding]))
    if finding == WHOLE_TEXT and not draft.checked and draft.text:
        return Text.of(draft.text)
    for prediction in (*draft.stated, *draft.suggested):
        if (
            prediction.finding == finding
            and prediction.sentence
            and side in ("", *prediction.sided)
        ):
            return Text(*accept(text.findings, text.impression, prediction, side))
    raise BicalError("The model has made no such suggestion for this study.")


def earlier_sentences(ledger: Ledger) -> list[str]:
    """Return `common_sentences` of the latest reports, but for test and held-back ones."""
    allowed = set(ledger.usable("train")) - exports.held_back(ledger).keys()
    reports = [answer.report for study, answer in ledger.answers.items() if study in allowed]
    return common_sentences(reports[-_MOST_REPORTS:])


def common_sentences(reports: Iterable[str]) -> list[str]:
    """Return the sentences that are safe to offer for another patient, the commonest first.

    The page offers the first one that starts with what the reader has typed.
    """
    counts = Counter(sentence for report in reports for sentence in _safe_sentences(report))
    return [sentence for sentence, _ in counts.most_common(_MOST_SENTENCES)]


@lru_cache(maxsize=2 * _MOST_REPORTS)
def _safe_sentences(report: str) -> list[str]:
    """Names cannot all be recognised, so a sentence may hold only words that are listed."""
    knows, listed = RulesLabeler().knows, lexicon().normal_vocabulary
    return [
        sentence
        for sentence in dict.fromkeys(Text.of(report).sentences)
        if _ONLY_WORDS.fullmatch(sentence)
        and not (_NAME.search(sentence) or _NUMBER_OR_DATE.search(sentence))
        and all(word in listed or knows(word) for word in re.findall("[a-z]+", sentence.lower()))
    ]


def _to_draft(ledger: Ledger) -> list[str]:
    """The waiting studies of the pool, but for batches that came before any model."""
    waiting = [s for batch in ledger.batches if batch.labelled for s in ledger.pending(batch)]
    return [study for study in waiting if ledger.studies.at[study, "split"] == "train"]
