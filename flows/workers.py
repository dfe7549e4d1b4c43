"""Prefect workers on this machine: one a GPU, or each with a share of the cores."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bical.errors import BicalError, StepError
from bical.runtime import Runtime
from flows import pools
from flows.processes import child, end_with_owner

Planned = list[tuple[str, dict[str, str]]]
Started = dict[str, subprocess.Popen[bytes]]


def plan_workers(cpu_workers: int | None, gpus_per_worker: int, control: bool) -> Planned:
    """Each worker's pool and environment. Without GPUs there is one CPU worker, unless told."""
    gpus = len(pools.visible_gpus())
    if gpus_per_worker > max(gpus, 1):
        raise BicalError(f"--gpus-per-worker is {gpus_per_worker}, but torch sees {gpus} GPU(s).")
    on_gpus = gpus // gpus_per_worker if gpus_per_worker else 0
    on_cpus = int(not on_gpus) if cpu_workers is None else cpu_workers
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    return [
        *[(pools.CONTROL, no_gpu)] * control,
        *(("gpu", env) for env in pools.share_machine(on_gpus, Runtime())),
        *(("cpu", env | no_gpu) for env in pools.share_machine(on_cpus, Runtime(device="cpu"))),
    ]


def start_workers(stack: ExitStack, planned: Planned) -> Started:
    """They end with `stack`."""
    shared = {
        "BICAL_WORKING_FOLDER": str(Path.cwd()),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
        "PREFECT_WORKER_QUERY_SECONDS": os.environ.get("PREFECT_WORKER_QUERY_SECONDS", "3"),
        # A worker that fetched ahead would sit on a trial that a free worker could run.
        "PREFECT_WORKER_PREFETCH_SECONDS": "0",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR",
    }
    started = {}
    for number, (kind, env) in enumerate(planned):
        name = f"{kind}-{number}-{socket.gethostname()}-{os.getpid()}"
        started[name] = stack.enter_context(child(__name__, kind, name, env=shared | env))
    return started


def check_pools(planned: Planned) -> None:
    if not planned:
        raise BicalError("That leaves no worker to start. Raise --cpu-workers.")
    if not all(pools.is_registered(kind) for kind, _ in planned):
        raise BicalError("The server has no pools for bical. Run `bical register` first.")


def describe(planned: Planned) -> str:
    return ", ".join(f"{n} {kind}" for kind, n in Counter(kind for kind, _ in planned).items())


def wait_until_online(workers: Started) -> None:
    def online() -> bool:
        return workers.keys() <= {name for k in pools.KINDS for name in pools.online_workers(k)}

    supervise(workers, online)


def supervise(processes: Started, until: Callable[[], bool] = lambda: False) -> None:
    """If one process dies all are stopped, so that a service manager can restart them."""
    while not until():
        for name, process in processes.items():
            if process.poll() is not None:
                raise StepError(f"{name} ended with status {process.returncode}; stopped the rest.")
        time.sleep(0.5)


if __name__ == "__main__":
    end_with_owner()
    from prefect.workers.process import ProcessWorker

    kind, name = sys.argv[1:]
    worker = ProcessWorker(
        pools.pool_name(kind),
        name=name,
        limit=None if kind == pools.CONTROL else 1,
        create_pool_if_not_found=False,
    )
    asyncio.run(worker.start(printer=lambda *_: None))
