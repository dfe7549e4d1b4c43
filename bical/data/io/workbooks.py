"""Read and write Excel workbooks, with every cell as the text that a person sees or typed."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from bical.data.io.cells import (
    HEADER_WITHIN,
    MAX_COLUMNS,
    NumberedRow,
    find_header,
    from_rows,
    table_rows,
)
from bical.errors import BicalError

MAX_UNZIPPED = 2**28
MAX_CELLS = 20_000_000
MAX_EMPTY_CELLS = 3_000_000  # Each row counts as one too.
# These two are Excel's own.
MAX_ROWS = 2**20
MAX_CELL_CHARACTERS = 2**15 - 1

# XML cannot hold these characters, so the format spells them as _x000B_.
_SPELT = re.compile(r"_x([0-9A-Fa-f]{4})_")
_TO_SPELL = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_CELL_TAG = re.compile(rb"<(?:\w+:)?(?:c|row)[\s/>]")
_VALUE_TAG = re.compile(rb"<(?:\w+:)?(?:v|is)[\s>]")


def read_workbook(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """Read the sheet that has the `required` columns, or else the first."""
    try:
        sheets = _read_sheets(path)
    except (BicalError, OSError, MemoryError):
        raise
    except Exception as error:  # openpyxl raises errors of almost any type on a damaged file.
        raise BicalError(
            f"{path} cannot be read: it is damaged, has a password, or is not an .xlsx workbook.",
            str(error),
        ) from None
    for wanted in (required, ()):
        tables = {}
        for name, rows in sheets.items():
            place = find_header([row for _, row in rows[: 2 * HEADER_WITHIN]], wanted)
            if place is not None:
                tables[name] = rows[place:]
        filled = [rows for rows in tables.values() if len(rows) > 1]
        if wanted and len(filled) > 1:
            raise BicalError(
                f"{path} has several sheets with these columns. Save each as a file of its own.",
                "The sheets are: " + ", ".join(map(repr, tables)),
            )
        if tables:
            return _table(path, (filled or list(tables.values()))[0])
    raise BicalError(f"{path} is empty.")


def write_workbook(frame: pd.DataFrame, target: Path, links: Collection[str] = ()) -> None:
    """Write one sheet. Text cells are formatted as text, so Excel keeps what is typed in them."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    texts = {n: c.astype("str") for n, c in frame.items() if not pd.api.types.is_numeric_dtype(c)}
    longest = {name: max(map(len, column.dropna()), default=0) for name, column in texts.items()}
    if len(frame) >= MAX_ROWS or max(longest.values(), default=0) > MAX_CELL_CHARACTERS:
        raise BicalError(
            f"A workbook holds {MAX_ROWS:,} rows, and {MAX_CELL_CHARACTERS:,} characters in a "
            "cell. Write this table as CSV or Parquet."
        )
    book = Workbook()
    sheet: Any = book.active
    sheet.freeze_panes = "A2"
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)
    for place, name in enumerate(frame.columns, 1):
        width = 70 if name == "report" else min(max(longest.get(name, 0), len(str(name)), 14), 60)
        sheet.column_dimensions[get_column_letter(place)].width = width + 3
        for row, value in enumerate(chain([str(name)], texts.get(name, frame[name]).tolist()), 1):
            cell = sheet.cell(row, place)
            if isinstance(value, str):
                cell.value = _TO_SPELL.sub(lambda found: f"_x{ord(found[0]):04X}_", value) or None
                cell.data_type, cell.number_format, cell.alignment = "s", "@", wrapped
                if name in links and row > 1 and value:
                    cell.hyperlink = value
            elif not pd.isna(value):
                cell.value = value
        sheet.cell(1, place).font = bold
    book.save(target)


def _table(path: Path, rows: list[NumberedRow]) -> pd.DataFrame:
    """`rows` are the sheet's filled rows, from its header on."""
    (first, header), last = rows[0], rows[-1][0]
    width, filled = max(len(row) for _, row in rows), dict(rows)
    if width * len(rows) > MAX_CELLS:
        raise _too_large(path)
    below = table_rows(header, ((n, filled.get(n, [])) for n in range(first + 1, last + 1)))
    return from_rows(path, header + [""] * (width - len(header)), below)


def _check_size(path: Path) -> None:
    """Count the empty cells in the raw XML, where openpyxl would take minutes to parse them."""
    with zipfile.ZipFile(path) as archive:
        # zipfile stops at the size that an entry declares, so these cannot lie.
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNZIPPED:
            raise _too_large(path)
        empty = 0
        for name in archive.namelist():
            if name.endswith("calcChain.xml"):  # It lists formulas, under the same tag as cells.
                continue
            with archive.open(name) as part:
                while chunk := part.read(2**20):
                    empty += len(_CELL_TAG.findall(chunk)) - len(_VALUE_TAG.findall(chunk))
                    if empty > MAX_EMPTY_CELLS:
                        raise _too_large(path)


def _read_sheets(path: Path) -> dict[str, list[NumberedRow]]:
    """Read the filled rows of each visible sheet."""
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    _check_size(path)
    sheets: dict[str, list[NumberedRow]] = {}
    cells = 0
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and extensions that it drops
        closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as results,
        closing(load_workbook(path, read_only=True, keep_links=False)) as formulas,
    ):
        for shown, typed in zip(results.worksheets, formulas.worksheets, strict=True):
            if shown.sheet_state != "visible":
                continue
            rows = sheets[shown.title] = []
            for number, pair in enumerate(zip(_rows(shown), _rows(typed), strict=True), 1):
                cells += len(pair[0]) or 1
                if cells > MAX_CELLS:
                    raise _too_large(path)
                # openpyxl fills the gaps in a row, which can be thousands of cells.
                both = zip(*pair, strict=True)
                row = ["" if a is EMPTY_CELL else _text(a, b) for a, b in both]
                while row and not row[-1].strip():
                    row.pop()
                if len(row) > MAX_COLUMNS:
                    raise _too_large(path)
                if row:
                    rows.append((number, row))
    return sheets


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs declare a size that is not the sheet's.
    return islice(sheet.iter_rows(), MAX_ROWS)


def _text(shown: Any, typed: Any) -> str:
    value = shown.value
    # Text that was taken for a formula has an error as its result, or was never worked out.
    failed = shown.data_type == "e" or (value is None and shown.data_type != "str")
    if typed.data_type == "f" and failed and isinstance(typed.value, str):
        return typed.value
    if isinstance(value, str):
        return _SPELT.sub(_character, value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        digits = repr(value).removesuffix(".0")
        zeros = re.fullmatch("0+", shown.number_format or "")
        return digits.zfill(len(zeros[0])) if zeros else digits
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _character(found: re.Match[str]) -> str:
    code = int(found[1], 16)
    return found[0] if 0xD800 <= code < 0xE000 else chr(code)


def _too_large(path: Path) -> BicalError:
    return BicalError(
        f"{path} is too large: a workbook may have {MAX_UNZIPPED // 2**20} MiB once unzipped, "
        f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells, of which {MAX_EMPTY_CELLS:,} empty. "
        "Save it as CSV."
    )
