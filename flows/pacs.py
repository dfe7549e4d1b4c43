"""Pull new studies from a PACS, and add them to a campaign or draft them."""

from datetime import date
from pathlib import Path

from prefect import flow

from bical.data.io.tables import read_table
from bical.errors import BicalError
from bical.pacs.pull import MANIFEST
from bical.store import CampaignFolder
from flows.fields import Count, read_path
from flows.runtime import pools
from tasks import pacs as steps
from tasks.step import redact_errors


@flow(name="pacs")
def pacs(
    source: str = "",
    folder: str = "pulled",
    days: Count = 7,
    since: date | None = None,
    campaign: str = "",
    model: str = "",
    send_to: str = "",
    secret: str = "",
    ae_title: str = "BICAL",
    move_port: Count = 0,
    timeout: Count = 20,
) -> None:
    """Pull new chest radiographs, and add them to a campaign, draft them, or both.

    Args:
        source: A DICOMweb URL, or dicom://TITLE@host:port. Never put a password here.
        folder: Where the studies go, as the workers see it.
        days: How far before the last whole pull to look, for late studies and reports.
        since: The first study date, in place of `days`.
        campaign: The folder of a campaign to add the studies to.
        model: A run, campaign or exported model. It drafts each new study that has no report, into
            the folder's `drafts`.
        send_to: A PACS to store the drafts in, written as `source` is. Empty sends nothing.
        secret: The name of a Secret block with the DICOMweb login. Empty uses the worker's
            BICAL_PACS_USER and BICAL_PACS_PASSWORD, or BICAL_PACS_TOKEN.
        ae_title: The AE title by which the PACS knows the worker.
        move_port: Fetch by C-MOVE to this port. 0 fetches by C-GET.
        timeout: The seconds for which the PACS may be silent.
    """
    place, drafter = read_path(folder) or Path("pulled").absolute(), read_path(model)
    with redact_errors("reading the form", None):
        pool = CampaignFolder.open(path) if (path := read_path(campaign)) else None
        if send_to.strip() and not drafter:
            raise BicalError("`send_to` needs a `model` to write the drafts.")
    options = {"own_title": ae_title, "timeout": max(timeout, 1)}
    server = options | {"url": source.strip(), "move_port": move_port or None}
    pulled = steps.pull_studies(place, server, secret.strip(), since, days)
    with redact_errors("the pull", None):
        has_studies = not read_table(place / MANIFEST).empty
    if pool and has_studies:
        steps.add_to_campaign(place, pool)
    if drafter and has_studies:
        server = options | {"url": send_to.strip()}
        pools.run_on_worker(
            steps.draft_new, folder=place, model=drafter, server=server, secret=secret.strip()
        )
    with redact_errors("the pull", None):
        pulled.raise_if_incomplete()
