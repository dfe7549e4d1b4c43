"""Explanations as highlighted text, or as a table of tokens."""

from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from bical.classifier.explain import ExplainedReport, Explanation
from bical.classifier.labels import BLANK, NEGATIVE
from bical.data.io.tables import table_format, write_table
from bical.report.page import Block, Card, Section, Text, write_page
from bical.report.wording import count, number, row_title

_FOR, _AGAINST = "224 138 30", "27 108 168"
_MARK = Markup('<span title="{}" style="background: rgb({} / {:.2f})">{}</span>')
_UNREAD = Markup('<span title="Not read" style="color: #aab3bd">{}</span>')


def write_explanations(explained: list[ExplainedReport], model: str, target: Path) -> None:
    """Write a page, or a table with a row a word if `target` names a table."""
    if table_format(target):
        write_table(_word_table(explained), target)
        return
    key = (
        "Orange words speak for the class and blue ones against it, by integrated gradients. "
        "Point at a word for its share of the log-odds. Grey text was cut to fit the token limit. "
        "If none of its labels is found, the one that the classifier is least sure of is "
        "explained, unless you name others."
    )
    blocks: list[Block] = [Text(key)]
    blocks += [_card(report, found) for report in explained for found in report.explanations]
    subtitle = f"{model} · {count(len(explained), 'report')}"
    write_page("Why these answers", subtitle, [Section("Reports", blocks)], target)


def _card(report: ExplainedReport, found: Explanation) -> Card:
    total, change = (number(value, "+.2f") for value in (found.attributions.sum(), found.change))
    rough = "" if found.converged else " They did not converge, so read them as rough."
    name = found.label.name
    if found.nothing_found:
        title = "none of its labels found"
    else:
        title = f"{name} is not found" if found.answer in (BLANK, NEGATIVE) else name
    items = [
        ("Answer", f"{name}: {found.answer}, with confidence {found.confidence:.3f}"),
        (f"For {found.explained}", highlight(report.text, found)),
        ("Check", f"The words sum to {total}, and the log-odds changed by {change}.{rough}"),
    ]
    return Card(f"{row_title(report.row, report.id)}: {title}", items)


def words(text: str, explanation: Explanation) -> list[tuple[int, int, float]]:
    """(start, stop, attribution), with the pieces of a word joined and summed."""
    joined: list[tuple[int, int, float]] = []
    for (start, stop), value in zip(explanation.spans, explanation.attributions, strict=True):
        end = joined[-1][1] if joined else -1
        if start < end or (start == end and text[start - 1 : start + 1].isalnum()):
            first, _, so_far = joined.pop()
            joined.append((first, int(max(stop, end)), so_far + float(value)))
        else:
            joined.append((int(start), int(stop), float(value)))
    return joined


def highlight(text: str, explanation: Explanation) -> Markup:
    """HTML in which the report's own text is escaped."""
    found = words(text, explanation)
    strongest = np.abs([value for _, _, value in found]).max(initial=1e-6)
    pieces, place = [], 0
    for start, stop, value in found:
        colour, strength = _FOR if value > 0 else _AGAINST, 0.75 * abs(value) / strongest
        pieces += [
            _between(text[place:start]),
            _MARK.format(f"{value:+.2f}", colour, strength, text[start:stop]),
        ]
        place = stop
    return Markup().join([*pieces, _between(text[place:])])


def _between(text: str) -> str:
    return _UNREAD.format(text) if text.strip() else text


def _word_table(explained: list[ExplainedReport]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "row": report.row,
            "id": report.id,
            "label": found.label.name,
            "answer": found.answer,
            "class": found.explained,
            "word": report.text[start:stop],
            "start": start,
            "attribution": value,
        }
        for report in explained
        for found in report.explanations
        for start, stop, value in words(report.text, found)
    )
