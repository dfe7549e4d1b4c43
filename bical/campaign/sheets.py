"""Write a batch for its readers: a sheet or Label Studio's tasks, with copies of the images."""

import base64
import hashlib
import io
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

from bical.campaign import label_studio
from bical.campaign.answers import read_bytes, read_rows
from bical.campaign.copies import copy_images, study_images
from bical.campaign.ledger import Batch, Ledger
from bical.campaign.matching import ALIAS
from bical.campaign.rounds import draft
from bical.campaign.status import why_drafts_are_withheld
from bical.campaign.submitting import identify, seen_answers
from bical.compute.files import write_text
from bical.compute.runtime import Runtime
from bical.data.io.tables import table_format, write_table
from bical.errors import BicalError
from bical.report.templating import templates_of

log = logging.getLogger(__name__)

CONTACT_SHEET = "contact-sheet.html"
LABELLING_CONFIG = "labelling-config.xml"

_THUMBNAIL = (480, 480)


@dataclass(frozen=True)
class Extras:
    """The options of `campaign next` that change what a batch's file holds."""

    drafts: bool = False
    pacs: bool = False
    image_url: str = label_studio.LOCAL_FILES
    runtime: Runtime | None = None
    """Where drafts are generated. By default, as the campaign's settings say."""


def files_folder(out: Path) -> Path:
    """The folder for a sheet's images. Its name has nothing that would break a link to them."""
    return out.with_name(re.sub(r"[#%?]", "_", out.stem) + "-files")


def is_for_label_studio(out: Path) -> bool:
    return out.suffix.lower() == ".json"


def check_request(ledger: Ledger, out: Path, extras: Extras) -> None:
    """Check that the batch can be written, and that `out` holds no reports that would be lost."""
    if out.is_dir() or not (is_for_label_studio(out) or table_format(out)):
        raise BicalError(f"--out {out} must name a .csv or .xlsx file, or .json for Label Studio.")
    if extras.pacs and (ledger.studies[["accession", "study_uid"]] == "").all(axis=None):
        raise BicalError("No image has an accession number or study UID. Leave out --pacs.")
    if not out.exists() or not out.stat().st_size:
        return
    if hashlib.sha256(read_bytes(out)).hexdigest() in {s.sha256 for s in ledger.submissions}:
        return  # The campaign has a copy.
    try:
        rows = read_rows(out)
    except BicalError:
        rows = []
    if not rows or not all(ALIAS.search(row.keys.get("image", "")) for row in rows):
        raise BicalError(
            f"{out} is there already, and is not a batch as bical wrote it. Submit it if it holds "
            "answers, or give another --out."
        )
    found = identify(ledger, rows, "")
    new = {answer.key for answer in found.answers} - seen_answers(ledger, undone_too=True)
    if new or found.faults or found.held_back:
        raise BicalError(
            f"{out} holds answers that have not been submitted. Submit it, or give another --out."
        )


def write_batch(
    ledger: Ledger,
    batch: Batch,
    out: Path,
    extras: Extras,
    share: Collection[str] | None = None,
    reader: str = "",
) -> int:
    """Write the studies of `batch` that have no answer yet. Returns how many.

    With `share`, only those of its studies are written, for the `reader` that it was given to.
    """
    # A study keeps its number, which is its row in the sheet of the whole batch.
    numbers = {s: row for row, s in enumerate(batch.ids, 2) if share is None or s in share}
    pending = [study for study in numbers if study not in ledger.answers]
    studies, folder = ledger.studies.loc[pending], files_folder(out)
    images = study_images(studies)
    images["copy"] = copy_images(images, folder)
    sheet = _image_columns(studies, images)
    if (own := [numbers[study] for study in pending]) != list(range(2, len(pending) + 2)):
        sheet["number"] = own
    if (studies["indication"] != "").any():
        sheet["indication"] = studies["indication"]
    if extras.pacs:
        sheet = sheet.join(studies[["accession", "study_uid"]])
    if extras.drafts:
        sheet = sheet.assign(**_drafts(ledger, studies, extras.runtime or ledger.settings.runtime))
    sheet = sheet.assign(report="", unusable="", reader=reader)
    check_request(ledger, out, extras)  # Someone may have saved the file in the meantime.
    if is_for_label_studio(out):
        write_text(label_studio.config(sheet), folder / LABELLING_CONFIG)
        write_text(label_studio.tasks(sheet, extras.image_url), out)
    else:
        answered = {n: ledger.studies.at[s, "code"] for s, n in numbers.items() if n not in own}
        page = _contact_sheet(batch, sheet.assign(number=own), images, answered, out)
        write_text(page, folder / CONTACT_SHEET)
        write_table(sheet, out, links=sheet.filter(regex=r"^image(_\d+)?$").columns)
    return len(sheet)


def _image_columns(studies: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """The columns id and image, and image_2 and so on where a study has further views."""
    sheet = pd.DataFrame({"id": studies["code"], "image": ""})
    for place, rows in images.groupby("place"):
        paths = rows.set_index("study")["copy"].reindex(studies.index, fill_value="")
        sheet["image" if place == 1 else f"image_{place}"] = paths
    return sheet


def _drafts(ledger: Ledger, studies: pd.DataFrame, runtime: Runtime) -> dict[str, list[str]]:
    """Draft the pool's studies. Test studies get none, as that would bias the model's scores."""
    if ledger.reports("train").empty:
        log.warning("There are no drafts yet, as nothing has been reported.")
        return {}
    pool = studies[studies["split"] == "train"]
    if pool.empty:
        return {}
    if reason := why_drafts_are_withheld(ledger):
        log.warning("%s", reason)
        return {}
    runtime.check()
    drafts = draft(ledger, pool.index.tolist(), runtime).reindex(studies.index)
    names = {"generated": "draft", "notes": "draft_notes"}
    return {name: drafts[own].fillna("").tolist() for own, name in names.items() if own in drafts}


def _contact_sheet(
    batch: Batch, sheet: pd.DataFrame, images: pd.DataFrame, answered: dict[int, str], out: Path
) -> str:
    cards = {study: row | {"views": []} for study, row in sheet.to_dict("index").items()}
    for view in images.to_dict("records"):
        with Image.open(out.parent / view["copy"]) as image:
            image.thumbnail(_THUMBNAIL)
            image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        thumbnail = base64.b64encode(jpeg.getvalue()).decode()
        shown = {"file": Path(view["copy"]).name, "name": view["view"], "thumbnail": thumbnail}
        cards[view["study"]]["views"].append(shown)
    template = templates_of("bical.campaign").get_template(CONTACT_SHEET)
    return template.render(
        batch=batch, cards=list(cards.values()), answered=answered, sheet=out.name
    )
