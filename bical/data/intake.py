"""The one way in: turn a manifest, a public data set or a folder of images into studies.

Runs, campaigns and drafts all call `load_studies`, so they make the same studies of the same files.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bical.compute.cache import digest
from bical.data.dataset import Dataset
from bical.data.datasets.layouts import IMAGE_FOLDER, PUBLIC_LAYOUTS, read_dataset
from bical.data.io.headers import FOR_PROCESSING, Header, read_headers
from bical.data.settings import DataSettings
from bical.data.splits import find_leaks
from bical.data.verify import file_problems, verify_images
from bical.data.views import (
    DOUBTFUL,
    LIKELY,
    detected_views,
    is_frontal,
    is_lateral,
    listed_rank,
    standard_view,
)

LATERAL_ONLY = "lateral only"
NOT_AN_IMAGE = "not an image"
UNREADABLE = "unreadable: "
"""Starts the reason for leaving out a file that cannot be read. Its problem follows."""

_UNOPENED = {"digest": "", "problem": "", "flat": False, "frontal": 0.0, "lateral": 0.0}


@dataclass(frozen=True)
class Filters:
    """Which studies are wanted. A study is kept if nothing says what its age or body part is."""

    min_age: int | None = None
    max_age: int | None = None
    per_patient: int | None = None
    keep_lateral: bool = False
    any_body_part: bool = False


@dataclass
class Intake:
    """Studies on their way in. Each one stays in `rows`, or goes to `dropped` with a reason."""

    dataset: Dataset
    images: pd.DataFrame
    """A row for each image: the columns of `Dataset`, of `Header` and of `verify_images`.

    `main_id` is the id of its study's main image. `reason` says why it is not used, or is "".
    """
    rows: pd.DataFrame
    """The row of each study's main image, with `other_images`: dicts of image, view and digest."""
    notes: list[str]
    """What the user should know. Notes hold counts, never ids, paths or report text."""
    dropped: list[pd.DataFrame] = field(default_factory=list)

    def drop(self, which: pd.Series, reason: str | pd.Series) -> None:
        self.dropped.append(self.rows.assign(reason=reason)[which])
        self.rows = self.rows[~which]

    def drop_lateral_only(self) -> None:
        """Leave out the studies in which every image is a lateral or an oblique view."""
        sideways = is_lateral(self.rows["view"]) | (self.rows["view"] == "OBLIQUE")
        alone = sideways.groupby(self.rows["study_id"]).transform("all")
        if unjoined := (alone & self.rows["stands_alone"]).sum():
            self.notes.append(
                f"Lateral views that are alone and are left out: {unjoined:,}. A study_id column "
                "in a manifest would join each to its frontal view."
            )
        self.drop(alone, LATERAL_ONLY)

    def drop_unreadable(self) -> None:
        """Decode every image. A study is left out if its main image fails, but not for another."""
        verified = verify_images(self.rows["image"])
        self.rows = self.rows.assign(**verified)
        self.drop(verified["problem"] != "", UNREADABLE + verified["problem"])
        paths = [other["image"] for others in self.rows["other_images"] for other in others]
        further = verify_images(pd.Series(paths, dtype=str)).set_axis(paths)
        digests = further.loc[further["problem"] == "", "digest"].to_dict()
        self.rows["other_images"] = [
            [one | {"digest": digests[one["image"]]} for one in others if one["image"] in digests]
            for others in self.rows["other_images"]
        ]
        failed = (UNREADABLE + further.loc[further["problem"] != "", "problem"]).to_dict()
        reasons = self.images["image"].map(failed).astype(str)
        self.images["reason"] = reasons.fillna(self.images["reason"])
        self.notes += count_notes(
            {
                "Further images that cannot be read, and are left out": len(failed),
                "Images that are nearly all one grey, and may be blank or badly exported": (
                    self.rows["flat"].sum()
                ),
                "Main images that do not look like a frontal chest view": (
                    (self.rows["frontal"] < DOUBTFUL) & ~is_lateral(self.rows["view"])
                ).sum(),
            }
        )

    def drop_test_patients(self, known: pd.DataFrame | None = None) -> None:
        """Keep out of the pool any study that shares a patient or an image with a test study."""
        everyone = pd.concat([self.rows, known], ignore_index=True)
        leaking = find_leaks(everyone, everyone["digest"], "test")[: len(self.rows)]
        self.drop(leaking.set_axis(self.rows.index), "its patient is in the test sample")

    def cap_patients(self, limit: int | None, seed: int, known: Collection[str] = ()) -> None:
        """Keep `limit` studies a patient, reported ones first. `known` patient ids count too."""
        if not limit:
            return
        luck = [digest(seed, "cap", study) for study in self.rows["id"].tolist()]
        ranked = self.rows.assign(blank=self.rows["report"] == "", luck=luck)
        patients = ranked.sort_values(["blank", "luck"])["patient_id"].str.casefold()
        before = pd.Series(list(known), dtype=str).str.casefold().value_counts()
        place = patients.groupby(patients).cumcount() + patients.map(before).fillna(0)
        self.drop(place.reindex(self.rows.index) >= limit, "over the cap for its patient")

    def left_out(self) -> pd.DataFrame:
        """Return the studies that were left out, as `rows` with a `reason`."""
        return pd.concat([self.rows[:0], *self.dropped])

    def counts(self) -> dict[str, int]:
        """Count the studies that were left out, by reason. With `rows`, they are all there are."""
        reasons = self.left_out()["reason"].replace(f"{UNREADABLE}missing", "image files missing")
        reasons = reasons.str.replace(f"^{UNREADABLE}", f"image {UNREADABLE}", regex=True)
        return dict(Counter(self.dataset.left_out) + Counter(reasons))

    def files_left_out(self) -> dict[str, str]:
        """Give the reason for each file that is not used, by its path."""
        files = dict.fromkeys(self.dataset.other_files, NOT_AN_IMAGE)
        for study in self.left_out().itertuples():
            files |= {other["image"]: "its study was left out" for other in study.other_images}
            files[study.image] = study.reason
        unused = self.images[self.images["reason"] != ""]
        return files | dict(zip(unused["image"], unused["reason"], strict=True))

    def disputed_views(self) -> dict[str, str]:
        """Describe each image whose pixels overruled its stated view, by its path."""
        rows = self.images[_is_disputed(self.images)]
        text = "claims to be " + rows["stated_view"] + ", but looks " + rows["view"].str.lower()
        return dict(zip(rows["image"], text, strict=True))


