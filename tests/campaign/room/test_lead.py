import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from bical.campaign.room import lead, reader, statistics
from bical.campaign.room.queue import Queue
from bical.campaign.room.state import StalePageError
from bical.campaign.room.text import Text
from bical.errors import BicalError
from bical.labelers.rules import RulesLabeler
from tests.campaign.room.world import (
    CLEAR,
    EFFUSION,
    report,
    settle,
    take,
    take_picked,
    typed,
    with_drafts,
)
from tests.campaign.world import IDS, reports


def test_a_share_is_read_twice_and_the_lead_settles_differences(room):
    room.change_options(twice_percent=50)
    for _ in IDS:
        report(room, "a")
    assert take(room, "a") is None and len(Queue.read(room).read_once) == 4
    assert reader.take_next(room, "b").form.text.findings != CLEAR  # It shows nothing of a's.
    differs, _ = report(room, "b", EFFUSION), report(room, "b")
    reader.sign(room, "b", unusable := take(room, "b"), typed(""), unusable="Rotated")
    report(room, "c")
    assert take(room, "b") is None and set(reports(room.folder).values()) == {f"FINDINGS: {CLEAR}"}

    def disputes():
        compared = statistics.compare(room.readings(), RulesLabeler())
        return {
            one.study: one.differences for one in compared if one.differences and not one.settled
        }

    assert disputes() == {differs: ["Pleural Effusion"], unusable: ["Unusable"]}
    table = statistics.agreement_table(room.readings(), RulesLabeler())
    assert table.loc["Pleural Effusion"].tolist()[:6] == [0, 0, 0, 1, 2, 2 / 3]

    settle(room, differs, EFFUSION)
    assert list(disputes()) == [unusable]
    assert statistics.agreement_table(room.readings(), RulesLabeler()).equals(table)
    amends = room.readings().signed["a", differs].submission
    assert "settled" in reader.sign(room, "a", differs, typed("Cardiomegaly."), amends=amends)
    assert Text.of(reports(room.folder)[differs]) == Text(EFFUSION)
    assert differs in disputes()


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("Left effusion and right pneumothorax.", {"left"}),
        ("No left effusion. There is a small right effusion.", {"right"}),
        ("Small left and right pleural effusions.", {"left", "right"}),
        ("Bilateral effusions.", {"left", "right"}),
        ("Pleural effusion, right.", {"right"}),
        ("There is an effusion on the right, and the left lung is clear.", {"right"}),
        ("Small effusion. The left lung is clear.", set()),
    ],
)
def test_sides(text, sides):
    assert statistics.read_findings(RulesLabeler(), text)["Pleural Effusion"] == sides


def test_left_against_right_is_a_difference(room):
    room.change_options(twice_percent=100)
    for other in ("Right pleural effusion.", "Pleural effusion."):
        study = report(room, "a", EFFUSION)
        assert reader.sign(room, other, take(room, other), typed(other)) == ""
        assert len(room.readings().opinions[study]) == 2
    compared = statistics.compare(room.readings(), RulesLabeler())
    assert [one.differences for one in compared] == [["Pleural Effusion (side)"], []]
    row = statistics.agreement_table(room.readings(), RulesLabeler()).loc["Pleural Effusion"]
    assert row[["both", "other_side", "agreed"]].tolist() == [1, 1, 0.5]


def test_wrong_suggestions_are_counted_against_the_second_reading(room):
    room.change_options(twice_percent=100)
    for name, keeps, second in [("a", True, EFFUSION), ("b", True, CLEAR), ("c", False, CLEAR)]:
        with with_drafts(room):
            given = take_picked(room, name)
        text = reader.accept(room, name, given.study, given.form.text, "Pleural Effusion")
        reader.sign(room, name, given.study, typed(**vars(text if keeps else given.form.text)))
        assert report(room, f"after {name}", second) == given.study
    table = statistics.suggestion_table(room.readings(), RulesLabeler())
    assert table["suggested"] == {"shown": 3, "taken": 2, "checked": 2, "wrong": 1}
    assert table["stated"]["wrong"] == 3


def test_the_part_of_the_form_that_the_lead_changed_counts(room):
    study = report(room, "a")
    with pytest.raises(BicalError, match="not both"):
        settle(room, study, EFFUSION, "Rotated")
    settle(room, study, CLEAR, "Rotated")
    assert room.ledger().unusable == {study}
    settle(room, study, EFFUSION, "Rotated")
    assert reports(room.folder) == {study: f"FINDINGS: {EFFUSION}"} and not room.ledger().unusable


def test_a_stale_page_cannot_restore_what_a_reader_has_retracted(room):
    study = report(room, "a", EFFUSION)
    version = lead.answers_version(room.readings(), study)
    reader.sign(room, "a", study, typed(CLEAR), amends=1)
    with pytest.raises(StalePageError):
        lead.settle(room, study, Text(EFFUSION), "", version)
    assert reports(room.folder) == {study: f"FINDINGS: {CLEAR}"}


def test_kappa_is_scikit_learns():
    rng = np.random.default_rng(0)
    first = rng.random((60, 4)) < [0.1, 0.3, 0.6, 0]
    second = first ^ (rng.random((60, 4)) < [0.05, 0.2, 0.5, 0])
    *kappas, unknown = statistics.count_agreement(first, second, first & False)["kappa"]
    assert kappas == pytest.approx([cohen_kappa_score(first[:, n], second[:, n]) for n in range(3)])
    assert np.isnan(unknown)


@pytest.mark.parametrize(
    ("saved", "randomised", "verdict"),
    [
        (1, True, "Drafts save time. Where chance decided, a draft saved 1.00 minutes"),
        (-1, True, "Drafts cost time"),
        (0.1, True, "There is no clear difference"),
        (1, False, "cannot be told yet"),
    ],
)
def test_only_drafts_that_chance_gave_count_as_evidence(saved, randomised, verdict):
    minutes = np.linspace(2, 4, 12)
    times = pd.DataFrame({"drafted": [False] * 12 + [True] * 12, "randomised": randomised})
    times["minutes"] = [*minutes, *(minutes - saved)]
    assert verdict in statistics.do_drafts_save_time(times)
    assert statistics.timing_table(times).loc["With a draft", "median"] == pytest.approx(3 - saved)
