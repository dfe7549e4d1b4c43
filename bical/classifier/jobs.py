"""What `predict`, `explain` and `map` compute from a model and a table of reports."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bical.classifier.explain import ExplainedReport, choose_labels, explain
from bical.classifier.map import ReportMap, name_answers, project, without_fine_tuning
from bical.classifier.model import Classifier
from bical.classifier.predict import answer_reports, predict
from bical.classifier.saving import open_classifier, starting_encoder
from bical.compute.progress import track
from bical.compute.runtime import Runtime
from bical.compute.seeds import derive_rng
from bical.data.io.report_tables import check_out, read_reports, row_ids, write_with_columns
from bical.errors import BicalError

log = logging.getLogger(__name__)

_FEWEST_POINTS = 5


@dataclass(frozen=True)
class Job:
    """The arguments that the three commands share."""

    model: str
    table: Path
    out: Path
    text_column: str
    encoding: str
    classes: tuple[str, ...]
    runtime: Runtime

    def open(self, suffixes: tuple[str, ...], *columns: str) -> tuple[pd.DataFrame, Classifier]:
        """Read the table and load the model. `out` must be a table, or have one of `suffixes`."""
        check_out(self.out, self.table, suffixes)
        table = read_reports(self.table, self.text_column, self.encoding, *columns)
        return table, open_classifier(self.model, self.runtime, self.classes)


def predict_table(job: Job, threshold: float | None, probabilities: bool) -> pd.DataFrame:
    """Write the table with the classifier's answers after its columns, and return the answers."""
    table, classifier = job.open(())
    added = predict(classifier, table[job.text_column].tolist(), threshold, probabilities)
    write_with_columns(table, added, job.out)
    return added


def explain_table(
    job: Job, labels: list[str], rows: list[int], limit: int
) -> list[ExplainedReport]:
    """Explain the reports in `rows`, or else the first `limit` reports."""
    table, classifier = job.open((".html",))
    texts, places = table[job.text_column], choose_labels(classifier, labels)
    if stray := [row for row in rows if row not in texts.index]:
        raise BicalError(
            f"--rows {stray[0]}: {job.table} has no report in that row. Its reports are in rows "
            f"{texts.index.min()} to {texts.index.max()}, numbered as in your spreadsheet."
        )
    written = texts.index[texts.str.strip() != ""].tolist()
    if not rows and len(written) > limit:
        log.info("Explaining the first %d reports. --rows or --limit chooses others.", limit)
    if not (rows := rows or written[:limit]):
        raise BicalError(f"{job.table} has no reports in its column {job.text_column!r}.")
    ids = row_ids(table)
    return [
        ExplainedReport(row, ids[row], texts[row], explain(classifier, texts[row], places))
        for row in track(dict.fromkeys(rows), "Explaining")
    ]


def map_table(
    job: Job, colour: str | None, clusters: int | None, limit: int, before: str | None
) -> ReportMap:
    """Place at most `limit` distinct reports in a plane, before and after fine-tuning."""
    table, classifier = job.open((".html", ".png", ".svg", ".pdf"), *filter(None, [colour]))
    table = table[table[job.text_column].str.strip() != ""].drop_duplicates(job.text_column)
    table = table.iloc[np.sort(derive_rng(0, "map").permutation(len(table))[:limit])]
    if len(table) < _FEWEST_POINTS:
        raise BicalError(f"A map needs {_FEWEST_POINTS} distinct reports, and has {len(table)}.")
    texts = table[job.text_column].tolist()
    if colour:
        colours = table[colour].str.strip().replace("", "blank").reset_index(drop=True)
    else:
        colours = name_answers(answer_reports(classifier, texts)[0].classes, classifier.labels)

    before = before or starting_encoder(job.model)
    encoders = {"Before fine-tuning": without_fine_tuning(before, classifier)} if before else {}
    encoders["After fine-tuning"] = classifier
    clusters = clusters or int(np.clip(colours.nunique(), 2, 10))
    points = {
        name: project(encoder.states(encoder.tokenize(texts)), clusters)
        for name, encoder in encoders.items()
    }
    return ReportMap(points, colours, row_ids(table))
