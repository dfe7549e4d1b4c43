from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from bical.compute.files import write_parquet
from bical.data.findings import FINDINGS
from bical.errors import BicalError
from bical.evaluation.scores import score_reports
from bical.experiment.scoring import (
    is_scored,
    read_pairs,
    rescore,
    round_against_template,
    score_round,
)
from bical.metrics.edits import EDIT_METRICS
from bical.metrics.text import TEXT_METRICS
from tests.experiment import runs
from tests.metrics.stand_in import install_stand_in
from tests.report.synthetic import rules, synthetic_run

KEY = ["strategy", "seed", "round", "labeler", "protocol", "convention", "metric"]


@dataclass
class Alarmist:
    """Finds everything in every report."""

    name: str = "alarmist"
    version: str = "1"
    findings: tuple = FINDINGS

    def label(self, texts):
        return np.ones((len(texts), len(self.findings)))


@pytest.fixture
def run(tmp_path):
    return synthetic_run(tmp_path / "run", seeds=[0], rounds=2, scored=20)


def test_scores_of_known_reports():
    references = ["There is cardiomegaly.", "There is a pneumothorax.", "Possible pneumonia."]
    generated = ["There is cardiomegaly.", "No pneumothorax.", "There is pneumonia."]
    strict = score_reports(references, generated, rules())
    assert strict["finding_cardiomegaly_f1"] == 1
    assert strict["finding_pneumothorax_recall"] == strict["finding_pneumonia_precision"] == 0
    assert strict["finding_fracture_f1"] == 0
    assert strict["distinct_outputs"] == 3
    lenient = score_reports(references, generated, rules(), convention="positive-or-uncertain")
    assert lenient["finding_pneumonia_precision"] == 1
    paper = score_reports(references, generated, rules(), "paper")
    assert paper["finding_pneumothorax_recall"] == paper["finding_fracture_f1"] == 1


def test_a_reference_that_cannot_be_read_counts_only_in_text_metrics(caplog):
    references = ["There is cardiomegaly.", "The lungs are clear."]
    german = "Kein Nachweis von Pneumothorax, großer Erguss rechts."
    alone = score_reports(references, references, rules())
    mixed = score_reports([*references, german], [*references, references[1]], rules())
    assert {name for name in alone if alone[name] != mixed[name]} == {*TEXT_METRICS, *EDIT_METRICS}
    assert "cannot read 1 of the 3" in caplog.text


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_probability_that_is_not_finite_is_an_error(run, value):
    _, folder = next(run.finished_rounds())
    outputs = pd.read_parquet(folder.generations).assign(**{"probability: Edema": 0.5})
    outputs.loc[3, "probability: Edema"] = value
    write_parquet(outputs, folder.generations)
    with pytest.raises(BicalError, match="not a finite number for 1 of 20"):
        score_round(run, folder, rules(), ["words"])


def test_a_round_is_better_than_the_template_only_once_it_is_scored(run):
    _, folder = next(run.finished_rounds())
    pairs = read_pairs(run, folder)
    write_parquet(pairs[["id"]].assign(generated=pairs["reference"]), folder.generations)
    assert round_against_template(run, folder, rules()).better
    folder.generations.unlink()
    assert not round_against_template(run, folder, rules()).better


def test_a_round_scores_as_its_table_does(run):
    _, folder = next(run.finished_rounds())
    assert not is_scored(folder, rules(), ["coco"])
    headline = score_round(run, folder, rules(), ["coco", "words"])
    pairs = read_pairs(run, folder)
    expected = score_reports(list(pairs["reference"]), list(pairs["generated"]), rules(), "coco")
    # A run takes its template from the labelled reports, and a table from its references.
    del headline["template_word_edits"], expected["template_word_edits"]
    assert headline == {k: v for k, v in expected.items() if not k.startswith("finding_")}
    assert is_scored(folder, rules(), ["words", "coco"])
    assert not is_scored(folder, rules(), ["words", "paper"])


def test_the_template_is_the_typical_normal_report_among_the_labelled_ones(run):
    _, folder = next(run.finished_rounds())
    normal = "The lungs are clear."
    labelled = ["There is edema."] * 3 + [normal, "Heart and lungs look entirely normal today."]
    write_parquet(pd.DataFrame({"id": list("abcde"), "report": labelled}), folder.labelled)
    references = read_pairs(run, folder)["reference"].tolist()
    expected = score_reports(references, [normal] * len(references), rules())["word_edits"]
    assert score_round(run, folder, rules(), ["words"])["template_word_edits"] == expected > 0


def test_a_metric_is_added_to_a_finished_run_with_no_training(manifest, tiny, tmp_path):
    settings = [*tiny, "strategies=random", "rounds=1", "training.epochs=1"]
    folder = runs.run(manifest, tmp_path / "run", settings)
    before = runs.work_done(folder)
    runs.run(manifest, folder, [*settings, "scoring.metrics=cider"])
    changed = {path.name for path, time in runs.work_done(folder).items() - before.items()}
    assert "added-cider-words.parquet" in changed
    assert not changed & {"selection.parquet", "training.parquet", "generations.parquet"}
    assert "cider" in set(runs.table(folder, "metrics")["metric"])


def test_a_metric_that_cannot_be_computed_stops_the_run(manifest, tiny, tmp_path, monkeypatch):
    install_stand_in(tmp_path, monkeypatch)
    monkeypatch.setenv("STAND_IN_FORBIDDEN", "radcliq")
    with pytest.raises(BicalError, match="cannot load radcliq"):
        runs.run(manifest, tmp_path / "run", [*tiny, "report.endpoint=radcliq"])
    assert not (tmp_path / "run").exists()


def test_changed_generations_and_deleted_files_are_scored_again(run):
    assert rescore(run, rules(), ["words"]) == 3
    assert rescore(run, rules(), ["words"]) == 0
    first, second, _ = dict.fromkeys(folder for _, folder in run.finished_rounds())
    write_parquet(pd.read_parquet(first.generations).assign(generated=""), first.generations)
    second.findings("rules").unlink()
    assert rescore(run, rules(), ["words"]) == 2
    metrics = pd.read_parquet(run.metrics).query("round == 1 and metric == 'bleu_1'")
    assert set(metrics["value"]) == {0}


def test_another_labeler_adds_rows_and_a_new_version_replaces_them(run):
    rescore(run, rules(), ["words", "paper"])
    before = pd.read_parquet(run.metrics)
    rescore(run, Alarmist(), ["words"])
    both = pd.read_parquet(run.metrics)
    pd.testing.assert_frame_equal(both[both["labeler"] == "rules"].reset_index(drop=True), before)

    rescore(run, Alarmist("rules", "newer"), ["words"])
    after = pd.read_parquet(run.metrics)
    assert len(after) == len(both)
    assert not after.duplicated(KEY).any()
    assert set(after.loc[after["labeler"] == "rules", "labeler_version"]) == {"newer"}
    assert set(after.loc[after["metric"] == "clinical_macro_f1", "value"]) == {1}
    assert set(zip(after["round"], after["n_labelled"], strict=True)) == {(1, 10), (2, 20)}
