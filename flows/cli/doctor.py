"""Whether this machine can run an experiment with these settings. It downloads nothing."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from prefect.settings import get_current_settings

from bical.compute.cache import cache_folder
from bical.compute.models import model_size
from bical.config.settings import Settings
from bical.encoders.chess import load_chess
from bical.errors import BicalError
from bical.experiment import preflight
from bical.experiment.encoders import CHESS, encoder_file
from bical.experiment.estimate import free_bytes
from bical.experiment.runs import runs_folder
from bical.labelers import load_labeler
from bical.labelers.settings import BUILT_IN
from bical.tracking.client import check_tracking
from flows.cli.output import size
from flows.runtime import hardware, pools
from flows.runtime.server import configured_server

Check = tuple[str, str, str]
"""Its state (ok, note or problem), its subject, and the detail."""

_LOW_DISK = 10**9


def examine(settings: Settings) -> Iterator[Check]:
    yield from _devices(settings)
    yield from _models(settings)
    yield from _labelers(settings)
    for subject, path in (("runs", runs_folder()), ("cache", cache_folder())):
        yield _disk(subject, path)
    yield _attempt("Prefect", _prefect)
    if (mode := settings.tracking.wandb) != "disabled":
        yield _attempt("Weights & Biases", lambda: _tracking(settings, mode))


def _attempt(subject: str, check: Callable[[], str], failure: str = "problem") -> Check:
    try:
        return "ok", subject, check()
    except BicalError as error:
        return failure, subject, str(error)


def _devices(settings: Settings) -> Iterator[Check]:
    runtime = settings.runtime

    def device() -> str:
        runtime.check()
        precision = str(runtime.dtype()).removeprefix("torch.")
        threads = torch.get_num_threads()
        return (
            f"{runtime.torch_device()}, {precision}, {threads} threads, torch {torch.__version__}"
        )

    yield _attempt("device", device)
    failure = "note" if runtime.device == "cpu" else "problem"
    if problem := hardware.driver_problem():
        yield failure, "GPU", problem
    for index in range(len(hardware.visible_gpus())):
        yield _attempt(f"GPU {index}", partial(_run_kernel, index), failure)
    if find_spec("deepspeed"):
        yield "ok", "DeepSpeed", "installed"
    else:
        yield "note", "DeepSpeed", 'not installed; `pip install ".[deepspeed]"` adds it'


def _run_kernel(index: int) -> str:
    """Only a real computation shows that this build of torch has kernels for the card."""
    try:
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise BicalError(
            f"torch cannot compute on it ({cause}). An older card needs a build of torch for an "
            "older CUDA."
        ) from error
    gpu = torch.cuda.get_device_properties(index)
    return f"{gpu.name}, {size(gpu.total_memory)}"


def _models(settings: Settings) -> Iterator[Check]:
    for name in preflight.pretrained_models(settings):
        total, missing = model_size(name)
        if total is None:
            yield "problem", name, "not on this machine, and the hub does not offer it here"
        elif missing:
            yield "note", name, f"{size(missing)} will be downloaded"
        else:
            yield "ok", name, f"{size(total)}, on this machine"

    def loadable() -> str:
        preflight.check_loadable(settings)
        return "none is refused"

    yield _attempt("model checks", loadable)

    def chess() -> str:
        checkpoint = encoder_file(CHESS, settings)
        assert checkpoint
        load_chess(checkpoint)
        return str(checkpoint)

    if CHESS in preflight.image_encoders(settings):
        yield _attempt("CheSS", chess)


def _labelers(settings: Settings) -> Iterator[Check]:
    chosen = settings.labeler
    yield _attempt(f"labeler {chosen.name}", lambda: f"version {load_labeler(chosen).version}")
    for name in sorted(set(BUILT_IN) - {chosen.name}):
        yield "note", f"labeler {name}", f"not in use; --set labeler.name={name} checks it"


def _tracking(settings: Settings, mode: str) -> str:
    check_tracking(settings.tracking)
    return f"installed; logging is {mode}"


def _disk(subject: str, path: Path) -> Check:
    free = free_bytes(path)
    return "ok" if free > _LOW_DISK else "problem", subject, f"{path}, {size(free)} free"


def _prefect() -> str:
    if not get_current_settings().api.url:
        return "no server is set, so `bical run` starts an embedded one"
    with configured_server() as url:
        online = ", ".join(f"{kind} {len(pools.online_workers(kind))}" for kind in pools.KINDS)
    return f"{url}; workers online: {online}"
