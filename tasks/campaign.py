"""The steps that only a campaign has."""

from pathlib import Path

from bical.campaign import answers, results, sheets
from bical.campaign.ledger import Ledger
from bical.report import plots
from bical.report.campaign import curve_figure
from bical.store import CampaignFolder
from tasks.artifacts import publish_facts, publish_link, publish_plot, remove_earlier
from tasks.step import step


@step("write batch", lambda parameters: parameters["number"])
def write_batch(folder: CampaignFolder, number: int, out: Path, extras: sheets.Extras) -> None:
    ledger = Ledger.read(folder)
    studies = sheets.write_batch(ledger, ledger.batches[number - 1], out, extras)
    facts = {"batch": number, "studies": studies, "file": str(out)}
    publish_facts("batch", facts, f"Batch {number}, for the readers")


@step("submit answers")
def submit_answers(
    folder: CampaignFolder, file: Path, reader: str, replace: bool, skip: bool, encoding: str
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
def report_progress(folder: CampaignFolder) -> None:
    found = results.write_report(Ledger.read(folder))
    remove_earlier("campaign", "campaign-curve", "report")
    publish_facts("campaign", found.progress(), "Where the campaign stands")
    if found.latest:
        curve = plots.png(curve_figure(found.curve))
        publish_plot("campaign-curve", curve, "Scores on the test sample", on_card=True)
    publish_link(folder.work, folder.report, [found.forecast[1], found.template_text])
