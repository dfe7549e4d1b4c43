import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_HOME,
    get_current_settings,
    temporary_settings,
)

from bical.errors import BicalError
from flows.runtime import server


@pytest.fixture
def home(tmp_path):
    (home := tmp_path / "prefect").mkdir(mode=0o755)
    with temporary_settings({PREFECT_HOME: home, PREFECT_API_AUTH_STRING: None}):
        yield home


def test_the_password_is_private_and_lasts_until_its_file_is_deleted(home):
    first = server.stored_password()
    assert server.stored_password() == first and len(first) > 30
    assert not (home.stat().st_mode | server.password_file().stat().st_mode) & 0o077
    server.password_file().unlink()
    assert server.stored_password() != first


@pytest.mark.parametrize(
    ("host", "sent"), [("127.0.0.1", True), ("localhost", True), ("[::1]", True), ("a.test", False)]
)
def test_the_password_goes_only_to_loopback(home, monkeypatch, host, sent):
    password = server.stored_password()
    monkeypatch.setattr(server, "_check_connection", lambda url: None)
    with temporary_settings({PREFECT_API_URL: f"http://{host}:1/api"}), server.configured_server():
        used = get_current_settings().api.auth_string
    assert (used and used.get_secret_value()) == (password if sent else None)


def test_a_wrong_password_is_named(prefect):
    with (
        temporary_settings({PREFECT_API_AUTH_STRING: "bical:wrong"}),
        pytest.raises(BicalError, match="needs its password"),
        server.configured_server(),
    ):
        pass


@pytest.mark.slow
def test_a_damaged_database_is_named(home, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(home))
    (home / "prefect.db").write_bytes(b"Not a database. " * 1000)
    damaged = pytest.raises(BicalError, match=r"database is damaged. Delete \S+prefect.db")
    with damaged, server.start_server("user:secret") as (_, ready):
        ready()


@pytest.mark.slow
def test_the_last_tasks_are_stored_though_the_embedded_server_stops_at_once(tmp_path):
    script = """
import tasks
from prefect import flow, task
from flows.runtime.server import any_server

with any_server() as ready:
    ready()
    flow(lambda: [task(lambda: None, name="quick")() for _ in range(45)], name="many")()
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT")}
    env["PREFECT_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as database:
        states = database.execute("SELECT state_type, count(*) FROM task_run GROUP BY 1").fetchall()
        events = database.execute("SELECT count(*) FROM events").fetchone()
    assert states == [("COMPLETED", 45)]
    assert events == (0,)  # They would take three times the space of all else.
