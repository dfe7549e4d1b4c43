"""The demo's data: synthetic phantoms, drawn once and kept in the cache."""

from pathlib import Path

from bical import __version__
from bical.cache import cache_folder
from bical.data.phantoms import write_phantoms
from bical.files import locked

STUDIES = 400


def demo_data() -> Path:
    """The manifest."""
    with locked(cache_folder() / "phantoms.lock", "the phantoms"):
        return write_phantoms(cache_folder() / f"phantoms-{__version__}-{STUDIES}", STUDIES)
