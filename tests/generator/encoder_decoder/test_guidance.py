from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from PIL import Image
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from bical.compute.runtime import Runtime
from bical.compute.training import weighted_epochs
from bical.data.studies import Studies
from bical.generator.encoder_decoder import guidance
from bical.generator.encoder_decoder.guidance import fit_predictor, sampling_weights
from bical.generator.encoder_decoder.modeling_bical import Guide
from tests.tiny import open_generator, recipe

CPU = Runtime(device="cpu")
TEXTS = {"": "The lungs are clear.", "Edema": "Edema.", "Fracture": "A rib is broken."}


def fitted(features, present):
    model = Guide(["finding"] * present.shape[1], features[0].size, width=1, strength=1, grid=0)
    fit_predictor(model, torch.tensor(features), torch.tensor(present))
    return model


def test_it_is_ridge_regression_with_the_best_threshold_when_one_is_left_out(monkeypatch):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 2, 4)).astype(np.float32)
    present = features[:, 0, :1] + rng.normal(size=(60, 1)) > 1
    points = (features.reshape(60, -1) - features.mean(0).ravel()) / features.std(0).ravel()
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    penalty = RidgeCV(guidance._PENALTIES).fit(points, present).alpha_
    scores = cross_val_predict(Ridge(penalty), points, present[:, 0] * 1.0, cv=LeaveOneOut())
    order, wanted = np.argsort(-scores), present.sum()
    best = max(
        range(wanted, int(wanted * 1.5) + 1), key=lambda n: present[order[:n]].sum() / (n + wanted)
    )
    threshold = scores[order[best - 1 : best + 1]].mean()
    expected = Ridge(penalty).fit(points, present[:, 0] * 1.0).predict(points) > threshold
    found = fitted(features, present).predict(torch.tensor(features))[:, 0].numpy()
    assert 0 < found.sum() < 60 and (found == expected).all()


def test_a_finding_that_it_cannot_see_is_named_little_more_often_than_it_occurs():
    rng = np.random.default_rng(0)
    features, present = rng.normal(size=(1400, 1, 200)), rng.random((400, 1)) < 0.1
    named = fitted(features[:400], present).predict(torch.tensor(features[400:])).float().mean()
    assert 0.05 < named < 0.2


@pytest.mark.parametrize("count", [1, 2, 9])
def test_findings_that_no_report_or_every_report_has(count):
    features = np.random.default_rng(0).normal(size=(count + 5, 1, 3))
    model = fitted(features[:count], np.array([[False, True]] * count))
    assert model.predict(torch.tensor(features)).tolist() == [[False, True]] * (count + 5)


def test_it_names_no_more_findings_at_once_than_reports_do():
    features = np.eye(3).repeat(20, 0)[:, None]
    model = fitted(features, features[:, 0] == 1)
    model.threshold -= 100
    assert model.predict(torch.tensor([[[0.2, 0.9, 0.5]]])).tolist() == [[False, True, False]]


def test_reports_with_rare_findings_are_drawn_more_often_in_an_epoch_of_the_same_length():
    findings = np.array([[True, True, False]] + [[False, True, False]] * 39 + [[False] * 3] * 40)
    weights = sampling_weights(findings)
    assert list(weights) == pytest.approx([4] + [1] * 79)
    epochs = weighted_epochs(weights, np.random.default_rng(0))
    counts = np.array([np.bincount(next(epochs), minlength=80) for _ in range(400)])
    assert (counts.sum(1) == 80).all()
    assert counts.mean(0) == pytest.approx(weights / weights.mean(), abs=0.06)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Edema is a bright top, and a fracture a bright bottom."""
    folder, rng = tmp_path_factory.mktemp("studies"), np.random.default_rng(0)
    names = ["", "", "Edema", "", "Fracture", ""] * 5
    for number, name in enumerate(names):
        pixels = rng.integers(0, 40, (4, 4), dtype=np.uint8)
        pixels[:2] += np.uint8(200 * (name == "Edema"))
        pixels[2:] += np.uint8(200 * (name == "Fracture"))
        Image.fromarray(pixels).save(folder / f"{number}.png")
    images = Studies.of(folder / f"{number}.png" for number in range(len(names)))
    return images, names, pd.get_dummies(pd.Series(names)).drop(columns="")


@pytest.mark.parametrize("preset", ["small", "paper"])
def test_a_guided_model_writes_what_it_predicts_and_is_saved_whole(
    models, studies, preset, tmp_path
):
    (images, names, findings), plan = studies, recipe(models, preset, epochs=50, batch=8)
    generator = open_generator(plan, CPU, findings=findings[:24])
    generator.fit(images[:24], [TEXTS[name] for name in names[:24]])
    written = generator.generate(images[24:])
    assert list(written["findings"]) == names[24:]
    assert list(written["generated"]) == [TEXTS[name] for name in names[24:]]
    generator.save(tmp_path)
    loaded = open_generator(plan, CPU, 1, tmp_path)
    assert_frame_equal(loaded.generate(images[24:]), written, atol=1e-5)

    again = open_generator(
        replace(plan, training=replace(plan.training, epochs=1)), CPU, 1, tmp_path
    )
    again.fit(images[:4], [TEXTS[name] for name in names[:4]])
    assert "findings" not in again.generate(images[:1])


def test_a_rare_finding_is_written_when_predicted_though_the_decoder_cannot_see_it(models, studies):
    images, names, findings = studies
    generator = open_generator(
        recipe(models, "small", epochs=50, batch=8), CPU, findings=findings[:24]
    )
    generator.fit(images[[0] * 24], [TEXTS[name] for name in names[:24]])
    for name, thresholds in {"": [9.0, 9], "Edema": [-9.0, 9], "Fracture": [9.0, -9]}.items():
        generator.network.guide.weight.zero_()
        generator.network.guide.threshold[:] = torch.tensor(thresholds)
        assert list(generator.generate(images[:1])["generated"]) == [TEXTS[name]]
