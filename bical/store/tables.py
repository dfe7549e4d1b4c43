"""The tables of studies, of results and of vectors that runs and campaigns store."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bical.compute.files import atomic, write_parquet
from bical.store.folders import RunFolder

# Decoding lists takes several times their size, so it is done a group of rows at a time.
_ROWS_TOGETHER = 4096
_PLACE = ["strategy", "seed", "round"]


def read_studies(path: Path, split: str | None = None) -> pd.DataFrame:
    """A run's or a campaign's studies by id, sorted, with the columns that `Studies` needs."""
    table = pd.read_parquet(path, filters=[("split", "==", split)] if split else None)
    if "other_images" not in table:  # Format version 1 had one image a study, and no indication.
        table = table.assign(indication="", other_images=[[] for _ in range(len(table))])
    return table.set_index("id")


def write_if_changed(table: pd.DataFrame, target: Path) -> None:
    if not holds(target, table):
        write_parquet(table, target)


def holds(path: Path, table: pd.DataFrame) -> bool:
    """Whether the file is just what `write_parquet` would write for this table."""
    return path.exists() and path.read_bytes() == table.to_parquet(index=False)


def rebuild_tables(run: RunFolder) -> None:
    """Write metrics.parquet and selections.parquet from every finished round."""
    with run.lock("tables"):
        rounds = [((t.strategy, t.seed, f.number), f) for t, f in run.finished_rounds()]
        metrics = [(place, path) for place, folder in rounds for path in folder.all_scores()]
        selections = [(place, folder.selection) for place, folder in rounds]
        for parts, target in ((metrics, run.metrics), (selections, run.selections)):
            if parts:
                places, paths = zip(*parts, strict=True)
                table = pd.concat(map(read_small, paths), keys=places, names=_PLACE)
                write_parquet(table.reset_index(_PLACE), target)


def read_small(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Read one of a round's tables. `pd.read_parquet` would spend most of its time setting up."""
    with pq.ParquetFile(path) as file:
        return file.read(columns, use_threads=False).to_pandas(use_threads=False)


def read_attributes(path: Path) -> dict[str, Any]:
    """Return the `attrs` of a table that pandas wrote, without reading the table."""
    return dict(json.loads((pq.read_schema(path).metadata or {}).get(b"PANDAS_ATTRS", "{}")))


def read_reports(run: RunFolder, ids: pd.Series) -> pd.DataFrame:
    """Return the id and report of these studies, and of no others."""
    with pq.ParquetFile(run.reports) as file:
        table = file.read(["id", "report"], use_threads=False)
    wanted = pc.is_in(table["id"], pa.array(ids, table["id"].type))
    return table.filter(wanted).to_pandas(use_threads=False)


def write_arrays(target: Path, **columns: np.ndarray) -> None:
    """Write columns of shape (N,) or (N, D), the latter as lists."""
    arrays = {
        name: pa.array(values)
        if values.ndim == 1
        else pa.LargeListArray.from_arrays(
            np.arange(len(values) + 1) * values.shape[1], values.reshape(-1)
        )
        for name, values in columns.items()
    }
    with atomic(target) as path:
        pq.write_table(pa.table(arrays), path, _ROWS_TOGETHER, use_dictionary=False)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """What `write_arrays` wrote."""
    columns: dict[str, np.ndarray] = {}
    with pq.ParquetFile(path) as file:
        start, count = 0, file.metadata.num_rows
        for number in range(file.num_row_groups):
            group = file.read_row_group(number)
            for name in group.column_names:
                values = _as_array(group[name].combine_chunks())
                if name not in columns:
                    columns[name] = np.empty((count, *values.shape[1:]), values.dtype)
                columns[name][start : start + len(group)] = values
            start += len(group)
    return columns


def _as_array(column: pa.Array) -> np.ndarray:
    if pa.types.is_large_list(column.type):
        return np.asarray(column.flatten()).reshape(len(column), -1)
    return np.asarray(column)
