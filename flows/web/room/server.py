"""Serves the reading room, with its background work in a second process."""

import gc
import logging
import os
import socket
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from bical.campaign.room import jobs
from bical.campaign.room.state import Room
from bical.compute.processes import describe_exit, start_function
from bical.errors import BicalError, report_storage_errors
from bical.store import CampaignFolder
from flows.runtime.console import log_to_console
from flows.runtime.listening import until_stopped
from flows.web.room.app import create_app
from flows.web.room.site import Site

log = logging.getLogger("bical")

_RESTART_SECONDS, _SHUTDOWN_SECONDS = 30, 5


def serve_room(room: Room, listener: socket.socket, site: Site, hardware: Sequence[str]) -> None:
    """Serve until Ctrl-C. `hardware` is as for `--set runtime.*`."""
    config = uvicorn.Config(
        create_app(room, site),
        access_log=False,  # It would hold the links.
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    stop = threading.Event()
    worker = threading.Thread(target=_keep_worker, args=(room, list(hardware), stop))
    gc.freeze()  # Otherwise a full collection goes through every library while a reader waits.
    with until_stopped() as stack:
        worker.start()
        stack.callback(worker.join)
        stack.callback(stop.set)
        uvicorn.Server(config).run([listener])


def work(path: str, hardware: list[str]) -> None:
    """Do the background work. This is the second process, so that the server loads no generator."""
    log_to_console(bars=False)
    os.nice(5)  # Readers come before training.
    try:
        with report_storage_errors():
            room = Room(CampaignFolder(Path(path)))
            jobs.keep_working(room, room.ledger().runtime(hardware))
    except BicalError as error:
        log.warning("%s", error)
        sys.exit(2)


def _keep_worker(room: Room, hardware: list[str], stop: threading.Event) -> None:
    """Start the worker again whenever it ends, as it does when memory or the disk runs out."""
    while not stop.is_set():
        try:
            with start_function(f"{__name__}:work", str(room.folder.path), hardware) as process:
                while process.poll() is None:
                    if stop.wait(0.5):
                        return
            problem = f"The background work {describe_exit(process.returncode)}."
            jobs.record_interruption(room, problem)
        except (BicalError, OSError) as error:
            problem = f"The background work has stopped. {error}"
        room.worker_problem = f"{problem} It starts again within {_RESTART_SECONDS} seconds."
        log.warning("%s", room.worker_problem)
        stop.wait(_RESTART_SECONDS)
        room.worker_problem = ""