def load_studies(
    source: str | Path | Dataset,
    settings: DataSettings,
    filters: Filters = Filters(),
    *,
    needs_reports: bool = False,
    decode: bool = True,
    known_views: Mapping[str, str] | None = None,
) -> Intake:
    """Group the images at `source` into studies, and choose the main image of each.

    Studies whose files cannot be read are still in the result, until `Intake.drop_unreadable`.
    Without `decode`, views go by their tags alone. `known_views`, by digest, overrule all else.
    """
    dataset = (
        source if isinstance(source, Dataset) else read_dataset(source, settings, needs_reports)
    )
    as_given = settings.as_given and needs_reports and dataset.layout != IMAGE_FOLDER
    notes = list(dataset.notes)
    if as_given:
        images = dataset.images.assign(processing=0, burned_in=False, reason="")
        images["unknown_patient"] = ~images["gives_patient"]
    else:
        images = _separate_patients(_with_headers(dataset), notes)
        images["reason"] = _reasons_to_exclude(images, filters)
    if needs_reports and dataset.layout != IMAGE_FOLDER:
        lacks = "no labels or no report" if dataset.has_reports else "no labels"
        reason = "no report text" if dataset.findings is None else lacks
        images["reason"] = images["reason"].mask(images["report"] == "", reason)
    look = decode and (settings.detect_views or not as_given)
    opened = (images["reason"] == "") & look
    if needs_reports and settings.subset != 1 and not settings.detect_views:
        opened &= _in_doubt(images)  # Most of a large set will not be used.
    images = _with_pixels(images, opened, settings.detect_views, known_views or {})

    intake = _group(dataset, images, as_given, settings.unit, notes)
    intake.drop(intake.rows["reason"] != "", intake.rows["reason"])
    if not (filters.keep_lateral or as_given):
        intake.drop_lateral_only()
    if unknown := intake.rows.loc[intake.rows["unknown_patient"], "study_id"].nunique():
        notes.append(
            f"Studies with no patient id: {unknown:,}. Each counts as a patient of its own, so one "
            "person may be in both the pool and the test studies. A manifest can give the ids in "
            "a column named patient_id, or named by data.columns.patient_id."
        )
    return intake


