import json
import os
import venv

import pytest

import bical
from bical.errors import BicalError
from bical.metrics.radeval import PYTHON_VARIABLE, RadEval, check_metrics
from tests.metrics.stand_in import install_stand_in


@pytest.fixture
def asked(tmp_path, monkeypatch):
    return install_stand_in(tmp_path, monkeypatch)


def scores(metric, references, generated):
    with RadEval() as radeval:
        return radeval.scores(metric, references, generated)


def test_scores_have_our_names_and_radcliq_is_a_mean(asked):
    references = [["left effusion", "right effusion"], "café\nclear"]
    found = bical.score(references, ["right effusion", "café clear"], metrics="radgraph, radcliq")
    assert found["radgraph_simple"] == 2 * found["radgraph"] == pytest.approx((1 / 3 + 1) / 2)
    assert found["radgraph_complete"] == found["radgraph"] / 2
    assert found["radcliq"] == pytest.approx(2 - found["radgraph_simple"])


def test_a_pair_is_scored_once_unless_its_score_depends_on_the_others(asked):
    for metric in ("bertscore", "radcliq"):
        scores(metric, ["a b", "a b", "c"], ["a", "a", "c"])
    assert list(scores("bertscore", ["c", "d", "a b"], ["c", "e", "a"])["bertscore"]) == [1, 0, 0.5]
    scores("radcliq", ["a b", "c"], ["a", "c"])
    assert [size for _, size in asked() if size != "load"] == [2, 3, 1, 2]


def test_a_blank_report_does_not_shift_the_later_ratescores(asked):
    found = scores("ratescore", ["one", "two", "three four"], ["", ".", "three"])
    assert list(found["ratescore"]) == [0, 0, 0.5]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("raise", "failed while it computed bertscore"),
        ("exit", "ended with status 9"),
        ("import", "needs a_missing_library for bertscore"),
        ("skip", "did not give a bertscore score for every study"),
    ],
)
def test_a_failure_is_named_without_quoting_a_report(asked, output, message):
    with pytest.raises(BicalError, match=message) as caught:
        scores("bertscore", ["private"], [output])
    assert "private" not in str(caught.value)
    assert ("private" in caught.value.details) == (output == "raise")


def test_models_that_cannot_be_loaded_are_found_by_the_check(asked, monkeypatch):
    monkeypatch.setenv("STAND_IN_FORBIDDEN", "radcliq")
    check_metrics(["cider", "radcliq"], load_models=False)
    assert asked() == []
    with pytest.raises(BicalError, match="download StanfordAIMI/RRG") as caught:
        check_metrics(["bertscore", "radcliq"])
    assert "403 Forbidden" in caught.value.details


def test_green_runs_a_repositorys_code_only_at_a_named_commit(asked, tmp_path, monkeypatch):
    model, ran = tmp_path / "model", tmp_path / "ran"
    model.mkdir()
    (model / "config.json").write_text(json.dumps({"auto_map": {"AutoConfig": "own.Config"}}))
    (model / "own.py").write_text(f"open({str(ran)!r}, 'w').close()")
    monkeypatch.setenv("STAND_IN_GREEN", str(model))
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    for revision, runs in (("main", False), ("a" * 40, True)):
        monkeypatch.setenv("BICAL_GREEN_REVISION", revision)
        with pytest.raises(BicalError, match="cannot load green") as caught:
            check_metrics(["green"])
        assert ran.exists() == runs == ("set BICAL_GREEN_REVISION" not in caught.value.details)


def test_an_environment_without_radeval_is_refused_with_how_to_install_it(tmp_path, monkeypatch):
    venv.create(tmp_path / "an environment", symlinks=True)
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "an environment"))
    check_metrics(["cider"])
    with pytest.raises(BicalError, match=r"not installed for .*an environment.*\[radeval\]"):
        check_metrics(["bertscore"], load_models=False)
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "nothing"))
    with pytest.raises(BicalError, match="not a program"):
        check_metrics(["bertscore"], load_models=False)


def test_an_older_radeval_is_refused(tmp_path, monkeypatch):
    install_stand_in(tmp_path, monkeypatch, version="0.1.8")
    with pytest.raises(BicalError, match=r"has RadEval 0\.1\.8"):
        check_metrics(["bertscore"])


@pytest.mark.slow
@pytest.mark.skipif(PYTHON_VARIABLE not in os.environ, reason=f"{PYTHON_VARIABLE} is not set")
def test_the_real_bertscore(monkeypatch):
    """It needs DistilBERT in the developer's own Hugging Face cache."""
    monkeypatch.delenv("HF_HUB_CACHE")
    generated = ["The lungs are clear.", "Both lungs are clear.", "Rib fracture.", ""]
    found = scores("bertscore", ["The lungs are clear."] * 4, generated)["bertscore"]
    assert found[0] == pytest.approx(1, abs=1e-4)
    assert found.is_monotonic_decreasing and found.is_unique
