import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from bical.campaign.answers import submit, undo
from bical.campaign.ledger import Ledger
from bical.campaign.room import assistance, jobs, people, reader
from bical.campaign.room.queue import OPEN, Queue, take_back
from bical.campaign.room.state import Room, StalePageError, open_room
from bical.campaign.room.text import Text, contradicted_sentences
from bical.data.io.tables import read_table
from bical.errors import BicalError
from bical.generator.drafts import Draft
from tests.campaign.room.world import (
    CLEAR,
    EFFUSION,
    go_away,
    report,
    take,
    take_picked,
    typed,
    with_drafts,
)
from tests.campaign.world import IDS, command, reports, sheet


def test_readers_at_once_get_each_study_once(room):
    def read_all(name):
        own, done = Room(room.folder) if name == "a" else room, []  # As another process would.
        while study := take(own, name):
            reader.sign(own, name, study, typed(CLEAR, f"By {name}."), confirmed=True)
            done.append(study)
        return done

    with ThreadPoolExecutor(4) as threads:
        done = dict(zip("abcd", threads.map(read_all, "abcd"), strict=True))
    assert sorted(study for own in done.values() for study in own) == sorted(IDS)
    assert reports(room.folder) == {
        study: f"FINDINGS: {CLEAR}\nIMPRESSION: By {name}." for name in done for study in done[name]
    }


def test_a_signed_report_records_its_start_and_time_and_can_be_amended(room):
    room.change_options(normal_findings="Normal.", normal_impression="")
    take_picked(room, "a")
    study = report(room, "a", seconds=42)
    reader.sign(room, "a", study, typed(CLEAR))  # The reply was lost, and it is sent again.
    [entry] = Ledger.read(room.folder).submissions
    how = entry.signing
    assert (how.prefill, how.prefilled, how.seconds) == ("template", "FINDINGS: Normal.", 42)

    with pytest.raises(StalePageError):
        reader.sign(room, "a", study, typed("From a stale tab."))
    reader.sign(room, "a", study, typed(EFFUSION, seconds=50), amends=1)
    assert reports(room.folder) == {study: f"FINDINGS: {EFFUSION}"}
    assert "a  reading room" in command("campaign", "history", room.folder.path)
    undo(room.folder, 2, "lead"), undo(room.folder, 1, "lead")
    assert study in Queue.read(room).free_for("b")


def test_what_is_no_report_is_refused_and_kept(room):
    study = take(room, "a")
    refused = {" ": "before you sign", "N/A": "does not read as", "x " * 10_001: "20,000 char"}
    for edit, (text, why) in enumerate(refused.items(), 1):
        with pytest.raises(BicalError, match=why):
            reader.sign(room, "a", study, typed(text, tab="t", edit=edit))
    with pytest.raises(BicalError, match="Say why"):
        reader.sign(room, "a", study, typed(""), unusable=" ")
    assert reader.take_next(room, "a").form.text == Text("N/A") and not reports(room.folder)
    warning = reader.sign(room, "a", study, typed("Clear.\x00\ud800 MRN 1234567."))
    assert "1234567" in warning and reports(room.folder)[study].startswith("FINDINGS: Clear.  ")
    reader.sign(room, "a", study, typed(""), unusable="Rotated", amends=1)
    german = typed("Kein Nachweis eines Ergusses, das Herz ist nicht vergrößert.")
    assert "cannot read" in reader.sign(room, "a", take(room, "a"), german)
    assert Ledger.read(room.folder).unusable == {study}


def test_typing_outlasts_a_restart_late_requests_and_a_second_tab(campaign):
    with open_room(campaign) as room:
        study = take(room, "a")
        reader.save(room, "a", study, typed("First tab, later", tab="one", edit=2))
        reader.save(room, "a", study, typed("First", tab="one", edit=1))
        with pytest.raises(BicalError, match="open already"), open_room(campaign):
            pass
    with open_room(campaign) as room:
        assert reader.take_next(room, "a").form.text == Text("First tab, later")
        form = reader.save(room, "a", study, typed("Second tab", tab="two", edit=1)).form
        assert (form.text, form.replaced) == (Text("Second tab"), (Text("First tab, later"),))
        idle = reader.save(room, "a", study, typed("Old", tab="one")).form
        assert idle.text == Text("Second tab")
        goes_on = typed("Second tab, more", tab="three", edit=1, seen=("two", 1))
        assert reader.save(room, "a", study, goes_on).form.replaced == form.replaced


