"""Scoring the rounds of a run, and keeping the scores in their folders."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from bical.compute.cache import digest
from bical.compute.files import write_parquet
from bical.compute.progress import track
from bical.config.settings import Settings
from bical.errors import BicalError
from bical.evaluation.scores import (
    Tally,
    added_scores,
    check_no_text_metrics,
    normal_template,
    read_probabilities,
    tally_reports,
)
from bical.evaluation.template import TemplateComparison, compare_with_template
from bical.labelers import Labeler
from bical.labelers.given import GivenLabeler, has_labels_only, without_labels
from bical.metrics.added import ADDED_METRICS, CIDER, metrics_behind, read_metrics
from bical.metrics.auc import MEAN_AUC
from bical.metrics.clinical import CONVENTIONS
from bical.metrics.protocols import PROTOCOLS, convention_of
from bical.metrics.radeval import RadEval
from bical.store import RoundFolder, RunFolder
from bical.store.tables import read_attributes, read_reports, read_small, rebuild_tables

# Raise it when a metric is added or its definition changes, so that rounds are scored again.
_METRICS_VERSION = 2
_ADDED_FORMAT = 1
_SIDES = ("reference", "generated")


def added_metrics(settings: Settings) -> tuple[str, ...]:
    """The metrics that a run adds: those in its settings, and the one that its endpoint needs."""
    return read_metrics([*settings.scoring.metrics, *metrics_behind([settings.report.endpoint])])


def read_tally(folder: RoundFolder, labeler: Labeler, protocol: str) -> Tally:
    """A scored round's tally, with its studies sorted by id."""
    text, findings, outputs = (
        read_small(path).sort_values("id", ignore_index=True)
        for path in (folder.text_tally(protocol), folder.findings(labeler.name), folder.generations)
    )
    wanted, written = (
        findings.loc[findings["side"] == side, list(labeler.findings)].reset_index(drop=True)
        for side in _SIDES
    )
    # Earlier releases scored every study, and wrote no such column.
    readable = text.reindex(columns=["readable"], fill_value=True)["readable"].to_numpy()
    given = isinstance(labeler, GivenLabeler)
    return Tally(protocol, text, wanted, written, read_probabilities(outputs), readable, given)


def is_scored(
    folder: RoundFolder, labeler: Labeler, protocols: Sequence[str], metrics: Sequence[str] = ()
) -> bool:
    """Whether this version of the labeler has scored these generations under every protocol.

    The scores must include `metrics`, and any that were added earlier.
    """
    if not folder.generations.exists():
        return False
    generations = _generations_digest(folder)
    added = _added_earlier(folder, generations)
    if not set(metrics) <= set(added):
        return False
    stamp = _stamp(labeler, generations, added)
    return _has_stamp(folder.findings(labeler.name), stamp) and all(
        folder.text_tally(protocol).exists()
        and _has_stamp(folder.scores(labeler.name, protocol), stamp)
        for protocol in protocols
    )


def score_round(
    run: RunFolder,
    folder: RoundFolder,
    labeler: Labeler,
    protocols: Sequence[str],
    metrics: Sequence[str] = (),
    radeval: RadEval | None = None,
) -> dict[str, float]:
    """Write a round's findings and scores. The caller holds the round's lock.

    `metrics` are added to any that the round has. Several rounds can share one `radeval`.
    Returns the first protocol's metrics, without those of single findings.
    """
    generations = _generations_digest(folder)
    metrics = read_metrics([*metrics, *_added_earlier(folder, generations)])
    stamp = _stamp(labeler, generations, metrics)
    pairs, outputs = read_pairs(run, folder), read_small(folder.generations)
    if has_labels_only(labeler):
        check_no_text_metrics(MEAN_AUC, metrics)
    texts = pairs.assign(reference=without_labels(labeler, pairs["reference"]))
    template = normal_template(read_small(folder.labelled)["report"].tolist(), labeler)
    # Scores by another version of this labeler are replaced under every protocol that has them.
    outdated = [
        protocol
        for protocol in PROTOCOLS
        if (path := folder.scores(labeler.name, protocol)).exists() and not _has_stamp(path, stamp)
    ]
    scores, distinct = {}, {"distinct_outputs": float(outputs["generated"].nunique())}
    for protocol in dict.fromkeys([*protocols, *outdated]):
        with nullcontext(radeval) if radeval else RadEval() as scorer:
            added = [_added(folder, texts, generations, m, protocol, scorer) for m in metrics]
        tally = tally_reports(pairs["reference"].tolist(), outputs, template, labeler, protocol)
        tally = tally.with_added(added)
        by_study = outputs[["id"]].join(tally.text).assign(readable=tally.readable)
        write_parquet(by_study, folder.text_tally(protocol))
        scores[protocol] = {name: tally.scores(name) | distinct for name in CONVENTIONS}
        rows = score_rows(run, folder, labeler.name, labeler.version, protocol, scores[protocol])
        _write_stamped(rows, stamp, folder.scores(labeler.name, protocol))
    sides = [
        outputs[["id"]].assign(side=side).join(table)
        for side, table in zip(_SIDES, (tally.references, tally.generated), strict=True)
    ]
    _write_stamped(pd.concat(sides, ignore_index=True), stamp, folder.findings(labeler.name))
    headline = scores[protocols[0]][convention_of(protocols[0])]
    return {name: value for name, value in headline.items() if not name.startswith("finding_")}


