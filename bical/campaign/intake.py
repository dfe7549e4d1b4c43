"""Take images into a campaign, when it starts and when more arrive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bical.campaign.answers import Receipt, record_answers
from bical.campaign.ledger import Answer, Ledger
from bical.compute.files import write_parquet
from bical.config.settings import Settings
from bical.data import privacy
from bical.data.dataset import Dataset
from bical.data.datasets.layouts import IMAGE_FOLDER, read_dataset
from bical.data.intake import Filters, Intake, count_notes, load_studies
from bical.data.io.tables import read_table, write_table
from bical.data.labels import finding_key, label_columns, write_answer
from bical.data.verify import refuse_if_all_missing
from bical.data.views import is_lateral
from bical.errors import BicalError
from bical.store import CampaignFolder

ADULT = 18

_STORED_COLUMNS = ["id", "patient_id", "study_id", "image", "view", "split", "digest", "code"]
_STORED_COLUMNS += ["alias", "dicom", "accession", "study_uid", "burned_in"]
_STORED_COLUMNS += ["indication", "other_images", "age", "machine"]
_SUFFIX = r"~[0-9a-f]{8}$"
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


def list_data(data: Path, settings: Settings, campaign: Path) -> Dataset:
    """List the images of a folder or manifest. Files in the `campaign` folder are ignored."""
    dataset = read_dataset(data, settings.data, ignored=campaign)
    if dataset.images.empty:
        raise BicalError(f"{data} has no images.")
    return dataset


def read_images(dataset: Dataset, settings: Settings, filters: Filters) -> Intake:
    """Make studies of the listed images, with those of their answers that the campaign can use."""
    refuse_if_all_missing(dataset.images["image"])
    intake = load_studies(_usable_answers(dataset, settings.labeler.given), settings.data, filters)
    intake.drop_unreadable()
    if dataset.layout == IMAGE_FOLDER:  # No reader should be asked for the same report twice.
        intake.drop(intake.rows["digest"].duplicated(), "a copy of another image")
    return intake


def _usable_answers(dataset: Dataset, findings: Sequence[str]) -> Dataset:
    """Keep the data's reports, or its labels in a campaign that ticks these `findings`."""
    answers, notes = dataset.images["report"], dataset.notes
    if bool(findings) != (dataset.findings is not None):
        kind = "reports" if findings else "labels"
        notes += tuple(count_notes({f"Rows whose {kind} are not used": (answers != "").sum()}))
        answers = answers.str[:0]
    elif dataset.findings:
        known = set(map(finding_key, findings))
        if new := [name for name in dataset.findings if finding_key(name) not in known]:
            raise BicalError(
                f"The data labels {len(new):,} finding(s) that the campaign's readers are not "
                "asked about. Rename them or take them out.",
                ", ".join(new),
            )
        table = label_columns(answers, findings).to_dict("records")
        answers = answers.where(answers == "", list(map(write_answer, table)))
    return replace(dataset, images=dataset.images.assign(report=answers), notes=notes)


def add_images(folder: CampaignFolder, data: Path, settings: Settings) -> Admission:
    """Add new studies to the pool, unless their patient is in the test sample.

    Studies that the campaign has already gain any new images, and find their moved files again.
    """
    filters, by_study = Filters(**folder.record()["filters"]), settings.data.unit == "study"
    # A lateral view by itself may belong to a study that the campaign has.
    dataset = list_data(data, settings, folder.path)
    intake = read_images(dataset, settings, replace(filters, keep_lateral=True))
    with folder.lock_ledger():
        ledger = Ledger.read(folder)
        known = ledger.studies.reset_index()
        stems = intake.rows["image"].map(lambda image: Path(image).stem)
        aliases = stems.str.replace(r"-\d+$", "", regex=True)  # A further view has a number.
        intake.drop(aliases.isin(known["alias"]), "a copy made for the readers")
        again = _take_known_images(intake, known)
        _rename_clashes(intake, known)
        later_views = _take_known_studies(intake, known) if by_study else again[:0]
        known = _update_studies(known, pd.concat([again, later_views]), intake)

        if not filters.keep_lateral:
            intake.drop_lateral_only()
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
    files = intake.files_left_out()
    _add_to_list(folder.left_out, files)
    notes = [*intake.notes, *_cautions(intake, filters)]
    flat = intake.rows.loc[intake.rows["flat"], "image"]
    if to_check := intake.disputed_views() | dict.fromkeys(flat, "nearly flat"):
        _add_to_list(folder.to_check, to_check)
        notes.append(f"{folder.to_check} lists the images that someone should look at.")
    counts = Counter(files.values()) + Counter(intake.dataset.left_out)
    return Admission(len(intake.rows), dict(counts.most_common()), notes, receipt, to_check)


