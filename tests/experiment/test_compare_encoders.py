"""`bical compare-encoders`, on synthetic labels with tables of features and tiny random models."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bical.campaign.start import start
from bical.config.resolve import resolve_settings
from bical.data.prepare import prepare
from bical.encoders.image import ImageEncoder
from bical.errors import BicalError
from bical.experiment import compare_encoders as steps
from bical.generator.composed.generator import Composed
from flows.cli import encoders
from tests.tiny import write_images

LABELS = "data.columns.labels=findings"
COUNT = 100


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each patient has two studies. The features in good.npz show the finding, and no others do."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    ids = np.array([f"{n // 2:08}_{n % 2:03}" for n in range(COUNT)])
    for name, path in zip(ids, write_images(folder, COUNT).paths, strict=True):
        shutil.move(path, folder / f"{name}.png")
    sick = np.arange(COUNT) // 2 % 2 == 1
    table = pd.DataFrame({"id": ids, "patient_id": np.arange(COUNT) // 2, "view": "PA"})
    table["image"] = table["id"] + ".png"
    table.assign(findings=np.where(sick, "Mass", "No Finding")).to_csv(folder / "manifest.csv")
    split = np.where(np.arange(COUNT) < 80, "train", "test")
    reports = np.where(sick, "The heart is enlarged.", "The lungs are clear.")
    table.assign(report=reports, split=split).to_csv(folder / "reports.csv")
    for name, signal in (("good", 3), ("noise", 0), ("other noise", 0)):
        features = rng.normal(size=(COUNT, 8)) + signal * sick[:, None]
        np.savez(folder / f"{name}.npz", id=ids, embedding=features)
    return folder


@pytest.fixture
def fitted(monkeypatch):
    """The ids that each model learns from."""
    calls, fit = [], Composed.fit

    def record(self, studies, reports):
        calls.append({study.id for study in studies})
        return fit(self, studies, reports)

    monkeypatch.setattr(Composed, "fit", record)
    return calls


def command(data, baseline, *arguments, labels=True):
    settings = [f"composed.encoder={baseline}", *[LABELS] * labels]
    words = [data, *arguments, *(f"--set={text}" for text in settings)]
    done = CliRunner().invoke(encoders.app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_the_better_encoder_wins_on_the_same_folds_without_the_test_split(data, fitted):
    printed = command(data, data / "noise.npz", data / "other noise.npz", data / "good.npz")
    assert re.search(r"good.npz +1\.000 +\+0\.\d+ \(\+0", printed)
    assert shlex.split(printed.splitlines()[-1]) == ["--set", f"composed.encoder={data}/good.npz"]

    assert fitted[:5] == fitted[5:10] == fitted[10:]
    run = prepare(data, resolve_settings(overrides=[LABELS]).data, "test", None).studies
    used = set.union(*fitted)
    assert used >= set(run["id"][run["split"] == "train"])
    assert used.isdisjoint(run["id"][run["split"] == "test"])
    for learnt in fitted[:5]:
        assert {name[:8] for name in learnt}.isdisjoint(name[:8] for name in used - learnt)


def test_a_campaign_is_compared_on_its_pools_reports_and_with_its_own_encoder(
    data, fitted, tmp_path
):
    chosen = [f"composed.encoder={data / 'other noise.npz'}", "strategies=random"]
    start(tmp_path / "campaign", data / "reports.csv", resolve_settings(overrides=chosen))
    printed = command(tmp_path / "campaign", data / "good.npz", data / "noise.npz", labels=False)
    assert "other noise.npz, by finding" in " ".join(printed.split())
    assert "Cardiomegaly" in printed and "No encoder is clearly better" in printed
    assert set.union(*fitted) == set(pd.read_csv(data / "reports.csv")["id"][:80])


def test_costs_are_measured_and_seen_data_is_pointed_out(data, models, tmp_path, monkeypatch):
    folder = shutil.copytree(models / "dinov2", tmp_path / "rad-dino")
    monkeypatch.setattr(ImageEncoder, "prepare", None)  # A dry run fills no cache.
    arguments = [folder, f"{folder}:depths=0.5:pixels=16:grid=2", "--studies=60", "--dry-run"]
    printed = command(data, models / "dinov2", *arguments)
    rows = re.findall(r"(\S+) +(\d+) +([\d.e-]+) +\d+ MB +1 MB", printed)
    assert [row[:2] for row in rows] == [("0.33,0.5,0.67", "32"), ("1.0", "32"), ("0.5", "16")]
    assert all(float(row[2]) > 0 for row in rows)
    assert "RAD-DINO was trained on NIH ChestX-ray14, and 60 of these 60 images" in printed


def test_the_winners_settings_give_the_encoding_that_was_compared():
    compared = steps.candidate_settings([], "microsoft/rad-dino:depths=0.75,1:pixels=224").composed
    named = resolve_settings(overrides=shlex.split(steps.set_options(compared))[1::2]).composed
    assert (named.encoder, named.depths, named.pixels) == ("microsoft/rad-dino", (0.75, 1), 224)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{data}/good.npz", "{models}/gpt2"], "gpt2 cannot be an image encoder"),
        (["{data}/good.npz", "{data}/absent"], "not a model folder"),
        (["{data}/good.npz:size=3"], "depths, pixels and grid, not size=3"),
        (["{data}/noise.npz"], "is the baseline"),
        (["{data}/good.npz", "--studies=20"], "no finding is in at least 10 patients"),
    ],
)
def test_what_cannot_work_is_refused_before_any_fit(data, models, fitted, arguments, message):
    with pytest.raises(BicalError, match=message):
        command(data, data / "noise.npz", *(a.format(data=data, models=models) for a in arguments))
    assert not fitted


def test_two_equally_good_encoders_seldom_differ(monkeypatch):
    """Simulates the cross-validation of a ridge regression, on features that are mostly noise."""
    monkeypatch.setattr(steps, "_RESAMPLES", 100)
    rng, folds, differ = np.random.default_rng(0), np.arange(100) % steps.FOLDS, []

    def scores(truth):
        features, held_out = rng.normal(size=(100, 30)) + 0.1 * truth[:, None], np.zeros(100)
        for fold in range(steps.FOLDS):
            learnt = folds != fold
            weights = features[learnt].T @ (truth[learnt] - truth[learnt].mean())
            held_out[~learnt] = features[~learnt] @ weights
        return pd.DataFrame({"Mass": held_out})

    for _ in range(150):
        truth = (rng.random(100) < 0.3) * 1.0
        rows, labels = (
            pd.DataFrame({"patient": range(100), "fold": folds}),
            pd.DataFrame({"Mass": truth}),
        )
        both = {"a": scores(truth), "b": scores(truth)}
        mean = steps.compare(both, steps.LabelledSample(rows, labels)).loc["auc", "b", steps.MEAN]
        differ.append(mean["low"] > 0 or mean["high"] < 0)
    assert np.mean(differ) <= 0.08


def test_a_model_that_knows_only_the_base_rate_scores_chance():
    rows = pd.DataFrame({"patient": range(100), "fold": np.arange(100) // 20})
    truth = pd.DataFrame({"Mass": (rows["patient"] % 20 < 2 + 2 * rows["fold"]) * 1.0})
    in_other_folds = (truth.sum() - truth.groupby(rows["fold"]).transform("sum")) / 80
    held_out = {"base rate": in_other_folds, "constant": truth * 0}
    values = steps.compare(held_out, steps.LabelledSample(rows, truth))["value"]
    assert values["auc", "base rate", "Mass"] == 0.5
    assert values["average_precision", "constant", "Mass"] == pytest.approx(0.3)
