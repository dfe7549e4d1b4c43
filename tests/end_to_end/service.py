"""A real `bical serve` behind a password, driven through its HTTP API and its UI."""

import re
import shutil
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.end_to_end.shell import Command
from tests.processes import wait_until

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
LOGIN = "user:secret"
_PATIENCE = 90_000  # milliseconds


class Service:
    def __init__(self, home, cpu_workers, **variables):
        self.home = home
        self._options = ("--port", 0, "--cpu-workers", cpu_workers, "--gpus-per-worker", 0)
        self._variables = variables

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.command = Command(self.home, "serve", *self._options, **self._variables)
        try:
            self.address = self.command.wait_for_line(r"Open (\S+)\n")[1]
        except BaseException:
            self.command.__exit__()
            raise
        shown = re.search(r"Password: (\S+)", self.command.output)
        self.login = self._variables.get("PREFECT_SERVER_API_AUTH_STRING") or shown[1]
        assert bool(shown) != ("PREFECT_SERVER_API_AUTH_STRING" in self._variables)
        self.api = httpx.Client(
            base_url=f"{self.address}/api",
            auth=tuple(self.login.split(":")),
            timeout=60,
            trust_env=False,
        )

    def stop(self):
        if self.command.process.poll() is None:
            self.command.press_ctrl_c(0, 90)

    def client(self, *arguments):
        """Start a command under the server's account, which is not told the password."""
        return Command(self.home, *arguments, PREFECT_API_URL=f"{self.address}/api")

    @contextmanager
    def browser(self):
        """Yield a page of Prefect's UI, logged in as a user would."""
        if not (chromium := shutil.which("chromium")):
            pytest.skip("chromium is not installed")
        expect.set_options(timeout=_PATIENCE)
        with sync_playwright() as playwright:
            # Routing would make Playwright, and not the browser, answer password prompts.
            offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
            context = browser.new_context(viewport={"width": 1280, "height": 900})
            context.set_default_timeout(_PATIENCE)
            page = context.new_page()
            page.goto(self.address)
            page.locator("input[type=password]").fill(self.login)
            page.keyboard.press("Enter")
            expect(page.get_by_role("link", name="Deployments")).to_be_visible()
            yield page

    def page_of(self, run_id):
        return f"{self.address}/v2/runs/flow-run/{run_id}"

    def flow_processes(self):
        found = []
        for process in self.command.family():
            with suppress(psutil.NoSuchProcess):
                if "flows.engine" in process.cmdline():
                    found.append(process)
        return found

    def call(self, method, path, body=None):
        response = self.api.request(method, path, json=body).raise_for_status()
        return response.json() if response.content else None

    def all(self, kind, **filters):
        rows = []
        while page := self.call("POST", f"/{kind}/filter", {"offset": len(rows), **filters}):
            rows += page
        return rows

    def deployment(self, name):
        return self.call("GET", f"/deployments/name/{name}")

    def trigger(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.call("POST", path, {"parameters": parameters})["id"]

    def ending(self, run_id, seconds=300):
        def state():
            found = self.state(run_id)
            return found["type"] in FINAL and found

        return wait_until(state, seconds, every=1)

    def complete(self, run_id):
        state = self.ending(run_id)
        assert state["type"] == "COMPLETED", state["message"]

    def state(self, run_id):
        return self.call("GET", f"/flow_runs/{run_id}")["state"]

    def subflows(self, run_id):
        return self.all("flow_runs", flow_runs={"parent_flow_run_id": {"any_": [run_id]}})

    def artifacts(self, run_id):
        return self.all("artifacts", artifacts={"flow_run_id": {"any_": [run_id]}})

    def logs(self, run_id):
        found = self.all("logs", logs={"flow_run_id": {"any_": [run_id]}})
        return "\n".join(line["message"] for line in found)
