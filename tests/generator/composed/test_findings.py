"""The wider list's findings in drafts, and the user's own features in runs."""

from functools import partial

import numpy as np
import pandas as pd

from bical.data.findings import FINDINGS
from bical.generator.composed.drafting import accept, drafts_from
from bical.generator.composed.learning import learn_wording, misread
from bical.generator.composed.thresholds import Thresholds
from bical.generator.composed.wording import SiteWording
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler
from tests.campaign.world import write_manifest
from tests.experiment.runs import run, table

LABELER = RulesLabeler(wider=True)
COVERED = {
    "The mediastinum is unremarkable.": ["Tortuous Aorta", "Aortic Calcification", "Hiatal Hernia"],
    "The lungs are clear.": [
        "Emphysema",
        "Hyperinflation",
        "Low Lung Volumes",
        "Scarring",
        "Granuloma",
    ],
    "The diaphragm is normal.": ["Raised Diaphragm"],
    "No acute bony abnormality.": ["Scoliosis", "Kyphosis", "Degenerative Change", "Osteopenia"],
    "The soft tissues are normal.": ["Surgical Clips"],
}


def draft(wording, unlearnt="", **chances):
    row = dict.fromkeys(LABELER.findings, 0.001) | {"No Finding": 0.99} | chances
    thresholds = dict.fromkeys(
        row, Thresholds(100, suggest_from=0.15, state_from=0.6, deny_below=0.05)
    )
    return drafts_from(pd.DataFrame([row]), thresholds | {unlearnt: Thresholds(0)}, wording)[0]


def test_each_further_finding_is_stated_contradicted_and_denied():
    label, reports = partial(label_reports, LABELER), ["Normal chest."]
    site = SiteWording(tuple(COVERED), reports[0])
    wording = learn_wording(reports, label(reports), LABELER.findings[1:], label, site, False)
    assert misread(wording, label) == []
    assert {*FINDINGS}.union(*COVERED.values()) == set(LABELER.findings)
    normal = draft(wording)
    assert normal.findings_section == " ".join(COVERED)
    for sentence, findings in COVERED.items():
        for finding in findings:
            stating, unknown = draft(wording, **{finding: 0.9}), draft(wording, finding)
            assert label([stating.text]).at[0, finding] == 1 and sentence not in stating.text
            assert sentence not in unknown.text and finding not in unknown.denied
            assert sentence not in accept(normal.findings_section, "", stating.stated[0])[0]
            for sided in stating.stated[0].sided.values():
                assert label([sided]).at[0, finding] == 1
    assert "No scoliosis" not in draft(wording, "Osteopenia").text


def test_no_strategy_buys_a_picture_twice_from_own_features(tmp_path):
    ids, split = [f"n{number}" for number in range(30)], ["train"] * 20 + ["test"] * 10
    reports = ["Pleural effusion.", "Normal chest."] * 15
    rows = pd.read_csv(data := write_manifest(tmp_path / "data", ids, report=reports, split=split))
    twins = rows[:20].assign(id="twin of " + rows["id"][:20])
    for row, name in twins["image"].items():
        twins.loc[row, "image"] = copy = name.replace(".png", "-copy.png")
        (data.parent / copy).write_bytes((data.parent / name).read_bytes())
    rows = pd.concat([rows, twins])
    rows.to_csv(data, index=False)
    vectors = (
        np.eye(4)[rows.index % 2] + np.random.default_rng(0).normal(0, 0.1, (30, 4))[rows.index]
    )
    rows.assign(embedding=list(vectors)).to_parquet(features := tmp_path / "features.parquet")

    settings = [f"composed.encoder={features}", "strategies=random,entropy,badge", "seeds=0"]
    folder = run(data, tmp_path / "run", [*settings, "rounds=2", "batch=8"], "composed")
    picks = table(folder, "selections")
    pictures = picks["id"].str.removeprefix("twin of ").groupby(picks["strategy"]).nunique()
    assert pictures.to_dict() == {"badge": 16, "entropy": 16, "random": 16}
    for path in folder.rglob("round-02/generations.parquet"):
        tested = pd.read_parquet(path).sort_values("id")["probability: Pleural Effusion"]
        assert tested[::2].min() > tested[1::2].max()
    assert path