def count_notes(counts: Mapping[str, int]) -> list[str]:
    return [f"{text}: {count:,}." for text, count in counts.items() if count]


def _with_headers(dataset: Dataset) -> pd.DataFrame:
    """Add what each image's DICOM header says. What a manifest says comes first."""
    listed = dataset.images
    if dataset.layout.startswith(PUBLIC_LAYOUTS):  # They have very many files, and no DICOM.
        headers = pd.DataFrame([vars(Header())] * len(listed), listed.index, list(vars(Header())))
    else:
        headers = read_headers(listed["image"])
    rows = listed.join(headers.drop(columns=listed.columns, errors="ignore"))
    for name in ("accession", "study_uid", "machine"):
        rows[name] = listed[name].mask(listed[name] == "", headers[name])
    stated = listed["view"].map(standard_view).astype(str)
    # A header can say PA or AP where a manifest says only that the view is frontal.
    refined = (stated == "FRONTAL") & rows["header_view"].isin(["PA", "AP"])
    by_uid = ~rows["gives_study"] & (rows["study_uid"] != "")
    return rows.assign(
        view=stated.mask((stated == "") | refined, rows["header_view"]),
        age=listed["age"].fillna(headers["age"]).astype(float),
        radiograph=listed["radiograph"] & headers["radiograph"] & (stated != "SLICE"),
        study_id=rows["study_id"].mask(by_uid, rows["study_uid"]),
        stands_alone=~rows["gives_study"] & ~by_uid,
    )


