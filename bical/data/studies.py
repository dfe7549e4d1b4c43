"""`Studies` is what models are given: each study's images with their views, and its indication."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bical.compute.cache import file_digests
from bical.data.io.images import picture_key
from bical.data.views import standard_view


class StudyImage(NamedTuple):
    path: str
    view: str
    """Such as PA, AP, FRONTAL or LATERAL. It is "" where it is unknown."""
    digest: str
    """Identifies the file's content, wherever the file is."""

    @property
    def cache_key(self) -> str:
        """The key for whatever is computed from the image's pixels."""
        return picture_key(self.path, self.digest)


class Study(NamedTuple):
    images: tuple[StudyImage, ...]
    """The first is the main image: the frontal view, where the study has one."""
    indication: str = ""
    age: float | None = None
    """The patient's age in years."""
    machine: str = ""
    """The make and model of the X-ray machine."""
    id: str = ""
    """What the data calls the study. The user's own features are found by it."""
    patient: str = ""
    """A model's held-out scores leave out all of a patient's studies together."""

    @property
    def view(self) -> str:
        """The main image's view, under its standard name."""
        return standard_view(self.images[0].view)


@dataclass(frozen=True)
class Studies:
    """A sequence of studies. A model that reads one image a study uses `paths` and `digests`."""

    members: tuple[Study, ...]

    @classmethod
    def of(cls, paths: Iterable[str | Path]) -> "Studies":
        """Make a study of each image file, with an unknown view and no indication."""
        names = list(map(str, paths))
        files = zip(names, file_digests(names), strict=True)
        return cls(tuple(Study((StudyImage(name, "", digest),)) for name, digest in files))

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Studies":
        """Make a study of each row.

        `image`, `view` and `digest` describe the main image, and `other_images` is a list of dicts
        with those three keys. That column, `indication`, `age`, `machine` and `patient_id` may be
        missing.
        """
        main = zip(*(table[name].tolist() for name in ("image", "view", "digest")), strict=True)
        others = table.get("other_images", [()] * len(table))
        details = table.reindex(columns=["indication", "age", "machine", "patient_id"])
        details = details.astype(object)
        rows = details.where(details.notna(), None).to_numpy().tolist()
        ids, members = map(str, table.get("id", table.index).tolist()), []
        for name, first, rest, row in zip(ids, main, others, rows, strict=True):
            indication, age, machine, patient = row
            further = [StudyImage(image["image"], image["view"], image["digest"]) for image in rest]
            images = (StudyImage(*first), *further)
            members.append(Study(images, indication or "", age, machine or "", name, patient or ""))
        return cls(tuple(members))

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The file of each study's main image."""
        return tuple(study.images[0].path for study in self)

    @cached_property
    def digests(self) -> tuple[str, ...]:
        """The digest of each study's main image."""
        return tuple(study.images[0].digest for study in self)

    @cached_property
    def cache_keys(self) -> tuple[str, ...]:
        """The `cache_key` of each study's main image."""
        return tuple(study.images[0].cache_key for study in self)

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Study]:
        return iter(self.members)

    def __getitem__(self, rows: slice | Iterable[int]) -> "Studies":
        if isinstance(rows, slice):
            return Studies(self.members[rows])
        return Studies(tuple(self.members[row] for row in rows))
