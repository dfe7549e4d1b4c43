"""Read the studies that a model is tested on: their true findings, weights and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bical.campaign.ledger import Ledger
from bical.campaign.test_sample import WEIGHT, sampling_weights
from bical.config.resolve import with_overrides
from bical.config.settings import Settings
from bical.data.findings import NO_FINDING
from bical.data.intake import load_studies
from bical.data.io.headers import read_headers
from bical.data.io.tables import match_columns
from bical.data.splits import patient_groups
from bical.data.studies import Studies
from bical.drafts.inputs import Request, requests_by_study
from bical.drafts.models import Model
from bical.errors import BicalError
from bical.evaluation.subgroups import groups_of
from bical.labelers import label_reports, load_labeler
from bical.labelers.loading import for_dataset
from bical.store import CampaignFolder


@dataclass(frozen=True)
class Options:
    """The options of `bical evaluate` that say how to read the studies."""

    by: str | Sequence[str] = ()
    match: Sequence[str] = ()
    weights: str | None = None
    settings: Sequence[str] = ()

    @property
    def groupings(self) -> list[str]:
        names = ",".join([self.by] if isinstance(self.by, str) else self.by).split(",")
        return list(dict.fromkeys(filter(None, map(str.strip, names))))


@dataclass(frozen=True)
class LabelledStudies:
    name: str
    rows: pd.DataFrame
    """The columns of `Intake.rows`, and `request`, `patient`, `weight` and each `by: NAME`."""
    truth: pd.DataFrame
    """Whether each study has each finding. No Finding marks the normal ones."""
    truth_source: str
    given_matches: Sequence[str]
    left_out: dict[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def reasons(self) -> str:
        return " ".join(f"{why[0].upper()}{why[1:]}: {n:,}." for why, n in self.left_out.items())

    def without(self, which: pd.Series, reason: str) -> "LabelledStudies":
        which = which[self.rows.index]
        left_out = self.left_out | ({reason: int(which.sum())} if which.any() else {})
        return replace(self, rows=self.rows[~which], truth=self.truth[~which], left_out=left_out)

    def noting(self, note: str) -> "LabelledStudies":
        return replace(self, notes=[*self.notes, note])


def read_labelled(data: str | Path, model: Model, options: Options) -> LabelledStudies:
    """Read a data set or a campaign's test sample. Reports are read by the model's own labeler."""
    path = Path(data).expanduser().absolute()
    ledger = Ledger.read(folder) if (folder := CampaignFolder(path)).record_file.exists() else None
    usual = Settings(labeler=ledger.settings.labeler if ledger else model.labeler)
    settings = with_overrides(usual, options.settings, "data", "labeler")
    if ledger:
        rows, cells = _test_sample(ledger, options)
        labeler, left_out, notes = load_labeler(settings.labeler), {}, []
    else:
        intake = load_studies(path, settings.data, needs_reports=True)
        intake.drop_unreadable()
        rows = intake.rows.assign(request=list(requests_by_study(intake)))
        cells = intake.dataset.cells.reindex(rows["id"]).set_axis(rows.index)
        labeler = load_labeler(for_dataset(settings.labeler, intake.dataset))
        left_out, notes = intake.counts(), intake.notes
    labels = label_reports(labeler, rows["report"], strict=True).set_axis(rows.index)
    is_unread = labels[NO_FINDING].isna()
    if is_unread.all():
        raise BicalError(
            f"{path} has no study with a readable image and labels or an English report. "
            "`bical data check` says what it holds."
        )
    rows = rows.assign(
        patient=patient_groups(rows, rows["digest"]),
        weight=_weights(cells, options.weights),
        **{f"by: {name}": groups_of(name, rows, cells) for name in options.groupings},
    )
    if rows["weight"].nunique() > 1:
        notes.append("Every figure but the counts uses the studies' sampling weights.")
    source = "The data's own labels."
    if labeler.name != "given":
        source = f"The reports, as the labeler {labeler.name} reads them. It makes mistakes too."
    source += " An uncertain finding counts as absent, but its study is not normal."
    name = "/".join(path.parts[-2:]) if path.stem == "manifest" else path.name
    studies = LabelledStudies(name, rows, labels == 1, source, options.match, left_out, notes)
    return studies.without(is_unread, "the labeler cannot read the report")


def _test_sample(ledger: Ledger, options: Options) -> tuple[pd.DataFrame, pd.DataFrame]:
    reports = ledger.reports("test")
    if reports.empty:
        raise BicalError(f"No test study of {ledger.folder.path} has been reported yet.")
    ledger.check_images(reports.index)
    rows = ledger.studies.loc[reports.index].assign(report=reports).reset_index()
    rows = rows.assign(age=rows.get("age", np.nan), machine=rows.get("machine", ""))
    requests = map(Request, rows["id"], rows["image"], Studies.from_table(rows))
    sex = read_headers(rows["image"])["sex"] if options.groupings else ""
    rows = rows.assign(request=list(requests), unknown_patient=False, sex=sex)
    readers = [ledger.answers[study].reader for study in reports.index]
    return rows, pd.DataFrame({WEIGHT: sampling_weights(ledger).to_numpy(), "reader": readers})


def _weights(cells: pd.DataFrame, name: str | None) -> pd.Series | float:
    column = match_columns(cells, [name or WEIGHT]).get(name or WEIGHT)
    if not column:
        if name:
            raise BicalError(f"The data has no column '{name}' of weights.", ", ".join(cells))
        return 1.0
    weights = pd.to_numeric(cells[column], errors="coerce").astype(float)
    if wrong := (~np.isfinite(weights) | (weights <= 0)).sum():
        raise BicalError(f"In {wrong:,} studies, the weight '{column}' is not a number above 0.")
    return weights
