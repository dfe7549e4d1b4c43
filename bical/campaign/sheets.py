"""Hand out a batch: write a sheet or Label Studio's tasks, with copies of the images."""

import base64
import io
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from PIL import Image

from bical.campaign import answers, label_studio
from bical.campaign.ledger import Batch, Ledger
from bical.campaign.matching import COPY_NAME
from bical.campaign.models import latest_generator
from bical.campaign.results import why_drafts_are_withheld
from bical.compute.files import write_text
from bical.compute.progress import track
from bical.compute.runtime import Runtime
from bical.data import privacy
from bical.data.findings import NO_FINDING
from bical.data.io.tables import table_format, write_table
from bical.data.studies import Studies
from bical.errors import BicalError, writing
from bical.generator.drafts import Draft, names, write_drafts
from bical.labelers import label_reports, load_labeler
from bical.report.templating import templates_of
from bical.store.damage import report_corrupt_files

log = logging.getLogger(__name__)

CONTACT_SHEET = "contact-sheet.html"
LABELLING_CONFIG = "labelling-config.xml"

_THUMBNAIL = (480, 480)


@dataclass(frozen=True)
class Extras:
    """The options of `campaign next` that change what a batch's file holds."""

    drafts: bool = False
    pacs: bool = False
    """The readers may know the patients: add accession numbers and UIDs, and hold nothing back."""
    image_url: str = label_studio.LOCAL_FILES
    runtime: Runtime | None = None
    """Where drafts are generated. By default, as the campaign's settings say."""


def files_folder(out: Path) -> Path:
    """Return the folder for a sheet's images, named so that links to them cannot break."""
    return out.with_name(re.sub(r"[#%?]", "_", out.stem) + "-files")


def is_for_label_studio(out: Path) -> bool:
    return out.suffix.lower() == ".json"


def check_request(ledger: Ledger, out: Path, extras: Extras) -> None:
    """Check that the batch can be written, and that `out` holds no reports that would be lost."""
    if out.is_dir() or not (is_for_label_studio(out) or table_format(out)):
        raise BicalError(f"--out {out} must name a .csv or .xlsx file, or .json for Label Studio.")
    if (findings := ledger.settings.labeler.given) and is_for_label_studio(out):
        raise BicalError("Findings are ticked in a .csv or .xlsx sheet, or in the reading room.")
    if extras.pacs and (ledger.studies[["accession", "study_uid"]] == "").all(axis=None):
        raise BicalError("No image has an accession number or study UID. Leave out --pacs.")
    if not out.exists() or not out.stat().st_size:
        return
    if answers.has_file(ledger.submissions, answers.read_bytes(out)):
        return  # The campaign has a copy.
    try:
        rows = answers.read_rows(out, findings=findings)
    except BicalError:
        rows = []
    if not rows or not all(COPY_NAME.search(row.keys.get("image", "")) for row in rows):
        raise BicalError(
            f"{out} is there already, and is not a batch as bical wrote it. Submit it if it holds "
            "answers, or give another --out."
        )
    found = answers.match_rows(ledger, rows, "")
    new = {answer.key for answer in found.answers} - answers.answer_keys(ledger.submissions)
    if new or found.rejected or found.held_back:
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
    """Write the studies of `batch` that have no answer yet, and return how many there are.

    With `share`, only those of its studies are written, for the `reader` that it was given to.
    """
    # A study keeps its number, which is its row in the sheet of the whole batch.
    numbers = {s: row for row, s in enumerate(batch.ids, 2) if share is None or s in share}
    pending = [study for study in numbers if study not in ledger.answers]
    studies, folder = ledger.studies.loc[pending], files_folder(out)
    images = study_images(studies)
    images["copy"] = copy_images(ledger, images, folder, hide_burned_in=not extras.pacs)
    sheet = pd.DataFrame({"id": studies["code"], "image": ""})
    for place, rows in images.groupby("place"):
        paths = rows.set_index("study")["copy"].reindex(studies.index, fill_value="")
        sheet["image" if place == 1 else f"image_{place}"] = paths
    if (own := [numbers[study] for study in pending]) != list(range(2, len(pending) + 2)):
        sheet["number"] = own
    if (studies["indication"] != "").any():
        indications = studies["indication"].items()
        sheet["indication"] = [t if extras.pacs else ledger.redact(s, t) for s, t in indications]
    if extras.pacs:
        sheet = sheet.join(studies[["accession", "study_uid"]])
    if extras.drafts:
        drafts = _draft_columns(ledger, studies, extras.runtime or ledger.settings.runtime)
        sheet = sheet.join(drafts.reindex(sheet.index, fill_value=""))
    findings = ledger.settings.labeler.given
    to_fill = dict.fromkeys([NO_FINDING, *findings] if findings else ["report"], "")
    sheet = sheet.assign(**to_fill, unusable="", reader=reader)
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


