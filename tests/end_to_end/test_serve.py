"""One `bical serve` without CPU workers, which `bical worker` then joins. The tests share both."""

import os
import shutil
import sqlite3
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from bical.campaign.answers import submit, undo
from bical.campaign.ledger import Ledger
from bical.data.datasets.phantoms import write_phantoms
from bical.data.io.tables import read_table, write_table
from bical.store import CampaignFolder
from tests.classifier import world
from tests.end_to_end.browser import screenshot
from tests.end_to_end.service import FINAL, Service
from tests.experiment.runs import assert_same_results, run, table, work_done
from tests.processes import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("home"), cpu_workers=0) as service:
        yield service


@pytest.fixture(scope="module")
def workers(service):
    with service.client("worker", "--cpu-workers", 2, "--gpus-per-worker", 0) as command:
        command.wait_for_line("Working for")
        yield command
        command.press_ctrl_c(0, 90)


@pytest.fixture(scope="module")
def form(service, tiny):
    """The data's last rows are held back, to be added later."""
    manifest = write_phantoms(service.home / "data", 44)
    pd.read_csv(manifest, dtype=str).head(40).to_csv(manifest.with_name("some.csv"), index=False)
    settings = [*tiny, "runtime.threads=1"]
    return {"data": "data/some.csv", "preset": "small", "settings": settings, "rounds": 2}


@pytest.fixture(scope="module")
def first(service, workers, form):
    """An experiment, started from the form: its id, its folder and the worker of each trial."""
    custom = service.deployment("experiment/custom")["id"]
    saved = {name: form[name] for name in ("preset", "settings")}
    service.call("PATCH", f"/deployments/{custom}", {"parameters": saved})
    with service.browser() as page:
        page.get_by_role("link", name="Deployments").click()
        page.get_by_role("link", name="custom", exact=True).click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Custom run").click()
        page.locator("input[name=name]").fill("my first run")
        page.get_by_role("textbox", name="data").fill(form["data"])
        page.get_by_role("spinbutton", name="rounds").fill("2")
        screenshot(page, "form")
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        run_id, owners = created.value.json()["id"], {}

    def finished():
        for trial in service.subflows(run_id):
            if trial["infrastructure_pid"] and trial["name"] not in owners:
                pid = int(trial["infrastructure_pid"].rpartition(":")[2])
                owners[trial["name"]] = psutil.Process(pid).ppid()
        return service.state(run_id)["type"] in FINAL

    wait_until(finished, 600, every=1)
    service.complete(run_id)
    (folder,) = [path for path in (service.home / "runs").iterdir() if path.is_dir()]
    return run_id, folder, owners


def database(service):
    return sqlite3.connect(service.home / ".prefect/prefect.db", check_same_thread=False)


def train_classifier(service, out):
    world.write_encoder(service.home / "bert")
    world.write(world.reports(), service.home)
    settings = world.overrides(service.home / "bert")
    run_id = service.trigger(
        "train-classifier/train", table="table.csv", out=out, settings=settings
    )
    service.complete(run_id)
    assert (service.home / out / "classifier.json").exists()
    return run_id


def test_a_classifier_trains_before_any_cpu_worker_has_joined(service):
    run_id = train_classifier(service, "alone")
    assert "No CPU or GPU worker is online" in service.logs(run_id)


def test_a_classifier_trains_on_a_worker_once_there_is_one(service, workers):
    (job,) = service.subflows(train_classifier(service, "sent"))
    assert job["work_pool_name"] == "bical-cpu"


def test_a_run_is_taken_while_another_writer_holds_the_database(service):
    path = f"/deployments/{service.deployment('report/report')['id']}/create_flow_run"
    writer = database(service)
    writer.execute("BEGIN IMMEDIATE")
    threading.Timer(1, writer.close).start()
    created = service.call("POST", path, {"name": "busy", "state": {"type": "COMPLETED"}})
    found = service.all("flow_runs", flow_runs={"name": {"any_": ["busy"]}})
    assert [one["id"] for one in found] == [created["id"]]


def test_both_workers_take_trials_and_equal_one_process(service, form, first, tmp_path):
    run_id, folder, owners = first
    assert service.call("GET", f"/flow_runs/{run_id}")["name"] == "my first run"
    assert sorted(owners) == ["bical seed 0", "random seed 0"]
    assert len(set(owners.values())) == 2

    run(service.home / "data/some.csv", tmp_path, [*form["settings"], "rounds=2"])
    assert_same_results(tmp_path, folder)
    wait_until(lambda: "write report" in [t["name"] for t in service.all("task_runs")], every=1)
    names = [task["name"] for task in service.all("task_runs")]
    for shared in ("embed images: ", "find neighbours: ", "fine-tune: seed 0, round 1"):
        assert sum(name.startswith(shared) for name in names) == 1


