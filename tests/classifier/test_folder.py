import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from bical.classifier.folder import ClassifierFolder
from bical.classifier.saving import open_classifier
from bical.classifier.settings import RECIPES, resolve_classifier
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.report.classifier.evaluation_page import write_evaluation
from tests.classifier import world


def test_the_folder_holds_safetensors_and_text_and_an_evaluation(trained):
    kinds = {path.suffix for path in trained.rglob("[!.]*") if path.is_file()}
    assert kinds == {".safetensors", ".json", ".parquet", ".html", ".csv", ".tex", ".svg"}
    record = json.loads((trained / "classifier.json").read_text())
    assert record["format"] == 1 and record["about"]["summary"]["macro_f1"] > 0.9
    page = (trained / "evaluation.html").read_text()
    assert all(f'id="{name}"' in page for name in ("classes", "confusion", "deferral", "sections"))
    sizes = pd.read_parquet(trained / "splits.parquet")["split"].value_counts()
    assert sizes.sum() == 120 and abs(sizes["test"] - 18) <= 2


def test_the_record_appears_only_once_the_page_is_written(encoder, table, tmp_path):
    def failing(*_):
        raise OSError("The disk is full.")

    with pytest.raises(OSError, match="full"):
        world.train(table, tmp_path, world.settings(encoder, "training.epochs=1"), page=failing)
    assert not ClassifierFolder(tmp_path).record_file.exists()


def test_a_moved_folder_of_format_1_needs_nothing_else(trained, tmp_path):
    from bical.classifier.predict import predict

    moved = shutil.copytree(trained, tmp_path / "moved")
    labels = [{"name": name, "classes": ["negative", "positive"]} for name in world.PLANTED]
    model = {"encoder": "gone", "head_layers": 1, "head_reads": "every-token"}
    record = {"format": 1, "labels": labels, "model": model, "max_tokens": 512}
    record |= {"temperature": 1.5, "review": {"threshold": 0.5, "weights": [0, 3, 0, 3]}}
    (moved / "classifier.json").write_text(json.dumps(record))
    answers = predict(open_classifier(str(moved), Runtime()), ["the small hernia is seen."])
    assert answers[["Effusion", "Hernia"]].to_numpy().tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classifier.json", '{"format": 2}', "newer bical"),
        ("classifier.json", '{"format": 1', "damaged"),
        ("classifier.json", None, "not a trained classifier"),
        ("head.safetensors", "cut", "damaged"),
        ("encoder/model.safetensors", None, "damaged"),
        ("encoder/tokenizer.json", None, "damaged"),
    ],
)
def test_a_damaged_or_later_folder_is_refused(trained, tmp_path, name, content, message):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / name).write_text(content) if content else (copy / name).unlink()
    with pytest.raises(BicalError, match=message):
        open_classifier(str(copy), Runtime())


def test_the_same_command_does_nothing_and_another_loses_nothing(trained, encoder, table, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    written = (copy / "head.safetensors").stat().st_mtime_ns
    assert world.train(table, copy, world.settings(encoder)).summary["macro_f1"] > 0.9
    world.train(table, copy, world.settings(encoder, "defer_by=confidence"))
    assert not ClassifierFolder(copy).record().review.weights
    other = world.settings(encoder, "training.epochs=1")
    with pytest.raises(BicalError, match=r"training\.epochs=3, not 1"):
        world.train(table, copy, other)
    with pytest.raises(BicalError, match="other reports"):
        world.train(world.write(world.reports(seed=1), tmp_path), copy, world.settings(encoder))
    with pytest.raises(BicalError, match="holds other files"):
        world.train(table, tmp_path, other, overwrite=True)
    assert (copy / "head.safetensors").stat().st_mtime_ns == written
    assert len(world.train(table, copy, other, overwrite=True).history) == 1


def test_three_named_classes_with_errors_that_stay_text(encoder, tmp_path):
    table = world.reports()
    names = np.array(["<b>none</b>", "$one$", "=both"])
    kinds = names[table["Effusion"] + table["Hernia"]]
    kinds[::4] = np.roll(kinds, 1)[::4]
    table = table.assign(
        text="<script>x</script> " + table["text"], kind=kinds, id="s" + table.index.astype(str)
    )
    source, changes = world.write(table, tmp_path), ["table.test=0", "training.epochs=1"]
    hiding = world.settings(encoder, *changes, labels="kind")
    world.train(source, tmp_path / "out", hiding, page=write_evaluation)
    assert "text" not in pd.read_csv(tmp_path / "out/evaluation-files/errors.csv")
    assert "script&gt;" not in (tmp_path / "out/evaluation.html").read_text()
    showing = world.settings(encoder, *changes, "show_reports=true", labels="kind")
    outcome = world.train(source, tmp_path / "out", showing, page=write_evaluation)
    assert outcome.split == "validation" and set(outcome.classes["class"]) == set(names)
    page = outcome.page.read_text()
    assert "&lt;script&gt;x" in page and "<script" not in page and "<b>" not in page
    errors = pd.read_csv(tmp_path / "out/evaluation-files/errors.csv")
    assert errors["text"].tolist() == table["text"][errors["row"] - 2].tolist()
    assert errors["id"].tolist() == table["id"][errors["row"] - 2].tolist()
    assert ClassifierFolder(tmp_path / "out").record().labels[0].name == "kind"


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_printed_settings_are_a_config(recipe, tmp_path):
    printed = world.command("classifier", "settings", "--recipe", recipe)
    (tmp_path / "c.yaml").write_text(printed)
    assert yaml.safe_load(printed)["training"]["batch"] == (18 if recipe == "chexbert" else 8)
    assert resolve_classifier("small", tmp_path / "c.yaml") == resolve_classifier(recipe)


def test_the_folder_is_its_owners_alone(trained):
    assert [path for path in [trained, *trained.rglob("*")] if path.stat().st_mode & 0o077] == []
