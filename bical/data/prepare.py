"""Prepare the studies of a run: read them, split them, draw a subset and verify the images."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from bical.data.dataset import COLUMNS, Dataset
from bical.data.datasets.layouts import IMAGE_FOLDER
from bical.data.findings import FINDINGS
from bical.data.intake import Intake, load_studies
from bical.data.labels import label_columns
from bical.data.settings import DataSettings
from bical.data.splits import find_leaks, split_by_patient
from bical.data.studies import Studies
from bical.data.subset import label_shares, stratified_subset
from bical.data.verify import content_keys, list_problems, refuse_if_all_missing
from bical.errors import BicalError

PAPER_SUBSET = 0.1

Label = Callable[[Sequence[str]], pd.DataFrame]


@dataclass(frozen=True)
class Prepared:
    """The studies of one run."""

    layout: str
    studies: pd.DataFrame
    """The pool and the scored split, sorted by id.

    The columns are `COLUMNS`, any labels, `other_images`, `digest`, `age` and `machine`.
    """
    left_out: dict[str, int]
    """A count for each reason. With `studies`, they add up to all the studies in the data."""
    notes: tuple[str, ...]
    subset: pd.DataFrame | None
    """Each label's share before and after the subset, if one was drawn."""
    fingerprint: str
    """Changes with any id, patient, image, split or report, but not when the data is moved."""

    @cached_property
    def whole_study_fingerprint(self) -> str:
        """Changes with `fingerprint`, and also with any further image, view or indication."""
        summary = hashlib.sha256(self.fingerprint.encode())
        for study in Studies.from_table(self.studies):
            images = [(image.view, image.digest) for image in study.images]
            summary.update(json.dumps([images, study.indication]).encode())
        return summary.hexdigest()[:32]


def prepare(
    path: str | Path,
    settings: DataSettings,
    scored_split: str,
    label: Label,
    *,
    validation_in_pool: bool = False,
    stored: pd.DataFrame | None = None,
    dataset: Dataset | None = None,
) -> Prepared:
    """Return the pool and the scored split of the data at `path`.

    `label` gives a row of findings for each report. It is called only to stratify a subset of data
    that has no labels of its own. With `validation_in_pool`, the validation studies join the pool
    if the test split is scored. `stored` has the studies of the run that is being resumed, whose
    detected views stand even if the detector has changed. `dataset` saves reading `path` again.
    """
    resumed = Studies.from_table(stored) if stored is not None and settings.detect_views else ()
    views = {image.digest: image.view for study in resumed for image in study.images}
    intake = load_studies(dataset or path, settings, needs_reports=True, known_views=views)
    if intake.dataset.layout == IMAGE_FOLDER:
        raise BicalError(
            f"{path} holds images but no reports. List them in a manifest with the columns image "
            "and report, and give its path."
        )
    if intake.rows.empty:
        raise BicalError(f"{path} has no study with an image and a report{_reasons(intake)}.")
    assign_splits(intake, settings, scored_split)
    if validation_in_pool and scored_split == "test":
        intake.rows["split"] = intake.rows["split"].replace("validation", "train")
    splits = intake.rows["split"]
    unscored = ~splits.isin(["train", scored_split])
    intake.drop(unscored, "in the " + splits + " split, which is not scored")
    shares = draw_subset(intake, settings, label)
    _require_splits(intake, scored_split)

    refuse_if_all_missing(intake.rows["image"])
    wanted = intake.rows.index
    intake.drop_unreadable()
    if len(failed := wanted.difference(intake.rows.index)) and not settings.skip_unreadable:
        raise BicalError(
            f"{len(failed):,} of {len(wanted):,} images cannot be read. Restore them, or leave "
            "them out with --set data.skip_unreadable=true.",
            "\n".join(list_problems(intake.left_out().loc[failed])),
        )
    _handle_leaks(intake, settings, scored_split)
    _require_splits(intake, scored_split)
    labels = [name for name in FINDINGS if name in intake.rows]
    studies = intake.rows[[*COLUMNS, *labels, "other_images", "digest", "age", "machine"]]
    studies = studies.sort_values("id", ignore_index=True)
    layout, notes = intake.dataset.layout, tuple(intake.notes)
    return Prepared(layout, studies, intake.counts(), notes, shares, _fingerprint(studies))


