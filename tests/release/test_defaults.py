"""What 0208c82 stored keeps the defaults that it was made with, though today's are others."""

import json
import stat

import pandas as pd
import pytest

import bical
from bical.config.resolve import read_request
from bical.config.stored import read_stored_settings, recorded_settings
from bical.errors import BicalError
from bical.experiment.runs import join_run, plan_run
from bical.store import CampaignFolder, RunFolder
from bical.store.migrations import earlier_defaults, run_from_version_2
from tests.release.conftest import RELEASES, described
from tests.release.scenario import COMMANDS, answer, images
from tests.release.surface import command

RELEASED = described("0208c82")
NEW = {"as_given", "keep_leaks"}
KINDS = {"default": "encoder-decoder", "composed": "composed"}
both = pytest.mark.parametrize("name", COMMANDS)


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return [path for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]


@both
def test_the_command_that_made_a_run_finds_it_and_extends_it(prefect, stored_0208c82, name):
    folder = stored_0208c82 / RELEASED["runs"][name]
    kept = [folder / "reports.parquet", *folder.rglob("selection.parquet")]
    contents = [path.read_bytes() for path in kept]

    extent = ["--seeds", 0, "--rounds", 3, "--batch", 12]
    command("run", stored_0208c82 / "data/manifest.csv", *extent, *COMMANDS[name])

    assert len(list(folder.parent.iterdir())) == 2
    assert [path.read_bytes() for path in kept] == contents
    picks = pd.read_parquet(folder / "selections.parquet")
    assert picks.groupby("strategy")["id"].nunique().to_dict() == {"bical": 36, "random": 36}
    settings = recorded_settings(RunFolder(folder))
    assert (settings.generator.kind, settings.runtime.encoder_precision) == (KINDS[name], "auto")
    assert not settings.has_drafting_model
    assert not (settings.encoders.by_sentence and name == "composed")
    assert not open_to_others(folder)
    # Once it has today's format, the command still finds it.
    preset, overrides = (name, []) if name == "composed" else (None, COMMANDS[name][1::2])
    request = read_request(preset, None, overrides, batch=12)
    assert plan_run(stored_0208c82 / "data/manifest.csv", request, None).folder.path == folder


@both
def test_a_run_that_is_named_needs_no_preset(stored_0208c82, name):
    folder, table = stored_0208c82 / RELEASED["runs"][name], stored_0208c82 / "data/manifest.csv"
    for preset in (None, {"default": "small"}.get(name, name)):
        plan = plan_run(table, read_request(preset), folder)
        assert (plan.settings.generator.kind, plan.settings.batch) == (KINDS[name], 12)
        assert plan.data.fingerprint == RunFolder(folder).record()["data"]["fingerprint"]


def test_a_run_can_gain_a_strategy_that_todays_generator_cannot_serve(stored_0208c82):
    table, overrides = stored_0208c82 / "data/manifest.csv", COMMANDS["default"][1::2]
    plan = plan_run(table, read_request(None, None, overrides, batch=12, strategies="cal"), None)
    assert plan.folder.path == stored_0208c82 / RELEASED["runs"]["default"]
    with pytest.raises(BicalError, match="above the pool"):
        plan_run(table, read_request(None, None, overrides, batch=12, rounds=9), None)


def test_another_command_or_other_data_starts_a_run_with_todays_defaults(stored_0208c82):
    table = stored_0208c82 / "data/manifest.csv"
    same = read_request(None, None, COMMANDS["default"][1::2], batch=12)
    plans = [plan_run(table, read_request(batch=12), None)]
    table.write_text(table.read_text().replace("The lungs are clear", "Clear lungs"))
    for plan in [*plans, plan_run(table, same, None)]:
        assert plan.folder is None and plan.settings.generator.kind == "composed"
        assert plan.data.studies["report"].str.contains("See the findings").all()


@pytest.mark.parametrize("release", RELEASES)
def test_a_default_that_has_changed_is_among_the_earlier_defaults(release):
    """Otherwise the command that made a run would no longer find that run."""
    for call, values in described(release)["settings"].items():
        if call.startswith("settings"):
            preset = call.split()[-1]
            # A run has `data` and the section of its own generator, even if they were not printed.
            sections = {"data": {}, **({"composed": {}} if preset == "composed" else {})}
            stored = run_from_version_2({"settings": sections | values})["settings"]
            was = read_stored_settings(stored).model_dump(exclude={"runtime": True, "data": NEW})
            now = read_request(preset, synthetic=True).settings(earlier_defaults(preset))
            assert now.model_dump(exclude={"runtime": True, "data": NEW}) == was, preset


@both
def test_a_campaign_keeps_its_settings_and_goes_on(prefect, stored_0208c82, name):
    stored, was = stored_0208c82, RELEASED["statuses"][name]
    folder = stored / f"campaign-{name}"

    def status():
        return json.loads(command("campaign", "status", folder, "--json"))

    assert all(status()[key] == was[key] for key in ("labelled", "pending", "batches", "budget"))
    # The study that was signed in the room is on the sheet too.
    command("campaign", "submit", folder, answer(stored, stored / f"sheets/{name}-2.csv"), "--skip")
    command("campaign", "next", folder, "--out", stored / "third.csv")
    command("campaign", "export", folder, "--model", stored / "exported")

    assert (status()["labelled"], status()["batches"]) == (30, 3)
    settings = read_stored_settings(CampaignFolder(folder).record()["settings"])
    assert (settings.generator.kind, settings.strategies) == (KINDS[name], ("bical",))
    assert settings.data.text == "findings-else-impression"
    assert not settings.has_drafting_model and not list(folder.rglob("drafting-model"))
    assert not open_to_others(folder) + open_to_others(stored / "exported")


def test_a_run_that_changed_a_removed_setting_opens_and_says_so(stored_0208c82, caplog):
    run = RunFolder(stored_0208c82 / RELEASED["runs"]["composed"])
    record = json.loads(run.record_file.read_text())
    record["settings"]["composed"]["hedge_below"] = 0.15
    run.record_file.write_text(json.dumps(record))
    join_run(run, recorded_settings(run))
    assert "composed.hedge_below=0.15, which is no longer a setting" in caplog.text


def test_stored_models_give_the_probabilities_that_they_gave_then(stored_0208c82):
    for name, was in RELEASED["drafts"].items():
        drafts = bical.draft(stored_0208c82 / name, images(stored_0208c82))
        numbers = pd.DataFrame(was).select_dtypes("float").dropna(axis=1)
        assert not numbers.empty
        pd.testing.assert_frame_equal(drafts[numbers.columns], numbers, atol=2e-3)
        if "composed" in name or name == RELEASED["runs"]["composed"]:
            # Such a model kept no held-out predictions, so it has no evidence for a sentence.
            assert set(drafts["draft"]) == set(drafts["findings"]) == {""}
