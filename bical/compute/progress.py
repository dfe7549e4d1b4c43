"""Progress with time left: a bar on a terminal, and otherwise a line a minute in the log."""

import logging
import os
from collections.abc import Iterable, Iterator
from operator import length_hint
from time import monotonic
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOG_EVERY_SECONDS = 60


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show progress while iterating. Processes that share a terminal set `BICAL_NO_BARS`.

    The description can reach Prefect's log, so it must hold no patient data.
    """
    from tqdm.auto import tqdm

    off = True if os.environ.get("BICAL_NO_BARS") else None
    bar = tqdm(items, desc=description, total=total, leave=False, disable=off, delay=1)
    return _log_progress(items, description, total or length_hint(items)) if bar.disable else bar


def _log_progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    from tqdm import tqdm

    started = logged = monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := monotonic()) - logged >= _LOG_EVERY_SECONDS and done < total:
            left = tqdm.format_interval((now - started) / done * (total - done))
            log.info("%s: %d%% done, about %s left", description, 100 * done // total, left)
            logged = now
