"""What the lead decides about the reading room. All of it can change at any time."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bical.campaign.room.database import Database
from bical.campaign.room.text import Text
from bical.errors import BicalError
from bical.generator.composed.wording import read_site_file

DRAFT_SHARES = {"none": 0.0, "half": 0.5, "all": 1.0}


@dataclass(frozen=True)
class Options:
    drafts: str = "none"
    """A key of `DRAFT_SHARES`: how many of the picked studies get the model's draft."""
    weak_drafts: bool = False
    """Give a text model's drafts even before they have beaten the template."""
    twice_percent: int = 0
    """How many of the studies a second reader reports too."""
    idle_minutes: int = 30
    """A study returns to the queue when its reader has been away for this long."""
    identifiers: bool = False
    """Show accession numbers and study UIDs."""
    normal_findings: str = (
        "The heart size and mediastinal contours are normal. The lungs are clear. There is no "
        "pleural effusion or pneumothorax."
    )
    normal_impression: str = "No acute cardiopulmonary abnormality."

    @property
    def template(self) -> Text:
        return Text(self.normal_findings, self.normal_impression)


_STORED = TypeAdapter(Options)


def read_options(database: Database) -> Options:
    try:
        return _STORED.validate_python(dict(database.run("SELECT name, value FROM options")))
    except ValueError as error:
        raise database.damaged() from error


def change_options(database: Database, **changes: Any) -> None:
    with database.transaction():
        options = replace(read_options(database), **changes)
        if options.drafts not in DRAFT_SHARES:
            raise BicalError(f"Drafts can go to {', '.join(DRAFT_SHARES)} of the studies.")
        if not 0 <= options.twice_percent <= 100:
            raise BicalError("The share that is read twice must be from 0 to 100 percent.")
        if not 1 <= options.idle_minutes <= 10_080:
            raise BicalError("A study can be held for 1 to 10,080 minutes, which is a week.")
        text = options.template.checked()
        options = replace(options, normal_findings=text.findings, normal_impression=text.impression)
        for name, value in asdict(options).items():
            database.run("REPLACE INTO options VALUES (?, ?)", name, value)


def adopt_site_template(database: Database, path: str | Path | None) -> None:
    """Start a new room from the normal report in `composed.template`, if the campaign has one."""
    if path and not database.run("SELECT name FROM options"):
        site, usual = read_site_file(Path(path)), Options()
        change_options(
            database,
            normal_findings=" ".join(site.template) or usual.normal_findings,
            normal_impression=site.impression or usual.normal_impression,
        )