def test_a_crash_just_after_the_ledger_is_written_gives_the_study_to_nobody(room):
    study = take(room, "a")
    with patch.object(reader, "_move", side_effect=SystemExit), pytest.raises(SystemExit):
        reader.sign(room, "a", study, typed(CLEAR, tab="t", edit=1))
    restarted = Room(room.folder)
    assert study in reports(room.folder)
    assert study not in (take(restarted, "a"), take(restarted, "b"))


def test_an_abandoned_study_returns_and_its_late_report_is_kept(room):
    study = take(room, "a")
    reader.save(room, "a", study, typed("Half a sent", tab="t", edit=1))
    go_away(room, "a", 29)
    assert take(room, "b") != study
    go_away(room, "a", 2)
    assert report(room, "c") == study != take(room, "a")
    assert [own.state for own in reader.assignments(room, "a")] == ["open", "returned"]
    assert reader.reopen(room, "a", study).form.text == Text("Half a sent")
    assert "Another answer came first" in reader.sign(room, "a", study, typed(EFFUSION))
    assert room.ledger().answers[study].reader == "c"
    assert list(room.readings().opinions[study]) == ["c", "a"]


def test_a_skipped_study_goes_to_others_only(room):
    reader.skip(room, "a", study := take(room, "a"))
    assert study not in [report(room, "a") for _ in IDS[1:]] and take(room, "a") is None
    assert reader.reopen(room, "a", study).state == OPEN and take(room, "b") is None
    reader.skip(room, "a", study)
    assert take(room, "b") == study


def test_the_study_that_was_loaded_ahead_comes_next_but_keeps_nobody_waiting(room):
    report(room, "a")
    ahead = room.upcoming["a"]
    assert reader.may_see(room, "a", ahead) and not reader.may_see(room, "b", ahead)
    assert take(room, "a") == ahead
    ahead = room.upcoming["a"]
    assert [report(room, "b") for _ in range(6)][-1] == ahead


def test_sheets_and_the_room_work_side_by_side(room, tmp_path):
    untouched, begun = take(room, "a"), take(room, "b")
    reader.save(room, "b", begun, typed("Begun", tab="t", edit=1))
    command("campaign", "next", room.folder.path, "--out", tmp_path / "s.csv", "--readers", "c,X Y")
    own, other = (read_table(tmp_path / f"s-{name}.csv") for name in ("c", "X_Y"))
    assert sorted([*own["id"], *other["id"], untouched, begun]) == sorted(IDS)
    assert len(own) == len(other) and set(other["reader"]) == {"X Y"}
    done = report(room, "c")
    assert take(room, "d") is None and done in set(own["id"])

    command("campaign", "next", room.folder.path, "--out", tmp_path / "t.csv", "--readers", "X Y,c")
    again, kept = read_table(tmp_path / "t-c.csv"), own.loc[own["id"] != done, ["id", "number"]]
    assert again[["id", "number"]].values.tolist() == kept.values.tolist()
    take_back(room, "X Y")
    assert take(room, "d") in set(other["id"])

    submit(room.folder, sheet(tmp_path / "a.csv", {untouched: CLEAR, begun: CLEAR}), "e")
    assert take(room, "a") != untouched and take(room, "b") == begun


def test_a_batch_is_due_when_it_is_nearly_done_or_nothing_is_left_to_give(room):
    due = []
    for _ in range(7):
        report(room, "a")
        due.append(Queue.read(room).needs_a_batch)
    assert due == [False] * 6 + [True]
    for number in (7, 6, 5):
        undo(room.folder, number, "lead")
    for name in "bcde":
        assert not Queue.read(room).needs_a_batch
        take(room, name)
    assert Queue.read(room).needs_a_batch


def test_a_batch_is_due_once_the_only_reader_has_skipped_all_that_is_left(room):
    report(room, "a")
    while study := take(room, "a"):
        reader.skip(room, "a", study)
    assert Queue.read(room).needs_a_batch


