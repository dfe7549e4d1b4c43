"""Describe a data set, and what was left out of it and why, without running anything."""

from dataclasses import dataclass
from pathlib import Path

from bical.data.dataset import SPLITS
from bical.data.datasets.layouts import IMAGE_FOLDER, read_dataset
from bical.data.findings import FINDINGS
from bical.data.intake import UNREADABLE, count_notes, load_studies
from bical.data.labels import label_columns, read_answer
from bical.data.prepare import assign_splits
from bical.data.settings import DataSettings
from bical.data.splits import count_leaks
from bical.data.verify import FIND_IMAGES, file_problems, list_problems

DECODE_UP_TO = 20_000


@dataclass(frozen=True)
class Check:
    layout: str
    studies: int
    """The number of usable studies. With the counts in `left_out`, it adds up to all studies."""
    images: int
    """The number of main images, which is what `splits`, `views` and `positives` count."""
    left_out: dict[str, int]
    patients: int
    splits: dict[str, int]
    views: dict[str, int]
    positives: dict[str, int]
    """For each finding that the data set labels, the studies that are positive."""
    median_report_words: float | None
    leaks: dict[str, int | None]
    """Patients and images that are in more than one split. None where it was not checked."""
    notes: tuple[str, ...]
    unreadable: list[str]
    """Each image's path and problem."""
    flat: list[str]
    """The paths of the images that are nearly all one grey."""
    disputed_views: list[str]
    """The images whose pixels overruled their stated view."""


def check_dataset(
    path: str | Path, settings: DataSettings, scored_split: str, decode: bool | None = None
) -> Check:
    """Describe the data at `path`. By default its images are decoded unless they are very many."""
    dataset = read_dataset(path, settings, needs_reports=True)
    has_reports = dataset.layout != IMAGE_FOLDER
    if decode is None:
        decode = len(dataset.images) <= DECODE_UP_TO or settings.detect_views
    intake = load_studies(dataset, settings, needs_reports=True, decode=decode)
    notes, listed = intake.notes, intake.rows.index
    if has_reports:
        assign_splits(intake, settings, scored_split)
    else:
        notes.append(
            "These images have no reports, so they can start a campaign or be drafted. For an "
            "experiment, list them in a manifest with the columns image and report."
        )
    if decode:
        intake.drop_unreadable()
    else:
        intake.rows["problem"] = problems = file_problems(intake.rows["image"])
        intake.drop(problems != "", UNREADABLE + problems)
        notes.append(
            "The images were not opened. --decode finds those that are damaged, flat or repeated, "
            "and checks their views, as a run does."
        )
    studies, left_out = intake.rows, intake.counts()

    patient_leaks = count_leaks(studies["split"], studies["patient_id"])
    image_leaks = count_leaks(studies["split"], studies["digest"]) if decode else None
    if patient_leaks or image_leaks:
        notes.append(
            "Some patients or images are in more than one of the data's own splits. A run leaves "
            "out of its pool those that are also scored, unless data.keep_leaks is true."
        )
    copies = decode and studies["digest"].duplicated().sum()
    notes += count_notes({"Images that are a copy of another": copies})
    if has_reports and len(studies) < len(listed) and not settings.skip_unreadable:
        notes.append("A run stops at unreadable images, unless data.skip_unreadable is true.")
    if "image files missing" in left_out:
        notes.append(FIND_IMAGES)

    splits = studies["split"].value_counts()
    views = studies["view"].replace("", "unknown").value_counts().sort_index()
    reports, labels = studies["report"], studies.filter(FINDINGS)
    if dataset.findings:
        labels = label_columns(reports, dataset.findings)
        reports = reports.map(lambda answer: read_answer(answer)[0]).astype(str)
    words = reports[reports != ""].str.count(r"\S+")
    return Check(
        layout=dataset.layout,
        studies=studies["study_id"].nunique(),
        images=len(studies),
        left_out=left_out,
        patients=studies["patient_id"].nunique(),
        splits={name: int(splits.get(name, 0)) for name in SPLITS if has_reports},
        views={view: int(count) for view, count in views.items()},
        positives={name: int((labels[name] == 1).sum()) for name in labels},
        median_report_words=float(words.median()) if len(words) else None,
        leaks={"patients": patient_leaks, "images": image_leaks},
        notes=tuple(notes),
        unreadable=list_problems(intake.left_out().loc[listed.difference(studies.index)]),
        flat=sorted(studies.loc[studies["flat"], "image"]),
        disputed_views=[
            f"{image}: {why}" for image, why in sorted(intake.disputed_views().items())
        ],
    )
