"""A seed's pool and scored studies. With `scoring.repeated_splits`, each seed has its own."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bical.compute.files import write_parquet
from bical.compute.seeds import derive_seed
from bical.config.settings import Settings
from bical.data.splits import split_by_patient
from bical.data.studies import Studies
from bical.store import RunFolder
from bical.store.tables import read_studies

_SAMPLE = 1000


def draw_splits(run: RunFolder, studies: pd.DataFrame, settings: Settings) -> None:
    """Give each new seed as many scored studies as the data's own split has, by whole patients."""
    scored = settings.scoring.split
    sizes: dict[str, int] = {scored: int((studies["split"] == scored).sum())}
    for seed in settings.seeds:
        if not run.split(seed).exists():
            drawn = split_by_patient(studies, studies["digest"], sizes, derive_seed(seed, "split"))
            write_parquet(studies[["id"]].assign(split=drawn), run.split(seed))


@dataclass(frozen=True, eq=False)
class Split:
    """The pool, or the scored studies."""

    rows: pd.DataFrame
    """Its rows of studies.parquet, by id."""

    @cached_property
    def studies(self) -> Studies:
        return Studies.from_table(self.rows)

    def with_ids(self, ids: ArrayLike) -> Studies:
        return self.studies[map(self._places.__getitem__, np.asarray(ids))]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.rows.index.tolist())}

    @cached_property
    def sample(self) -> Studies:
        """It goes by the images' digests, so that every round and trial gets the same."""
        return self.with_ids(self.rows["digest"].sort_values(kind="stable").index[:_SAMPLE])


def read_split(run: RunFolder, settings: Settings, seed: int, split: str) -> Split:
    """Return the studies that are in `split` for this seed. All rounds share one reading."""
    drawn = run.split(seed) if settings.scoring.repeated_splits else None
    files = [path.stat() for path in (run.studies, drawn) if path]
    return _read_split(run.studies, drawn, split, *((f.st_ino, f.st_ctime_ns) for f in files))


@lru_cache(maxsize=2)
def _read_split(studies: Path, drawn: Path | None, split: str, *_versions: object) -> Split:
    if not drawn:
        return Split(read_studies(studies, split))
    ids = pd.read_parquet(drawn, filters=[("split", "==", split)])["id"]
    return Split(read_studies(studies).loc[ids])
