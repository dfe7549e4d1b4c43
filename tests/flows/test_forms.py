import pytest

from bical.errors import BicalError
from flows import forms


@pytest.fixture
def started(monkeypatch, tmp_path):
    """Submit the experiment's form, and return the data and settings that it would run."""
    calls = []
    monkeypatch.setattr(forms.Dispatch, "check", lambda *_: None)
    monkeypatch.setattr(forms, "start_run", lambda data, request, out: (data, request.settings()))
    monkeypatch.setattr(forms, "finish_run", lambda *call: calls.append(call))
    monkeypatch.setattr(forms, "demo_data", lambda: "the phantoms")
    monkeypatch.chdir(tmp_path)

    def submit(**fields):
        forms.experiment.fn(**fields)
        return calls.pop()[:2]

    return submit


@pytest.mark.parametrize("fields", [{}, {"data": " "}, {"data": "phantoms", "preset": "small"}])
def test_a_run_on_phantoms_says_so(started, monkeypatch, fields):
    warnings = []
    monkeypatch.setattr(forms.log, "warning", warnings.append)
    assert started(**fields)[0] == "the phantoms"
    assert "synthetic phantoms" in warnings[0]


def test_the_default_on_a_users_data_is_composed_with_a_budget_that_can_be_fitted(started):
    settings = started(data="ours.csv")[1]
    assert settings.generator.kind == "composed"
    assert not {"rounds", "batch"} & settings.model_fields_set


def test_only_the_demo_runs_without_data(started):
    with pytest.raises(BicalError, match="Fill in `data`"):
        started(preset="guided")


@pytest.mark.parametrize(
    ("fields", "samples"),
    [
        ({}, 6),
        ({"data": "ours.csv"}, 0),
        ({"data": "ours.csv", "settings": ["report.samples=2"]}, 2),
    ],
)
def test_samples_are_off_unless_the_data_is_synthetic_or_the_user_asks(started, fields, samples):
    assert started(**fields)[1].report.samples == samples
