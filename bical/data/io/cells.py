"""Turn rows of cells into a table of text: find the header, and keep each row's number.

CSV is read by the `csv` module. It can name the row that it refuses, where pandas and pyarrow read
some damaged files without a word.
"""

import ast
import csv
import json
import re
import statistics
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice, starmap
from pathlib import Path

import pandas as pd

from bical.errors import BicalError

HEADER_WITHIN = 50
MAX_BYTES = 2**31
MAX_CELLS = 200_000_000
MAX_COLUMNS = 10_000
MAX_LINE_CHARACTERS = 2**25

_QUOTED = "|".join(rf"{mark}(?:[^{mark}\\]|\\.)*+{mark}" for mark in "'\"")
_PRINTED_TEXTS = re.compile(rf"\[\s*+(?:(?:{_QUOTED})[,\s]*+)++\]")

# The module's default, 128 kB, is process-wide and cannot be set for one reader.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))

NumberedRow = tuple[int, list[str]]


def too_large(path: Path) -> BicalError:
    return BicalError(
        f"{path} is too large: a table may have {MAX_BYTES // 2**30} GiB once unpacked, "
        f"{MAX_COLUMNS:,} columns, {MAX_CELLS:,} cells and lines of "
        f"{MAX_LINE_CHARACTERS // 2**20} MiB. Remove what is not needed."
    )


def column_key(name: str) -> str:
    """Normalise a column's name, ignoring case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name).casefold()


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(head: Sequence[list[str]], required: Sequence[str]) -> int | None:
    """Return the place of the first row that has the `required` names, or None.

    With no names, it is the first row that is as full as rows of the table are, unlike a title.
    """
    counts, wanted = list(map(filled, head)), set(map(column_key, required))
    usual = statistics.median_high(list(filter(None, counts)) or [0])
    for place, row in enumerate(head[:HEADER_WITHIN]):
        # pandas leaves the name of its index column blank.
        if not wanted and counts[place] and counts[place] + (row[0] == "") > usual / 2:
            return place
        if wanted and wanted <= {column_key(cell.strip(' "')) for cell in row}:
            # Below a row as full as itself, one such word is a cell that happens to match.
            below_table = len(wanted) == 1 and max(counts[:place], default=0) >= counts[place] > 1
            return None if below_table else place
    return None


def table_rows(header: list[str], rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    """Leave out blank rows, and the header where files that were joined repeat it.

    In a table of one column, a blank row is an empty text, unless nothing at all follows it.
    """
    one_column = filled(header) == 1 and bool(header[0].strip())
    blanks: list[NumberedRow] = []
    for number, row in rows:
        if any(map(str.strip, row)) or (one_column and row == [""]):
            yield from blanks
            blanks.clear()
            if row != header:
                yield number, row
        elif one_column:
            blanks.append((number, [""]))


def from_rows(
    path: Path, header: list[str], rows: Iterable[NumberedRow], unit: str = "row"
) -> pd.DataFrame:
    """Build a table that is indexed by the rows' numbers. `unit` is the word for a row."""
    width, rows = len(header), iter(rows)
    if width > MAX_COLUMNS:
        raise too_large(path)
    parts = [pd.DataFrame([], pd.Index([], "int64"), range(width), "str")]
    # In chunks, since Python's strings take several times the room of Arrow's.
    while chunk := dict(islice(rows, size := 200_000 // width)):
        if len(parts) * size * width > MAX_CELLS:
            raise too_large(path)
        cells = [(row + [""] * (width - len(row)))[:width] for row in chunk.values()]
        parts.append(pd.DataFrame(cells, list(chunk), dtype="str"))
    return pd.concat(parts).set_axis(header, axis=1).rename_axis(unit)


def read_csv(
    path: Path, lines: Callable[[], Iterator[str]], required: Sequence[str], separator: str | None
) -> pd.DataFrame:
    """`lines` opens the file afresh. Rows are numbered as a spreadsheet numbers them."""
    mark, (*titles, names) = _find_separator(path, lines, required, separator)
    text = lines()
    list(islice(csv.reader(text, delimiter=mark), len(titles)))
    spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    reader = csv.reader(text, delimiter=mark, skipinitialspace=spaced, strict=True)
    # Excel takes a first line such as `sep=;` as an instruction, and does not show it.
    numbers = count(len(titles) + (not (titles and re.fullmatch("sep=.", mark.join(titles[0])))))
    wanted = set(map(column_key, required))
    needed = max((n for n, name in enumerate(names, 1) if column_key(name) in wanted), default=0)
    named = max(n for n, name in enumerate(names, 1) if name.strip())

    def checked(number: int, row: list[str]) -> NumberedRow:
        if len(row) < needed or filled(row[named:]):
            raise BicalError(
                f"Row {number} of {path} has {len(row)} cell{'s' * (len(row) > 1)}, but the header "
                f"names {named}. Put quotes round any text that holds {mark!r} or a line break, "
                "and remove rows that are not part of the table."
            )
        return number, row

    try:
        _, header = next(rows := zip(numbers, reader, strict=False))
        return from_rows(path, header, starmap(checked, table_rows(header, rows)))
    except csv.Error as error:
        raise BicalError(
            f"Row {next(numbers) - 1} of {path} cannot be read ({error}). Check that the file is "
            'whole, that each quote is closed, and that a quote inside a cell is doubled ("").'
        ) from None


def _find_separator(
    path: Path, lines: Callable[[], Iterator[str]], required: Sequence[str], separator: str | None
) -> tuple[str, list[list[str]]]:
    """Return the separator that gives the best header, and the rows down to that header."""
    choices: dict[tuple[int, ...], tuple[str, list[list[str]]]] = {}
    for mark in separator or ",\t;|":
        head: list[list[str]] = []
        with suppress(csv.Error):  # The full reading reports it, if this is the right separator.
            head.extend(islice(csv.reader(lines(), delimiter=mark), 2 * HEADER_WITHIN))
        # Without the required names, the likeliest header shows the user which columns there are.
        for wanted in (required, ()):
            if (place := find_header(head, wanted)) is not None:
                width = len(head[place])
                even = all(len(row) == width for row in head[place:] if filled(row))
                merit = bool(wanted), width > 1, even, -place, width
                choices.setdefault(merit, (mark, head[: place + 1]))
    if not choices:
        raise BicalError(
            f"{path} has no header in its first {HEADER_WITHIN} rows. "
            "It may be empty, or have a quote that is never closed."
        )
    return choices[max(choices)]


def to_cell(value: object) -> str:
    """Return a value as a cell's text. A list or an object is written as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def as_list(cell: str) -> list[object] | None:
    """Return the list in a cell, or None. It is JSON, or texts as pandas and NumPy print them."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    if _PRINTED_TEXTS.fullmatch(cell):
        # A warning about an odd escape would quote the cell.
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(text) for text in re.findall(_QUOTED, cell)]
    return None
