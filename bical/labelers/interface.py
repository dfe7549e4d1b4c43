"""What a labeler must offer."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Labeler(Protocol):
    """Reads findings from report text. A plug-in is built as `Class(settings, device)`."""

    @property
    def name(self) -> str:
        """A name that is safe in a file name. Scores are stored under it."""

    @property
    def version(self) -> str:
        """Short, safe in a file name, and changed whenever any text might get other labels."""

    @property
    def findings(self) -> tuple[str, ...]:
        """The names of the columns that `label` returns."""

    def __hash__(self) -> int: ...

    def label(self, texts: Sequence[str]) -> np.ndarray:
        """Return (len(texts), len(findings)) floats: 1, 0, -1 (uncertain) or NaN (no mention)."""
