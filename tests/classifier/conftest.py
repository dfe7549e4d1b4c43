import pytest

from tests.classifier import world


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return world.write_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return world.write(world.reports(), tmp_path_factory.mktemp("table"))


@pytest.fixture(scope="session")
def trained(encoder, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    world.train(table, folder, world.settings(encoder))
    return folder


@pytest.fixture
def no_page(monkeypatch):
    """Drawing the page takes longer than a tiny training."""
    monkeypatch.setattr("bical.classifier.building.write_evaluation", lambda *_: None)
    monkeypatch.setattr("bical.classifier.search.search_section", lambda *_: None)
