"""The steps of a scheduled pull. Their artifacts hold counts alone."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from prefect.blocks.system import Secret

from bical.campaign.changes import add_images
from bical.campaign.ledger import Ledger
from bical.compute.cache import digest
from bical.compute.files import locked, write_text
from bical.data.io.tables import read_table, write_table
from bical.data.settings import DataSettings
from bical.drafts.drafting import make_drafts
from bical.drafts.inputs import read_requests
from bical.drafts.models import open_model
from bical.drafts.outputs import Outputs, UnsentError
from bical.errors import BicalError
from bical.pacs.protocol import Address
from bical.pacs.pull import MANIFEST, RECORDS, Pulled, pull
from bical.store import CampaignFolder
from tasks.artifacts import publish_facts
from tasks.step import step

# Prefect records a task's parameters, so these take a secret's name and never its value.


@step("pull studies")
def pull_studies(
    folder: Path, server: dict[str, Any], secret: str, since: date | None, days: int
) -> Pulled:
    """Without `since`, go back `days` from the last whole pull, so that a pause leaves no gap."""
    mark, today = folder / RECORDS / "last-pull", date.today()
    last = date.fromisoformat(mark.read_text()) if mark.exists() else today
    pulled = pull(_address(server, secret), folder, since=since or last - timedelta(days))
    write_text(str(last if pulled.failed else today), mark)
    publish_facts("pull", {**pulled.counts, "Failed": len(pulled.failed)}, "What was pulled")
    return pulled


@step("add to the campaign")
def add_to_campaign(folder: Path, campaign: CampaignFolder) -> None:
    settings = Ledger.read(campaign).settings
    # The campaign's own settings may describe the columns of another manifest.
    own = settings.data.model_dump(exclude={"columns", "image_folder", "encoding", "separator"})
    admitted = add_images(
        campaign, folder, settings.model_copy(update={"data": DataSettings(**own)})
    )
    facts = {"Studies added": admitted.studies}
    facts |= {f"Left out, {why}": count for why, count in admitted.left_out.items()}
    publish_facts("added", facts, "What the campaign took")


@step("draft new studies")
def draft_new(folder: Path, model: Path, server: dict[str, Any], secret: str) -> None:
    """Draft each study that has no report, once for each destination and each set of its images."""
    send = _address(server, secret) if server["url"] else None
    done_file = folder / RECORDS / f"drafted-{digest(server['url'])[:12]}"
    with locked(folder / RECORDS / "drafting-lock", "these drafts"):
        done = set(json.loads(done_file.read_bytes())) if done_file.exists() else set()
        rows = read_table(folder / MANIFEST)
        waiting = ~rows["image"].isin(done) & (rows["findings"] + rows["impression"] == "")
        rows = rows[rows["study_uid"].isin(rows.loc[waiting, "study_uid"])]
        unsent = None
        if len(rows):
            write_table(rows, listing := folder / ".new.csv")
            requests = read_requests([listing], DataSettings())
            listing.unlink()
            table = folder / "drafts" / f"{datetime.now(UTC):%Y-%m-%d-%H%M%S}.csv"
            outputs, opened = Outputs([table], send=send), open_model(model)
            outputs.check([])
            outputs.check_model(opened)
            try:
                list(outputs.write(make_drafts(opened, requests)))
            except UnsentError as error:
                again = [request.study_uid for request in requests if request.id in error.reasons]
                rows, unsent = rows[~rows["study_uid"].isin(again)], error
            write_text(json.dumps(sorted(done | set(rows["image"]))), done_file)
    facts = {"New studies done": rows["study_uid"].nunique()}
    facts["Drafts that the PACS did not take"] = len(unsent.reasons) if unsent else 0
    publish_facts("drafts", facts, "What was drafted")
    if unsent:
        raise unsent


def _address(server: dict[str, Any], secret: str) -> Address:
    if not secret:
        return Address(**server)
    try:
        block: Any = Secret.load(secret)
    except ValueError:
        raise BicalError("Prefect has no Secret block of the name given in `secret`.") from None
    login = block.get()
    if not (isinstance(login, dict) and login.keys() & {"user", "token"}):
        raise BicalError('The secret must be JSON: {"user": "", "password": ""} or {"token": ""}.')
    return Address(**server, login={name: str(value) for name, value in login.items()})
