"""The steps that only a campaign has. `work` is the folder whose errors.log takes a failure."""

from pathlib import Path

from bical.campaign import answers, sheets
from bical.campaign.ledger import Ledger
from bical.campaign.status import MEANINGS, status, write_report
from bical.store import CampaignFolder, RunFolder
from tasks.artifacts import publish_facts, publish_link, publish_plot, remove_earlier
from tasks.step import step


@step("write batch", lambda parameters: parameters["number"])
def write_batch(
    work: RunFolder, folder: CampaignFolder, number: int, out: Path, extras: sheets.Extras
) -> None:
    ledger = Ledger.read(folder)
    studies = sheets.write_batch(ledger, ledger.batches[number - 1], out, extras)
    facts = {"batch": number, "studies": studies, "file": str(out)}
    publish_facts("batch", facts, f"Batch {number}, for the readers")


@step("submit answers")
def submit_answers(
    work: RunFolder,
    folder: CampaignFolder,
    file: Path,
    reader: str,
    replace: bool,
    skip: bool,
    encoding: str,
) -> str:
    """Return what became of the file's rows. They are named by their places in the file alone."""
    receipt = answers.submit(folder, file, reader, replace=replace, skip=skip, encoding=encoding)
    places = {
        "Held back, as they are neither a report nor clearly unusable": receipt.held_back_rows,
        "Not taken, as they are unknown or conflict": receipt.rejected_rows,
        "Taken, but they may name somebody": receipt.may_name_somebody,
        "Taken, but the labeler cannot read them": receipt.unreadable,
    }
    named = {what: ", ".join(rows) for what, rows in places.items() if rows}
    facts = {"number": receipt.number} | receipt.counts() | named
    publish_facts("submission", facts, receipt.summary())
    return "\n".join([receipt.summary(), *(f"{what}: {rows}." for what, rows in named.items())])


@step("report progress")
def report_progress(work: RunFolder, folder: CampaignFolder) -> None:
    ledger = Ledger.read(folder)
    found = status(ledger)
    page, results = write_report(ledger, found), found.results
    remove_earlier("campaign", "campaign-curve", "report")
    facts = {MEANINGS[key]: count for key, count in found.counts.items()}
    publish_facts("campaign", facts, "Where the campaign stands")
    if results.latest:
        curve = results.curve_png()
        publish_plot("campaign-curve", curve, "Scores on the test sample", on_card=True)
    publish_link(work, page, [results.forecast_text, results.template_text])
