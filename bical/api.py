"""The functions that notebooks call. Their settings are a dict, or texts as for `--set`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bical.config.resolve import Overrides, read_request, resolve_settings
from bical.errors import BicalError, report_storage_errors
from bical.evaluation.scores import score_reports
from bical.labelers import Labeler, labels_to_show, load_labeler, warn_if_unfamiliar
from bical.metrics.added import read_metrics
from bical.store.damage import report_corrupt_files


def run(
    data: str | Path,
    preset: str | None = None,
    settings: Overrides = (),
    out: str | Path | None = None,
) -> Path:
    """Run, resume or extend an experiment as `bical run` does, but without Prefect.

    With no `preset`, a new run takes `composed`, and one that exists keeps its settings. In a dict
    of `settings`, a strategy, the generator or the labeler can be a class. Returns the run folder,
    which holds report.html and which `open_run` reads.
    """
    # These load torch and matplotlib, which `label` and `score` do without.
    from bical.experiment.loop import run_trial
    from bical.experiment.runs import start_run, trials_of
    from bical.report.publish import publish_report

    request = read_request(preset, None, settings)
    request.settings().runtime.check()
    with report_storage_errors():
        folder, resolved = start_run(Path(data), request, Path(out) if out else None)
    with report_corrupt_files(folder.path):
        for trial in trials_of(folder, resolved):
            run_trial(folder, trial, resolved)
        publish_report(folder, resolved)
    return folder.path


def label(texts: Iterable[str], labeler: str = "rules", settings: Overrides = ()) -> pd.DataFrame:
    """A row a text and a column a finding: 1, 0, -1 (uncertain) or NaN (not mentioned)."""
    reader, reports = _labeler(labeler, settings), _texts(texts)
    warn_if_unfamiliar(reader, reports)
    return labels_to_show(reader, reports)


def score(
    references: Iterable[str | Sequence[str]],
    generated: Iterable[str],
    protocol: str = "words",
    labeler: str = "rules",
    settings: Overrides = (),
    *,
    metrics: str | Iterable[str] = (),
) -> dict[str, float]:
    """Every metric of the generated reports against their references, by name.

    A study with several references has a list of them. `metrics` adds any of cider, bertscore,
    radgraph, radcliq, ratescore and green.
    """
    added = read_metrics(metrics)
    resolve_settings(scoring={"protocols": [protocol]})
    truths, outputs = _references(references), _texts(generated)
    if not truths or len(truths) != len(outputs):
        raise BicalError(
            f"There are {len(truths)} references for {len(outputs)} generated reports."
        )
    reader = _labeler(labeler, settings)
    warn_if_unfamiliar(reader, [own[0] for own in truths])
    return score_reports(truths, outputs, reader, protocol, metrics=added)


def _labeler(name: str, settings: Overrides) -> Labeler:
    return load_labeler(resolve_settings(overrides=settings, labeler={"name": name}).labeler)


def _references(references: Iterable[str | Sequence[str]]) -> list[list[str]]:
    if isinstance(references, str):
        raise BicalError("Give a list of references, with a text or a list of texts a study.")
    listed = (own if isinstance(own, list | tuple | np.ndarray) else [own] for own in references)
    return [_texts(own) or [""] for own in listed]


def _texts(texts: Iterable[Any]) -> list[str]:
    found = list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in found):
        raise BicalError('Give a list of texts, with "" for a report that is missing.')
    return found
