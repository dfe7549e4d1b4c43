"""predict, explain and map, and a trained folder as a labeler."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file

import bical
from bical.classifier.explain import explain
from bical.classifier.saving import open_classifier
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.labelers import load_labeler
from bical.labelers.settings import LabelerSettings
from bical.report.classifier.map_page import project
from tests.classifier import world
from tests.classifier.world import command

PLANTED = "the lungs are clear with small hernia and stable heart."


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    kind, folder = transformers.BertForSequenceClassification, tmp_path_factory.mktemp("published")
    names = {0: "no", 1: "maybe", 2: "yes"}
    return world.write_encoder(folder, kind, id2label=names, initializer_range=0.3)


def test_predict_keeps_the_table_and_marks_the_doubtful(trained, tmp_path):
    table = world.reports(30, seed=1).assign(id="007")
    table.loc[29, "text"] = ""
    out = tmp_path / "out.parquet"
    command("classifier", "predict", trained, world.write(table, tmp_path), "--out", out)
    found, threshold = (
        pd.read_parquet(out),
        open_classifier(str(trained), Runtime()).review.threshold,
    )
    assert found["id"].eq("007").all() and found["text"].tolist() == table["text"].tolist()
    assert found["Hernia"][:29].tolist() == found["Hernia (input)"][:29].astype(int).tolist()
    both = found["Effusion confidence"] * found["Hernia confidence"]
    np.testing.assert_allclose(found["confidence"], both, atol=1e-5)
    assert found["needs_review"].tolist() == [*(found["doubt"][:29] > threshold), True]
    middle = found["confidence"][:29].median() + 1e-6
    command(
        "classifier",
        "predict",
        trained,
        tmp_path / "table.csv",
        "--out",
        out,
        "--threshold",
        middle,
    )
    assert pd.read_parquet(out)["needs_review"].sum() == 16


def test_a_table_with_no_rows_gives_one_with_no_rows(trained, tmp_path):
    (tmp_path / "t.csv").write_text("text\n")
    command("classifier", "predict", trained, tmp_path / "t.csv", "--out", tmp_path / "o.csv")
    assert pd.read_csv(tmp_path / "o.csv")["needs_review"].empty


def test_attributions_sum_to_the_change_and_the_planted_word_gets_the_most(trained):
    classifier = open_classifier(str(trained), Runtime())
    (found,) = explain(classifier, PLANTED)
    assert (found.label.name, found.answer) == ("Hernia", "positive")
    assert PLANTED[slice(*found.spans[found.attributions.argmax()])] == "hernia"
    ids = classifier.tokenizer([PLANTED, "[MASK]" * 11], return_tensors="pt")["input_ids"]
    logits = classifier.network(ids, torch.ones_like(ids)).detach() / classifier.temperature
    report, blanked = (logits[:, 3] - logits[:, 2]).tolist()
    assert report - blanked > 2
    assert found.attributions.sum() == pytest.approx(report - blanked, rel=0.02)


def test_explain_writes_highlighted_text_that_stays_text(trained, tmp_path):
    table = tmp_path / "reports.csv"
    table.write_text(f"Ward 7\nid,text\na,clear\n\n<i>b,<img src=x> hernias {PLANTED}\nc,clear\n")
    command("classifier", "explain", trained, table, "--out", tmp_path / "e.html", "--rows", "5")
    page = (tmp_path / "e.html").read_text()
    assert "Row 5 (id &lt;i&gt;b): Hernia" in page and "Row 3" not in page
    assert '0.75)">hernia' in page and ">hernias</span>" in page and "<img" not in page


def test_a_report_with_no_finding_is_not_headed_with_one(trained, tmp_path):
    table, out = tmp_path / "reports.csv", tmp_path / "e.html"
    table.write_text(f"text\nclear\n{PLANTED}\n")
    command("classifier", "explain", trained, table, "--out", out)
    assert re.findall("<h3>(.*)</h3>", out.read_text()) == [
        "Row 2: none of its labels found",
        "Row 3: Hernia",
    ]
    command("classifier", "explain", trained, table, "--out", out, "--labels", "Effusion")
    headings = re.findall("<h3>(.*)</h3>", out.read_text())
    assert headings == ["Row 2: none of its labels found", "Row 3: Effusion is not found"]


def test_a_published_classifier_predicts_as_transformers_does_and_explains(published, tmp_path):
    table, out = world.write(world.reports(20), tmp_path), tmp_path / "out.csv"
    command("classifier", "predict", published, table, "--out", out, "--probabilities")
    found = pd.read_csv(out)
    pipeline = transformers.pipeline("text-classification", str(published), device="cpu")
    expected = pd.DataFrame(pipeline(found["text"].tolist()))
    assert found["label"].tolist() == expected["label"].tolist()
    np.testing.assert_allclose(found["confidence"], expected["score"], atol=1e-4)
    np.testing.assert_allclose(found.filter(like=": p(").sum(axis=1), 1, atol=1e-4)
    assert found["needs_review"].sum() == 2
    (explained,) = explain(open_classifier(str(published), Runtime()), PLANTED)
    assert explained.converged and abs(explained.change) > 0.1


def test_a_published_model_as_covid_radbert_is_stored_with_classes_unnamed(published, tmp_path):
    copy = shutil.copytree(published, tmp_path / "old")
    torch.save(load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(
        json.dumps({k: config[k] for k in config if "label" not in k})
    )
    new, old = (
        open_classifier(str(published), Runtime()),
        open_classifier(str(copy), Runtime(), "abc"),
    )
    assert old.labels[0].classes == ("a", "b", "c")
    tokens = new.tokenize([PLANTED])
    np.testing.assert_allclose(old.logits(tokens), new.logits(tokens), atol=1e-5)
    with pytest.raises(BicalError, match="has 3 classes"):
        open_classifier(str(copy), Runtime(), "ab")


def test_a_published_model_with_many_labels_has_a_sigmoid_for_each(tmp_path):
    kind = transformers.BertForSequenceClassification
    world.write_encoder(tmp_path, kind, problem_type="multi_label_classification")
    classifier = open_classifier(str(tmp_path), Runtime(), ["a", "b"])
    assert [label.name for label in classifier.labels] == ["a", "b"]
    own = classifier.network.model(**classifier.tokenizer(PLANTED, return_tensors="pt")).logits[0]
    logits = classifier.logits(classifier.tokenize([PLANTED]))[0]
    np.testing.assert_allclose(logits, [0, own[0].item(), 0, own[1].item()], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "{encoder}", "--out", "o.csv"], "no trained head"),
        (["predict", "{trained}", "--out", "o.html"], "must name"),
        (["predict", "{trained}", "--out", "{table}"], "being read"),
        (["explain", "{trained}", "--out", "o.html", "--rows", "122"], "rows 2 to 121"),
        (["explain", "{trained}", "--out", "o.html", "--labels", "Mass"], "no label 'Mass'"),
    ],
)
def test_refusals(arguments, message, encoder, trained, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, model, *rest = (
        a.format(encoder=encoder, trained=trained, table=table) for a in arguments
    )
    with pytest.raises(BicalError, match=message):
        command("classifier", name, model, table, *rest)


def test_clusters_are_found_and_three_quarters_of_each_is_outlined():
    rng = np.random.default_rng(0)
    points = project(np.repeat(np.eye(3), 12, axis=0) + rng.normal(0, 0.02, (36, 3)), 3)
    assert points["cluster"].groupby(np.repeat([0, 1, 2], 12)).nunique().eq(1).all()
    assert points.groupby("cluster")["core"].sum().tolist() == [9, 9, 9]


def test_map_shows_the_encoder_before_and_after(trained, table, tmp_path):
    command("classifier", "map", trained, table, "--out", tmp_path / "m.html", "--limit", 24)
    drawn = (tmp_path / "m-files/map.svg").read_text()
    assert all(name in drawn for name in ("Before fine", "After fine", "Hernia", "none found"))


def test_label_and_score_use_the_folders_own_findings(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(trained.parent)
    table = world.reports(20, seed=2)
    source = world.write(table[["text"]].assign(generated="left effusion."), tmp_path)
    command("label", source, "--out", tmp_path / "o.csv", "--labeler", trained.name)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "o.csv").drop(columns="generated"), table)
    printed = command("score", source, "--reference", "text", "--labeler", trained, "--json")
    found = json.loads(printed)
    assert found["finding_effusion_precision"] == pytest.approx(table["Effusion"].mean())
    assert found["clinical_macro_recall"] == 0.5 and found["labeler"] == "classifier"
    assert bical.label([""], str(trained)).isna().all(axis=None)


def test_a_labelers_version_follows_its_weights_and_not_its_place(trained, tmp_path):
    def labeler(path):
        return load_labeler(LabelerSettings(name=str(path)))

    copy = shutil.copytree(trained, tmp_path / "copy")
    assert labeler(copy).version == labeler(trained).version
    (copy / "head.safetensors").write_text("other")
    assert labeler(copy).version != labeler(trained).version

    shutil.copy(trained / "head.safetensors", copy)
    record = json.loads((copy / "classifier.json").read_text())
    record["labels"][1]["classes"] = ["whole", "torn"]
    (copy / "classifier.json").write_text(json.dumps(record))
    assert labeler(copy).findings == ("Effusion", "Hernia: whole", "Hernia: torn")
    assert labeler(copy).label([PLANTED]).tolist() == [[0, 0, 1]]
    record["labels"][1]["classes"] = ["A+", "A-"]
    (copy / "classifier.json").write_text(json.dumps(record))
    with pytest.raises(BicalError, match="too similar"):
        labeler(copy)