def assign_splits(intake: Intake, settings: DataSettings, scored_split: str) -> None:
    """Split data that has no split. If validation is scored but missing, take it from train."""
    studies = intake.rows
    given = set(studies["split"].unique()) - {""}
    shares = {"test": settings.test_share, "validation": settings.validation_share}
    if not given and len(studies):
        free, note = studies, "The data gives no split, so it was split by patient."
    elif scored_split == "validation" and "train" in given and "validation" not in given:
        free, shares["test"] = studies[studies["split"] == "train"], 0
        note = "The data gives no validation split, so one was taken from train, by patient."
    else:
        return
    sizes = {name: max(1, round(share * len(free))) for name, share in shares.items() if share}
    made = split_by_patient(free, content_keys(free["image"]), sizes, settings.seed)
    intake.rows = studies.assign(split=made.reindex(studies.index).fillna(studies["split"]))
    intake.notes.append(note)


def _handle_leaks(intake: Intake, settings: DataSettings, scored_split: str) -> None:
    """The scored studies stay as the data gives them, so the pool gives way."""
    leaking = find_leaks(intake.rows, intake.rows["digest"], scored_split)
    if not settings.keep_leaks:
        intake.drop(leaking, f"its patient or image is also in the {scored_split} split")
    elif leaking.any():
        intake.notes.append(
            f"Studies in the pool whose patient or image is also in the {scored_split} split, "
            f"which can flatter the scores (data.keep_leaks): {leaking.sum():,}."
        )


def draw_subset(intake: Intake, settings: DataSettings, label: Label) -> pd.DataFrame | None:
    """Cut the train split to `settings.subset`. If it was cut, return the labels' shares."""
    paper = PAPER_SUBSET if intake.dataset.layout.startswith("mimic") else 1
    share = paper if settings.subset == "paper" else settings.subset
    studies = intake.rows
    train = studies[studies["split"] == "train"].set_index("id")
    if share == 1 or train.empty:
        return None
    labels, source = train[[name for name in FINDINGS if name in train]], "the data set's labels"
    if intake.dataset.findings:
        labels = label_columns(train["report"], intake.dataset.findings).set_axis(train.index)
    elif labels.isna().all(axis=None):
        found = label(train["report"].tolist()).set_axis(train.index)
        labels, source = found, "the labeler's labels"
    chosen = stratified_subset(labels, share, settings.seed)
    if chosen.empty:
        raise BicalError(f"data.subset={share} keeps none of {len(train):,} studies. Raise it.")
    intake.drop((studies["split"] == "train") & ~studies["id"].isin(chosen), "outside data.subset")
    intake.notes.append(
        f"The pool is {len(chosen):,} of {len(train):,} in the train split, stratified on {source}."
    )
    return label_shares(labels, labels.loc[chosen])


def _require_splits(intake: Intake, scored_split: str) -> None:
    splits, reasons = set(intake.rows["split"].unique()), _reasons(intake)
    advice = "`bical data check` shows the splits."
    if "train" not in splits:
        raise BicalError(f"The train split has no study, so there is no pool{reasons}. {advice}")
    if scored_split not in splits:
        raise BicalError(
            f"The {scored_split} split has no study, so nothing can be scored{reasons}. Score "
            f"another split, or add studies to this one (data.{scored_split}_share, or the "
            f"manifest's split column). {advice}"
        )


def _reasons(intake: Intake) -> str:
    counts = [f"{reason} ({count:,})" for reason, count in intake.counts().items()]
    return f". Left out: {'; '.join(counts)}" if counts else ""


def _fingerprint(studies: pd.DataFrame) -> str:
    summary = hashlib.sha256()
    columns = (studies[name].tolist() for name in ("id", "patient_id", "digest", "split", "report"))
    for row in zip(*columns, strict=True):
        summary.update(json.dumps(row).encode())
    return summary.hexdigest()[:32]
