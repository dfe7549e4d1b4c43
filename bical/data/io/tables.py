"""Read and write users' tables, with every cell as text."""

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa

from bical.compute.files import atomic
from bical.data.findings import FINDINGS
from bical.data.io import cells
from bical.data.io.cells import column_key
from bical.data.io.json_tables import read_json, read_json_lines
from bical.data.io.parquet import StoreFile, read_parquet
from bical.data.io.workbooks import read_workbook, write_workbook
from bical.errors import BicalError, writing

FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
}

# A leading apostrophe makes a spreadsheet keep a cell as text. A cell that already looks guarded
# gets one more, so that reading always takes exactly one off.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_LABEL_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "positive", "present"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "negative", "absent"), "0"),
    **dict.fromkeys(("uncertain", "?"), "-1"),
}


class MissingColumnError(BicalError):
    """A required column is missing. A caller that has a setting for its name can say so."""

    columns: Sequence[str] = ()


def table_format(path: Path) -> str | None:
    """Return `csv`, `tsv`, `json`, `jsonl`, `parquet` or `xlsx` by the file's name, or None."""
    kind = FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    return None if kind == "xlsx" and path.suffix.lower() == ".gz" else kind


def find_manifests(folder: Path) -> list[Path]:
    """List the tables in `folder` that are named `manifest`, in any case."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    named = [f for f in files if f.name.lower().startswith("manifest.") and table_format(f)]
    # Many programs leave a manifest.json of their own, so it comes last and must mention images.
    return [f for f in named if table_format(f) != "json"] or list(filter(_mentions_images, named))


def _mentions_images(path: Path) -> bool:
    with _open_text(path, "latin-1") as file:
        return re.search(r'(?i)"\w*image\w*"\s*:', file.read(2**16)) is not None


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    *,
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    store_file: StoreFile | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, JSON or JSON Lines (gzipped or not), Parquet or xlsx. Every cell is text.

    The index is each row's number as the user sees it, which `row_name` puts into words.

    The `required` columns are matched whatever their case and spacing, and come back under the
    spelling asked for. In CSV, TSV and xlsx they also locate the header, below any title.
    `store_file` is given each file inside a Parquet table, and returns the text for its cell.
    """
    path = Path(path)
    kind = _known_format(path)
    lines = partial(_lines, path, encoding)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise BicalError(f"The separator must be one character, such as ';', not {separator!r}.")
    try:
        if path.stat().st_size > cells.MAX_BYTES:
            raise cells.too_large(path)
        if kind == "parquet":
            table = read_parquet(path, store_file)
        elif kind == "jsonl":
            table = read_json_lines(path, lines())
        elif kind == "json":
            with _open_text(path, encoding) as file:
                table = read_json(path, file.read)
        elif kind == "xlsx":
            table = _unguard(read_workbook(path, required))
        else:
            table = _unguard(cells.read_csv(path, lines, required, separator))
    except FileNotFoundError:
        raise BicalError(f"There is no file {path}.") from None
    except UnicodeError:
        raise _wrong_encoding(path, encoding) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, cut off or of another type"
        raise BicalError(f"{path} cannot be read: {reason}.", str(error)) from None
    return require_columns(path, _name_blank_columns(table), required)


def row_name(table: pd.DataFrame | pd.Series, number: int, with_id: bool = False) -> str:
    """Name the row of `table` that has this index, as the user sees it in their file.

    That is "row 3" for a spreadsheet's third row, counting its header and any title or blank rows.
    It is "line 3" in JSON Lines, and "record 3" in JSON and Parquet. `with_id` adds the row's id if
    the table has that column, which must then stay out of a BicalError's message.
    """
    name = f"{table.index.name or 'row'} {number}"
    if with_id and isinstance(table, pd.DataFrame):
        for column in table.columns:
            if column_key(column) == "id" and (found := table.loc[[number], column].iloc[0]):
                return f"{name} (id {repr(found[:80])[1:-1]})"
    return name


