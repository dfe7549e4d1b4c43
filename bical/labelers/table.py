"""Add label columns to a table of reports."""

import logging
from pathlib import Path

import pandas as pd

from bical.data.io.report_tables import check_out, read_reports, write_with_columns
from bical.data.io.tables import row_name
from bical.labelers.interface import Labeler
from bical.labelers.reports import labels_to_show, warn_if_unfamiliar
from bical.labelers.rules import RulesLabeler

log = logging.getLogger(__name__)

EXPLANATION = "explanation"


def label_table(
    labeler: Labeler,
    source: Path,
    out: Path,
    text_column: str = "text",
    *,
    encoding: str = "utf-8-sig",
    explain: bool = False,
) -> pd.DataFrame:
    """Write `source`'s rows and columns to `out` with the labels after them; return the labels."""
    check_out(out, source)
    table = read_reports(source, text_column, encoding)
    texts = list(table[text_column])
    if empty := [number for number, text in table[text_column].items() if not text.strip()]:
        first = row_name(table, empty[0], with_id=True)
        log.warning("%d of %d reports are empty. The first is %s.", len(empty), len(texts), first)
    warn_if_unfamiliar(labeler, texts)

    labels = labels_to_show(labeler, texts)
    added = labels.astype("Int8")
    if explain and isinstance(labeler, RulesLabeler):
        explanations = {text: _explain(labeler, text) for text in set(texts)}
        added[EXPLANATION] = [explanations[text] for text in texts]
    write_with_columns(table, added, out)
    return labels


def _explain(labeler: RulesLabeler, text: str) -> str:
    if not labeler.can_read(text):
        return "Not read: it is no English chest X-ray report" if text.strip() else ""
    unknown = [f"Not known to be normal: {sentence}" for sentence in labeler.not_understood(text)]
    return "; ".join([*labeler.explain(text), *unknown])


def summarise(labels: pd.DataFrame) -> pd.DataFrame:
    """Count the positive, uncertain and negative reports of each finding."""
    names = {"positive": 1, "uncertain": -1, "negative": 0}
    return pd.DataFrame({name: (labels == label).sum() for name, label in names.items()})
