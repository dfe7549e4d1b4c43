"""Read a Parquet file as text, including one that has images inside it."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bical.data.io import cells

_BATCH_BYTES = 2**26
_BATCH_ROWS = 2**14
_BYTES_A_VALUE = 8  # Even an empty text takes this much memory.

StoreFile = Callable[[bytes], str]


def read_parquet(path: Path, store_file: StoreFile | None = None) -> pd.DataFrame:
    """Read every column as text.

    A cell that holds a file's bytes becomes what `store_file` returns for them, or else "".
    """
    with pq.ParquetFile(path) as file:
        row_bytes = _check_size(path, file.metadata)
        names = file.schema_arrow.names
        kept = [place for place, name in enumerate(names) if not name.startswith("__index_level_")]
        columns: list[list[pa.Array]] = [[] for _ in kept]
        for batch in file.iter_batches(_batch_rows(row_bytes)):
            for chunks, place in zip(columns, kept, strict=True):
                chunks.append(_as_text(batch.column(place), store_file))
        index = pd.RangeIndex(1, file.metadata.num_rows + 1, name="record")
    texts = (pd.Series(pa.chunked_array(c, pa.large_string()), index, "str") for c in columns)
    table = pd.DataFrame(dict(enumerate(texts)), index).fillna("")
    return table.set_axis([names[place] for place in kept], axis=1)


def _batch_rows(row_bytes: int) -> int:
    return min(_BATCH_ROWS, max(16, _BATCH_BYTES // max(row_bytes, 1)))


def _check_size(path: Path, shape: pq.FileMetaData) -> int:
    """Refuse a file that unpacks to too much, and return the mean size of a row.

    The sizes that a file declares count a repeated text once. So its texts are first read with the
    repeats left unexpanded, and measured.
    """
    groups = [shape.row_group(number) for number in range(shape.num_row_groups)]
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    values = sum(chunk.num_values for chunk in chunks)
    widths = [max(shape.schema.column(place).length, 0) for place in range(shape.num_columns)]
    size = sum(
        chunk.num_values * (_BYTES_A_VALUE + width)
        for chunk, width in zip(chunks, widths * len(groups), strict=True)
    )
    declared = sum(chunk.total_uncompressed_size for chunk in chunks)
    if (
        max(size, declared) > cells.MAX_BYTES
        or values > cells.MAX_CELLS
        or shape.num_columns > cells.MAX_COLUMNS
    ):
        raise cells.too_large(path)

    # Arrow cannot leave texts that share a prefix unexpanded, so they are read a few at a time.
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    prefixed = [chunk for chunk in texts if any("DELTA" in name for name in chunk.encodings)]
    repeated = {c.path_in_schema for c in texts} - {c.path_in_schema for c in prefixed}
    rows = _batch_rows(max((chunk.total_uncompressed_size for chunk in prefixed), default=0))
    with pq.ParquetFile(path, read_dictionary=sorted(repeated)) as file:
        for number in range(len(groups)):
            for batch in file.iter_batches(rows, row_groups=[number]):
                size += sum(map(_text_bytes, batch.columns))
                if size > cells.MAX_BYTES:
                    raise cells.too_large(path)
    return size // max(shape.num_rows, 1)


def _text_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _text_bytes(array.storage)
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _text_bytes(array.values)
    try:
        if pa.types.is_dictionary(array.type):
            lengths = pc.binary_length(array.dictionary).take(array.indices)
        else:
            lengths = pc.binary_length(array)
    except pa.ArrowNotImplementedError:  # It is not text.
        return 0
    return pc.sum(lengths).as_py() or 0


def _as_text(column: pa.Array, store_file: StoreFile | None) -> pa.Array:
    if pa.types.is_floating(column.type):
        # Whole numbers, since pandas stores a column of ids that has a gap as floats.
        texts = [None if pd.isna(v) else repr(v).removesuffix(".0") for v in column.to_pylist()]
        return pa.array(texts, pa.large_string())
    try:
        return column.cast(pa.large_string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        values = (_without_bytes(value, store_file) for value in column.to_pylist())
        return pa.array(map(cells.to_cell, values), pa.large_string())


def _without_bytes(value: object, store_file: StoreFile | None) -> object:
    match value:
        case bytes():
            return store_file(value) if store_file and value else ""
        # This is how Hugging Face's `datasets` writes an image.
        case {"bytes": bytes() as content} if store_file and content:
            return store_file(content)
        case {"bytes": _, "path": str() | None as name}:
            return name
        case dict():
            return {key: _without_bytes(part, store_file) for key, part in value.items()}
        case list():
            return [_without_bytes(part, store_file) for part in value]
    return value