def test_the_experiments_page_has_its_curves_and_a_link_to_its_report(service, first):
    run_id = first[0]
    with service.browser() as page:
        page.goto(service.page_of(run_id))
        with page.expect_popup() as opened:
            page.get_by_role("link", name=f"/reports/{run_id}").click()
        expect(opened.value.get_by_role("heading", name="Learning curves")).to_be_visible()

        page.get_by_role("tab", name="Artifacts").click()
        curves = page.get_by_role("img", name="Learning curves")
        expect(curves).to_be_visible()
        assert curves.evaluate("image => image.naturalWidth") > 500
        screenshot(page, "experiment")
        page.get_by_role("heading", name="report", exact=True).click()
        conclusions = page.get_by_test_id("markdown-display")
        expect(conclusions).to_contain_text("bical")
        assert conclusions.evaluate("text => text.scrollWidth <= text.clientWidth")
        assert "\\" not in conclusions.inner_text()
        screenshot(page, "conclusions")
        page.get_by_role("link", name="Open the report").click()
        expect(page.get_by_role("heading", name="Learning curves")).to_be_visible()

        (trial,) = [one for one in service.subflows(run_id) if one["name"] == "bical seed 0"]
        page.goto(service.page_of(trial["id"]))
        page.get_by_role("tab", name="Artifacts").click()
        cards = page.get_by_test_id("flow-run-artifacts-grid").get_by_role("link")
        made = sorted(service.artifacts(trial["id"]), key=lambda one: one["created"], reverse=True)
        expect(cards.get_by_role("heading")).to_have_text([one["key"] for one in made])
        assert [one["key"] for one in made].count("learning-curves") == 1
        screenshot(page, "trial")
        cards.filter(has=page.get_by_text("picks", exact=True)).filter(has_text="round 2").click()
        expect(page.get_by_text("s_close", exact=True).first).to_be_visible()
        expect(page.get_by_role("row")).to_have_count(1 + 4)


def test_the_api_needs_a_password_that_only_its_owner_can_read(service):
    for path in ("flow_runs/filter", "artifacts/filter"):
        assert httpx.post(f"{service.address}/api/{path}", trust_env=False).status_code == 401
    home = service.home / ".prefect"
    assert (home / "bical-password").read_text().strip() == service.login
    for path in (home, *home.glob("bical-*"), *home.glob("prefect.db*")):
        assert not path.stat().st_mode & 0o077, path


def test_a_report_needs_the_password_and_no_other_file_is_served(service, first):
    run_id, folder, _ = first
    address = f"{service.address}/reports/{run_id}"
    assert service.api.get(address).text == (folder / "report.html").read_text()
    for login in (None, ("user", "wrong")):
        assert httpx.get(address, auth=login, trust_env=False).status_code == 401

    trial = service.subflows(run_id)[0]["id"]
    assert service.api.get(f"{service.address}/reports/{trial}").status_code == 404
    (service.home / "private.html").write_text("Private.")
    (folder / "link.html").symlink_to(service.home / "private.html")

    def status_of_link_to(page):
        artifact = {"key": "report", "flow_run_id": trial, "metadata_": {"page": str(page)}}
        service.call("POST", "/artifacts/", artifact)
        return service.api.get(f"{service.address}/reports/{trial}").status_code

    another_runs = f"served-reports/{run_id}.html"
    for page in ("link.html", "reports.parquet", "../../private.html", another_runs):
        assert status_of_link_to(folder / page) == 404
    # Earlier releases linked to the folder's own page, which a later flow run may replace.
    old = shutil.copy(folder / "report.html", folder / "old.html")
    assert status_of_link_to(old) == 200
    os.utime(old)
    assert service.api.get(f"{service.address}/reports/{trial}").status_code == 404


def test_later_flow_runs_link_to_their_own_reports(service, first):
    def report(run_id):
        return service.api.get(f"{service.address}/reports/{run_id}").raise_for_status().text

    before = report(first[0])
    runs = [
        service.trigger("rescore/rescore", protocols=["coco"]),
        service.trigger("report/report", out="page.html"),
    ]
    for run_id in runs:
        service.complete(run_id)
    assert set(table(first[1], "metrics")["protocol"]) == {"words", "coco"}
    assert report(first[0]) == before != report(runs[0])
    assert report(runs[1]) == (service.home / "page.html").read_text()


