import re
from itertools import pairwise
from operator import attrgetter

import pytest

from bical.classifier.settings import ClassifierSettings
from bical.config.resolve import preset_names, resolve_settings
from bical.config.settings import Settings
from bical.config.strategies import named_strategies
from bical.errors import BicalError
from bical.schema.describe import describe


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_loads_and_prints_as_a_config_that_gives_it_back(preset, tmp_path):
    settings = resolve_settings(preset)
    assert [named.name for named in named_strategies(settings)] == list(settings.strategies)
    (tmp_path / "all.yaml").write_text(describe(settings))
    assert resolve_settings("small", tmp_path / "all.yaml") == settings


@pytest.mark.parametrize("settings", [Settings(), ClassifierSettings()], ids=["run", "classifier"])
def test_every_setting_is_printed_with_its_meaning(settings):
    lines = [line.strip() for line in ["", *describe(settings).splitlines()]]
    bare = [
        line
        for above, line in pairwise(lines)
        if ": " in line and not (line.startswith("#") or above.startswith("# "))
    ]
    assert not bare


def test_an_old_file_with_a_removed_setting_works_unless_it_changed_that_setting(tmp_path):
    file = tmp_path / "old.yaml"
    file.write_text("guidance:\n  excess: 1.5\ncomposed.hedge_below: 0\nbatch: 7\n")
    assert resolve_settings(config=file) == resolve_settings(batch=7)
    with pytest.raises(BicalError, match=r"guidance\.excess is no longer .* always 1\.5"):
        resolve_settings(overrides=["guidance.excess=2"])


def test_paper_has_the_papers_settings():
    paper = resolve_settings("paper")
    training = paper.training
    assert (len(paper.seeds), paper.rounds, paper.batch) == (3, 10, 100)
    assert (training.learning_rate, training.weight_decay) == (3e-5, 3e-7)
    assert (training.batch, training.epochs, training.warmup_steps) == (8, 2, 500)
    assert paper.decoding.max_new_tokens == 100 and paper.continue_training
    assert paper.generator.kind == "encoder-decoder"
    assert paper.data.text == "findings-else-impression"
    assert paper.data.unit == "image" and paper.data.as_given
    ablation = named_strategies(resolve_settings("paper-ablation"))[1:]
    assert [named.parameters.c for named in ablation] == [0, 0.25, 0.5, 0.75, 1]
    assert {named.needs.image_encoder for named in ablation} == {"chess"}


def test_later_layers_win_and_leave_the_rest(tmp_path):
    config = tmp_path / "mine.yaml"
    config.write_bytes(b"\xef\xbb\xbfrounds: 2\r\nbatch: 5\r\ntraining: {epochs: 7, batch: 3}\r\n")
    overrides = ["training.batch=4", "training.learning_rate=1e-4", "seeds=4, 5"]
    settings = resolve_settings("paper", config, overrides, batch=6, rounds=None)
    assert (settings.rounds, settings.batch, settings.seeds) == (2, 6, (4, 5))
    training = settings.training
    assert (training.epochs, training.batch, training.learning_rate) == (7, 4, 1e-4)
    assert training.warmup_steps == 500
    assert {resolve_settings(preset).generator.kind for preset in (None, "demo")} == {"composed"}


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("composed.depths=1", (1,)),
        ("composed.depths=0.5, 0.75", (0.5, 0.75)),
        ("vision_language.layers=q_proj", ("q_proj",)),
        ("scoring.protocols=coco", ("coco",)),
        ("seeds=4", (4,)),
    ],
)
def test_a_list_can_be_one_value_or_values_with_commas(override, value):
    assert attrgetter(override.partition("=")[0])(resolve_settings(overrides=[override])) == value


def test_paths_become_absolute_and_hub_names_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    settings = resolve_settings(overrides=["encoders.image=mine", "encoders.text=org/name"])
    assert (settings.encoders.image, settings.encoders.text) == (str(tmp_path / "mine"), "org/name")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.epoch=3", "no setting training.epoch. Did you mean training.epochs?"),
        ("epochs=3", "Did you mean training.epochs?"),
        ("training.epochs=0", "training.epochs cannot be 0"),
        ("training.learning_rate=.nan", "training.learning_rate cannot be nan"),
        ("variants.bical.c=3", "variants.bical.c cannot be 3"),
        ("variants.bical.cc=1", "Did you mean variants.bical.c?"),
        ("variants.bicl.c=1", "Set variants.bicl.kind"),
        ("strategies=random,bald", "no strategy 'bald'. Choose from badge, bical"),
        ("strategies=../up", "a strategy's name is"),
        ("seeds=1,1", "seeds lists one twice"),
        ("candidates=3", "candidates must be at least batch"),
        ("rounds", "Write it as key.path=value"),
        ("seeds=[1", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(BicalError, match=re.escape(message)):
        named_strategies(resolve_settings(overrides=[override]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rounds: 2\nrounds: 3", "sets `rounds` again on line 2"),
        ("- rounds", "key: value"),
        ("seeds: " + "[" * 5000, "too large"),
        ("seeds: &a [*a]", "too large"),
        ("#" * 100_001, "too large"),
    ],
    ids=["repeat", "list", "deep", "loop", "long"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(BicalError, match=message):
        resolve_settings(config=tmp_path / "bad.yaml")
