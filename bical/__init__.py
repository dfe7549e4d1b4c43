"""Active learning for chest X-ray report generation. `docs/api.md` lists what is public."""

import os
import pkgutil
from typing import Any

# NumPy's idle threads would otherwise spin after each product, and take a core from other work.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

__version__ = "0.3.0"

# Imported when first used, so that `import bical` loads no library.
_PUBLIC = {
    "data": "bical.data",
    "draft": "bical.drafts.drafting:draft_reports",
    "evaluate": "bical.drafts.evaluating:evaluate",
    "label": "bical.api:label",
    "open_run": "bical.report.notebook:open_run",
    "run": "bical.api:run",
    "score": "bical.api:score",
    "select_bical": "bical.strategies.bical:select_bical",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bical' has no attribute '{name}'")
    return pkgutil.resolve_name(_PUBLIC[name])


def __dir__() -> list[str]:
    return sorted(_PUBLIC)
