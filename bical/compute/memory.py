"""Sparing time that would go to freeing memory."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# The names and numbers of glibc's options are those of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_BLOCK_REUSED = 32 * 2**20  # The most that glibc allows.
_MOST_KEPT = 512 * 2**20


@cache
def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse, in the whole process.

    By default it returns that memory to the system after each training step, and the next step
    pays a page fault for every page that it gets back.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)


@contextmanager
def starting_up() -> Iterator[None]:
    """Collect no garbage within the block, and never look again at the objects that exist after it.

    Otherwise each full collection would go through all the objects of torch and Prefect.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