def rescore(
    run: RunFolder, labeler: Labeler, protocols: Sequence[str], metrics: Sequence[str] = ()
) -> int:
    """Score every finished round that lacks these scores, with no training. Returns how many."""
    folders = dict.fromkeys(folder for _, folder in run.finished_rounds())
    waiting = [folder for folder in folders if not is_scored(folder, labeler, protocols, metrics)]
    with RadEval() as radeval:
        for folder in track(waiting, "Scoring rounds"):
            with run.lock_round(folder):
                if not is_scored(folder, labeler, protocols, metrics):
                    score_round(run, folder, labeler, protocols, metrics, radeval)
    rebuild_tables(run)
    return len(waiting)


def read_pairs(run: RunFolder, folder: RoundFolder) -> pd.DataFrame:
    """id, reference and generated. No report of another study is returned."""
    pairs = read_small(folder.generations, columns=["id", "generated"])
    reports = read_reports(run, pairs["id"])
    pairs.insert(1, "reference", pairs["id"].map(reports.set_index("id")["report"]))
    if missing := int(pairs["reference"].isna().sum()):
        raise BicalError(f"{run.reports} has no report for {missing} of the scored studies.")
    return pairs


def round_against_template(
    run: RunFolder, folder: RoundFolder, labeler: Labeler
) -> TemplateComparison:
    """Compare a round's model with the template, on the studies that the round is scored on."""
    if not folder.generations.exists():
        return TemplateComparison()
    outputs, references = read_small(folder.generations), read_pairs(run, folder)["reference"]
    patients = read_patients(run, outputs["id"])
    return compare_with_template(references.tolist(), outputs, patients, labeler)


def read_patients(run: RunFolder, ids: Iterable[str]) -> list[str]:
    """Return each study's patient. A study with no patient id counts as a patient of its own."""
    studies = pd.read_parquet(run.studies, columns=["id", "patient_id"]).set_index("id")
    patients = studies.loc[list(ids), "patient_id"]
    return list(patients.where(patients != "", patients.index))


def radeval_version(folder: RoundFolder, metric: str) -> str | None:
    """Return the version of RadEval that computed one of a round's added metrics, if any did."""
    return _attributes(folder.added_scores(metric)).get("radeval")


def score_rows(
    run: RunFolder,
    folder: RoundFolder,
    labeler: str,
    version: str,
    protocol: str,
    by_convention: Mapping[str, Mapping[str, float]],
) -> pd.DataFrame:
    """A round's rows of metrics.parquet."""
    rows = pd.DataFrame(
        [(name, *score) for name, scores in by_convention.items() for score in scores.items()],
        columns=["convention", "metric", "value"],
    )
    shared = {
        "n_labelled": len(read_small(folder.labelled, columns=["id"])),
        "split": run.record()["settings"]["scoring"]["split"],
        "labeler": labeler,
        "labeler_version": version,
        "protocol": protocol,
    }
    return rows.assign(**shared)[[*shared, *rows.columns]]


def _added(
    folder: RoundFolder,
    pairs: pd.DataFrame,
    generations: str,
    metric: str,
    protocol: str,
    radeval: RadEval,
) -> pd.DataFrame:
    """An added metric's values for each study, which are computed only if the round lacks them."""
    path = _added_file(folder, metric, protocol)
    if not _is_current(path, generations):
        references, generated = pairs["reference"].tolist(), pairs["generated"].tolist()
        scores = added_scores(metric, references, generated, protocol, radeval)
        version = None if metric == CIDER else radeval.version
        table = pairs[["id"]].join(scores)
        table.attrs = {"format": _ADDED_FORMAT, "generations": generations, "radeval": version}
        write_parquet(table, path)
    return read_small(path).drop(columns="id")


def _added_earlier(folder: RoundFolder, generations: str) -> list[str]:
    return [
        metric
        for metric in ADDED_METRICS
        if any(_is_current(_added_file(folder, metric, name), generations) for name in PROTOCOLS)
    ]


def _is_current(path: Path, generations: str) -> bool:
    """Whether this file of an added metric was computed from these generations."""
    about = _attributes(path)
    return (about.get("format"), about.get("generations")) == (_ADDED_FORMAT, generations)


def _added_file(folder: RoundFolder, metric: str, protocol: str) -> Path:
    return folder.added_scores(f"{metric}-{protocol}" if metric == CIDER else metric)


def _generations_digest(folder: RoundFolder) -> str:
    return hashlib.sha256(folder.generations.read_bytes()).hexdigest()


def _stamp(labeler: Labeler, generations: str, added: Sequence[str]) -> str:
    return digest(_METRICS_VERSION, labeler.version, generations, *added)


def _write_stamped(table: pd.DataFrame, stamp: str, target: Path) -> None:
    table.attrs = {"stamp": stamp}
    write_parquet(table, target)


def _has_stamp(path: Path, stamp: str) -> bool:
    return _attributes(path).get("stamp") == stamp


def _attributes(path: Path) -> dict[str, Any]:
    return read_attributes(path) if path.exists() else {}
