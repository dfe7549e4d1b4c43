"""The AUC, word edits, and the notes on what ROUGE dropped and which labeler read each round."""

import pandas as pd
import pytest

from bical.compute.files import write_parquet
from bical.store.migrations import TRAINING_LABELER
from tests.report.synthetic import report_on, synthetic_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    run = synthetic_run(path, {"random": 0, "bical": 0.5}, rounds=2, predicting=["bical"])
    record = run.record()
    record["models"][TRAINING_LABELER] = {"revision": "rules", "fingerprint": "built-in"}
    run.write_record(record)
    for _, folder in run.finished_rounds():
        if folder.number == 2:
            folder.labeler_version.write_text("7")
    reports = pd.read_parquet(run.reports)
    reports.loc[len(reports) - 1, "report"] += " Café."
    write_parquet(reports, run.reports)
    return run


@pytest.fixture(scope="module")
def report(run):
    return report_on(run, endpoint="word_edits")


def table(report, name):
    return pd.read_csv(report.path.with_name("report-files") / f"{name}.csv", index_col=0)


def test_fewer_word_edits_are_better_and_stand_beside_the_templates(report):
    assert report.verdicts[0].startswith("bical: better than random")
    edits = table(report, "controls")
    assert edits.at["bical", "word_edits"] < 1 < edits.at["bical", "template_word_edits"]


def test_only_a_generator_with_probabilities_has_an_auc(report):
    aucs = table(report, "observation-auc-words")
    assert aucs["random"].isna().all() and (aucs["bical"] > 0.9).sum() == aucs["bical"].count() == 6
    means = table(report, "clinical-words")["clinical_macro_auc"]
    assert means["bical"] == pytest.approx(aucs["bical"].mean())
    assert report.summary["AUC"].tolist() == ["–", f"{means['bical']:.3f}"]


def test_outputs_that_record_no_drafts_are_not_shown_as_drafts(report):
    assert list(table(report, "drafts").index) == ["random"]
    assert "bical: no drafts were recorded." in report.path.read_text()


def test_the_page_says_which_labeler_read_each_round_and_what_rouge_dropped(report):
    said = " ".join(report.verdicts)
    assert "rules version 1 (round 1) and rules version 7 (round 2)" in said
    assert "dropped 1 (é)" in said
