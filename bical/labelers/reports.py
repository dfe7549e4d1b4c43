"""Label reports with any labeler: through the cache, and only those that it can read."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.cache import Memo, cache_folder, digest
from bical.compute.progress import track
from bical.data.findings import NO_FINDING, RENAMED
from bical.labelers.interface import Labeler
from bical.labelers.language import looks_foreign
from bical.labelers.rules import RulesLabeler
from bical.labelers.settings import BUILT_IN

log = logging.getLogger(__name__)

# Labels are cached after this many reports, so that an interruption loses little work.
_SAVE_EVERY = 4000
_MOST_IN_MEMORY = 50_000


def label_reports(labeler: Labeler, texts: Iterable[str], strict: bool = False) -> pd.DataFrame:
    """Return a row for each text and a column for each finding: 1, 0, -1 (uncertain) or NaN.

    A text that the labeler cannot read is NaN throughout. No Finding follows CheXpert, for scores:
    it is 1 if no listed disease is found. With `strict`, the column is always there and says
    whether a person may be told that the report is normal: 1 yes, 0 no, NaN it cannot be read.
    """
    texts = list(texts)
    rows = _cached(f"labels-{labeler.name}-{labeler.version}", labeler.label, texts)
    labels = pd.DataFrame(rows.reshape(-1, len(labeler.findings)), columns=list(labeler.findings))
    if strict:
        labels[NO_FINDING] = _is_normal(labeler, texts, labels).astype(float)
    labels.loc[~can_read(labeler, texts)] = np.nan
    if isinstance(labeler, RulesLabeler) and labeler.renamed:
        labels.attrs[RENAMED] = labeler.renamed
    return labels


def labels_to_show(labeler: Labeler, texts: Iterable[str]) -> pd.DataFrame:
    """Return the labels for a person: No Finding is 1 for a normal report, and otherwise NaN."""
    if labeler.name not in BUILT_IN:
        return label_reports(labeler, texts)
    return label_reports(labeler, texts, strict=True).replace({NO_FINDING: {0: np.nan}})


def can_read(labeler: Labeler, texts: Iterable[str]) -> np.ndarray:
    """Return a bool for each text. A text that is False must not be learnt from or scored.

    No labeler can read an empty text. Ours read only English, while a plug-in or a trained
    classifier may know any language.
    """
    reads = _rules_for(labeler).can_read if labeler.name in BUILT_IN else str.strip
    return np.array([bool(reads(text)) for text in texts], dtype=bool)


def warn_if_unfamiliar(labeler: Labeler, texts: Iterable[str], what: str = "reports") -> bool:
    """Log how many texts get no labels because they cannot be read, and return whether any do."""
    texts = [text for text in texts if text.strip()]
    unread = [text for text, read in zip(texts, can_read(labeler, texts), strict=True) if not read]
    foreign = sum(map(looks_foreign, unread))
    for count, cause in [
        (foreign, "do not look English, and get no labels. Our labelers read no other language."),
        (
            len(unread) - foreign,
            "have too few of the words of an English chest X-ray report, and get no labels: check "
            "the column and the language.",
        ),
    ]:
        if count:
            log.warning("%s of %s %s %s", f"{count:,}", f"{len(texts):,}", what, cause)
    return bool(unread)


def _is_normal(labeler: Labeler, texts: list[str], labels: pd.DataFrame) -> np.ndarray:
    """The labeler must find nothing, and the rules must find nothing outside its list either."""
    normal = ~labels.drop(columns=NO_FINDING, errors="ignore").isin([1, -1]).to_numpy().any(axis=1)
    if labeler.name == "given":
        return normal  # There is no text to read.
    if NO_FINDING in labels:
        normal &= labels[NO_FINDING].to_numpy() == 1
        if labeler.name not in BUILT_IN:
            return normal  # The user has said what normal means, perhaps in another language.
    rules = _rules_for(labeler)
    return normal & (_cached(f"normal-{rules.name}-{rules.version}", rules.normal, texts) == 1)


def _rules_for(labeler: Labeler) -> RulesLabeler:
    return labeler if isinstance(labeler, RulesLabeler) else RulesLabeler()


def _cached(name: str, read: Callable[[Sequence[str]], np.ndarray], texts: list[str]) -> np.ndarray:
    """Return `read(texts)` as floats, reading only the texts that the cache `name` lacks."""
    known = _in_memory(cache_folder(), name)
    rows = {text: known[text] for text in texts if text in known}
    keys, memo = {text: digest(text) for text in texts if text not in rows}, Memo(name)
    stored = memo.get(keys.values()) if keys else {}
    rows |= {text: np.array(json.loads(stored[key])) for text, key in keys.items() if key in stored}
    missing = [text for text in keys if text not in rows]
    for start in track(range(0, len(missing), _SAVE_EVERY), "Labelling reports"):
        chunk = missing[start : start + _SAVE_EVERY]
        found = dict(zip(chunk, read(chunk), strict=True))
        memo.put({keys[text]: json.dumps(row.tolist()) for text, row in found.items()})
        rows |= found
    known.update(islice(rows.items(), max(_MOST_IN_MEMORY - len(known), 0)))
    return np.array([rows[text] for text in texts], dtype=float)


@lru_cache(maxsize=4)
def _in_memory(cache: Path, name: str) -> dict[str, np.ndarray]:
    """The rows that this process has seen, by text. Every round asks for most of them again."""
    return {}
