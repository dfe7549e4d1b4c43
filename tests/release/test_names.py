"""A program that was written against the release keeps working. New names may be added."""

import importlib.util
import pkgutil

import pytest

from tests.release import surface
from tests.release.conftest import RELEASES, described


@pytest.fixture(params=RELEASES)
def released(request):
    return described(request.param)


def test_every_command_keeps_its_flags_and_needs_no_more(released):
    today = surface.commands()
    for name, was in released["commands"].items():
        assert set(was["flags"]) <= set(today[name]["flags"]), name
        assert set(today[name]["required"]) <= set(was["required"]), name
        assert today[name]["arguments"] <= was["arguments"], name


def test_every_deployment_keeps_its_entry_point_and_parameters(released):
    today = surface.deployments()
    for name, was in released["deployments"].items():
        assert name in today
        flow = pkgutil.resolve_name(was["entry_point"])
        assert flow.name == name.partition("/")[0]
        assert set(was["parameters"]) <= set(flow.parameters.properties), name
    # A registered deployment runs `python -m flows.engine`.
    assert importlib.util.find_spec("flows.engine")


def test_every_python_name_takes_the_same_arguments(released):
    """A default's value may change."""
    for name, parameters in released["python"].items():
        now = surface.parameters(name)
        was, today = ([(p[0], p[1], bool(p[2])) for p in each] for each in (parameters, now))
        if name.endswith("ImageEncoder.embed"):  # The manual passes its argument by position.
            assert len(today) == len(was)
            continue
        assert [parameter for parameter in today if parameter in was] == was, name
        positional = [parameter for parameter in was if parameter[1] != "KEYWORD_ONLY"]
        assert today[: len(positional)] == positional, name
        assert all(parameter[2] for parameter in today if parameter not in was), name
