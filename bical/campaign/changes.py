"""Change a campaign that has started: add images, or set its budget or its findings."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bical.campaign.ledger import Ledger
from bical.campaign.start import Admission, list_data, read_images, record_intake, to_stored
from bical.compute.files import write_parquet, write_text
from bical.config.settings import Settings
from bical.data.intake import Filters, Intake, count_notes
from bical.errors import BicalError
from bical.experiment.preflight import check_settings
from bical.generator.composed.wording import read_site_file
from bical.generator.composed.words import spelt_as
from bical.labelers import load_labeler
from bical.labelers.settings import LabelerSettings
from bical.store import CampaignFolder

_SUFFIX = r"~[0-9a-f]{8}$"
_FILLED_IN_LATER = ("indication", "accession", "study_uid")


def set_budget(folder: CampaignFolder, budget: int) -> None:
    with folder.lock_ledger():
        folder.write_record(folder.record() | {"budget": budget})


def apply_findings(ledger: Ledger, labeler: LabelerSettings) -> None:
    """Change the findings. The reports are kept, and the models are trained again.

    The campaign keeps a copy of the vocabulary, so that a later edit can be previewed too.
    """
    folder, options = ledger.folder, ledger.settings.composed
    findings = load_labeler(labeler).findings
    try:  # Other settings may name a finding that would be gone.
        check_settings(ledger.settings.model_copy(update={"labeler": labeler}))
        spelt_as(options.critical, findings, "composed.critical")
        if options.template:
            spelt_as(read_site_file(Path(options.template)).statements, findings, "The template")
    except BicalError as error:
        raise BicalError(f"The findings were not changed. {error}", error.details) from error
    text = labeler.vocabulary.read_text(encoding="utf-8-sig") if labeler.vocabulary else ""
    with folder.lock_ledger():
        record = folder.record()
        record["settings"]["labeler"] |= {"findings": labeler.findings, "vocabulary": None}
        write_text(text, folder.vocabulary)
        folder.write_record(record)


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
