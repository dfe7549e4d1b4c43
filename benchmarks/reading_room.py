"""Measure the reading room under load: what killing its server loses, and how long readers wait.

    python benchmarks/reading_room.py [--readers 20] [--kills 5] [--batches 2] [--batch 180]

It starts a `composed` campaign on synthetic phantoms, and `bical campaign serve` on loopback.
Simulated readers make the calls that the page makes, and think for about `--think` seconds a study.

1. The server is killed with SIGKILL at random moments, and started again. A reader whose call
   fails repeats it, as a person would. One report in ten is amended.
2. The readers finish the campaign undisturbed. The second batch is asked for early, so that studies
   are left to read during the refit. The wait runs from sending a report to having the next study's
   pixels, with nothing loaded ahead. If Chromium is installed, one more reader uses the real page,
   and that wait runs from the key press to the frame that shows the next study. The two
   seconds after the last restart, when every reader calls at once, are shown apart.

It exits with status 1 if a report or typing was lost, or a study was given to two readers.
"""

import argparse
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd

from bical.campaign.ledger import Ledger
from bical.campaign.room.jobs import PICK, RUNNING, ask_for_batch, read_jobs
from bical.campaign.room.state import Room
from bical.campaign.start import start
from bical.config.resolve import resolve_settings
from bical.data.datasets.phantoms import write_phantoms
from bical.store import CampaignFolder

_FINISHED = "Every study has been reported"
_RESTARTED, _RUSH_SECONDS = "just restarted", 2
# Signs as a reader would, and resolves with the milliseconds until the next study is on screen.
_SIGN_AND_TIME = """() => new Promise((resolve) => {
    const watcher = new MutationObserver(() => {
        const hasNone = document.querySelector("main").hidden;
        if (!hasNone && !document.body.dataset.shown) return;
        watcher.disconnect();
        requestAnimationFrame(() => resolve(hasNone ? null : performance.now() - began));
    });
    watcher.observe(document.body, { attributes: true });
    const began = performance.now();
    dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", ctrlKey: true }));
})"""


@dataclass
class Trial:
    """What the readers were told, to compare with the ledger afterwards."""

    reports: dict[str, str]
    """The true report of each study, by its alias."""
    think: float
    given: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    signed: dict[str, tuple[str, str]] = field(default_factory=dict)
    signings: int = 0
    repeated_calls: int = 0
    typing_lost: int = 0
    waits: list[tuple[str, str, float]] = field(default_factory=list)
    """The kind of reader, the phase in which they signed, and the milliseconds."""
    phase: str = _RESTARTED
    undisturbed: threading.Event = field(default_factory=threading.Event)
    stopped: threading.Event = field(default_factory=threading.Event)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Server:
    def __init__(self, folder: Path, readers: list[str]) -> None:
        self.command = [str(Path(sys.executable).with_name("bical")), "campaign", "serve"]
        self.command += [str(folder), "--readers", ",".join(readers), "--port"]
        self.log, self.port = folder.with_name("server.log"), 0

    def start(self) -> dict[str, str]:
        """Return the links, once the server answers."""
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*self.command, str(self.port)], stdout=log, stderr=log)
        while "Ctrl-C" not in (output := self.log.read_text()):
            if self.process.poll() is not None:
                sys.exit(output)
            time.sleep(0.1)
        links = dict(re.findall(r"^(\S+) +(http\S+)", output, re.MULTILINE))
        self.port = httpx.get(links["lead"], timeout=120, trust_env=False).url.port or 0
        self.started = time.time()
        return links

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def simulate_reader(trial: Trial, name: str, link: str) -> None:
    rng, origin = random.Random(name), link.partition("/link/")[0]
    client = httpx.Client(base_url=origin, headers={"Origin": origin}, timeout=60, trust_env=False)

    def call(method: str, path: str, **values: Any) -> httpx.Response:
        while not trial.stopped.is_set():
            try:
                response = client.request(method, path, json=values or None, follow_redirects=True)
                return response.raise_for_status()
            except httpx.TransportError:
                with trial.lock:
                    trial.repeated_calls += 1
                time.sleep(0.5)
        raise TimeoutError

    def sign(alias: str, text: str, **more: Any) -> dict[str, Any]:
        screen = call("POST", f"{home}/studies/{alias}/sign", findings=text, impression="", **more)
        with trial.lock:
            trial.signed[alias], trial.signings = (name, f"FINDINGS: {text}"), trial.signings + 1
        return screen.json()

    with client:
        home, screen, began, edit = call("GET", link).url.path, {"waiting": ""}, None, 0
        phase = trial.phase
        while _FINISHED not in screen.get("waiting", ""):
            if "study" not in screen:
                time.sleep(rng.uniform(1, 2))
                screen, began = call("POST", f"{home}/next").json(), None
                continue
            alias, edit = screen["study"]["alias"], edit + 1
            study, text = f"{home}/studies/{alias}", trial.reports[alias]
            for place, _ in enumerate(screen["study"]["views"]):
                call("GET", f"{study}/images/{place}")
            with trial.lock:
                trial.given[alias].add(name)
                if began:
                    trial.waits.append(("simulated", phase, 1000 * (time.time() - began)))

            call("POST", f"{study}/save", findings=text, impression="", tab="one", edit=edit)
            time.sleep(rng.uniform(0.5, 1.5) * trial.think)
            reloaded = call("POST", f"{home}/next").json()
            with trial.lock:
                trial.typing_lost += (
                    reloaded.get("form", {}).get("text", {}).get("findings") != text
                )
            began, phase = time.time() if trial.undisturbed.is_set() else None, trial.phase
            screen = sign(alias, text)
            if not trial.undisturbed.is_set() and rng.random() < 0.1:
                amends = call("POST", f"{study}/open").json()["amends"]
                screen = sign(alias, f"{text} No fracture.", amends=amends)


