import os
from pathlib import Path

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"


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
