"""One run meets each kind of interruption in turn, on a real server with a single worker."""

import pandas as pd
import psutil
import pytest

from bical.compute.processes import is_alive
from tests.end_to_end import plugins
from tests.end_to_end.service import LOGIN, Service
from tests.experiment.runs import assert_same_results, run
from tests.processes import wait_until

pytestmark = pytest.mark.slow

# What the UI's Pause button sends.
PAUSE = {
    "state": {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}},
    "force": True,
}


@pytest.fixture
def service(tmp_path):
    variables = {"PYTHONPATH": plugins.install(tmp_path), "PREFECT_SERVER_API_AUTH_STRING": LOGIN}
    with Service(tmp_path, cpu_workers=1, **variables) as service:
        yield service


def test_an_interrupted_run_ends_as_an_unbroken_one(service, manifest, tiny, tmp_path, monkeypatch):
    settings = [*tiny, "generator.kind=gated", "rounds=2", "runtime.threads=1"]
    out, hold = tmp_path / "run", tmp_path / "hold"

    def start(*strategies):
        form = {"data": str(manifest), "preset": "small", "settings": settings, "out": str(out)}
        return service.trigger("experiment/custom", **form, strategies=strategies)

    def held_in_training():
        (marker,) = wait_until(lambda: list(tmp_path.glob("held-*")), 400)
        marker.unlink()
        return psutil.Process(int(marker.name.removeprefix("held-")))

    def wait_for_trials(run_id, *states):
        def found():
            return sorted(trial["state_type"] for trial in service.subflows(run_id))

        wait_until(lambda: found() == sorted(states), every=1)
        assert all(len(pd.read_parquet(path)) for path in out.rglob("[!.]*.parquet"))

    def last_event(run_id):
        """As the automation sees it. After a last heartbeat, it would mark the run crashed."""
        (automation,) = service.all("automations")
        trigger = automation["trigger"]
        seen = {
            "resource": {"id": [f"prefect.flow-run.{run_id}"]},
            "related": {"labels": trigger["match_related"]},
            "event": {"prefix": [name.rstrip("*") for name in trigger["expect"]]},
        }
        return service.call("POST", "/events/filter", {"filter": seen})["events"][0]["event"]

    # The worker is killed. Its trial is marked crashed, and a new worker takes the next.
    hold.touch()
    run_id = start("bical", "random")
    training = held_in_training()
    training.parent().kill()
    wait_until(lambda: not is_alive(training), 30)
    training = held_in_training()
    wait_for_trials(run_id, "CRASHED", "RUNNING")

    # The experiment is cancelled, as the UI's button does, and takes its trial with it.
    service.call("POST", f"/flow_runs/{run_id}/set_state", {"state": {"type": "CANCELLING"}})
    assert service.ending(run_id)["type"] == "CANCELLED"
    wait_until(lambda: not is_alive(training), 90)
    wait_for_trials(run_id, "CRASHED", "CANCELLED")

    # The server is stopped in the middle of training, and started again.
    run_id = start("bical")
    training = held_in_training()
    service.stop()
    assert not is_alive(training)
    service.start()
    assert service.ending(run_id)["type"] == "CRASHED"

    # The experiment is paused, which stops its trial. Then a trial is paused, and sends a heartbeat
    # while it finishes its step. Neither is later taken for crashed.
    run_id = start("bical")
    training = held_in_training()
    service.call("POST", f"/flow_runs/{run_id}/set_state", PAUSE)
    wait_until(lambda: not is_alive(training) and not service.flow_processes(), 90, every=1)
    wait_for_trials(run_id, "CANCELLED")
    trial_id = service.trigger("trial/cpu", run=str(out), strategy="bical")
    training = held_in_training()
    service.call("POST", f"/flow_runs/{trial_id}/set_state", PAUSE)
    wait_until(lambda: last_event(trial_id).endswith(".Suspended"), 60, every=0.5)
    wait_until(lambda: last_event(trial_id).endswith(".heartbeat"), 60, every=0.5)
    hold.unlink()
    wait_until(lambda: not is_alive(training), 90)
    monkeypatch.syspath_prepend(tmp_path / "site")
    run(manifest, tmp_path / "unbroken", [*settings, "strategies=bical"])
    run(manifest, tmp_path / "unbroken", [*settings, "rounds=1"])  # random gets no further
    wait_until(lambda: not any("heartbeat" in last_event(one) for one in (run_id, trial_id)), 30)
    assert [service.state(one)["name"] for one in (run_id, trial_id)] == ["Suspended"] * 2

    # Both are resumed, so the same trial runs twice.
    for one in (run_id, trial_id):
        service.call("POST", f"/flow_runs/{one}/resume", {})
    for one in (run_id, trial_id):
        service.complete(one)
    assert_same_results(tmp_path / "unbroken", out)
    assert service.api.get(f"{service.address}/reports/{run_id}").is_success
