"""Read JSON Lines, and the usual ways of laying a table out in one JSON document."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bical.data.dataset import SPLIT_SPELLINGS
from bical.data.io import cells
from bical.errors import BicalError

# A document is parsed whole, which takes many times its size in memory.
MAX_DOCUMENT_CHARACTERS = 2**28

Record = dict[str, Any]

# Numbers keep the spelling that they have in the file.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda word: "" if word == "NaN" else word
)


def read_json_lines(path: Path, lines: Iterable[str]) -> pd.DataFrame:
    records = ((number, _decode_line(line)) for number, line in enumerate(lines, 1) if line.strip())
    return _table(path, records, "line", "JSON Lines has one whole object on each line.")


def _decode_line(line: str) -> object:
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(line)
    return None


def read_json(path: Path, read: Callable[[int], str]) -> pd.DataFrame:
    """Read a JSON document as a table. `read` returns so many characters of the file."""
    text = read(MAX_DOCUMENT_CHARACTERS + 1).lstrip("\ufeff")
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise BicalError(
            f"{path} is too large: a .json table may have {MAX_DOCUMENT_CHARACTERS // 2**20} MiB. "
            "Save it as JSON Lines (.jsonl)."
        )
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # Hugging Face's `to_json` writes JSON Lines under this name.
            return read_json_lines(path, text.split("\n"))
        raise BicalError(
            f"{path} is cut off or is not JSON: see line {error.lineno}, column {error.colno}."
        ) from None
    except RecursionError:
        raise BicalError(f"{path} is nested too deeply to be a table.") from None
    cure = "A JSON table is a list of objects, or an object that has one under each id."
    return _table(path, enumerate(_records(document), 1), "record", cure)


def _records(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if _are_objects(values):
        # pandas writes an object for each column, with the rows' numbers as its keys.
        if all(key.isdigit() for value in values for key in value):
            rows = dict.fromkeys(key for value in values for key in value)
            return [{name: column.get(row) for name, column in document.items()} for row in rows]
        return [
            record if "id" in record else {"id": key} | record for key, record in document.items()
        ]

    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    tables = {name: rows for name, rows in lists.items() if _are_objects(rows)}
    if tables and all(name.lower() in SPLIT_SPELLINGS for name in tables):
        return [{"split": name} | record for name, rows in tables.items() for record in rows]
    if len(tables) == 1 and not tables.keys() & {"conversations", "messages"}:
        return next(iter(tables.values()))  # The other keys describe the file.
    if len(lists) == len(document) and len(set(map(len, values))) == 1 and not tables:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _are_objects(values: list[Any]) -> bool:
    return set(map(type, values)) == {dict}


def _table(path: Path, records: Iterable[tuple[int, object]], unit: str, cure: str) -> pd.DataFrame:
    rows: list[tuple[int, Record]] = []
    header: Record = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise BicalError(f"{unit.capitalize()} {number} of {path} is not a JSON object. {cure}")
        rows.append((number, {key: cells.to_cell(value) for key, value in record.items()}))
        header |= record
        if len(header) > cells.MAX_COLUMNS or len(header) * len(rows) > cells.MAX_CELLS:
            raise cells.too_large(path)
    if not header:
        raise BicalError(f"{path} is empty.")
    filled = ((number, [row.get(key, "") for key in header]) for number, row in rows)
    return cells.from_rows(path, list(header), filled, unit)
