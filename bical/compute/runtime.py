"""Where and in what precision models run. None of it is part of a run's identity."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from bical.compute.memory import keep_freed_memory
from bical.compute.options import option
from bical.compute.progress import track
from bical.errors import BicalError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

ENCODING_THREADS = "BICAL_ENCODING_THREADS"
"""A worker's variable: the machine's cores. It encodes on all of them, as the others wait."""
GPU_WORKERS = "BICAL_GPU_WORKERS"
"""A worker's variable: how many workers use its GPU."""

_CPU_BYTES, _GPU_SHARE = 3 * 2**30, 0.6
_MOST_REPORTS = {"cpu": 512, "cuda": 1024}


@dataclass(frozen=True)
class Runtime:
    """The hardware that models run on, and how it is used."""

    device: str = option(
        "auto",
        "auto (a GPU if there is one), cpu, cuda or cuda:N.",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
    )
    precision: Literal["auto", "fp32", "bf16", "fp16"] = option(
        "auto", "The generator's precision. auto: fp32 on a CPU, mixed on a GPU."
    )
    encoder_precision: Literal["auto", "fp32", "bf16"] = option(
        "fp32",
        "The precision of frozen image encoders. auto is bf16 where the processor has it, which "
        "is about twice as fast, but then other processors can pick other studies.",
    )
    threads: int | None = option(None, "CPU threads for torch. Empty: its default.", ge=1)
    inference_batch: int = option(64, "Images or texts that are encoded at once.", ge=1)
    generation_batch: int | None = option(
        None, "Reports written at once. Empty: as many as fit in free memory.", ge=1
    )
    accumulation: int = option(1, "Gradient accumulation steps in a batch, on each rank.", ge=1)
    deepspeed: bool = option(False, "Fine-tune with DeepSpeed.")
    zero_stage: int = option(2, "DeepSpeed's ZeRO stage.", ge=0, le=2)
    ranks: int | None = option(None, "DeepSpeed processes. Empty: one for each GPU.", ge=1)

    def check(self) -> None:
        """Refuse what this machine cannot do."""
        import torch

        device = self.torch_device()
        # With a driver that is too old, torch counts GPUs that it cannot use.
        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if device.type == "cuda" and (device.index or 0) + self.world_size() > gpus:
            raise BicalError(
                f"runtime.device={self.device} with {self.world_size()} rank(s) needs more than "
                f"the {gpus} GPU(s) that torch can use. Install a CUDA build of torch that suits "
                "this machine's driver (`bical doctor` checks it), or set runtime.device=cpu."
            )
        if device.type == "cpu" and self.precision == "fp16":
            raise BicalError("runtime.precision=fp16 needs a GPU. On a CPU use fp32 or bf16.")
        if self.deepspeed and not find_spec("deepspeed"):
            raise BicalError(
                'DeepSpeed is not installed. Run `pip install ".[deepspeed]"` in bical\'s '
                "checkout, or set runtime.deepspeed=false."
            )
        if not self.deepspeed and (self.ranks or 1) > 1:
            raise BicalError("runtime.ranks above 1 needs runtime.deepspeed=true.")

    def on_each_core(self, work: Callable[[T], R], items: Iterable[T], title: str = "") -> list[R]:
        """Map `work` over the items, with each core taking items of its own.

        That is faster than sharing every matrix product, and the result does not depend on the
        number of cores. With a `title`, it shows its progress.
        """
        import torch

        usual, items = torch.get_num_threads(), list(items)
        cores = self.threads or int(os.environ.get(ENCODING_THREADS, usual))
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        try:
            results = pool.map(work, items)
            return list(track(results, title, len(items)) if title else results)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(usual)

    def torch_device(self) -> torch.device:
        """Return the device, and set this process up to run models on it."""
        import torch

        keep_freed_memory()
        # cuDNN's attention is torch's first choice from the H100 on. It can give NaN gradients
        # (pytorch/pytorch#196678), and silently corrupt generated text (pytorch/pytorch#193893).
        torch.backends.cuda.enable_cudnn_sdp(False)
        if self.threads:
            torch.set_num_threads(self.threads)
        best = "cuda" if torch.cuda.is_available() else "cpu"
        return torch.device(best if self.device == "auto" else self.device)

    def world_size(self) -> int:
        import torch

        if not self.deepspeed:
            return 1
        device = self.torch_device()
        every_gpu = device.type == "cuda" and device.index is None
        return self.ranks or (max(torch.cuda.device_count(), 1) if every_gpu else 1)

    def dtype(self) -> torch.dtype:
        import torch

        if self.precision != "auto":
            kinds = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
            return kinds[self.precision]
        if self.torch_device().type == "cpu":
            return torch.float32
        # A dry run can plan for a GPU on a machine that has none.
        if torch.cuda.is_available() and not torch.cuda.is_bf16_supported(
            including_emulation=False
        ):
            return torch.float16
        return torch.bfloat16

    def encoder_dtype(self) -> torch.dtype:
        """There is no fp16 here, as an encoder's inner layers can overflow it."""
        import torch

        if self.encoder_precision != "auto":
            return torch.bfloat16 if self.encoder_precision == "bf16" else torch.float32
        if self.torch_device().type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            abilities: Any = getattr(torch.cpu, "get_capabilities", dict)()  # older torch lacks it
            native = abilities.get("avx512_bf16")
        return torch.bfloat16 if native else torch.float32

    def machine_dependence(self) -> str:
        """Say why another machine may pick other studies with these settings, or return ""."""
        if self.torch_device().type == "cuda":
            cause = "a GPU rounds differently from other GPUs and from a CPU"
        elif self.encoder_precision == "auto":
            cause = "runtime.encoder_precision=auto is bf16 on some processors, and fp32 on others"
        elif "bf16" in (self.precision, self.encoder_precision):
            cause = "processors round bf16 differently"
        else:
            return ""
        return f"Another machine may pick other studies, as {cause}."

    def reports_at_once(self, bytes_each: int) -> int:
        """Size a generation batch. A CPU's is fixed, as it affects a result's last digits."""
        import torch

        device, room = self.torch_device(), _CPU_BYTES
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            own_share = total // int(os.environ.get(GPU_WORKERS, 1))
            within_reach = min(free + torch.cuda.memory_reserved(device), own_share)
            room = int((within_reach - torch.cuda.memory_allocated(device)) * _GPU_SHARE)
        return self.generation_batch or max(min(room // bytes_each, _MOST_REPORTS[device.type]), 1)

    def autocast(self) -> AbstractContextManager[object]:
        import torch

        dtype = self.dtype()
        return torch.autocast(self.torch_device().type, dtype, enabled=dtype != torch.float32)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch within the block, and leave the caller's random numbers as they were."""
    import torch

    in_use = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=in_use):
        torch.manual_seed(seed)
        yield


def read_ahead(read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but read the next item while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        waiting: list[Future[R]] = []
        for item in items:
            waiting.append(reader.submit(read, item))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        for last in waiting:
            yield last.result()


def in_batches(count: int, size: int, compute: Callable[[slice], T]) -> Iterator[T]:
    """Compute over `range(count)` in slices, halving `size` whenever the GPU runs out of memory."""
    import torch

    start = 0
    while start < count:
        stop = min(start + size, count)
        try:
            result = compute(slice(start, stop))
        except torch.OutOfMemoryError as error:
            if stop - start == 1:
                raise BicalError(
                    "The GPU has too little free memory for even one input. Free it, or set "
                    "runtime.device=cpu; the run will resume."
                ) from error
            size = (stop - start) // 2
            log.warning("Out of GPU memory: going on with batches of %d", size)
            continue
        yield result
        start = stop
