"""Read CSV and TSV with Python's `csv` module, which can name the row that it refuses."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import pandas as pd

from bical.data.io import cells
from bical.data.io.cells import HEADER_WITHIN, NumberedRow, column_key, filled, find_header
from bical.errors import BicalError

# The module's default, 128 kB, is process-wide and cannot be set for one reader.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def read_delimited(
    path: Path, lines: Callable[[], Iterator[str]], required: Sequence[str], separator: str | None
) -> pd.DataFrame:
    """`lines` opens the file afresh. The separator is the one that gives the best header."""
    choices = []
    for mark in separator or ",\t;|":
        head: list[list[str]] = []
        with suppress(csv.Error):  # The full reading reports it, if this is the right separator.
            head.extend(islice(csv.reader(lines(), delimiter=mark), 2 * HEADER_WITHIN))
        # Without the required names, the likeliest header shows the user which columns there are.
        for wanted in (required, ()):
            if (place := find_header(head, wanted)) is not None:
                width = len(head[place])
                even = all(len(row) == width for row in head[place:] if filled(row))
                choices.append(
                    ((bool(wanted), width > 1, even, -place, width), mark, head[: place + 1])
                )
    if not choices:
        raise BicalError(
            f"{path} has no header in its first {HEADER_WITHIN} rows. "
            "It may be empty, or have a quote that is never closed."
        )
    _, mark, top = max(choices, key=lambda choice: choice[0])
    rows = _rows(path, lines(), mark, top, set(map(column_key, required)))
    return cells.from_rows(path, next(rows)[1], rows)


def _rows(
    path: Path, lines: Iterator[str], separator: str, top: list[list[str]], required: set[str]
) -> Iterator[NumberedRow]:
    """Yield the header, which ends `top`, and each row below it, numbered as a spreadsheet does."""
    list(islice(csv.reader(lines, delimiter=separator), len(top) - 1))
    # Excel takes a first line such as `sep=;` as an instruction, and does not show it.
    numbers = count(len(top) - bool(re.fullmatch("sep=.", separator.join(top[0]))))
    spaced = len(top[-1]) > 1 and all(name.startswith(" ") for name in top[-1][1:])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    rows = zip(numbers, reader, strict=False)
    try:
        number, header = next(rows)
        yield number, header
        needed = max(
            (n for n, name in enumerate(header, 1) if column_key(name) in required), default=0
        )
        named = max(n for n, name in enumerate(header, 1) if name.strip())
        for number, row in cells.table_rows(header, rows):
            if len(row) < needed or filled(row[named:]):
                found = "1 cell" if len(row) == 1 else f"{len(row)} cells"
                raise BicalError(
                    f"Row {number} of {path} has {found}, but the header names {named}. Put quotes "
                    f"round any text that holds {separator!r} or a line break, and remove rows "
                    "that are not part of the table."
                )
            yield number, row
    except csv.Error as error:
        raise BicalError(
            f"Row {next(numbers) - 1} of {path} cannot be read ({error}). Check that the file is "
            'whole, that each quote is closed, and that a quote inside a cell is doubled ("").'
        ) from None
