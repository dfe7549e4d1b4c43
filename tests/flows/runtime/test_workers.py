import pytest
import torch

from bical.errors import BicalError
from deployments import DEPLOYMENTS
from flows.runtime.hardware import share_machine
from flows.runtime.workers import plan_workers


def pretend_gpus(monkeypatch, count, usable=True):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: usable and count > 0)


@pytest.mark.parametrize("cpu_workers", [None, 0, 2])
def test_workers_are_planned_without_omp_num_threads(monkeypatch, cpu_workers):
    monkeypatch.delenv("OMP_NUM_THREADS")
    planned = plan_workers(cpu_workers, gpus_per_worker=0, control=False)
    assert len(planned) == (1 if cpu_workers is None else cpu_workers)
    assert all(int(env["OMP_NUM_THREADS"]) >= 1 for _, env in planned)


def test_workers_know_how_many_share_their_gpu(monkeypatch):
    pretend_gpus(monkeypatch, 2)
    shares = [(env["CUDA_VISIBLE_DEVICES"], env["BICAL_GPU_WORKERS"]) for env in share_machine(3)]
    assert shares == [("0", "2"), ("1", "1"), ("0", "2")]
    assert [env["BICAL_GPU_WORKERS"] for env in share_machine(2, "cuda:1")] == ["2", "2"]


def test_no_gpu_worker_starts_under_an_old_driver(monkeypatch):
    pretend_gpus(monkeypatch, 1, usable=False)
    with pytest.raises(BicalError, match=r"NVIDIA driver.*--gpus-per-worker 0"):
        plan_workers(None, gpus_per_worker=1, control=True)
    assert [kind for kind, _ in plan_workers(None, 0, control=True)] == ["control", "cpu"]


@pytest.mark.parametrize(
    ("gpus", "cpu_workers", "gpus_per_worker"),
    [(0, None, 1), (0, 0, 0), (0, 3, 1), (1, None, 1), (2, None, 0), (4, 0, 2), (2, 1, 1)],
)
def test_every_deployment_has_a_worker(monkeypatch, gpus, cpu_workers, gpus_per_worker):
    pretend_gpus(monkeypatch, gpus)
    kinds = {kind for kind, _ in plan_workers(cpu_workers, gpus_per_worker, control=True)}
    # Flows send work to `trial/cpu`, `job/gpu` and so on only if that pool has a worker.
    started_by_users = [one for one in DEPLOYMENTS if one.name != one.pool]
    assert {one.pool for one in started_by_users} <= kinds


def test_no_schedule_needs_a_gpu():
    pools = {one.parameters.get("pool", one.pool) for one in DEPLOYMENTS if one.cron}
    assert pools == {"control"}
