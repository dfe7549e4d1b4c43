"""Take images into a campaign, when it starts and when more arrive."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bical.campaign.filters import LATERAL_ONLY, Filters, cautions, reasons_to_exclude
from bical.campaign.ledger import Answer, Ledger
from bical.campaign.submitting import Receipt, record_answers
from bical.compute.cache import digest
from bical.compute.files import write_parquet
from bical.config.settings import Settings
from bical.data import privacy
from bical.data.dataset import Dataset
from bical.data import privacy
from bical.data.datasets.image_files import folder_files
from bical.data import privacy
from bical.data.datasets.layouts import IMAGE_FOLDER, read_dataset
from bical.data.io.headers import with_headers
from bical.data.io.tables import read_table, write_table
from bical.data.splits import patient_groups
from bical.data.verify import flat_notes, refuse_if_all_missing, verify_images, verify_other_images
from bical.data.view_detection import correct_views
from bical.data.views import group_by_study, unknown_view_notes
from bical.errors import BicalError
from bical.experiment.views import view_features
from bical.store import CampaignFolder

_STORED_COLUMNS = ["id", "patient_id", "study_id", "image", "view", "split", "digest", "code"]
_STORED_COLUMNS += ["alias", "dicom", "accession", "study_uid", "burned_in"]
_STORED_COLUMNS += ["indication", "other_images"]
_FILLED_IN_LATER = ("indication", "accession", "study_uid")


@dataclass(frozen=True)
class Admission:
    """What became of the data. Only `to_check` holds ids or paths."""

    studies: int
    left_out: dict[str, int]
    notes: list[str]
    reports: Receipt | None
    to_check: dict[str, str]
    """The images that someone should look at, by path, each with the reason."""


@dataclass
class Intake:
    """Studies on their way in. Each file stays in `rows`, or goes to `left_out` with a reason."""

    rows: pd.DataFrame
    notes: list[str]
    left_out: list[tuple[str, str]] = field(default_factory=list)
    unused_reports: int = 0
    to_check: dict[str, str] = field(default_factory=dict)

    def drop(self, which: pd.Series, reason: str | pd.Series) -> None:
        gone = self.rows.assign(reason=reason)[which]
        self.rows = self.rows[~which]
        self.unused_reports += int((gone["report"] != "").sum())
        self.left_out += zip(gone["image"], gone["reason"], strict=True)
        for others in gone["other_images"]:
            self.left_out += [(other["image"], "its study was left out") for other in others]

    def counts(self) -> dict[str, int]:
        return dict(Counter(reason for _, reason in self.left_out).most_common())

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

    def drop_test_patients(self, known: pd.DataFrame | None = None) -> None:
        """Keep out of the pool any study that shares a patient or an image with a test study."""
        everyone = pd.concat([self.rows, known], ignore_index=True)
        groups = pd.Series(patient_groups(everyone, everyone["digest"]))
        tested = everyone["split"] == "test"
        leaking = (groups.isin(groups[tested]) & ~tested)[: len(self.rows)]
        self.drop(leaking.set_axis(self.rows.index), "its patient is in the test sample")


def read_images(
    data: Path,
    settings: Settings,
    filters: Filters,
    campaign: Path,
    known_studies: Collection[str] = (),
) -> Intake:
    """Read, filter and verify a folder or manifest. Files in the `campaign` folder are ignored.

    A lateral view is kept if it belongs to one of the `known_studies`, which are study ids.
    """
    data = data.expanduser().absolute()
    by_image = settings.data.model_copy(update={"unit": "image"})
    dataset = read_dataset(data, by_image, unreported=True)
    rows, is_folder = dataset.studies, dataset.layout == IMAGE_FOLDER
    if is_folder:
        rows = rows[~rows["image"].str.startswith(f"{campaign}/")]
    if rows.empty:
        raise BicalError(f"{data} has no images.")
    notes = [f"Rows left out, {why}: {n:,}." for why, n in dataset.left_out.items()]
    intake = Intake(with_headers(rows), notes)
    if is_folder:
        files = {str(file) for file in folder_files(data) if not file.is_relative_to(campaign)}
        intake.left_out += [(file, "not an image") for file in sorted(files - set(rows["image"]))]

    reasons = reasons_to_exclude(intake.rows, replace(filters, keep_lateral=True))
    intake.drop(reasons != "", reasons)
    if features := view_features(settings):
        corrected = correct_views(Dataset(dataset.layout, intake.rows), features)
        intake.rows, intake.to_check = corrected.studies, corrected.disputed_views
        intake.notes += corrected.notes
    reasons = reasons_to_exclude(intake.rows, filters, settings.data.detect_views)
    completes_a_study = (reasons == LATERAL_ONLY) & intake.rows["study_id"].isin(known_studies)
    intake.drop((reasons != "") & ~completes_a_study, reasons)
    if settings.data.unit == "study":
        grouped = group_by_study(Dataset(dataset.layout, intake.rows), settings.data.detect_views)
        intake.rows = grouped.studies
        intake.notes += grouped.notes
    intake.rows = intake.rows.join(verify_images(intake.rows["image"]))
    refuse_if_all_missing(intake.rows["problem"])
    intake.drop(intake.rows["problem"] != "", "unreadable: " + intake.rows["problem"])
    if is_folder:
        intake.drop(intake.rows["digest"].duplicated(), "a copy of another image")
    intake.rows, unreadable = verify_other_images(intake.rows)
    intake.left_out += [(image, f"unreadable: {why}") for image, why in unreadable.items()]
    intake.to_check |= dict.fromkeys(intake.rows.loc[intake.rows["flat"], "image"], "nearly flat")
    intake.notes += flat_notes(intake.rows["flat"])
    if not settings.data.detect_views:
        intake.notes += unknown_view_notes(intake.rows["view"])
    return intake


def add_images(folder: CampaignFolder, data: Path, settings: Settings) -> Admission:
    """Add new studies to the pool, unless their patient is in the test sample.

    Studies that the campaign has already gain any new images, and find their moved files again.
    """
    filters, by_study = Filters(**folder.record()["filters"]), settings.data.unit == "study"
    study_ids = Ledger.read(folder).studies["study_id"].tolist() if by_study else []
    intake = read_images(data, settings, filters, folder.path, study_ids)
    with folder.lock_ledger():
        ledger = Ledger.read(folder)
        known = ledger.studies.reset_index()
        stems = intake.rows["image"].map(lambda image: Path(image).stem)
        aliases = stems.str.replace(r"-\d+$", "", regex=True)  # A further view has a number.
        intake.drop(aliases.isin(known["alias"]), "a copy made for the readers")
        again = _take_known_images(intake, known)
        _rename_clashes(intake, known)
        later_views = _take_known_studies(intake, known) if by_study else again[:0]
        known = _update_studies(known, pd.concat([again, later_views]), intake.notes)

        intake.drop(~intake.rows["split"].isin(["", "train"]), "not in the manifest's train split")
        intake.rows = intake.rows.assign(split="train")
        intake.drop_test_patients(known)
        intake.cap_patients(filters.per_patient, settings.data.seed, known["patient_id"].tolist())
        studies = pd.concat([known, to_stored(intake.rows, ledger.record["salt"])])
        write_parquet(studies.sort_values("id"), folder.studies)
        return record_intake(folder, intake, filters, pd.concat([intake.rows, again]), data)


def to_stored(rows: pd.DataFrame, salt: str) -> pd.DataFrame:
    """Return the columns that a campaign stores, with the names that readers may see.

    `alias` is a random-looking name. `code` is the id, or the alias if the id may name a patient.
    """
    alias = pd.Series([privacy.pseudonym(salt, study) for study in rows["id"]], rows.index, str)
    return rows.assign(alias=alias, code=privacy.public_ids(rows, alias))[_STORED_COLUMNS]


def record_intake(
    folder: CampaignFolder, intake: Intake, filters: Filters, reported: pd.DataFrame, data: Path
) -> Admission:
    """Record the reports that came with the data, and list the files that were left out."""
    reported = reported[reported["report"] != ""]
    answers = [Answer(row.id, row.report, reader="the data") for row in reported.itertuples()]
    receipt = None
    if answers:
        receipt = record_answers(Ledger.read(folder), answers, "the data", data.name, skip=True)
    _add_to_list(folder.left_out, intake.left_out)
    notes = [*intake.notes, *cautions(intake.rows, filters)]
    if intake.to_check:
        _add_to_list(folder.to_check, list(intake.to_check.items()))
        notes.append(f"{folder.to_check} lists the images that someone should look at.")
    if unused := intake.unused_reports:
        notes.append(f"Images left out that have a report, which is not used: {unused:,}.")
    return Admission(len(intake.rows), intake.counts(), notes, receipt, intake.to_check)


def _add_to_list(path: Path, images: list[tuple[str, str]]) -> None:
    columns = ["image", "reason"]
    earlier = [read_table(path, columns)] if path.exists() else []
    listed = pd.concat([*earlier, pd.DataFrame(images, columns=columns, dtype=str)])
    write_table(listed.drop_duplicates("image", keep="last"), path)


def _id_is_path(rows: pd.DataFrame) -> pd.Series:
    ids = rows["id"].str.replace(r"~[0-9a-f]{8}$", "", regex=True)
    pairs = zip(rows["image"], ids, strict=True)
    return pd.Series([f"/{image}".endswith(f"/{id_}") for image, id_ in pairs], rows.index, bool)


def _take_known_images(intake: Intake, known: pd.DataFrame) -> pd.DataFrame:
    """Take out the rows whose image the campaign has, and return them under the ids it knows."""
    rows = intake.rows
    owners = {
        other["digest"]: study.id for study in known.itertuples() for other in study.other_images
    }
    owners |= known.drop_duplicates("digest").set_index("digest")["id"].to_dict()
    owner = rows["digest"].map(owners)
    same = rows["id"].map(known.set_index("id")["digest"]) == rows["digest"]
    intake.rows = rows[owner.isna()]
    if owner.notna().any():
        intake.notes.append(f"Images that the campaign has already: {owner.notna().sum():,}.")
    return rows.assign(id=rows["id"].where(same, owner))[owner.notna()]


def _take_known_studies(intake: Intake, known: pd.DataFrame) -> pd.DataFrame:
    """Take out the new images of studies that the campaign has, and return them under its ids."""
    keys = ["patient_id", "study_id"]
    owners = known.drop_duplicates(keys).set_index(keys)["id"].rename("owner")
    rows = intake.rows.join(owners, on=keys)
    intake.rows = intake.rows[rows["owner"].isna()]
    return rows.assign(id=rows["owner"]).dropna(subset="owner")


def _rename_clashes(intake: Intake, known: pd.DataFrame) -> None:
    """Two folders can both hold a 1.png, so rename it. An id from a manifest cannot be reused."""
    rows = intake.rows
    clash = rows["id"].isin(known["id"]) | rows["id"].isin(known["code"])
    if len(given := rows.loc[clash & ~_id_is_path(rows), "id"]):
        raise BicalError(
            f"The campaign has other images under {len(given):,} of these ids. Give them new ids.",
            "\n".join(given.head(50)),
        )
    fresh = rows["id"] + "~" + rows["digest"].str[:8]
    names = ("id", "study_id", "patient_id")
    intake.rows = rows.assign(
        **{name: rows[name].mask(clash & (rows[name] == rows["id"]), fresh) for name in names}
    )


def _update_studies(known: pd.DataFrame, arrived: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Give known studies the new images, new places and missing details in `arrived`."""

    def images_of(study: dict[str, Any]) -> list[dict[str, str]]:
        main = {name: study[name] for name in ("image", "view", "digest")}
        return [main, *map(dict, study["other_images"])]

    studies = {study["id"]: study for study in known.to_dict("records")}
    images = {study_id: images_of(study) for study_id, study in studies.items()}
    places: dict[str, str] = {}
    added = moved = 0
    for row in arrived.to_dict("records"):
        for name in _FILLED_IN_LATER:
            studies[row["id"]][name] = studies[row["id"]][name] or row[name]
        for image in images_of(row):
            places.setdefault(image["digest"], image["image"])
            if all(image["digest"] != had["digest"] for had in images[row["id"]]):
                images[row["id"]].append(image)
                added += 1
    for image in chain.from_iterable(images.values()):
        if image["digest"] in places and not Path(image["image"]).is_file():
            image["image"] = places[image["digest"]]
            moved += 1
    if added:
        notes.append(f"Further images added to studies that the campaign has: {added:,}.")
    if moved:
        notes.append(f"Images found again in a new place: {moved:,}.")
    return known.assign(
        image=[main["image"] for main, *_ in images.values()],
        other_images=[others for _, *others in images.values()],
        **{name: [study[name] for study in studies.values()] for name in _FILLED_IN_LATER},
    )
