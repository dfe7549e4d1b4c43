"""The preset in whole runs."""

from unittest.mock import patch

import pytest
from pandas.testing import assert_frame_equal

import bical
from bical.campaign.advance import advance
from bical.campaign.exports import export_model
from bical.campaign.ledger import Ledger
from bical.campaign.start import start
from bical.config.resolve import resolve_settings
from bical.errors import BicalError
from bical.generator.vision_language import network
from bical.store import CampaignFolder
from tests.campaign.world import command, sheet, write_manifest
from tests.experiment.runs import assert_same_results, run, table


@pytest.fixture
def settings(chat_model, models):
    return [
        f"vision_language.model={chat_model()}",
        f"encoders.image={models / 'dinov2'}",
        f"encoders.text={models / 'megatron'}",
        *("training.epochs=1", "training.max_tokens=8", "training.learning_rate=0.01"),
        *("decoding.max_new_tokens=3", "runtime.device=cpu", "seeds=0", "batch=2", "candidates=4"),
    ]


@pytest.mark.slow
def test_a_run_extends_as_if_whole_and_then_drafts(manifest, settings, studies, tmp_path):
    settings += ["continue_training=true", "strategies=nsp"]
    whole = run(manifest, tmp_path / "whole", [*settings, "rounds=2"], "vision-language")
    for rounds in (1, 2):
        parts = run(
            manifest, tmp_path / "parts", [*settings, f"rounds={rounds}"], "vision-language"
        )
    assert_same_results(whole, parts)
    with pytest.raises(BicalError, match=r"vision_language\.rank=16, not 4"):
        run(manifest, parts, [*settings, "rounds=2", "vision_language.rank=4"], "vision-language")
    drafts = bical.draft(whole, list(studies.paths[:2]))
    assert len(drafts) == 2 and drafts["probability"].between(0, 1, "right").all()


@pytest.mark.slow
def test_bical_and_cal_pick_with_it(manifest, settings, tmp_path):
    folder = run(
        manifest, tmp_path, [*settings, "strategies=bical,cal", "rounds=2"], "vision-language"
    )
    picks = table(folder, "selections")
    assert picks.groupby("strategy")["id"].nunique().to_dict() == {"bical": 4, "cal": 4}
    assert (picks.query("strategy == 'cal' and round == 2")["score"] > 0).all()


@pytest.mark.slow
def test_a_campaign_learns_and_its_export_drafts_the_same(settings, studies, tmp_path):
    images = write_manifest(tmp_path / "images", list("abcdef"))
    chosen = resolve_settings("vision-language", overrides=[*settings, "strategies=random"])
    start(tmp_path / "campaign", images, chosen)
    campaign = CampaignFolder.open(tmp_path / "campaign")
    with patch("bical.campaign.results.write_report"):
        advance(campaign, pick=True)
        answers = dict.fromkeys(Ledger.read(campaign).batches[-1].ids, "The lungs are clear.")
        command("campaign", "submit", campaign.path, sheet(tmp_path / "answers.csv", answers))
        advance(campaign, pick=False)
    assert export_model(Ledger.read(campaign), tmp_path / "model") == 2
    expected = bical.draft(campaign.path, list(studies.paths))
    assert_frame_equal(bical.draft(tmp_path / "model", list(studies.paths)), expected, atol=1e-3)


def test_without_peft_the_run_names_the_extra(manifest, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "find_spec", lambda _: None)
    with pytest.raises(BicalError, match=r"pip install .*\[vision-language\]"):
        run(manifest, tmp_path / "run", settings, "vision-language")
    assert not (tmp_path / "run").exists()