def read_in_browser(trial: Trial, link: str, chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        trial.undisturbed.wait()
        page.goto(link)
        while not trial.stopped.is_set() and _FINISHED not in page.text_content("#waiting"):
            page.wait_for_timeout(500)
            if alias := page.get_attribute("body", "data-shown"):
                page.fill("#findings", trial.reports[alias])
                page.fill("#impression", "")
                phase, wait = trial.phase, page.evaluate(_SIGN_AND_TIME)
                with trial.lock:
                    trial.given[alias].add("browser")
                    trial.signed[alias] = ("browser", f"FINDINGS: {trial.reports[alias]}")
                    trial.signings += 1
                    if wait:
                        trial.waits.append(("browser", phase, wait))


def make_campaign(folder: Path, batch: int, batches: int) -> tuple[CampaignFolder, dict[str, str]]:
    budget = batch * batches + 20
    manifest = write_phantoms(folder / "phantoms", budget + 20)
    rows = pd.read_csv(manifest).set_index("id")
    rows[["patient_id", "image", "view"]].to_csv(unreported := manifest.with_name("images.csv"))
    settings = resolve_settings("composed", overrides=["strategies=bical"], batch=batch)
    start(folder / "campaign", unreported, settings, budget=budget, test=20)
    campaign = CampaignFolder(folder / "campaign")
    aliases = Ledger.read(campaign).studies["alias"]
    return campaign, dict(zip(aliases, rows.loc[aliases.index, "report"], strict=True))


def run(trial: Trial, campaign: CampaignFolder, arguments: argparse.Namespace) -> None:
    names, rng = [f"r{n}" for n in range(arguments.readers)], random.Random(arguments.seed)
    server, room = Server(campaign.path, [*names, "browser"]), Room(campaign)
    with closing(room.database), ThreadPoolExecutor(len(names) + 1) as threads:
        try:
            links = server.start()
            jobs = [threads.submit(simulate_reader, trial, name, links[name]) for name in names]
            if chromium := shutil.which("chromium"):
                jobs.append(threads.submit(read_in_browser, trial, links["browser"], chromium))

            def watch_until(signings: float) -> None:
                while trial.signings < signings and not all(job.done() for job in jobs):
                    picking = read_jobs(room)[PICK]
                    if picking.error:
                        sys.exit(picking.error)
                    for job in filter(lambda job: job.done(), jobs):
                        job.result()
                    if time.time() > server.started + _RUSH_SECONDS:
                        is_refitting = picking.state == RUNNING
                        trial.phase = "refitting" if is_refitting else "not refitting"
                    time.sleep(0.02)

            watch_until(arguments.readers)
            if arguments.batches > 1:
                ask_for_batch(room)
            for _ in range(arguments.kills):  # Each kill comes while reports are arriving.
                watch_until(trial.signings + rng.randint(1, arguments.readers))
                time.sleep(rng.uniform(0, 0.1))
                server.kill()
                trial.phase = _RESTARTED
                server.start()
            trial.undisturbed.set()
            watch_until(float("inf"))
            for job in jobs:
                job.result()
        finally:
            trial.stopped.set()
            trial.undisturbed.set()
            server.process.terminate()
            server.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"readers": 20, "kills": 5, "batches": 2, "batch": 180, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--think", type=float, default=3, help="Seconds that a report takes.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        campaign, reports = make_campaign(Path(scratch), arguments.batch, arguments.batches)
        run(trial := Trial(reports, arguments.think), campaign, arguments)
        ledger = Ledger.read(campaign)

    aliases = ledger.studies["alias"]
    stored = {aliases[study]: (one.reader, one.report) for study, one in ledger.answers.items()}
    faults = {
        "Signed reports lost": sum(stored.get(alias) != one for alias, one in trial.signed.items()),
        "Reports stored twice": max(0, len(ledger.submissions) - trial.signings),
        "Studies given to two readers": sum(len(names) > 1 for names in trial.given.values()),
        "Saved typing lost": trial.typing_lost,
    }
    print(
        f"{arguments.readers} readers, {arguments.kills} kills, {len(ledger.batches)} batches, "
        f"{len(trial.signed)} studies, {trial.signings} signings, {trial.repeated_calls} calls "
        "that failed and were repeated"
    )
    print(*(f"{name}: {count}" for name, count in faults.items()), sep="\n")
    waits = pd.DataFrame(trial.waits, columns=["reader", "phase", "wait"])
    figures = {"count": "count", "median": "median", "p95": lambda ms: np.percentile(ms, 95)}
    print("\nMilliseconds until the next study:")
    print(waits.groupby(["reader", "phase"])["wait"].agg(**figures, longest="max").round())
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
