import re
import runpy
import sys
from pathlib import Path

import pytest

import bical
from bical.errors import BicalError

ROOT = Path(__file__).parents[1]


def test_the_docs_example_runs(capsys):
    page = (ROOT / "docs/api.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert len(names["picks"]) == 20 and names["picks"]["id"].min() > 2
    assert capsys.readouterr().out.endswith(
        "0    1.0\nName: Pleural Effusion, dtype: float64\n1.0\n"
    )


def test_score_takes_several_references_and_says_what_rouge_dropped(caplog):
    scores = bical.score(
        [["Clear lungs.", "No effusion in the café."]], ["No effusion in the café."]
    )
    assert scores["bleu_4"] == scores["rouge_l"] == 1 and scores["word_edits"] == 0
    assert "dropped 2 (é)" in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [("Clear.", "Clear."), (["a"], ["a", "b"]), (["a"], [None]), (["a"], ["a"], "bleu")],
)
def test_score_names_a_mistake(arguments):
    with pytest.raises(BicalError):
        bical.score(*arguments)


def test_dir_lists_the_public_names_and_the_manual_has_each():
    assert " ".join(dir(bical)) == "data draft evaluate label open_run run score select_bical"
    page = (ROOT / "docs/api.md").read_text()
    assert all(getattr(bical, name) and f"`bical.{name}" in page for name in dir(bical))


def test_the_example_goes_from_a_new_strategy_to_a_table_and_a_figure(
    manifest, models, tmp_path, monkeypatch, capsys
):
    small = [f"composed.encoder={models / 'dinov2'}", "seeds=0,1", "rounds=2", "batch=8"]
    monkeypatch.setattr(sys, "argv", ["", str(manifest), str(tmp_path), *small])
    runpy.run_path(str(ROOT / "examples/new_strategy.py"), run_name="__main__")
    assert "most-unsure" in capsys.readouterr().out
    assert "most-unsure" in (tmp_path / "table.tex").read_text()
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
