"""The Prefect flows, and the command line that starts them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tasks  # noqa: F401 (turns telemetry off before Prefect is imported)


def run_experiment(
    data: str | Path,
    preset: str | None = None,
    settings: Sequence[str] | Mapping[str, Any] = (),
    *,
    config: str | Path | None = None,
    out: str | Path | None = None,
) -> Path:
    """`bical run`, for a notebook. `settings` are as for `bical.run`. Returns the run folder."""
    from bical.config.resolve import read_request
    from flows.launch import launch

    request = read_request(preset, Path(config) if config else None, settings)
    report = launch(Path(data), request, Path(out) if out else None)
    assert report
    return report.path.parent
