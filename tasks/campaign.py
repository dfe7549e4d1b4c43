"""The steps that a campaign has and a simulation has not. Each first takes the work folder."""

from pathlib import Path

from bical.campaign import page, sheets, submitting
from bical.campaign.ledger import Ledger
from bical.campaign.status import MEANINGS, status
from bical.report import plots
from bical.store import CampaignFolder, RunFolder
from tasks.artifacts import publish_facts, publish_link, publish_plot, remove_earlier
from tasks.step import step


@step("write batch", lambda parameters: parameters["number"])
def write_batch(
    work: RunFolder, folder: CampaignFolder, number: int, out: Path, extras: sheets.Extras
) -> None:
    ledger = Ledger.read(folder)
    studies = sheets.write_batch(ledger, ledger.batches[number - 1], out, extras)
    publish_facts("batch", {"batch": number, "studies": studies, "file": str(out)}, "To report")


@step("submit answers")
def submit_answers(
    work: RunFolder,
    folder: CampaignFolder,
    file: Path,
    reader: str,
    replace: bool,
    skip: bool,
    encoding: str,
) -> None:
    receipt = submitting.submit(folder, file, reader, replace=replace, skip=skip, encoding=encoding)
    publish_facts("submission", {"number": receipt.number} | receipt.counts(), "What was accepted")


@step("report progress")
def report_progress(work: RunFolder, folder: CampaignFolder) -> None:
    ledger = Ledger.read(folder)
    found = status(ledger)
    path = page.write_report(ledger, found)
    facts = {MEANINGS[key]: count for key, count in found.counts.items()}
    remove_earlier("campaign", "campaign-curve", "report")
    publish_facts("campaign", facts, "Where the campaign stands")
    if len(found.curve):
        plot = plots.png(page.curve_figure(found.curve))
        publish_plot("campaign-curve", plot, "Scores on the test sample", on_card=True)
    advice = f"{found.advice.heading} {found.advice.reason}"
    publish_link(work, path, [advice, found.trend.sentence])