def _cautions(intake: Intake, filters: Filters) -> list[str]:
    rows, by_age = intake.rows, filters.min_age is not None or filters.max_age is not None
    counted = {
        "Studies whose headers warn of burned-in text, which can name the patient": (
            rows["burned_in"]
        ),
        "Images that are not DICOM, so that no header tells whether they are chest films or "
        "have burned-in text": ~rows["dicom"],
        "Headers that name no known body part, kept": rows["dicom"] & rows["chest"].isna(),
        "Lateral views, kept": is_lateral(rows["view"]),
        "Studies of unknown age, kept": rows["age"].isna() & by_age,
        f"Patients under {ADULT}, kept (see --min-age)": (rows["age"] < ADULT) & (not by_age),
        "Studies left out that have a report, which is not used": intake.left_out()["report"] != "",
    }
    return count_notes({text: found.sum() for text, found in counted.items()})


def _add_to_list(path: Path, reasons: dict[str, str]) -> None:
    columns = ["image", "reason"]
    earlier = [read_table(path, columns)] if path.exists() else []
    listed = pd.concat([*earlier, pd.DataFrame(reasons.items(), columns=columns, dtype=str)])
    write_table(listed.drop_duplicates("image", keep="last"), path)


def _id_is_path(rows: pd.DataFrame) -> pd.Series:
    ids = rows["id"].str.replace(_SUFFIX, "", regex=True)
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

    def keys(studies: pd.DataFrame) -> pd.Series:
        # A study id that two patients shared has a suffix, which a later view of one lacks.
        study = studies["study_id"].str.replace(_SUFFIX, "", regex=True)
        return studies["patient_id"] + "\n" + study

    owners = dict(zip(keys(known)[::-1], known["id"][::-1], strict=True))
    rows = intake.rows.assign(owner=keys(intake.rows).map(owners))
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


def _update_studies(known: pd.DataFrame, arrived: pd.DataFrame, intake: Intake) -> pd.DataFrame:
    """Give known studies the new images, new places and missing details in `arrived`."""

    def images_of(study: dict[str, Any]) -> list[dict[str, str]]:
        main = {name: study[name] for name in ("image", "view", "digest")}
        return [main, *map(dict, study["other_images"])]

    studies = {study["id"]: study for study in known.to_dict("records")}
    images = {study_id: images_of(study) for study_id, study in studies.items()}
    places = dict(intake.images[["digest", "image"]].to_numpy()[::-1])
    added = moved = 0
    for row in arrived.to_dict("records"):
        for name in _FILLED_IN_LATER:
            studies[row["id"]][name] = studies[row["id"]][name] or row[name]
        for image in images_of(row):
            if all(image["digest"] != had["digest"] for had in images[row["id"]]):
                images[row["id"]].append(image)
                added += 1
    for image in chain.from_iterable(images.values()):
        if image["digest"] in places and not Path(image["image"]).is_file():
            image["image"] = places[image["digest"]]
            moved += 1
    intake.notes += count_notes(
        {
            "Further images added to studies that the campaign has": added,
            "Images found again in a new place": moved,
        }
    )
    return known.assign(
        image=[main["image"] for main, *_ in images.values()],
        other_images=[others for _, *others in images.values()],
        **{name: [study[name] for study in studies.values()] for name in _FILLED_IN_LATER},
    )