def _separate_patients(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Split any study whose images are of different people. Then fill in its images' gaps."""
    patient = rows["patient_id"].where(rows["gives_patient"], rows["patient"])
    # Rows that only a header joins are not one study if each has a report of its own.
    report = rows["report"].mask(rows["gives_study"], "")
    study = rows["study_id"]
    for mark in (patient, rows["patient"], rows["patient_name"], rows["birth_date"], report):
        known = mark.str.casefold().mask(mark == "")
        mixed = known.groupby(study).transform("nunique") > 1
        if mixed.any():
            suffixes = mark[mixed].map(lambda text: f"~{digest(text.casefold())[:8]}")
            study = study.mask(mixed, study[mixed] + suffixes)
    if split := rows.loc[study != rows["study_id"], "study_id"].nunique():
        notes.append(
            f"Study ids that different patients or reports share, split into a study for each: "
            f"{split:,}."
        )
    shared = rows[["report", "indication", "accession", "study_uid", "split"]]
    shared = shared.assign(patient_id=patient).replace("", None)
    shared = shared.fillna(shared.groupby(study).transform("first"))
    return rows.assign(
        **shared.fillna({"patient_id": study}).fillna(""),
        study_id=study,
        unknown_patient=shared["patient_id"].isna(),
        age=rows["age"].fillna(rows["age"].groupby(study).transform("first")),
    )


def _reasons_to_exclude(rows: pd.DataFrame, filters: Filters) -> pd.Series:
    """Return the first reason to leave each image out, or "" for an image that is kept."""
    failing = {NOT_AN_IMAGE: ~rows["has_pixels"], "not a radiograph": ~rows["radiograph"]}
    if not filters.any_body_part:
        failing["not a chest"] = rows["chest"].eq(False)
    if filters.min_age is not None:
        failing[f"younger than {filters.min_age}"] = rows["age"] < filters.min_age
    if filters.max_age is not None:
        failing[f"older than {filters.max_age}"] = rows["age"] >= filters.max_age + 1
    return pd.Series("", rows.index, str).case_when([(v, k) for k, v in failing.items()])


def _in_doubt(rows: pd.DataFrame) -> pd.Series:
    """Mark the images of studies that have an unknown view, or several that are not lateral."""
    doubts = ~is_lateral(rows["view"]) + (rows["view"] == "").astype(int)
    return doubts.groupby(rows["study_id"]).transform("sum") > 1


def _with_pixels(
    rows: pd.DataFrame, opened: pd.Series, overrule_all: bool, known_views: Mapping[str, str]
) -> pd.DataFrame:
    """Add the columns of `verify_images` for the `opened` rows, and let pixels correct views."""
    rows = rows.assign(**_UNOPENED, stated_view=rows["view"])
    competing = ~opened & rows["study_id"].duplicated(keep=False)
    rows.loc[competing, "problem"] = file_problems(rows.loc[competing, "image"])
    if not opened.any():
        return rows
    rows.loc[opened, list(_UNOPENED)] = verify_images(rows.loc[opened, "image"])
    detected = detected_views(rows, overrule_all)
    return rows.assign(view=rows["digest"].map(known_views).astype(str).fillna(detected))


def _is_disputed(rows: pd.DataFrame) -> pd.Series:
    return (rows["view"] != rows["stated_view"]) & (rows["stated_view"] != "")


def _group(
    dataset: Dataset, images: pd.DataFrame, as_given: bool, unit: str, notes: list[str]
) -> Intake:
    """Keep the row of each study's best image, and list its other usable ones beside it."""
    views, study = images["view"], images["study_id"]
    if as_given:
        ranks = [images["reason"] != "", images["problem"] != "", listed_rank(views)]
    else:
        ranks = [
            images["reason"] != "",
            2 * is_lateral(views) + (views == "OBLIQUE"),
            images["problem"] != "",
            images["flat"],
            images["processing"],
            ~is_frontal(views),
            images["frontal"] < LIKELY,
        ]
    order = pd.concat(ranks, axis=1, ignore_index=True)
    ranked = images.loc[order.sort_values(list(order.columns), kind="stable").index]
    best = ranked.groupby("study_id")[["processing", "flat"]].transform("first")
    spare = {
        "raw data, meant for processing": (ranked["processing"] == FOR_PROCESSING)
        & (best["processing"] != FOR_PROCESSING),
        "nearly flat": ranked["flat"] & ~best["flat"] & (unit == "study") & (not as_given),
    }
    for reason, which in spare.items():
        ranked["reason"] = ranked["reason"].mask(which & (ranked["reason"] == ""), reason)

    owner = ranked["study_id" if unit == "study" else "id"]
    ranked["main_id"] = ranked["id"].groupby(owner).transform("first")
    is_main, used = ~owner.duplicated(), ranked["reason"] == ""
    others = defaultdict(list)
    for main, image, view in ranked.loc[used & ~is_main, ["main_id", "image", "view"]].to_numpy():
        others[main].append({"image": image, "view": view})
    rows = ranked.assign(burned_in=(ranked["burned_in"] & used).groupby(owner).transform("any"))
    rows = rows[is_main].sort_index()
    rows["other_images"] = [others[main] for main in rows["id"].tolist()]

    several = images[study.duplicated(keep=False) & (unit == "study")]
    frontal_tags = is_frontal(several["stated_view"]).groupby(several["study_id"]).sum()
    differing = (several.groupby("study_id")[["report", "split"]].nunique() > 1).sum()
    notes += count_notes(
        {
            "Further views that will be read with their studies": (used & ~is_main).sum(),
            "Images that are left out, though their study is kept": (
                ~used & used.groupby(owner).transform("any")
            ).sum(),
            "Images whose pixels overruled their stated view": _is_disputed(images).sum(),
            "Studies whose rows differ in their report, and take the main image's": (
                differing["report"]
            ),
            "Studies whose rows differ in their split, and take the main image's": (
                differing["split"]
            ),
        }
    )
    if doubled := (frontal_tags > 1).sum():
        choice = "" if as_given else " original that looks frontal"
        notes.append(
            f"Studies in which two or more images claim to be frontal: {doubled:,}. The main image "
            f"is the first{choice}."
        )
    return Intake(dataset, ranked.sort_index(), rows, notes)