def test_a_report_signed_after_a_sheets_answer_stands_once_the_sheet_is_undone(room, tmp_path):
    study = take(room, "a")
    submit(room.folder, sheet(tmp_path / "a.csv", {study: CLEAR}), "e")
    assert "Another answer came first" in reader.sign(room, "a", study, typed(EFFUSION))
    undo(room.folder, 1, "lead")
    assert reports(room.folder) == {study: f"FINDINGS: {EFFUSION}"}


@pytest.mark.parametrize(
    ("findings", "impression", "contradicted"),
    [
        ("Large right pneumothorax.", "No acute disease.", ["No acute disease."]),
        ("Tube tip in the right main bronchus.", "No acute disease.", ["No acute disease."]),
        ("No effusion or pneumothorax.", "Right pneumothorax.", ["No effusion or pneumothorax."]),
        ("No pneumothorax.\nPossible pneumothorax.", "", ["No pneumothorax."]),
        ("Heart size is normal. Left effusion.", "Effusion.", []),
        ("No left pneumothorax. Right pneumothorax.", "", []),
        ("The lungs are clear. No fracture.", "No acute disease.", []),
    ],
)
def test_what_is_left_of_the_template_must_fit_the_report(findings, impression, contradicted):
    template = Text("Heart size is normal. No effusion or pneumothorax.", "No acute disease.")
    assert contradicted_sentences(Text(findings, impression), template) == contradicted


def test_a_report_that_may_be_a_slip_is_signed_only_once_it_is_confirmed(room):
    given = take_picked(room, "a")
    study, slip = given.study, typed("Large right pneumothorax.", given.form.text.impression)
    with pytest.raises(reader.UnconfirmedError, match="No acute cardiopulmonary"):
        reader.sign(room, "a", study, slip)
    with pytest.raises(reader.UnconfirmedError, match="did not load"):
        reader.sign(room, "a", study, typed(CLEAR), images_shown=False)
    room.image_paths(study)[0].unlink()
    with pytest.raises(reader.UnconfirmedError, match="did not load"):
        reader.sign(room, "a", study, typed(CLEAR))
    assert not reports(room.folder)
    reader.sign(room, "a", study, slip, confirmed=True)
    assert list(reports(room.folder)) == [study]


def test_a_draft_goes_into_the_template_and_a_suggestion_is_accepted_with_a_side(room):
    with with_drafts(room):
        given = take_picked(room, "a")
    assert given.form.text == Text(
        f"The heart is enlarged. {CLEAR} There is no pleural effusion or pneumothorax."
    )
    text = reader.accept(room, "a", given.study, given.form.text, "Pleural Effusion", "right")
    text = reader.accept(room, "a", given.study, text, "Pleural Effusion", "left")
    assert text.findings.count("effusion") == 1
    assert text.findings.endswith(f"{EFFUSION} No pneumothorax.")
    with pytest.raises(BicalError, match="no such suggestion"):
        reader.accept(room, "a", given.study, text, "Pneumothorax")
    reader.sign(room, "a", given.study, typed(**vars(text)))
    how = room.readings().signed["a", given.study].signing
    assert (how.stated, how.accepted) == (["Cardiomegaly"], ["Pleural Effusion"])


def test_a_text_models_draft_is_offered_whole_and_only_if_it_is_allowed(room):
    draft = Draft("Heart is big.", log_probability=0)
    with with_drafts(room, draft, "It has not beaten the template."):
        assert take_picked(room, "a").form.draft is None
    with with_drafts(room, draft, "It has not beaten the template.", weak_drafts=True):
        given = take_picked(room, "b")
    assert given.form.text == room.options().template
    taken = reader.accept(room, "b", given.study, given.form.text, assistance.WHOLE_TEXT)
    assert taken == Text("Heart is big.")


def test_chance_decides_which_half_get_a_draft(room):
    with with_drafts(room, drafts="half"), patch.object(assistance, "digest") as digest:
        digest.side_effect = ["0" * 8, "f" * 8] * 3
        forms = [reader.take_next(room, name).form for name in "abcdefgh"]
    assert [form.prefill for form in forms if form.randomised] == ["draft", "template"] * 3


