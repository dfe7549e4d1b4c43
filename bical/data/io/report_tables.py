"""Reading a user's table of reports, and writing it back with columns added."""

import logging
from pathlib import Path

import pandas as pd

from bical.compute.files import make_folder
from bical.data.io.cells import column_key
from bical.data.io.tables import (
    MissingColumnError,
    read_table,
    refuse_rows,
    table_format,
    write_table,
)
from bical.errors import BicalError, writing

log = logging.getLogger(__name__)

MAX_CHARACTERS = 1_000_000

_ID_COLUMNS = ("id", "study_id", "report_id", "accession", "accession_number", "uid")


def read_reports(path: Path, text_column: str, encoding: str, *others: str) -> pd.DataFrame:
    """Read a table that must have the column of reports, and the columns `others`.

    Its index is each row's number as the user sees it.
    """
    try:
        table = read_table(path, [text_column, *others], encoding=encoding)
    except MissingColumnError as error:
        if text_column not in error.columns:
            raise
        cure = "Name the column of reports with --text-column."
        raise BicalError(f"{path} has no column {text_column!r}. {cure}", error.details) from None
    long = table[text_column].str.len() > MAX_CHARACTERS
    fault = f"a report of more than {MAX_CHARACTERS:,} characters"
    refuse_with_id(path, table, long, fault, "Check that its quotation marks are closed.")
    return table


def row_ids(table: pd.DataFrame) -> pd.Series:
    """Each row's id, or "" if the table has no column of ids."""
    keys = {column_key(column): column for column in table.columns}
    columns = (keys[key] for key in map(column_key, _ID_COLUMNS) if key in keys)
    return next((table[column].str.strip() for column in columns), pd.Series("", table.index))


def refuse_with_id(
    path: Path, table: pd.DataFrame, wrong: pd.Series, fault: str, cure: str, details: str = ""
) -> None:
    """As `refuse_rows`, with the row's id in the details, since a message must not hold it."""
    if wrong.any() and (name := row_ids(table)[wrong.idxmax()]):
        details = f"Its id is {name[:80]!r}. {details}".strip()
    refuse_rows(path, wrong, fault, cure, details)


def check_out(out: Path, source: Path, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse an --out that is `source`, or that is neither a table nor has one of `suffixes`."""
    if out.is_dir() or not (table_format(out) or out.suffix.lower() in suffixes):
        kinds = ", ".join([*suffixes, ".csv", ".tsv", ".xlsx", ".jsonl"])
        raise BicalError(f"--out {out} must name a {kinds} or .parquet file.")
    if out.exists() and source.exists() and out.samefile(source):
        raise BicalError("--out names the table that is being read. Choose another file.")
    with writing(out):
        make_folder(out.parent)


def write_with_columns(table: pd.DataFrame, added: pd.DataFrame, out: Path) -> None:
    """Write `table`, then `added`, row for row. An `Edema` in both becomes `Edema (input)`."""
    wanted = set(map(column_key, added.columns))
    taken = set(map(column_key, table.columns)) | wanted
    renamed = {}
    for column in table.columns:
        if column_key(column) in wanted:
            name, number = f"{column} (input)", 1
            while column_key(name) in taken:
                name = f"{column} (input {(number := number + 1)})"
            renamed[column] = name
            taken.add(column_key(name))
    if renamed:
        old, new = next(iter(renamed.items()))
        log.warning("The table's own label columns are kept, renamed as %r is to %r.", old, new)
    write_table(
        pd.concat([table.rename(columns=renamed), added.set_axis(table.index)], axis=1), out
    )
