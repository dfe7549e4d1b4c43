import os
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from optuna.trial import TrialState

from bical.classifier.examples import read_splits
from bical.classifier.folder import ClassifierFolder
from bical.classifier.search import PAPER, Search, planned
from bical.classifier.settings import resolve_classifier
from bical.errors import BicalError
from bical.report.classifier.evaluation_page import write_evaluation
from tests.classifier import world

GRID = ("search.sampler=grid", "search.space={learning_rate: [1e-7, 3e-3], dropout: [0, 0.1]}")


@pytest.fixture
def search(encoder, tmp_path):
    table = world.write(world.reports(60), tmp_path)

    def search(name, *changes):
        settings = world.settings(encoder, *changes)
        found = Search(read_splits(table, settings), settings, ClassifierFolder(tmp_path / name))
        found.open()
        return found

    return search


def run_all(search):
    while search.run_trial():
        pass
    return [(trial.params, trial.state, trial.intermediate_values) for trial in search.trials()]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_search_resumes_and_ends_as_an_unbroken_one(search):
    expected = run_all(search("unbroken", "search.trials=3"))
    assert len({str(values) for values, _, _ in expected}) == 3
    broken = search("broken", "search.trials=3")
    broken.run_trial()
    first = broken.trials()[0].datetime_complete
    if not (child := os.fork()):
        try:
            import optuna

            optuna.Trial.report = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            broken.run_trial()
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    with (broken.folder.search / "journal.log").open("a") as journal:
        journal.write('{"op_code": 7, "wor')
    assert [trial.state for trial in broken.trials()] == [TrialState.COMPLETE, TrialState.RUNNING]

    resumed = search("broken", "search.trials=3")
    assert run_all(resumed) == expected
    assert resumed.trials()[0].datetime_complete == first
    assert resumed.finish(world.no_page).split == "test"
    with pytest.raises(BicalError, match=r"search\.sampler=tpe, not grid"):
        search("broken", "search.sampler=grid")


def test_a_grid_tries_each_combination_halves_and_keeps_the_best(search):
    grid = search("grid", *GRID, "model.head_layers=2", "training.epochs=5")
    trials = run_all(grid)
    assert sorted(tuple(values.values()) for values, _, _ in trials) == [
        (rate, dropout) for rate in (1e-7, 3e-3) for dropout in (0, 0.1)
    ]
    stopped = [curve for _, state, curve in trials if state == TrialState.PRUNED]
    assert stopped and all(len(curve) < 5 for curve in stopped)
    outcome = grid.finish(write_evaluation)
    best = resolve_classifier("small", grid.folder.search / "best.json")
    assert best.training.learning_rate == 3e-3
    assert len(list(grid.folder.search.glob("trial-*"))) == 1
    assert 'id="search-settings"' in outcome.page.read_text()


def test_a_second_worker_leaves_a_live_trial_alone(search, monkeypatch):
    one, two = (search("shared", *GRID, "search.trials=3", "training.epochs=1") for _ in range(2))
    started, go_on, train = Event(), Event(), Search._train

    def held_up(self, trial):
        if self is one:
            started.set()
            assert go_on.wait(60)
        return train(self, trial)

    monkeypatch.setattr(Search, "_train", held_up)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(one.run_trial)
        assert started.wait(60)
        try:
            assert len(run_all(two)) == 3 and two.finish(world.no_page) is None
        finally:
            go_on.set()
        assert slow.result().number == 0
    assert len({str(trial.params) for trial in one.trials()}) == 3 and one.finish(world.no_page)


def test_the_first_trial_is_the_recipe_within_the_papers_ranges():
    (first,) = planned(resolve_classifier("radbert"))
    assert first["learning_rate"] == 6.29e-5 and first.keys() == PAPER.keys()
    assert "epochs" not in planned(resolve_classifier("chexbert"))[0]


@pytest.mark.parametrize(
    ("values", "message"), [("{rate: [1]}", "search.space.rate"), ("{epochs: [0]}", "epochs")]
)
def test_a_bad_space_is_refused_before_any_trial(search, values, message):
    with pytest.raises(BicalError, match=message):
        search("bad", f"search.space={values}")