def test_test_studies_and_second_readings_get_no_help_and_give_none(room):
    splits = room.ledger().studies["split"]
    with with_drafts(room, twice_percent=100):
        reader.skip(room, "b", skipped := take_picked(room, "b").study)
        while given := reader.take_next(room, "a"):
            if is_test := splits[given.study] == "test":
                assert given.form.text == Text() and not given.form.draft
                assert not reader.completions(room, "a", given.study)
            reader.sign(room, "a", given.study, typed(EFFUSION if is_test else CLEAR))
        assert reader.completions(room, "a", skipped) == [CLEAR]
        second = reader.reopen(room, "b", skipped).form
    assert (second.text, second.draft) == (room.options().template, None)
    assert not reader.completions(room, "b", skipped)

    amends = room.readings().signed["a", skipped].submission
    reader.sign(room, "a", skipped, typed("No fracture."), amends=amends)
    assert "No fracture." in assistance.earlier_sentences(room.ledger())
    reader.sign(room, "b", skipped, typed(""), unusable="Shows who the patient is")
    assert assistance.earlier_sentences(room.ledger()) == [CLEAR]


def test_no_sentence_with_a_name_or_a_number_is_offered():
    unsafe = (
        "Okafor has a small effusion. Discussed with dr white. Effusion seen by Will Long. "
        "There is a 9 mm nodule. There are two nodules. Unchanged since march. Normal XXXX."
    )
    reports = [f"{unsafe} {CLEAR}"] * 5 + [f"{EFFUSION}\n{CLEAR}"]
    assert assistance.common_sentences(reports) == [CLEAR, EFFUSION]


@pytest.mark.parametrize(
    ("listed", "names"),
    [("a,B", ["a", "B"]), ("a, b", ["a", "b"]), ("Smith, John;", ["Smith, John"])],
)
def test_lists_of_readers(listed, names):
    assert people.reader_names(listed) == names
    with pytest.raises(BicalError, match="semicolon after each name"):
        people.reader_names("Smith, John")


def test_a_room_of_version_1_keeps_its_typing_and_shows_no_old_draft(campaign):
    campaign.room.parent.mkdir()
    with closing(sqlite3.connect(campaign.room)) as connection:
        connection.executescript(Path(__file__).with_name("version-1.sql").read_text())
    campaign.room_drafts.parent.mkdir(parents=True, exist_ok=True)
    old = {"learnt": {"ids": [], "digest": ""}, "withheld": "", "format_version": 1}
    old["by_study"] = {study: {"text": {"findings": "Nodule."}, "notes": ""} for study in IDS}
    campaign.room_drafts.write_text(json.dumps(old))
    with open_room(campaign) as room:
        assert room.database.run("PRAGMA journal_mode") == [("truncate",)]
        options, template = room.options(), Text("Normal heart.", room.options().normal_impression)
        assert (options.drafts, options.twice_percent, options.identifiers) == ("all", 10, True)
        assert people.exchange(room, "a-token")[0].name == "a"
        assert Queue.read(room).on_sheets == {"007": "e"}
        waiting = [job for job in jobs.read_jobs(room).values() if job.state == jobs.WAITING]
        assert [(job.kind, job.batch) for job in waiting] == [("pick", 2), ("pack", 0)]

        assert reader.take_next(room, "t").form.text == Text()
        assert reader.take_next(room, "a").form.text == template
        assert reader.reopen(room, "d", "3-4").form.text == template
        begun = reader.take_next(room, "b").form
        assert (begun.text, begun.seconds) == (Text(f"There is a nodule. {CLEAR} Cœur normal."), 9)
        late = reader.reopen(room, "c", "007").form
        assert (late.text, late.replaced) == (Text("Typed later."), (Text("Typed first."),))


def test_entries_from_files_are_stored_as_before_and_a_newer_room_is_refused(room, tmp_path):
    submit(room.folder, sheet(tmp_path / "a.csv", {"0012": CLEAR}), "a")
    assert "signing" not in json.loads((room.folder.submission(1) / "entry.json").read_text())
    room.database.run("PRAGMA user_version = 3")
    with pytest.raises(BicalError, match="newer bical"):
        Room(room.folder)


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "tables"])
def test_a_damaged_database_is_named(campaign, start):
    Room(campaign).database.close()
    whole = campaign.room.read_bytes()
    campaign.room.write_bytes(whole[:start].ljust(len(whole), b"x"))
    with pytest.raises(BicalError, match=r"room\.sqlite is damaged"):
        Room(campaign)
