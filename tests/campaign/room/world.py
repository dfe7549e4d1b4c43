"""Short ways to act as a reader."""

from unittest.mock import patch

from bical.campaign.room import assistance, lead, reader
from bical.campaign.room.text import Text
from bical.generator.drafts import Draft, Prediction

CLEAR, EFFUSION = "The lungs are clear.", "There is a left pleural effusion."
SIDED = {side: f"There is a {side} pleural effusion." for side in ("left", "right")}
DRAFT = Draft(
    "The heart is enlarged.",
    stated=(Prediction("Cardiomegaly", 0.8, "The heart is enlarged."),),
    suggested=(Prediction("Pleural Effusion", 0.3, "There is a pleural effusion.", SIDED),),
    not_assessed=("Pneumothorax",),
    log_probability=0,
    checked=True,
)


def typed(findings, impression="", **options):
    return reader.Typing(findings=findings, impression=impression, **options)


def take(room, name):
    given = reader.take_next(room, name)
    return given and given.study


def report(room, name, findings=CLEAR, **options):
    """Sign the reader's next study, and return it."""
    study = take(room, name)
    reader.sign(room, name, study, typed(findings, **options))
    return study


def settle(room, study, findings="", unusable=""):
    lead.settle(room, study, Text(findings), unusable, lead.answers_version(room.readings(), study))


def with_drafts(room, draft=DRAFT, withheld="", **options):
    """While this lasts, there is a stored draft of every study, the test studies too."""
    room.change_options(**{"drafts": "all"} | options)
    drafts = dict.fromkeys(room.ledger().studies.index, draft)
    stored = assistance.StoredDrafts("", withheld, drafts, 2)
    return patch.object(assistance, "read_drafts", return_value=stored)


def take_picked(room, name):
    """Skip test studies, and return the reader's assignment of the first other one."""
    while (
        room.ledger().studies.at[(given := reader.take_next(room, name)).study, "split"] == "test"
    ):
        reader.skip(room, name, given.study)
    return given


def go_away(room, name, minutes=31):
    statement = "UPDATE assignments SET active_at = active_at - ? WHERE reader = ?"
    room.database.run(statement, 60 * minutes, name)