def study_images(studies: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each image, with its `study`, its `place` from 1, and its copy's `name`."""
    rows = [
        (study_id, place, image.path, image.view, privacy.image_name(alias, place))
        for (study_id, alias), study in zip(
            studies["alias"].items(), Studies.from_table(studies), strict=True
        )
        for place, image in enumerate(study.images, 1)
    ]
    return pd.DataFrame(rows, columns=["study", "place", "image", "view", "name"])


def copy_images(
    ledger: Ledger, images: pd.DataFrame, folder: Path, hide_burned_in: bool = False
) -> list[str]:
    """Copy the rows of `study_images` into `folder`, and return their paths from its parent.

    With `hide_burned_in`, a notice stands in for an image whose header says that it shows text
    about the patient. An image that is only suspected is copied, since a reader has to see it.
    """
    ledger.check_images(images["study"].unique(), further_images=True)
    hidden = suspected = 0
    with writing(folder):
        for image in track(images.to_dict("records"), "Copying images", len(images)):
            source, target = image["image"], folder / image["name"]
            is_suspect = privacy.has_burned_in_text(source)
            if is_suspect and hide_burned_in and privacy.has_burned_in_text(source, certainly=True):
                privacy.write_placeholder(target)
                hidden += 1
            elif is_suspect or not target.exists():  # A suspect's earlier copy may be the notice.
                privacy.copy_image(source, target)
                suspected += is_suspect
    if hidden:
        log.warning(
            "Images held back, because their headers say that text about the patient is burned "
            "in: %d. For readers who may see it, add --pacs or use the reading room.",
            hidden,
        )
    if suspected:
        log.warning("Images that may have burned-in text that names the patient: %d.", suspected)
    return [f"{folder.name}/{name}" for name in images["name"]]


def _draft_columns(ledger: Ledger, studies: pd.DataFrame, runtime: Runtime) -> pd.DataFrame:
    """Draft the pool's studies. Test studies get none, as that would bias the model's scores."""
    pool = studies[studies["split"] == "train"]
    if ledger.reports("train").empty:
        log.warning("There are no drafts yet, as nothing has been reported.")
    if ledger.reports("train").empty or pool.empty:
        return pd.DataFrame()
    runtime.check()
    label = partial(label_reports, load_labeler(ledger.settings.labeler))
    with report_corrupt_files(ledger.folder.path):
        generator = latest_generator(ledger, runtime)
        drafts = write_drafts(generator, Studies.from_table(pool), label=label)
    if not drafts[0].checked and (why := why_drafts_are_withheld(ledger)):
        log.warning("%s", why)
        return pd.DataFrame()
    columns = {
        # A model that writes free text can repeat a name from the reports that it learnt.
        "draft": list(map(ledger.redact, pool.index, (draft.text for draft in drafts))),
        "suggested": [names(draft.suggested) for draft in drafts],
        "not_assessed": ["; ".join(draft.not_assessed) for draft in drafts],
        "draft_notes": list(map(_draft_notes, drafts)),
    }
    return pd.DataFrame(columns, pool.index)


def _draft_notes(draft: Draft) -> str:
    suggestions = [f"- {one}: {one.sentence}".rstrip(": ") for one in draft.suggested]
    heading = "Possible, and so left out of the draft:" if suggestions else ""
    return "\n".join(filter(None, [draft.warning, draft.notes, heading, *suggestions]))


def _contact_sheet(
    batch: Batch, sheet: pd.DataFrame, images: pd.DataFrame, answered: dict[int, str], out: Path
) -> str:
    cards = {study: row | {"views": []} for study, row in sheet.to_dict("index").items()}
    for view in images.to_dict("records"):
        with Image.open(out.parent / view["copy"]) as image:
            image.thumbnail(_THUMBNAIL)
            image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        thumbnail = base64.b64encode(jpeg.getvalue()).decode()
        shown = {"file": view["name"], "name": view["view"], "thumbnail": thumbnail}
        cards[view["study"]]["views"].append(shown)
    template = templates_of("bical.campaign").get_template(CONTACT_SHEET)
    shown = {"cards": list(cards.values()), "answered": answered, "ticks": NO_FINDING in sheet}
    return template.render(batch=batch, sheet=out.name, **shown)
