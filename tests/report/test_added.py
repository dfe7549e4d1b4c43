"""Added and imported metrics, from a run's rounds to its tables and verdicts."""

import json
import re
import shutil
import subprocess
from typing import get_args

import pandas as pd
import pytest

from bical.compute.files import write_parquet
from bical.config import scoring
from bical.config.resolve import resolve_settings
from bical.errors import BicalError
from bical.experiment.exchange import import_scores
from bical.experiment.identity import differences
from bical.experiment.scoring import added_metrics, is_scored, rescore
from bical.metrics.added import ADDED_METRICS
from tests.experiment.test_scoring import Alarmist
from tests.metrics.stand_in import install_stand_in
from tests.report.synthetic import rules, synthetic_run
from tests.report.test_commands import bical

ODD_NAME = "a_b&c%$x$#"
GAINS = {"random": 0, "bical-c25": 0.5, "bical-c75": -0.3, "full-tune": 0.6}
FURTHER = {"cider", "radcliq", "mine.errors_1", "mine.radcliq_v1", "mine.hits"}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A run with imported scores and CIDEr, and the terminal's report with RadCliQ as endpoint."""
    folder = tmp_path_factory.mktemp("added")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BICAL_CACHE", str(folder / "cache"))
        asked = install_stand_in(folder, patch)
        stop = {(ODD_NAME, seed): 1 for seed in range(3)}
        run = synthetic_run(folder / "run", GAINS | {ODD_NAME: 0}, rounds=2, scored=60, stop=stop)
        bical("export", run.path, "--out", folder / "pairs.csv", "--all-rounds")
        table = pd.read_csv(folder / "pairs.csv")
        wrong = (table["reference"] != table["generated"]).astype(float)
        table = table.assign(**{"Errors #1": wrong, "RadCliQ-v1": wrong, "hits": 1 - wrong})
        table.to_csv(folder / "pairs.csv", index=False)
        lower = ("--lower-is-better", "Errors #1")
        bical("import", run.path, folder / "pairs.csv", "--scorer", "mine", *lower)
        said = bical("report", run.path, "--metrics", "cider", "--set", "report.endpoint=radcliq")
        return run, said, asked()


def saved(run, name):
    return pd.read_csv(run.path / "report-files" / f"{name}.csv", index_col=0)


def test_the_setting_takes_a_list_or_commas_and_leaves_the_run_the_same():
    assert list(get_args(scoring.Metric)) == list(ADDED_METRICS)
    settings = resolve_settings(
        overrides=["scoring.metrics=green,CIDEr", "report.endpoint=radgraph_simple"]
    )
    assert settings.scoring == resolve_settings(scoring={"metrics": ["cider", "green"]}).scoring
    assert added_metrics(settings) == ("cider", "radgraph", "green")
    records = [
        {"settings": each.model_dump(mode="json"), "models": {}}
        for each in (settings, resolve_settings())
    ]
    assert not differences(*records)
    with pytest.raises(BicalError, match=r"scoring\.metrics.*'bleu' is not a metric"):
        resolve_settings(overrides=["scoring.metrics=bleu"])


def test_they_are_in_every_table(reported):
    run, said, asked = reported
    for name in ("main-table", "ablation-words"):
        assert set(saved(run, name)) >= FURTHER, name
    assert {*saved(run, "text-words"), *saved(run, "added-words")} >= FURTHER
    assert re.search(r"CIDEr +RadCliQ ↓ +mine.errors_1 ↓ +mine.hits +mine.radcliq_v1 ↓", said)
    assert "Computed by RadEval 2.2.1" in run.report.read_text()
    assert asked.count(["radcliq", "load"]) == 1
    controls = saved(run, "controls")
    assert controls.at["bical-c25", "cider"] > 2 * controls.at["bical-c25", "cider_shuffled"]
    assert controls["cider"].notna().all()


def test_a_table_scores_as_its_round_does(reported, tmp_path):
    run, table = reported[0], tmp_path / "pairs.csv"
    bical("export", run.path, "--out", table, "--strategy", "random", "--seed", 1)
    rows = pd.read_parquet(run.metrics).query("strategy == 'random' and seed == 1 and round == 2")
    (stored,) = set(rows.loc[rows["metric"] == "cider", "value"])
    found = json.loads(bical("score", table, "--metrics", "cider", "--json"))["cider"]
    assert found == pytest.approx(stored)
    assert f"CIDEr: {stored:.4f}" in bical("score", table, "--metrics", "cider")


def test_where_lower_is_better_it_is_judged_ranked_and_bolded_so(reported):
    run, said, _ = reported
    assert "In RadCliQ, bical-c25 did better than random" in said
    assert saved(run, "comparisons").at["bical-c25", "area_high"] < 0
    for metric in FURTHER - {"radcliq"}:
        ranked = saved(run, f"comparisons-{metric}").index
        assert (ranked[0], ranked[-1]) == ("bical-c25", "bical-c75"), metric
    lines = (run.path / "report-files/main-table.tex").read_text().splitlines()
    rows = {line.split(" & ")[0]: line.split(" & ") for line in lines if " & " in line}
    for column, heading in enumerate(rows["Strategy"]):
        if re.match("CIDEr|RadCliQ|mine|Macro F1|BLEU-4", heading):
            bold = [name for name, row in rows.items() if r"\textbf" in "".join(row[column:][:1])]
            assert bold == ["bical-c25"], heading


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_table_and_the_figure_fit_a_page_of_two_columns(reported, tmp_path):
    for name in ("main-table.tex", "main-figure.pdf"):
        shutil.copy(reported[0].path / "report-files" / name, tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\setlength{\textwidth}{6.875in}\setlength{\columnsep}{0.3125in}\begin{document}"
        r"\input{main-table}\noindent\includegraphics{main-figure}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_an_added_metric_stays_and_is_computed_again_only_for_new_reports(tmp_path, monkeypatch):
    asked = install_stand_in(tmp_path, monkeypatch)
    run = synthetic_run(tmp_path / "run", {"random": 0}, seeds=[0], rounds=1, scored=10)
    ((_, folder),) = run.finished_rounds()
    rescore(run, rules(), ["words"])
    assert not is_scored(folder, rules(), ["words"], ["radcliq"])
    assert rescore(run, Alarmist(), ["words"], ["radcliq", "cider"]) == 1
    assert rescore(run, rules(), ["coco"]) == 1
    assert rescore(run, rules(), ["words", "coco"], ["radcliq"]) == 0
    metrics = pd.read_parquet(run.metrics).query("convention == 'positive'")
    values = metrics.pivot_table("value", ["labeler", "protocol"], "metric")
    assert values[["cider", "radcliq"]].notna().all(axis=None)
    assert values[["cider", "radcliq"]].nunique().tolist() == [2, 1]
    assert asked() == [["radcliq", "load"], ["radcliq", 10]]

    write_parquet(pd.read_parquet(folder.generations).assign(generated="x"), folder.generations)
    rescore(run, rules(), ["words"], ["radcliq"])
    metrics = pd.read_parquet(run.metrics).query("labeler == 'rules' and metric == 'radcliq'")
    assert set(metrics["value"]) == {2}


def test_lower_is_better_must_name_a_column(reported):
    run = reported[0]
    with pytest.raises(BicalError, match="The table has errors_1, radcliq_v1, hits"):
        import_scores(run, run.path.parent / "pairs.csv", "mine", {}, lower_is_better=["misses"])
