"""Training on several processes with DeepSpeed: handing them a generator, and their steps."""

import os
import pickle
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from bical.compute.cache import cache_folder, writing_to_cache
from bical.compute.files import make_folder, scratch_path, write_text
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.generator.interface import Context


def train_on_ranks(generator: Any, examples: tuple[Any, ...]) -> pd.DataFrame:
    """Each rank trains a copy of a `TextModel`, which then takes on the weights that they reach."""
    runtime = generator.runtime
    with ExitStack() as stack:
        with writing_to_cache():
            folder = make_folder(stack.enter_context(scratch_path(cache_folder().absolute())))
        generator.save(folder / "before")
        generator.network.cpu()
        torch.cuda.empty_cache()
        ranks = runtime.world_size()
        shared = replace(runtime, threads=max(torch.get_num_threads() // ranks, 1))
        job = (type(generator), generator.settings, shared, generator.seed, examples)
        (folder / "job.pickle").write_bytes(pickle.dumps(job))
        _run_ranks(ranks, folder)
        generator.load(folder / "after")
        return pd.read_parquet(folder / "history.parquet")


def _run_ranks(ranks: int, folder: Path) -> None:
    """Wait until all have finished. If one fails, the others are ended."""
    from bical.compute.processes import describe_exit, start_function  # It needs psutil.

    with ExitStack() as stack:
        processes = []
        for rank in range(ranks):
            log = stack.enter_context((folder / f"{rank}.log").open("wb"))
            call = (f"{__name__}:train_as_rank", rank, ranks, str(folder))
            child = start_function(*call, grace=0, scratch=folder, stdout=log, stderr=log)
            processes.append(stack.enter_context(child))
        while None in (statuses := [one.poll() for one in processes]) and not any(statuses):
            time.sleep(0.1)
    for rank, status in enumerate(statuses):
        if status:
            known = folder / "error.txt"
            cause = known.read_text("utf-8") if known.exists() else f"It {describe_exit(status)}."
            output = (folder / f"{rank}.log").read_text("utf-8", errors="replace")
            raise BicalError(f"DeepSpeed's rank {rank} failed: {cause}", output[-4000:])


def train_as_rank(rank: int, ranks: int, job_folder: str) -> None:
    """The whole work of one rank's process."""
    folder = Path(job_folder)
    cls, settings, runtime, seed, examples = pickle.loads((folder / "job.pickle").read_bytes())
    try:
        generator = cls(settings, Context(_join_ranks(rank, ranks, runtime, folder), seed))
        generator.load(folder / "before")
        history = generator.train_in_process(*examples)
    except BicalError as error:
        write_text(str(error), folder / "error.txt")
        raise
    if rank == 0:
        # ZeRO makes the trained weights views of one buffer, and such views cannot be saved.
        for parameter in generator.network.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.clone()
        generator.save(folder / "after")
        history.to_parquet(folder / "history.parquet")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def _join_ranks(rank: int, ranks: int, runtime: Runtime, folder: Path) -> Runtime:
    """Join the process group, and return the runtime with this rank's own device."""
    device = runtime.torch_device()
    index = (device.index or 0) + rank
    if device.type == "cuda":
        torch.cuda.set_device(index)
        runtime = replace(runtime, device=f"cuda:{index}")
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(index),
        WORLD_SIZE=str(ranks),
        LOCAL_SIZE=str(ranks),
        DS_ACCELERATOR=device.type,
        # DeepSpeed insists on these two, but the ranks meet through a file.
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT="0",
        GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0",
        NCCL_SOCKET_IFNAME="lo",
    )
    # DeepSpeed's own rendezvous would listen on every interface.
    torch.distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=(folder / "rendezvous").as_uri(),
        rank=rank,
        world_size=ranks,
    )
    return runtime


class DeepSpeedEngine:
    """The trained weights stay in fp32, and the caller computes the loss under autocast.

    DeepSpeed's own 16-bit modes would round the weights, and so lose small updates each round.
    """

    def __init__(
        self,
        trained: list[torch.nn.Parameter],
        optimiser: torch.optim.Optimizer,
        clip_norm: float,
        runtime: Runtime,
    ) -> None:
        import deepspeed

        # On a CPU it would compile this, which only inference uses. That takes a minute, and a kill
        # during it leaves a lock file on which every later start waits for ever.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        self.rank, self.ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
        self._pieces = self.ranks * runtime.accumulation
        # fp16 needs a scaled loss. It is undone before clipping, and what overflowed is dropped.
        self._scale = 1024 if runtime.dtype() == torch.float16 else 1
        for parameter in trained:
            if self._scale > 1:
                parameter.register_hook(lambda grad: (grad / self._scale).nan_to_num(0, 0, 0))
        config = {
            "train_micro_batch_size_per_gpu": 1,  # It is required, but the caller makes batches.
            "gradient_accumulation_steps": runtime.accumulation,
            "gradient_clipping": clip_norm,
            "zero_optimization": {"stage": runtime.zero_stage, "reduce_bucket_size": 50_000_000},
        }
        deepspeed.init_distributed(torch.distributed.get_backend(), auto_mpi_discovery=False)
        # It is not shown the frozen weights, which may be 16-bit and are the same on every rank.
        self._engine, self.optimiser, _, _ = deepspeed.initialize(
            model=torch.nn.ParameterList(trained), optimizer=optimiser, config=config
        )

    def accumulate(self, loss: torch.Tensor) -> None:
        # DeepSpeed averages over ranks and pieces, and the caller's loss is already a share.
        self._engine.backward(loss * self._pieces * self._scale)
        self._engine.step()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        sums = values.float()
        torch.distributed.all_reduce(sums)
        return sums
