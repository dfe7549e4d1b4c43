"""Images as the models are given them: by path, and known by content."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bical.cache import file_digests


@dataclass(frozen=True)
class ImageFiles:
    paths: tuple[str, ...]
    digests: tuple[str, ...]

    @classmethod
    def of(cls, paths: Iterable[str | Path]) -> "ImageFiles":
        names = tuple(map(str, paths))
        return cls(names, tuple(file_digests(names)))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: slice | Iterable[int]) -> "ImageFiles":
        chosen = list(range(len(self))[rows] if isinstance(rows, slice) else rows)
        return ImageFiles(
            tuple(self.paths[row] for row in chosen), tuple(self.digests[row] for row in chosen)
        )
