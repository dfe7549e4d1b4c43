"""Prefect workers on this machine: one for each GPU, or several that share the cores."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from bical.compute.processes import start_function
from bical.errors import BicalError, StepError
from flows.runtime import pools
from flows.runtime.hardware import driver_problem, share_machine, visible_gpus

log = logging.getLogger("bical")

Planned = list[tuple[str, dict[str, str]]]


def plan_workers(cpu_workers: int | None, gpus_per_worker: int, control: bool) -> Planned:
    """Return each worker's pool and environment. By default a CPU worker runs if no GPU does."""
    if gpus_per_worker and (problem := driver_problem()):
        raise BicalError(f"{problem} To work on the CPU alone, add --gpus-per-worker 0.")
    gpus = len(visible_gpus())
    if gpus_per_worker > max(gpus, 1):
        raise BicalError(f"--gpus-per-worker is {gpus_per_worker}, but torch sees {gpus} GPU(s).")
    on_gpus = gpus // gpus_per_worker if gpus_per_worker else 0
    on_cpus = int(not on_gpus) if cpu_workers is None else cpu_workers
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    planned = [(pools.CONTROL, no_gpu)] if control else []
    planned += [("gpu", env) for env in share_machine(on_gpus)]
    return planned + [("cpu", env | no_gpu) for env in share_machine(on_cpus, "cpu")]


class Workers:
    """The workers' processes, which end when `stack` is closed."""

    def __init__(self, stack: ExitStack, planned: Planned) -> None:
        self._stack = stack
        self._planned = {
            f"{kind}-{number}-{socket.gethostname()}-{os.getpid()}": (kind, env)
            for number, (kind, env) in enumerate(planned)
        }
        self._processes = {name: self._start(name) for name in self._planned}

    def __str__(self) -> str:
        counts = Counter(kind for kind, _ in self._planned.values())
        return ", ".join(f"{count} {kind}" for kind, count in counts.items())

    def wait_until_online(self) -> None:
        while self._planned.keys() - {
            n for kind in pools.KINDS for n in pools.online_workers(kind)
        }:
            if dead := self._dead():
                raise StepError(f"The worker {dead[0]} did not start.")
            time.sleep(0.5)

    def keep_running(self, server: subprocess.Popen[bytes] | None = None) -> None:
        """Replace any worker that dies, until Ctrl-C or the end of our own server."""
        while not server or server.poll() is None:
            for name in self._dead():
                log.warning("The worker %s ended, so another takes its place", name)
                self._processes[name] = self._start(name)
            time.sleep(2)
        raise StepError(f"Prefect's server ended with status {server.returncode}.")

    def _dead(self) -> list[str]:
        return [name for name, process in self._processes.items() if process.poll() is not None]

    def _start(self, name: str) -> subprocess.Popen[bytes]:
        kind, own = self._planned[name]
        env = {
            "BICAL_WORKING_FOLDER": str(Path.cwd()),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
            "PREFECT_WORKER_QUERY_SECONDS": os.environ.get("PREFECT_WORKER_QUERY_SECONDS", "3"),
            # Otherwise a scheduled run starts up to ten seconds early.
            "PREFECT_WORKER_PREFETCH_SECONDS": "0",
        }
        return self._stack.enter_context(
            start_function(f"{__name__}:_work", kind, name, env=env | own)
        )


def check_pools(planned: Planned) -> None:
    if not planned:
        raise BicalError("That leaves no worker to start. Raise --cpu-workers.")
    if not all(pools.is_registered(kind) for kind, _ in planned):
        raise BicalError("The server has no pools for bical. Run `bical register` first.")


def _work(kind: str, name: str) -> None:
    from prefect.workers.process import ProcessWorker

    limit = None if kind == pools.CONTROL else 1
    worker = ProcessWorker(
        pools.pool_name(kind), name=name, limit=limit, create_pool_if_not_found=False
    )
    asyncio.run(worker.start(printer=lambda *_: None))
