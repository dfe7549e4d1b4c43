"""What a campaign leaves behind: its labelled set, and its model."""

from functools import lru_cache
from pathlib import Path

import pandas as pd

from bical.campaign.ledger import Ledger
from bical.campaign.models import earlier_model, latest_model
from bical.campaign.results import latest_against_template
from bical.campaign.sheets import copy_images, files_folder, study_images
from bical.campaign.test_sample import WEIGHT, sampling_weights
from bical.compute.cache import digest
from bical.compute.runtime import Runtime
from bical.data import privacy
from bical.data.io.tables import table_format, write_table
from bical.data.labels import list_labels, read_answer
from bical.data.studies import Studies
from bical.errors import BicalError, writing
from bical.evaluation.frozen_training import record_training
from bical.experiment.rounds import open_generator
from bical.generator.exported import exporting_class, write_export
from bical.store.damage import report_corrupt_files

FLAGGED = "a reader says that the image shows who the patient is"
BURNED_IN = "an image may have burned-in text"
NAMES_SOMEBODY = "the report may name somebody"
INDICATION_ONLY = "the indication may name somebody, so the study is exported without it"

_IMAGES_COMPARED = 4


def check_targets(ledger: Ledger, manifest: Path | None, model: Path | None) -> None:
    if not (manifest or model):
        raise BicalError("Give --manifest FILE, --model FOLDER or both.")
    if manifest and not table_format(manifest):
        raise BicalError(f"--manifest {manifest} must name a .csv, .xlsx or .parquet file.")
    if manifest and manifest.exists():
        raise BicalError(f"{manifest} is there already. Remove it, or give another name.")
    if model and model.exists() and not (model.is_dir() and not any(model.iterdir())):
        raise BicalError(f"{model} is there already. Remove it, or give another name.")
    if model:
        exporting_class(ledger.settings.generator.kind)
    if ledger.reports("train" if model else "").empty:
        raise BicalError("Nothing has been reported yet that could be exported.")


def held_back(ledger: Ledger) -> dict[str, str]:
    """Return the answered studies that a pseudonymised export holds back, each with its reason."""
    reasons = {
        answer.id: FLAGGED
        for entry in ledger.active_submissions
        for answer in (*entry.accepted, *entry.set_aside)
        if answer.unusable and privacy.shows_patient(answer.unusable)
    }
    studies = _reported(ledger).drop(index=list(reasons), errors="ignore")
    for name, study in studies.to_dict("index").items():
        if study["burned_in"] or any(_burned_in(o["image"]) for o in study["other_images"]):
            reasons[name] = BURNED_IN
        elif ledger.find_identifier(name, study["report"]):
            reasons[name] = NAMES_SOMEBODY
    return reasons


# The reading room asks after every signed report, and reading thousands of headers is slow.
_burned_in = lru_cache(maxsize=2**17)(privacy.has_burned_in_text)


def export_manifest(
    ledger: Ledger, out: Path, identifiers: bool = False, include_held_back: bool = False
) -> int:
    """Write the labelled set with a row for each image, and return how many studies it has.

    Without `identifiers`, it has pseudonyms and clean copies of the images. What may identify a
    patient is then left out, and listed in the campaign's own folder, unless `include_held_back`.
    """
    studies = _reported(ledger)
    if not (identifiers or include_held_back):
        studies = _hold_back(ledger, studies, files_folder(out))
    images = study_images(studies)
    rows = studies.loc[images["study"]].reset_index()
    table = rows[["id", "patient_id", "study_id"]].join(images[["image", "view"]])
    table["split"] = rows["split"]
    if "draw" in ledger.studies:
        table[WEIGHT] = rows["id"].map(sampling_weights(ledger)).fillna(1).round(6)
    if identifiers:
        table = table.join(rows[["accession", "study_uid"]]).assign(pseudonym=rows["alias"])
    else:
        for name in ("patient_id", "study_id"):
            hidden = (digest(ledger.record["salt"], name, v.casefold()) for v in rows[name])
            table[name] = [f"{name.removesuffix('_id')}-{text[:12]}" for text in hidden]
        table = table.assign(id=rows["alias"], image=copy_images(ledger, images, files_folder(out)))
    table["id"] += ("#" + images["place"].astype(str)).where(images["place"] > 1, "")
    if (rows["indication"] != "").any():
        table["indication"] = rows["indication"]
    readers = [ledger.answers[study].reader for study in images["study"]]
    if ledger.settings.labeler.given:
        table["labels"] = [list_labels(read_answer(answer)[1] or {}) for answer in rows["report"]]
    else:
        table["report"] = rows["report"]
    write_table(table.assign(reader=readers), out)
    return len(studies)


def export_model(ledger: Ledger, out: Path, earlier: str | None = None) -> int:
    """Export the latest model or an `earlier` one, and return how many reports it learnt from."""
    model = earlier_model(ledger, earlier) if earlier else latest_model(ledger)
    settings = ledger.settings.model_copy(update={"runtime": Runtime(device="cpu")})
    examples = Studies.from_table(ledger.studies.loc[ledger.usable("train")[:_IMAGES_COMPARED]])
    kind, precision = ledger.settings.generator.kind, ledger.settings.runtime.encoder_precision
    with writing(out), report_corrupt_files(ledger.folder.path):
        write_export(
            kind,
            open_generator(settings, model.saved),
            examples,
            out,
            precision,
            beats_template=latest_against_template(ledger, model).better,
            source=model.saved,
            training=record_training(ledger.studies, model.folder, settings),
        )
    return len(model.reports)


def _reported(ledger: Ledger) -> pd.DataFrame:
    reports = ledger.reports()
    return ledger.studies.loc[reports.index].assign(report=reports)


def _hold_back(ledger: Ledger, studies: pd.DataFrame, copies: Path) -> pd.DataFrame:
    """Return what may be exported of these studies, and list the rest for the lead."""
    reasons, listed = held_back(ledger), []
    for name in studies.index.union(list(reasons)):
        text = studies["report" if name in reasons else "indication"].get(name, "")
        if (found := ledger.find_identifier(name, text)) or name in reasons:
            alias = ledger.studies.at[name, "alias"]
            listed.append((name, alias, reasons.get(name, INDICATION_ONLY), found))
    table = pd.DataFrame(listed, columns=["id", "pseudonym", "reason", "found"], dtype=str)
    write_table(table, ledger.folder.held_back)
    for copy in study_images(ledger.studies.loc[list(reasons)])["name"]:  # An earlier export's.
        (copies / copy).unlink(missing_ok=True)
    studies = studies.drop(index=list(reasons), errors="ignore")
    if studies.empty:
        raise BicalError(
            "Every reported study may identify its patient, so nothing was exported. "
            f"{ledger.folder.held_back} says why. If you find that they do not, export them with "
            "`bical campaign export --include-held-back`."
        )
    return studies.assign(
        indication=studies["indication"].mask(studies.index.isin(table["id"]), "")
    )
