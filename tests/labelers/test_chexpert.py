"""Against stand-ins for Stanford's labeler and for the docker program."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from bical.errors import BicalError
from bical.labelers import chexpert, label_reports, load_labeler
from bical.labelers.settings import LabelerSettings

DOCKER = """#!{python} -S
import json, os, sys
arguments = sys.argv[1:]
with open({calls!r}, "a") as calls:
    print(json.dumps(arguments), file=calls)
if arguments[0] == "image":
    print("sha256:1")
    sys.exit(arguments[-1] != "chexpert-labeler")
if arguments[0] == "run":
    folder, inside = arguments[arguments.index("-v") + 1].split(":")
    command = arguments[arguments.index("chexpert-labeler") + 2 :]
    os.chdir({checkout!r})
    os.execv(sys.executable, [sys.executable, *(part.replace(inside, folder) for part in command)])
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = tmp_path / "chexpert labeler"
    (folder / "phrases" / "mention").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("stand_in_label.py"), folder / "label.py")
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "runs"))
    return folder


@pytest.fixture
def docker_calls(checkout, tmp_path, monkeypatch):
    calls, program = tmp_path / "calls", tmp_path / "bin" / "docker"
    program.parent.mkdir()
    program.write_text(
        DOCKER.format(python=sys.executable, calls=str(calls), checkout=str(checkout))
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    return lambda: [json.loads(line) for line in calls.read_text().splitlines()]


def load(checkout=None, **changes):
    place = {"checkout": checkout, "python": sys.executable} if checkout else {}
    return load_labeler(LabelerSettings(name="chexpert", **place | changes))


def with_timeout(labeler, seconds):
    settings = labeler.settings.model_copy(update={"timeout": seconds})
    return chexpert.ChexpertLabeler(settings, labeler.version)


def runs(checkout):
    return [tuple(map(int, line.split())) for line in (checkout.parent / "runs").open()]


def test_awkward_reports_come_back_in_order_and_columns_by_name(checkout, monkeypatch):
    monkeypatch.setattr(chexpert, "CHUNK", 3)
    texts = ["", "NA", 'A "big",\r\neffusion', "None", "No effusion", " ", "é mild cardiomegaly\0"]
    labels = label_reports(load(checkout), texts)
    nan = np.nan
    np.testing.assert_array_equal(labels["Pleural Effusion"], [nan, nan, 1, nan, 0, nan, nan])
    np.testing.assert_array_equal(labels["Cardiomegaly"], [nan] * 6 + [1])
    assert sorted(size for _, size in runs(checkout)[1:]) == [3, 5, 5]


def test_chunks_run_at_the_same_time(checkout, monkeypatch):
    labeler = load(checkout, workers=2, timeout=20)
    (checkout.parent / "runs").unlink()
    monkeypatch.setenv("STAND_IN_FAULT", "wait for another")
    assert labeler.label(["a", "b"]).shape == (2, 14)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no parser", "negation parser"),
        ("parser dies", "negation parser"),
        ("crash", "status 1"),
        ("no output", "14 columns"),
        ("loses a row", "2 rows for 3 reports"),
    ],
)
def test_a_faulty_batch_is_refused_and_not_cached(checkout, monkeypatch, fault, message):
    labeler = load(checkout)
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    with pytest.raises(BicalError, match=message) as error:
        label_reports(labeler, ["Private: no effusion"])
    assert "Private" not in str(error.value)
    monkeypatch.delenv("STAND_IN_FAULT")
    assert label_reports(labeler, ["Private: no effusion"])["Pleural Effusion"][0] == 0


def test_a_broken_installation_is_found_on_loading_and_a_good_one_tried_once(checkout, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "no parser")
    with pytest.raises(BicalError, match="negation parser"):
        load(checkout)
    monkeypatch.delenv("STAND_IN_FAULT")
    assert load(checkout).version == load(checkout, workers=5).version
    assert len(runs(checkout)) == 2


def test_a_hung_labeler_is_killed(checkout, monkeypatch):
    labeler = with_timeout(load(checkout), 1)
    monkeypatch.setenv("STAND_IN_FAULT", "hang")
    with pytest.raises(BicalError, match=r"labeler\.timeout"):
        labeler.label(["a", "b"])
    assert not any(psutil.pid_exists(pid) for pid, _ in runs(checkout))


def test_its_phrases_are_part_of_the_version(checkout):
    before = load(checkout).version
    (checkout / "phrases" / "mention" / "edema.txt").write_text("wet")
    assert load(checkout).version != before


def test_what_is_missing_is_named(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for message, changes in {
        "installed separately": {},
        "no label.py": {"checkout": tmp_path},
        "labeler.python": {"checkout": checkout, "python": tmp_path / "python"},
        "NegBio": {"checkout": checkout, "negbio": tmp_path},
        "no docker program": {"docker_image": "chexpert-labeler"},
    }.items():
        with pytest.raises(BicalError, match=message):
            load(**changes)


def test_docker(docker_calls, monkeypatch):
    with pytest.raises(BicalError, match="no image other"):
        load(docker_image="other")
    labeler = load(docker_image="chexpert-labeler")
    assert list(label_reports(labeler, ["Effusion", "No effusion"])["Pleural Effusion"]) == [1, 0]

    monkeypatch.setenv("STAND_IN_FAULT", "hang")
    with pytest.raises(BicalError, match="did not finish"):
        with_timeout(labeler, 2).label(["a"])
    run, kill = docker_calls()[-2:]
    assert kill == ["kill", run[run.index("--name") + 1]]
