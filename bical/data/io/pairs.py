"""A user's table of true and generated reports, which `bical score` reads."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bical.data.io.cells import as_list
from bical.data.io.report_tables import refuse_with_id
from bical.data.io.tables import match_columns, read_table
from bical.errors import BicalError

log = logging.getLogger(__name__)

# ROUGE-L and word edits take time in proportion to the product of the two lengths.
MAX_CHARACTERS = 100_000
MAX_REFERENCES = 100


@dataclass(frozen=True)
class Pairs:
    references: list[list[str]]
    """One or more for each study."""
    generated: list[str]
    probabilities: pd.DataFrame
    """Those of the columns that were asked for that the table has, as numbers."""


def read_pair_table(
    path: Path, reference: str, generated: str, encoding: str, probabilities: list[str]
) -> Pairs:
    """`reference`, `generated` and `probabilities` name columns. The last are optional."""
    table = read_table(path, [reference, generated], encoding=encoding)
    if table.empty:
        raise BicalError(f"{path} has no rows to score.")
    columns = match_columns(table, [reference, generated, *probabilities])
    references = _reports(path, table, columns[reference], MAX_REFERENCES)
    outputs = _reports(path, table, columns[generated], 1)
    numbers = {
        name: _probabilities(path, table, columns[name])
        for name in probabilities
        if name in columns
    }
    return Pairs(references, [output for (output,) in outputs], pd.DataFrame(numbers))


def _reports(path: Path, table: pd.DataFrame, column: str, most: int) -> list[list[str]]:
    cells, cure = table[column], "A row should hold one study."
    fault = f"more than {MAX_CHARACTERS:,} characters under {column!r}"
    refuse_with_id(path, table, cells.str.len() > MAX_CHARACTERS, fault, cure)
    reports = cells.map(_listed)
    fault = f"a list of more than {most} under {column!r}"
    refuse_with_id(path, table, reports.map(len) > most, fault, cure)
    if blank := sum(not listed[0].strip() for listed in reports):
        log.warning("%d of %d cells in %r are blank, and are scored so.", blank, len(table), column)
    return reports.tolist()


def _listed(cell: str) -> list[str]:
    """The reports in a cell: the texts of a list, or else the cell itself."""
    items = as_list(cell.strip())
    if items is None or not all(isinstance(item, str | None) for item in items):
        return [cell]
    return [item for item in items if isinstance(item, str) and item.strip()] or [""]


def _probabilities(path: Path, table: pd.DataFrame, column: str) -> pd.Series:
    cells = table[column].str.strip().str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce")
    known = numbers.between(0, 1)
    fault = f"something other than a probability under {column!r}"
    cure = "Use a number from 0 to 1 in every row, or remove the column."
    refuse_with_id(path, table, ~known, fault, cure)
    return numbers.astype(float)
