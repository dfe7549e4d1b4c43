"""Every `bical` command in the README and the manual is run, a page at a time and in order.

The models are tiny, the data is synthetic, and the runs are cut short. To save time, steps are not
recorded in Prefect and figures are not drawn: tests/flows and tests/report cover those.
NOT_RUN and DRY_RUN list the commands that get less than a real run.
"""

import re
import shlex
import sys
from contextlib import nullcontext
from inspect import unwrap
from itertools import pairwise
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from bical.campaign.advance import advance
from bical.classifier.settings import RECIPES
from bical.config import resolve
from bical.experiment.loop import run_trial
from bical.experiment.runs import start_run, trials_of
from bical.report.publish import publish_report
from bical.schema.layers import merge
from bical.store import CampaignFolder, RunFolder
from flows import classifier
from flows.cli.label import labeler_settings
from tasks import classifier as steps
from tests.campaign.world import command
from tests.docs.inputs import STUDIES, Inputs, write_hub, write_plugins
from tests.docs.pages import ROOT, WRITTEN, commands, find_command, for_each
from tests.metrics.stand_in import install_stand_in

# These are parsed by the real command line, and their settings are resolved.
NOT_RUN = {
    r"://": "It names another machine.",
    r"^(serve|worker|campaign serve)\b": "It runs until Ctrl-C.",
    r"^data fetch ": "It downloads a data set.",
    r"--labeler chex(pert|bert)": "It needs Stanford's labeler or weights.",
    r"^compare-encoders ": "It needs chest-trained weights, and more studies.",
    r"^doctor --preset paper": "It reports the paper's models as missing.",
}
DRY_RUN = {r"^run .*--preset paper": "It needs a GPU, and the paper's models."}

LARGEST = {"--rounds": 2, "--batch": 8, "--trials": 2, "--workers": 1, "--add": 4, "--earlier": 8}
SHORT_RUN = {
    "seeds": [0],
    "rounds": 2,
    "batch": 8,
    "training": {"epochs": 1},
    "decoding": {"max_new_tokens": 4},
}
SHORT_TRAINING = {"training": {"min_steps": 0, "epochs": 1}}

PAGES = [page for page in WRITTEN if commands(page)]


def listed(words, patterns):
    return any(re.search(pattern, shlex.join(words)) for pattern in patterns)


def in_miniature(words):
    """Cap the sizes, and move absolute paths into the working folder."""
    words = [re.sub(r"(^|=)~?/", r"\1", word) for word in words]
    for place, word in enumerate(words):
        if word in LARGEST:
            words[place + 1] = str(min(int(words[place + 1]), LARGEST[word]))
    if words[:2] == ["data", "phantom"] and "--studies" not in words:
        words += ["--studies", str(STUDIES)]
    return words


def parse(words):
    found, rest = find_command(words)
    given = found.make_context("bical", rest).params
    overrides = [*(given.get("overrides") or []), *(given.get("hardware") or [])]
    config = given.get("config") and Path(given["config"])
    resolve.resolve_settings(given.get("preset"), config, overrides)
    labeler_settings(given.get("labeler"), overrides)


def follow(page, inputs):
    for words in map(in_miniature, commands(page)):
        print("bical", shlex.join(words))
        for before, word in pairwise(words):
            if before not in ("--out", "--manifest", "--model", "init"):
                inputs.provide(word.rpartition("=")[2])
        if words[:2] == ["campaign", "submit"]:
            inputs.fill_in(Path(words[3]))
        if listed(words, NOT_RUN):
            parse(words)
            if words[:2] == ["campaign", "serve"]:
                inputs.report_a_batch(words[2])  # as its readers would have
        else:
            command(*words, *["--dry-run"] * listed(words, DRY_RUN))


def launch(data, request, out, *_):
    run, settings = start_run(data, request, out)
    for trial in trials_of(run, settings):
        run_trial(run, trial, settings)
    return publish_report(run, settings)


def leave_out_prefect(patch):
    patch.setattr("flows.runtime.server.any_server", lambda: nullcontext(lambda: None))
    patch.setattr("flows.launch.launch", launch)
    patch.setattr(
        "flows.campaign.advance", lambda path, *more: advance(CampaignFolder(path), *more)
    )
    for name in ("train", "tune"):
        patch.setattr(classifier, name, getattr(classifier, name).fn)
    for name in ("train", "open_search", "run_trial", "finish_search"):
        patch.setattr(steps, name, unwrap(getattr(steps, name).fn))
    for name in ("publish_table", "publish_facts"):
        patch.setattr(steps, name, lambda *_: None)


@pytest.fixture(scope="module")
def inputs(models, tmp_path_factory):
    folder, preset = tmp_path_factory.mktemp("manual"), resolve._preset
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BICAL_MODELS", str(write_hub(folder / "hub", models)))
        patch.setattr(resolve, "_preset", lambda name: merge(preset(name), SHORT_RUN))
        patch.setitem(RECIPES, "small", SHORT_TRAINING)
        patch.setattr(Figure, "savefig", lambda *_, **__: None)
        leave_out_prefect(patch)
        yield Inputs(folder)


@pytest.mark.slow
@for_each(PAGES)
def test_the_commands_run(page, inputs, tmp_path, monkeypatch):
    install_stand_in(tmp_path, monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BICAL_CACHE", str(inputs.folder / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_lab", raising=False)
    write_plugins(tmp_path / "my_lab.py")
    if page == ROOT / "docs/guides/labels.md":
        inputs.write_labels(tmp_path / "manifest.csv")
    follow(page, inputs)
    if page == ROOT / "docs/guides/composed.md":
        used = [RunFolder(run).record()["settings"]["composed"] for run in Path("runs").glob("*/")]
        assert ("microsoft/rad-dino", [1]) in [(each["encoder"], each["depths"]) for each in used]


def test_every_exception_is_still_needed():
    shown = [words for page in PAGES for words in commands(page)]
    assert not [p for p in NOT_RUN | DRY_RUN if not any(listed(words, [p]) for words in shown)]
