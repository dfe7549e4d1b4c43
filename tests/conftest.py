import os
import sys
import tempfile
from pathlib import Path

import absl.logging
import pytest

import flows  # noqa: F401 (turns Prefect's telemetry off)

# No test may use the network, or the developer's own server, models or runs.
for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[name]
for name in ("BICAL_MODELS", "BICAL_RUNS"):
    os.environ.pop(name, None)
_scratch = tempfile.TemporaryDirectory(prefix="bical-tests-")
os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_HUB_CACHE=f"{_scratch.name}/hub",
    OMP_NUM_THREADS="1",
    PREFECT_HOME=f"{_scratch.name}/prefect",
    BICAL_CACHE=f"{_scratch.name}/cache",
)
# rouge-score brings absl, which would close pytest's stream when logging is next configured.
absl.logging.get_absl_handler().python_handler.stream = sys.__stderr__


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("BICAL_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The public data sets, which are not part of the repository."""
    if not os.environ.get("BICAL_TEST_DATA"):
        pytest.skip("BICAL_TEST_DATA is not set")
    return Path(os.environ["BICAL_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    from tests.tiny import write_models

    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def prefect():
    """One embedded Prefect server for all the tests of this process."""
    from flows.runtime.server import any_server

    with any_server() as ready:
        ready()
        yield


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Synthetic phantoms, with a pool of about 30."""
    from bical.data.datasets.phantoms import write_phantoms

    return write_phantoms(tmp_path_factory.mktemp("phantoms"), 40)


@pytest.fixture(scope="session")
def tiny(models):
    """Settings for a run of a few seconds."""
    from tests.experiment.runs import tiny_overrides

    return tiny_overrides(models)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")
