"""Set BICAL_SCREENSHOTS to a folder to keep pictures of the pages that the tests visit."""

import os
from pathlib import Path


def screenshot(page, name):
    if folder := os.environ.get("BICAL_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")
