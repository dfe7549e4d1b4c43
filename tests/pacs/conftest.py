import pytest

from bical.pacs import server
from tests.pacs.world import PASSWORD, USER


@pytest.fixture(autouse=True)
def login(monkeypatch):
    for name in ("TOKEN", "CA", "CERT"):
        monkeypatch.delenv(f"BICAL_PACS_{name}", raising=False)
    monkeypatch.setenv("BICAL_PACS_USER", USER)
    monkeypatch.setenv("BICAL_PACS_PASSWORD", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(server, "RETRY_SECONDS", (0.01, 0.01))
