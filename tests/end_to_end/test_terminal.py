"""`bical run`, a campaign and a notebook, each on the embedded server."""

import subprocess
import sys

import httpx
import pytest

from bical.compute.processes import is_alive
from bical.data.io.tables import read_table, write_table
from tests.end_to_end import plugins
from tests.end_to_end.shell import Command, login_variables
from tests.experiment.runs import flags
from tests.processes import wait_until

pytestmark = pytest.mark.slow

NOISE = ("Traceback", "Error logging to API", "never awaited")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def bical(home):
    return lambda *arguments: Command(home, *arguments, PYTHONPATH=plugins.install(home))


def assert_quiet(output):
    assert not any(noise in output for noise in NOISE), output


def wait_until_held(command, home):
    (marker,) = command.wait_until(lambda: list(home.glob("held-*")))
    marker.unlink()


def interrupt(command, home):
    with command:
        wait_until_held(command, home)
        output = command.press_ctrl_c(130, seconds=20)
    assert output.rstrip().endswith("To resume, run the same command again.")
    assert_quiet(output)


def test_a_run_ends_at_ctrl_c_or_when_killed_and_then_resumes(bical, home, manifest, tiny):
    run = ("run", manifest, *flags([*tiny, "generator.kind=gated"]), "--rounds", 2)
    (home / "hold").touch()
    interrupt(bical(*run), home)

    with bical(*run) as command:
        wait_until_held(command, home)
        (server,) = command.family()
        ((host, port),) = [c.laddr for c in server.net_connections() if c.status == "LISTEN"]
        assert host == "127.0.0.1"
        answer = httpx.post(f"http://{host}:{port}/api/flow_runs/filter", trust_env=False)
        assert answer.status_code == 401
        command.process.kill()
        wait_until(lambda: not is_alive(server), 30)

    (home / "hold").unlink()
    output = bical(*run).finish()
    assert "ROUGE-L" in output and output.rstrip().endswith("report.html")
    assert_quiet(output)


def test_a_plugins_failure_in_another_process_shows_its_message(bical, manifest, tiny):
    settings = flags([*tiny, "generator.kind=faulty", "strategies=random"])
    output = bical("run", manifest, *settings, "--workers", 2).finish(status=1)
    assert "object has no attribute 'misspelt_name'" in output
    assert "Error logging to API" not in output


def test_a_campaign_goes_round_and_ends_at_ctrl_c(bical, home, manifest, tiny):
    rows = read_table(manifest).set_index("id")
    images = rows[["patient_id"]].assign(
        image=[str(manifest.parent / one) for one in rows["image"]]
    )
    write_table(images.reset_index(), home / "images.csv")
    settings = flags([*tiny, "generator.kind=gated"])
    bical("campaign", "init", "c", "images.csv", "--budget", 12, *settings).finish()
    bical("campaign", "next", "c", "--out", "first.csv").finish()
    sheet = read_table(home / "first.csv")
    write_table(sheet.assign(report=sheet["id"].map(rows["report"])), home / "first.csv")
    bical("campaign", "submit", "c", "first.csv", "--reader", "Reader A").finish()

    (home / "hold").touch()
    interrupt(bical("campaign", "next", "c", "--out", "second.csv"), home)
    (home / "hold").unlink()
    assert_quiet(bical("campaign", "next", "c", "--out", "second.csv").finish())
    second = set(read_table(home / "second.csv")["id"])
    assert second and not second & set(sheet["id"])


def test_a_notebook_ends_quietly(home, manifest, tiny):
    """A notebook's cells run in an event loop."""
    script = f"""
import asyncio, flows

async def cell():
    settings = {[*tiny, "strategies=random", "rounds=1"]!r}
    print(flows.run_experiment({str(manifest)!r}, settings=settings))

asyncio.run(cell())
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(
        command, cwd=home, env=login_variables(home), capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert_quiet(done.stderr)
