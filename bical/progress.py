"""Progress bars with time left, on standard error, drawn only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    from tqdm.auto import tqdm

    return tqdm(items, desc=description, total=total, leave=False, disable=None, delay=1)
