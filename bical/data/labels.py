"""Labels that a table or a reader gives: reading them, and carrying them as a study's answer.

Runs, campaigns and sheets keep one text for each study, and hide it until it is bought. Given
labels are the last line of that text, below any report: `LABELS: Effusion; Mass?`. A question mark
means uncertain, and a finding that is not listed is absent.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.data.io.cells import as_list
from bical.data.io.tables import is_label, read_labels, refuse_rows
from bical.errors import BicalError

MOST_FINDINGS = 300
LONGEST_NAME = 80

_START = "LABELS: "
_NOTHING_FOUND = ("nofinding", "nofindings", "none", "normal", "negative")
_BLANK = ("", "nan", "na", "n/a", "#n/a", "null", "<na>")
_OTHER_SEPARATORS = ("/", "+", "&", ":", " and ", " ")


def finding_key(name: str) -> str:
    """Return what stays of a finding's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def write_answer(labels: Mapping[str, float], report: str = "") -> str:
    """Return the answer that holds these labels, which are 1, -1, or anything else for absent."""
    return f"{report}\n{_START}{list_labels(labels)}".lstrip("\n")


def list_labels(labels: Mapping[str, float]) -> str:
    names = [name + "?" * (label == -1) for name, label in labels.items() if label in (1, -1)]
    return "; ".join(sorted(names)) or NO_FINDING


def read_ticks(text: str, findings: Sequence[str]) -> dict[str, int]:
    """Read a reader's list of `findings`. It must name some, or say that there is none."""
    spelling = {finding_key(name): name for name in findings}
    names = [name.strip() for name in re.split(r"[;|\n]", text) if name.strip()]
    if len(names) == 1 and finding_key(names[0]) in _NOTHING_FOUND:
        return {}
    if not names or not all(finding_key(name) in spelling for name in names):
        raise BicalError(f"Tick some of the campaign's findings, or else {NO_FINDING}.")
    return {spelling[finding_key(name)]: -1 if name.endswith("?") else 1 for name in names}


def read_answer(answer: str) -> tuple[str, dict[str, int] | None]:
    """Return an answer's report, and its findings as 1 or -1. They are None if it has no labels."""
    report, _, last = answer.rpartition("\n")
    if not last.startswith(_START):
        return answer, None
    names = [name for name in last.removeprefix(_START).split("; ") if name != NO_FINDING]
    return report, {name.removesuffix("?"): -1 if name.endswith("?") else 1 for name in names}


def label_columns(answers: Iterable[str], findings: Sequence[str]) -> pd.DataFrame:
    """Return a row an answer and a column a finding: 1, 0 or -1, or NaN if it has no labels."""
    keys, rows = list(map(finding_key, findings)), []
    for answer in answers:
        labels = read_answer(answer)[1]
        own = {finding_key(name): label for name, label in (labels or {}).items()}
        rows.append([own.get(key, np.nan if labels is None else 0) for key in keys])
    return pd.DataFrame(rows, columns=list(findings), dtype=float)


def check_findings(names: Sequence[str]) -> None:
    """Raise ValueError, which quotes no name, unless these can be a list of findings."""
    if len(names) > MOST_FINDINGS:
        raise ValueError(f"there are {len(names):,} findings, and there may be {MOST_FINDINGS}")
    if not all(map(_is_name, names)):
        raise ValueError(
            f"a finding's name needs a letter, at most {LONGEST_NAME} characters, and no ; | or ?"
        )
    keys = list(map(finding_key, names))
    if len(set(keys)) < len(keys) or not set(keys).isdisjoint(_NOTHING_FOUND):
        raise ValueError("a finding is listed twice, or is a word for no finding")


def read_given_labels(
    path: Path, cells: pd.DataFrame, blank: str | None
) -> tuple[tuple[str, ...], list[dict[str, int] | None]]:
    """Read a table's label columns, in either layout. `blank` is `data.blank_labels`.

    Return the findings, and each row's labels, or None for a row that is not labelled.
    """
    written = [text for text in cells.iloc[:, 0].unique() if not _is_blank(text)]
    if cells.shape[1] == 1 and not (written and all(map(is_label, written))):
        findings, rows = _read_lists(path, cells.iloc[:, 0])
    else:
        table = read_labels(cells, list(cells.columns))
        is_blank = table.isna().any(axis=1) if blank == "unlabelled" else table.isna().all(axis=1)
        findings = [name for name in table if finding_key(name) not in _NOTHING_FOUND]
        values = table[findings].fillna(0).astype(int).to_numpy().tolist()
        findings = [" ".join(name.split()) for name in findings]
        rows = [
            None if empty else {name: n for name, n in zip(findings, row, strict=True) if n}
            for empty, row in zip(is_blank.tolist(), values, strict=True)
        ]
    try:
        check_findings(findings)
    except ValueError as error:
        raise BicalError(f"The labels of {path} cannot be used: {error}.") from None
    return tuple(findings), [row or {} for row in rows] if blank == "absent" else rows


def _read_lists(path: Path, cells: pd.Series) -> tuple[list[str], list[dict[str, int] | None]]:
    """Read a column that names each row's findings. The commonest spelling of each is kept."""
    counts = {text: count for text, count in cells.value_counts().items() if not _is_blank(text)}
    lists = {text: as_list(text.strip()) for text in counts}
    separator = _separator(path, [text for text in counts if lists[text] is None])
    named: dict[str, list[str]] = {}
    for text, items in lists.items():
        parts = re.split(separator, text) if items is None else map(str, items)
        names = (" ".join(part.replace("\u200b", "").split()) for part in parts)
        named[text] = [name for name in names if name and finding_key(name) not in _NOTHING_FOUND]
    odd = [text for text in named if not all(_is_name(n.rstrip("? ")) for n in named[text])]
    refuse_rows(
        path,
        cells.isin(odd),
        "labels that are not the names of findings",
        "One column of labels holds names joined by | or ; in every row, or else 1, 0, -1 or "
        "blank in every row.",
        "\n".join(repr(text[:LONGEST_NAME]) for text in odd[:20]),
    )
    uses: Counter[str] = Counter()
    for text, own in named.items():
        uses.update({name.rstrip("? "): counts[text] for name in own})
    ranked = sorted(uses, key=lambda name: (uses[name], name.istitle(), name))
    spelling = {finding_key(name): name for name in ranked}
    labels = {
        text: {spelling[finding_key(name)]: -1 if name.endswith("?") else 1 for name in own}
        for text, own in named.items()
    }
    return sorted(spelling.values(), key=finding_key), [labels.get(text) for text in cells.tolist()]


def _separator(path: Path, texts: list[str]) -> str:
    """Return the pattern that divides these cells. Refuse names that are joined in another way."""
    usual = r"[|;\r\n]"
    pattern = usual if any(re.search("[|;]", text) for text in texts) else f"{usual}|,"
    names = {name.strip().casefold() for text in texts for name in re.split(pattern, text)}
    for mark in (",", *_OTHER_SEPARATORS):
        for name in sorted(names):
            if mark in name and names.issuperset(part.strip() for part in name.split(mark)):
                raise BicalError(
                    f"The labels of {path} join some findings with {mark!r}. Join all of them "
                    "with | or ; instead.",
                    f"One such cell holds {name[:LONGEST_NAME]!r}.",
                )
    return pattern


def _is_blank(cell: str) -> bool:
    return cell.strip().casefold() in _BLANK


def _is_name(name: str) -> bool:
    is_plain = len(name) <= LONGEST_NAME and name.isprintable() and not re.search("[;|?]", name)
    return is_plain and any(map(str.isalpha, name)) and not is_label(name)