def test_a_schedule_fires_and_does_only_what_is_new(service, form, first):
    weekly, form = service.deployment("experiment/weekly"), form | {"strategies": ["random"]}
    assert [schedule["active"] for schedule in weekly["schedules"]] == [False]
    path, folder = f"/deployments/{weekly['id']}", first[1]
    service.call("PATCH", path, {"parameters": weekly["parameters"] | form})

    # The scheduler looks at a changed deployment within 5 seconds.
    before = work_done(folder)
    start = datetime.now(UTC) + timedelta(seconds=15)
    rule = {"interval": 7 * 86400, "anchor_date": start.isoformat()}
    service.call("POST", f"{path}/schedules", [{"schedule": rule}])
    service.call("PATCH", path, {"paused": False})
    due = {
        "deployment_id": {"any_": [weekly["id"]]},
        "expected_start_time": {"before_": (start + timedelta(seconds=1)).isoformat()},
    }
    (fired,) = wait_until(lambda: service.all("flow_runs", flow_runs=due), 60, every=1)
    service.complete(fired["id"])
    assert service.subflows(fired["id"]) == [] and work_done(folder) == before

    embedded = set(pd.read_parquet(folder / "studies.parquet")["digest"])
    shutil.copy(service.home / "data/manifest.csv", service.home / "data/some.csv")
    service.complete(
        again := service.trigger("experiment/weekly", rounds=1, strategies=["coreset"])
    )
    (grown,) = {path.parent for path in service.home.glob("runs/*/report.html")} - {folder}
    pool = pd.read_parquet(grown / "studies.parquet").query("split == 'train'")
    (trial,) = service.subflows(again)
    (facts,) = [one for one in service.artifacts(trial["id"]) if one["key"] == "image-embeddings"]
    new = len(set(pool["digest"]) - embedded)
    assert 0 < new < 10 and f'"computed", "value": {new}' in facts["data"]


def test_a_campaign_suspends_for_its_answers_and_goes_on(service, workers, form):
    rows = read_table(service.home / "data/manifest.csv").head(20).set_index("id")
    write_table(rows[["patient_id", "image"]].reset_index(), service.home / "data/images.csv")
    fields = {"folder": "c", "data": "data/images.csv", "budget": 10, "settings": form["settings"]}
    run_id = service.trigger("campaign/campaign", **fields)
    campaign = CampaignFolder(service.home / "c")

    def suspended(turn):
        def state():
            found = service.state(run_id)
            assert found["type"] not in FINAL, found["message"]
            return found["state_details"]["pause_key"] == f"answers-{turn}" and found

        found = wait_until(state, 400, every=1)
        assert found["name"] == "Suspended" and found["state_details"]["pause_timeout"] is None
        wait_until(lambda: not service.flow_processes(), every=1)

    def resume(**given):
        service.call("POST", f"/flow_runs/{run_id}/resume", {"run_input": given or None})

    def filled(number):
        sheet = read_table(path := campaign.sheet(number, ".xlsx"))
        write_table(sheet.assign(report=sheet["id"].map(rows["report"])), path)
        return path

    suspended(1)
    assert "`report` column" in service.logs(run_id) and "Resume" in service.logs(run_id)
    (service.home / "wrong.csv").write_text(f"id,report\n{rows.index[0]}-x,A private report.\n")
    resume(path="wrong.csv")
    suspended(2)
    assert f"{rows.index[0]}-x" in campaign.work.error_log.read_text()

    with service.browser() as page:
        page.goto(service.page_of(run_id))
        expect(page.get_by_text("Suspended").first).to_be_visible()
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Resume").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("textbox", name="path").fill(str(filled(1)))
        dialog.get_by_role("textbox", name="reader").fill("Reader A")
        expect(dialog).to_contain_text("wrong.csv")
        assert "--" not in dialog.inner_text()
        screenshot(page, "campaign-resume")
        with page.expect_response("**/resume") as answered:
            dialog.get_by_role("button", name="Resume").click()
        assert answered.value.ok
    suspended(3)
    ledger = Ledger.read(campaign)
    assert len(ledger.batches) == 2 and ledger.submissions[0].reader == "Reader A"

    # An earlier answer is not entered again when the run starts from its top.
    undo(campaign, 1, "me")
    resume(path=str(filled(2)))
    suspended(4)
    assert [batch.number for batch in Ledger.read(campaign).open_batches] == [1]
    submit(campaign, campaign.sheet(1, ".xlsx"), "Reader B")
    resume()
    service.complete(run_id)
    assert len(Ledger.read(campaign).answers) == 10
    assert "10 reports" in service.api.get(f"{service.address}/reports/{run_id}").text


def test_nothing_of_a_patient_reaches_prefect_and_nothing_listens_beyond_loopback(
    service, workers, form, first
):
    rows = pd.read_csv(service.home / "data/manifest.csv", dtype=str)
    (service.home / "data" / rows["image"][3]).write_bytes(b"")
    state = service.ending(service.trigger("experiment/custom", **form))
    assert state["type"] == "FAILED" and "errors.log" in state["message"]
    assert "data.skip_unreadable" in state["message"] and "--set" not in state["message"]
    assert rows["image"][3] in (service.home / "runs/errors.log").read_text()

    stored = "\n".join(database(service).iterdump())
    stored += (service.home / ".prefect/bical-server.log").read_text()
    assert "fine-tune: bical seed 0, round 2" in stored
    written = pd.concat(map(pd.read_parquet, first[1].rglob("generations.parquet")))["generated"]
    secrets = {*rows["id"], *rows["patient_id"], *rows["image"], *rows["report"]}
    secrets |= {*written[written.str.len() > 20], "A private report."}
    assert [secret for secret in secrets if secret in stored] == []

    family = service.command.family() + workers.family()
    sockets = [socket for process in family for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    answer = service.api.get("/health", headers={"Origin": "http://elsewhere.example"})
    assert "access-control-allow-origin" not in answer.headers
