import hashlib
import multiprocessing
import os
import shutil
import signal
import sys
import time
from itertools import count

import pandas as pd
import pytest

from bical.campaign import answers
from bical.campaign.answers import submit, undo, why_no_report
from bical.campaign.ledger import ROOM, Answer, Ledger, Signing, add_submission
from bical.errors import BicalError
from tests.campaign.world import IDS, command, reports, sheet

ALL = {study: f"Report {number}." for number, study in enumerate(IDS)}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def contents(campaign):
    files = [path for path in campaign.path.rglob("*") if path.is_file()]
    return {path: hashlib.md5(path.read_bytes()).digest() for path in files if path.stat().st_size}


def forked(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def test_parts_in_any_order_from_several_readers_are_kept_with_their_files(campaign, tmp_path):
    first = sheet(tmp_path / "a.csv", {"0012": "Clear.", "007": "Edema.", "1e5": ""})
    shown = command("campaign", "submit", campaign.path, first, "--reader", "Reader A")
    assert "new reports 2, blank 1" in shown and len(shown.splitlines()) == 2
    second = sheet(
        tmp_path / "b.xlsx",
        {"=cmd": "", "3-4": "Mass."},
        unusable=["blurred", "No."],
        reader=["B", ""],
    )
    submit(campaign, second, "C")
    ledger = Ledger.read(campaign)
    readers = {study: answer.reader for study, answer in ledger.answers.items()}
    assert readers == {"0012": "Reader A", "007": "Reader A", "=cmd": "B", "3-4": "C"}
    assert ledger.unusable == {"=cmd"} and len(ledger.reports("train")) == 3
    assert len(ledger.pending(ledger.batches[0])) == 4
    assert (campaign.submission(2) / "original.xlsx").read_bytes() == second.read_bytes()
    history = command("campaign", "history", campaign.path)
    assert f"{ledger.submissions[1].time}  B, C  b.xlsx, 2 taken" in history


def test_the_same_file_twice_changes_nothing(campaign, tmp_path):
    submit(campaign, sheet(tmp_path / "a.csv", ALL), "A")
    before = contents(campaign)
    receipt = submit(campaign, tmp_path / "a.csv", "B")
    assert (receipt.number, receipt.unchanged) == (None, 8) and contents(campaign) == before


def test_unknown_ids_and_conflicts_are_named_and_nothing_is_taken_unasked(campaign, tmp_path):
    submit(campaign, sheet(tmp_path / "a.csv", {"007": "Clear."}), "A")
    file = sheet(tmp_path / "b.csv", {"007": "Edema.", "999": "Mass.", "0012": "Fracture."})
    before = contents(campaign)
    for options in ({}, {"replace": True}):
        with pytest.raises(BicalError, match=r"Nothing in b\.csv was taken") as refused:
            submit(campaign, file, "B", **options)
        assert "row 3, id '999' is unknown" in refused.value.details
        assert ("'Edema.' by B, but the campaign has 'Clear.' by A" in refused.value.details) != (
            "replace" in options
        )
        assert "007" not in str(refused.value) and contents(campaign) == before
    assert len(submit(campaign, file, "B", skip=True).rejected_rows) == 2
    assert reports(campaign) == {"007": "Clear.", "0012": "Fracture."}
    assert submit(campaign, file, "B", skip=True).number is None


def test_two_answers_in_one_file_conflict(campaign, tmp_path):
    (file := tmp_path / "a.csv").write_text("id,report\n007,Clear.\n007,Edema.\n3-4,#NAME?\n")
    with pytest.raises(
        BicalError, match=r"spoilt report: row 4; conflicting answers: row 2 and row 3"
    ):
        submit(campaign, file, "A")
    submit(campaign, file, "A", replace=True, skip=True)
    assert reports(campaign) == {"007": "Edema."}


def test_rows_that_are_no_answer_stay_pending_and_are_named(campaign, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "id,report,unusable\n007,N/A,\n\n0012,Lungs are clear.,OK\n3-4,Edema.,\n1e5,\u200b,\n"
    )
    shown = command("campaign", "submit", campaign.path, file)
    assert "Held back: row 2, id '007': 'N/A' is not a report" in shown
    assert "Held back: row 4, id '0012': it has 'OK' under unusable" in shown
    assert "row 6, id '1e5'" in shown and "new reports 1, held back 3" in shown
    assert reports(campaign) == {"3-4": "Edema."}
    with pytest.raises(BicalError, match=r"No row of .* See row 2") as refused:
        submit(campaign, sheet(tmp_path / "b.xlsx", {"007": "same as above"}), "A")
    assert "row 2, id '007'" in refused.value.details


def test_a_name_in_a_report_is_taken_with_a_warning(campaign, tmp_path):
    file = sheet(tmp_path / "a.csv", {"007": "Clear.", "0012": "Mrs Example has edema."})
    shown = command("campaign", "submit", campaign.path, file)
    assert "May name somebody: row 3." in shown and "Example" not in shown
    assert len(reports(campaign)) == 2
    file = sheet(
        tmp_path / "b.csv", {"3-4": "Kein Nachweis eines Ergusses, das Herz ist normal groß."}
    )
    assert submit(campaign, file, "A").unreadable == ["row 2"]


def sign(campaign, study, report, reader):
    """Record a report as the reading room does, which sets it aside if another's came first."""
    ledger, answer = Ledger.read(campaign), Answer(study, report, reader=reader)
    is_first = ledger.answers.get(study, answer).reader == reader
    kept = {"accepted" if is_first else "set_aside": [answer]}
    signing = Signing(report, "", "nothing", "", False, 1)
    add_submission(ledger, reader, ROOM, signing=signing, **kept)


def test_a_bare_undo_takes_the_sheet_and_the_reports_signed_since_then_count(campaign, tmp_path):
    submit(campaign, sheet(tmp_path / "a.csv", {"007": "Clear.", "0012": "Clear."}), "Sheet")
    for report, reader in (("Edema.", "A"), ("Mass.", "B"), ("Mild edema.", "A")):
        sign(campaign, "007", report, reader)
    sign(campaign, "3-4", "Fracture.", "B")
    assert reports(campaign)["007"] == "Clear."
    assert "1 now count another answer" in command("campaign", "undo", campaign.path)
    assert reports(campaign) == {"007": "Mild edema.", "3-4": "Fracture."}
    with pytest.raises(BicalError, match="no submitted file"):
        undo(campaign, None, "me")
    undo(campaign, 5, "me")
    assert reports(campaign) == {"007": "Mild edema."}


def test_control_characters_do_not_reach_the_terminal(campaign, tmp_path):
    file = sheet(tmp_path / "a\x1b[2J.csv", {"007": "Clear."}, reader=["A\x1b]0;x\x07\u202e"])
    shown = command("campaign", "submit", campaign.path, file)
    with pytest.raises(BicalError) as refused:
        submit(campaign, sheet(tmp_path / "b\x07.csv", {"007": "Edema.", "\x1bc": "x"}), "B\x9b")
    shown += f"{refused.value}{refused.value.details}"
    shown += command("campaign", "history", campaign.path)
    shown += command("campaign", "undo", campaign.path)
    assert "A\\x1b]0;x" in shown and shown.replace("\n", "").isprintable()


def test_a_correction_survives_the_old_sheet_and_both_can_be_undone(campaign, tmp_path):
    first = sheet(tmp_path / "a.csv", {"007": "Clear.", "0012": "Mass."})
    submit(campaign, first, "A")
    receipt = submit(campaign, sheet(tmp_path / "b.csv", {"007": "Edema."}), "B", replace=True)
    assert receipt.counts()["corrected"] == 1
    assert submit(campaign, first, "A").number is None and reports(campaign)["007"] == "Edema."

    assert "submission 2" in command("campaign", "undo", campaign.path)
    assert reports(campaign) == {"007": "Clear.", "0012": "Mass."}
    undo(campaign, 1, "me")
    assert reports(campaign) == {} and len(Ledger.read(campaign).submissions) == 4
    for number in (None, 1, 3, 9):
        with pytest.raises(BicalError, match="There is no submi"):
            undo(campaign, number, "me")
    assert submit(campaign, campaign.submission(1) / "original.csv", "A").number == 5


def test_a_kill_at_any_point_leaves_all_of_the_file_or_none(campaign, tmp_path):
    """Kills after each call that could change the disk, in turn, until one survives."""
    file, outcomes = sheet(tmp_path / "a.csv", ALL), []
    changing = {"open", "write", "mkdir", "replace", "rename", "fsync", "flock", "unlink", "rmdir"}
    locked = type(campaign).lock_ledger

    def killed_at(point):
        calls = count()

        def watch(_frame, event, called):
            if event == "c_return" and called.__name__ in changing and next(calls) == point:
                os.kill(os.getpid(), signal.SIGKILL)

        # Until the lock is asked for, the file has only been read.
        type(campaign).lock_ledger = lambda self: sys.setprofile(watch) or locked(self)
        submit(campaign, file, "A")

    for point in count():
        (process := forked(killed_at, point)).join()
        outcomes.append(reports(campaign))
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL and outcomes[-1] in ({}, ALL)
        # The lock has died with its process, and what that left is cleared away.
        submit(campaign, file, "A")
        assert list(campaign.submission(1).parent.iterdir()) == [campaign.submission(1)]
        assert (campaign.submission(1) / "original.csv").read_bytes() == file.read_bytes()
        shutil.rmtree(campaign.submission(1).parent)
    assert outcomes.count({}) > 10 and outcomes.count(ALL) > 2 and outcomes[-1] == ALL


def test_submissions_at_once_all_land(campaign, tmp_path, monkeypatch):
    barrier, add = multiprocessing.get_context("fork").Barrier(3), answers.add_submission
    # Without the lock, all would now read the same ledger and claim the same number.
    monkeypatch.setattr(answers, "add_submission", lambda *a, **k: time.sleep(0.2) or add(*a, **k))

    def send(part):
        file = sheet(tmp_path / f"{part}.csv", dict(list(ALL.items())[3 * part : 3 * part + 3]))
        barrier.wait()
        submit(campaign, file, f"reader {part}")

    for process in [forked(send, part) for part in range(3)]:
        process.join()
        assert process.exitcode == 0
    assert reports(campaign) == ALL and len(Ledger.read(campaign).submissions) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,report\n007,\n", "has no report"),
        ("a.csv", b"name,report\n007,Clear.\n", "no column id"),
        ("a.csv", b"id,text\n007,Clear.\n", "no column 'report'"),
        ("a.csv", b"id,report\n,Clear.\n", "unknown id"),
        ("a.csv", "id,report\n007,Œdème.\n".encode("cp1252"), "--encoding"),
        ("a.docx", b"PK", "should be a .csv"),
        ("a.json", b'[{"data": {"id": "007"}, "annotations": [{"res', "cut off"),
        ("a.json", b"[" * 100_000, "not a Label Studio export"),
        ("a.json", b'{"id": 1}', "not a Label Studio export"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_explained(campaign, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BicalError, match=message):
        submit(campaign, tmp_path / name, "A")
    assert not campaign.submissions()


NO_REPORTS = ["N/A", "n.a.", "NA", "-", "--", "?", "...", "\u200b", "\ufeff\u00a0", "TBD", "xxx"]
NO_REPORTS += ["same as above", "Same.", "ditto", "See row 4", "As above, but on the left"]
NO_REPORTS += ["Unreadable", "Unusable - image is rotated", "UNUSABLE: no effusion visible"]
NO_REPORTS += ["Can't read this", "Image too blurry", "Not a chest X-ray", "image won't load"]
NO_REPORTS += ["Same as previous", "Similar to prior.", "Same as the previous row, with edema"]
REPORTS = ["Normal", "NAD", "None", "No change.", "Rotated film. Lungs are clear.", "- no effusion"]
REPORTS += ["Poor quality. Left effusion.", "Same small effusion.", "Épanchement.", "两肺纹理清晰"]
REPORTS += ["Similar to prior, there is moderate cardiomegaly", "See previous; heart is stable"]


@pytest.mark.parametrize("text", NO_REPORTS + REPORTS)
def test_what_is_no_report_is_held_back(text):
    assert bool(why_no_report(text)) == (text in NO_REPORTS)


@pytest.mark.parametrize(
    ("report", "unusable", "held"),
    [
        ("Lungs are clear.", "OK", True),
        ("Lungs are clear.", "Reader A", True),
        ("Lungs are clear.", "rotated but fine", True),
        ("", "ok", True),
        ("Lungs are clear.", "Yes", False),
        ("Lungs are clear.", "Not of diagnostic quality", False),
        ("Lungs are clear.", "Shows who the patient is", False),
        ("Lungs are clear.", "name on the film", False),
        ("N/A", "a knee", False),
        ("", "no lungs in view", False),
    ],
)
def test_a_mark_under_unusable_must_clearly_mean_it(report, unusable, held):
    assert bool(answers._why_unclear(report, unusable)) == held


def test_real_reports_are_reports(real_data):
    real = pd.read_csv(real_data / "iu_cxr" / "manifest.csv")["report"].dropna().unique()
    assert [report for report in real if why_no_report(report)] == []