def match_columns(table: pd.DataFrame, names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` that the table has to its own spelling, ignoring case and spacing."""
    spellings: dict[str, list[str]] = {}
    for column in table.columns:
        spellings.setdefault(column_key(str(column)), []).append(column)
    matches = {name: spellings[column_key(name)] for name in names if column_key(name) in spellings}
    for name, columns in matches.items():
        if len(columns) > 1:
            raise BicalError(
                f"The columns {columns[0]!r} and {columns[1]!r} could both be {name!r}. "
                "Rename or remove one."
            )
    return {name: columns[0] for name, columns in matches.items()}


def refuse_rows(path: Path, wrong: pd.Series, fault: str, cure: str, details: str = "") -> None:
    """Raise an error that names the first row where `wrong` is true, if there is one."""
    if wrong.any():
        more = f" and {wrong.sum() - 1:,} more" if wrong.sum() > 1 else ""
        row = row_name(wrong, wrong.idxmax())
        raise BicalError(f"{path} has {fault} in {row}{more}. {cure}", details)


def read_labels(frame: pd.DataFrame, findings: Sequence[str] = FINDINGS) -> pd.DataFrame:
    """Read those of the `findings` that `frame` has, in that order, as 1, 0, -1 or NaN."""
    labels = {}
    for finding, column in match_columns(frame, findings).items():
        texts, values = frame[column].astype("str").fillna(""), {}
        for text in texts.unique():
            try:
                values[text] = read_label(text)
            except ValueError:
                row = (texts == text).idxmax()
                raise BicalError(
                    f"The column {column!r} holds something other than a label in "
                    f"{row_name(frame, row)}. Use 1 (positive), 0 (negative), -1 (uncertain) or "
                    "blank.",
                    f"The value in {row_name(frame, row, with_id=True)} is {text[:80]!r}.",
                ) from None
        labels[finding] = texts.map(values).astype(float)
    return pd.DataFrame(labels, index=frame.index)


def is_label(cell: str) -> bool:
    """Whether a cell says 1, 0 or -1, in any of the ways that `read_labels` takes."""
    try:
        return read_label(cell) in (1, 0, -1)
    except ValueError:
        return False


def read_label(cell: str) -> float:
    """Return 1, 0, -1, or NaN for a blank. Raise ValueError for anything else."""
    text = cell.strip().casefold().replace("−", "-").replace(",", ".")
    if text in ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"):
        return float("nan")
    value = float(_LABEL_WORDS.get(text, text))
    if value not in (1, 0, -1):
        raise ValueError(text)
    return value


def write_table(frame: pd.DataFrame, path: str | Path, links: Collection[str] = ()) -> None:
    """Write `frame` in the format that `path` names. No cell runs as a formula.

    In a workbook, the cells of the columns `links` open the files that they name.
    """
    path = Path(path)
    kind = _known_format(path)
    with writing(path), atomic(path) as target:
        if kind == "parquet":
            frame.to_parquet(target, index=False)
        elif kind == "xlsx":
            # Its cells are typed as text, so only what looks guarded needs a guard.
            write_workbook(frame.apply(_guard, risky=f"'{_FORMULA}"), target, links)
        else:
            data, gzipped = _as_bytes(frame, kind), path.suffix.lower() == ".gz"
            target.write_bytes(gzip.compress(data, 6, mtime=0) if gzipped else data)


def _as_bytes(frame: pd.DataFrame, kind: str) -> bytes:
    if kind in ("json", "jsonl"):
        options = {"lines": kind == "jsonl", "force_ascii": False, "double_precision": 15}
        return frame.to_json(orient="records", **options).encode()
    header, mark = (
        _guard(pd.Series(frame.columns, dtype="str")).tolist(),
        "\t" if kind == "tsv" else ",",
    )
    text = frame.apply(_guard).to_csv(sep=mark, header=header, index=False, lineterminator="\r\n")
    # Without the byte-order mark, Excel garbles accents.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _guard(column: pd.Series, risky: str = _FORMULA) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("str")
    return text.mask(text.str.match(risky) & ~text.str.fullmatch(_NUMBER), "'" + text)


def _unguard(table: pd.DataFrame) -> pd.DataFrame:
    def restore(text: pd.Series) -> pd.Series:
        if not text.str.startswith("'").any():
            return text
        return text.str.replace(f"^'({_FORMULA})", r"\1", regex=True)

    names = restore(pd.Series(table.columns, dtype="str")).tolist()
    return table.apply(restore).set_axis(names, axis=1)


def _known_format(path: Path) -> str:
    if kind := table_format(path):
        return kind
    raise BicalError(
        f"{path} is not named as a table. Use a .csv, .tsv, .xlsx, .parquet, .json or .jsonl file."
    )


def _wrong_encoding(path: Path, encoding: str, fault: str = "is not") -> BicalError:
    return BicalError(
        f"{path} {fault} {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
        "encoding (--set data.encoding=NAME, or --encoding NAME where a command has it): "
        "cp1252 for Excel's CSV on Windows, utf-16 for its Unicode Text."
    )


def _open_text(path: Path, encoding: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        return opener(path, "rt", encoding=encoding, newline="")
    except LookupError:
        raise BicalError(f"{encoding!r} is not a text encoding. Try utf-8 or cp1252.") from None


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with _open_text(path, encoding) as file:
        total = 0
        while line := file.readline(cells.MAX_LINE_CHARACTERS):
            if not total:
                line = line.removeprefix("\ufeff")
            total += len(line)
            if total > cells.MAX_BYTES or len(line) == cells.MAX_LINE_CHARACTERS:
                raise cells.too_large(path)
            if "\0" in line:
                raise _wrong_encoding(path, encoding, "holds NUL bytes, so it is damaged or not")
            yield line


def _name_blank_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Name the columns that have no heading, and drop those of them that are empty."""
    names = [name if name.strip() else f"Unnamed: {i}" for i, name in enumerate(table.columns)]
    kept = [bool(name.strip() or (column != "").any()) for name, column in table.items()]
    return table.set_axis(names, axis=1).loc[:, kept]


def require_columns(path: Path, table: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    """Give the `required` columns the spelling that is asked for, or raise MissingColumnError."""
    spellings = match_columns(table, required)
    if missing := [name for name in required if name not in spellings]:
        error = MissingColumnError(
            f"{path} has no column {' or '.join(map(repr, missing))}. Check the names in its "
            "header, and that its cells are separated by commas, tabs, semicolons or bars.",
            "Its columns are: " + ", ".join(repr(name[:40]) for name in table.columns[:40]),
        )
        error.columns = missing
        raise error
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise BicalError(f"{path} has two columns of one name. Rename one.", repr(repeated[0]))
    return table.rename(columns={column: name for name, column in spellings.items()})
