import errno
import zipfile
from unittest.mock import patch

import pytest

from bical.campaign.advance import advance
from bical.campaign.room import jobs, lead, reader
from bical.campaign.room.assistance import read_drafts
from bical.campaign.room.state import open_room
from bical.campaign.start import start
from bical.compute.runtime import Runtime
from bical.config.resolve import resolve_settings
from bical.data.io.tables import read_table, write_table
from bical.experiment import loop
from bical.store import CampaignFolder
from tests.campaign.room.world import report, typed

CPU = Runtime(device="cpu")


@pytest.fixture
def phantoms(manifest):
    rows = read_table(manifest).set_index("id")
    return rows.assign(image=f"{manifest.parent}/" + rows["image"])


@pytest.fixture
def fresh(phantoms, models, tmp_path):
    """No batch yet. The first two will have 6 picks and 6 test studies, and the third 6 picks."""
    (tmp_path / "site.yaml").write_text("normal:\n  findings: Both lungs are clear.\n")
    overrides = [f"composed.encoder={models / 'dinov2'}", "composed.grid=2", "strategies=random"]
    overrides += [f"composed.template={tmp_path / 'site.yaml'}", "batch=6"]
    table = phantoms[["image"]].assign(split=["test"] * 12 + ["train"] * 28).reset_index()
    write_table(table, tmp_path / "images.csv")
    settings = resolve_settings("composed", overrides=overrides)
    start(tmp_path / "campaign", tmp_path / "images.csv", settings, budget=30)
    with (
        open_room(CampaignFolder(tmp_path / "campaign")) as room,
        patch("bical.campaign.results._sections", return_value={}),
    ):
        yield room


def test_the_campaign_runs_itself_until_the_budget_is_spent(fresh, phantoms):
    room, forms = fresh, {}
    assert room.options().normal_findings == "Both lungs are clear."
    room.change_options(drafts="all")
    while jobs.work_once(room, CPU) | bool(given := reader.take_next(room, "a")):
        if given:
            forms[given.study] = given.form
            reader.sign(room, "a", given.study, typed(phantoms.at[given.study, "report"]))
    ledger = room.ledger()
    assert len(ledger.answers) == 30 and [len(b.ids) for b in ledger.batches] == [12, 12, 6]
    assert 0 < len(ledger.batches[1].labelled) <= 6  # It was picked with ten of twelve answered.
    drafted = {study for study, form in forms.items() if form.prefill == "draft"}
    assert drafted == {pick["id"] for batch in ledger.batches[1:] for pick in batch.picks}
    assert all(forms[study].draft.checked for study in drafted) and not lead.problems(room)

    jobs.ask_for_model(room)
    assert jobs.work_once(room, CPU) and jobs.packed_reports(room) == 18
    assert "model/bical.json" in zipfile.ZipFile(room.folder.room_model).namelist()

    # A model that has learnt a withdrawn report is neither downloaded nor drafted from.
    assert read_drafts(ledger)
    study = ledger.batches[0].picks[0]["id"]
    amends = room.readings().signed["a", study].submission
    reader.sign(room, "a", study, typed(""), "Shows who the patient is", amends)
    assert not jobs.packed_reports(room) and not read_drafts(room.ledger())


def test_drafts_are_written_for_an_open_batch_once_they_are_allowed(fresh):
    jobs.work_once(fresh, CPU)
    for _ in range(12):
        report(fresh, "a")
    jobs.work_once(fresh, CPU)
    assert not read_drafts(fresh.ledger())
    fresh.change_options(drafts="all")
    jobs.work_once(fresh, CPU)
    picks = {pick["id"] for pick in fresh.ledger().batches[1].picks}
    assert set(read_drafts(fresh.ledger()).by_study) == picks


def test_a_model_is_packed_although_a_report_is_signed_while_it_trains(fresh):
    jobs.work_once(fresh, CPU)
    while len(fresh.ledger().reports("train")) < 3:
        report(fresh, "a")
    learn = loop.learn

    def learn_while_a_reader_signs(*arguments, **options):
        learn(*arguments, **options)
        while len(fresh.ledger().reports("train")) < 4:
            report(fresh, "a")

    jobs.ask_for_model(fresh)
    with patch.object(loop, "learn", learn_while_a_reader_signs):
        jobs.work_once(fresh, CPU)
    assert jobs.packed_reports(fresh) == 3


def test_a_batch_that_a_command_has_just_picked_is_not_picked_again(room):
    advance(room.folder, further=True, number=1)
    assert not room.folder.rounds("learning") and len(room.ledger().batches) == 1


def test_a_failure_is_shown_without_its_details_and_tried_again(fresh):
    failures = [RuntimeError("Surname7"), OSError(errno.ENOSPC, "No space left on device")]
    with (
        patch.object(jobs, "advance", side_effect=failures),
        patch.object(jobs, "_RETRY_SECONDS", 0),
    ):
        jobs.work_once(fresh, CPU)
        [problem] = lead.problems(fresh)
        assert "RuntimeError" in problem and "Surname7" not in problem
        assert "Surname7" in fresh.folder.work.error_log.read_text()
        jobs.work_once(fresh, CPU)
        assert "The disk is full" in lead.problems(fresh)[0]
    jobs.work_once(fresh, CPU)
    assert len(fresh.ledger().batches) == 1 and not lead.problems(fresh)
