"""Explanations as highlighted text, or as a table of tokens."""

from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from bical.classifier.explain import Explanation, choose_labels, explain
from bical.classifier.labels import BLANK, NEGATIVE
from bical.classifier.model import Classifier
from bical.compute.progress import track
from bical.data.io.tables import table_format, write_table
from bical.report.page import Card, Text, write_page
from bical.report.wording import count, number, row_title

_COLUMNS = ["row", "id", "label", "answer", "class", "word", "start", "attribution"]
_FOR, _AGAINST = "224 138 30", "27 108 168"
_MARK = Markup('<span title="{}" style="background: rgb({} / {:.2f})">{}</span>')
_UNREAD = Markup('<span title="Not read" style="color: #aab3bd">{}</span>')


def write_explanations(
    classifier: Classifier,
    name: str,
    texts: pd.Series,
    ids: pd.Series,
    labels: list[str],
    target: Path,
) -> None:
    """Explain `texts`, which are indexed by row: on a page, or in a table with a row a word."""
    places = choose_labels(classifier, labels)
    explained = [
        (row, found)
        for row in track(texts.index.tolist(), "Explaining")
        for found in explain(classifier, texts[row], places)
    ]
    if table_format(target):
        rows = [
            (row, ids[row], found.label.name, found.answer, found.explained, word, start, value)
            for row, found in explained
            for word, start, value in _words(texts[row], found)
        ]
        write_table(pd.DataFrame(rows, columns=_COLUMNS), target)
        return
    key = (
        "Orange words speak for the class and blue ones against it, by integrated gradients. "
        "Point at a word for its share of the log-odds. Grey text was cut to fit the token limit. "
        "If none of its labels is found, the one that the classifier is least sure of is "
        "explained, unless you name others."
    )
    cards = [_card(row_title(row, ids[row]), texts[row], found) for row, found in explained]
    subtitle = f"{name} · {count(len(texts), 'report')}"
    write_page("Why these answers", subtitle, [("Reports", [Text(key), *cards])], target)


def _card(place: str, text: str, found: Explanation) -> Card:
    total, change = (number(value, "+.2f") for value in (found.attributions.sum(), found.change))
    rough = "" if found.converged else " They did not converge, so read them as rough."
    name = found.label.name
    if found.nothing_found:
        title = "none of its labels found"
    else:
        title = f"{name} is not found" if found.answer in (BLANK, NEGATIVE) else name
    items = [
        ("Answer", f"{name}: {found.answer}, with confidence {found.confidence:.3f}"),
        (f"For {found.explained}", _highlight(text, found)),
        ("Check", f"The words sum to {total}, and the log-odds changed by {change}.{rough}"),
    ]
    return Card(f"{place}: {title}", items)


def _words(text: str, explanation: Explanation) -> list[tuple[str, int, float]]:
    """Return each word, where it starts, and the sum of its pieces' attributions."""
    joined: list[tuple[int, int, float]] = []
    for (start, stop), value in zip(explanation.spans, explanation.attributions, strict=True):
        end = joined[-1][1] if joined else -1
        if start < end or (start == end and text[start - 1 : start + 1].isalnum()):
            first, _, so_far = joined.pop()
            joined.append((first, int(max(stop, end)), so_far + float(value)))
        else:
            joined.append((int(start), int(stop), float(value)))
    return [(text[start:stop], start, value) for start, stop, value in joined]


def _highlight(text: str, explanation: Explanation) -> Markup:
    """HTML in which the report's own text is escaped."""
    found = _words(text, explanation)
    strongest = np.abs([value for _, _, value in found]).max(initial=1e-6)
    pieces, place = [], 0
    for word, start, value in found:
        colour, strength = _FOR if value > 0 else _AGAINST, 0.75 * abs(value) / strongest
        mark = _MARK.format(f"{value:+.2f}", colour, strength, word)
        pieces += [_between(text[place:start]), mark]
        place = start + len(word)
    return Markup().join([*pieces, _between(text[place:])])


def _between(text: str) -> str:
    return _UNREAD.format(text) if text.strip() else text
