import pytest
import torch

from bical.compute.runtime import Runtime, in_batches
from bical.errors import BicalError


def test_a_gpu_whose_driver_is_too_old_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(BicalError, match="driver"):
        Runtime(device="cuda").check()


def test_running_out_of_gpu_memory_halves_the_batch():
    def fits(most):
        def compute(rows):
            if rows.stop - rows.start > most:
                raise torch.OutOfMemoryError
            return list(range(7)[rows])

        return list(in_batches(7, 16, compute))

    assert fits(3) == [[0, 1, 2], [3, 4, 5], [6]]
    with pytest.raises(BicalError, match="even one input"):
        fits(0)


@pytest.mark.parametrize(("workers", "reports"), [("1", 42), ("2", 18), ("16", 1)])
def test_workers_on_one_gpu_each_keep_to_their_share(monkeypatch, workers, reports):
    monkeypatch.setenv("BICAL_GPU_WORKERS", workers)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (6800, 8000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 1200)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 1000)
    assert Runtime(device="cuda").reports_at_once(100) == reports


def test_cudnn_attention_is_off_once_a_device_is_chosen():
    torch.backends.cuda.enable_cudnn_sdp(True)
    Runtime(device="cpu").torch_device()
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_only_fp32_on_a_cpu_needs_no_note_about_other_machines():
    assert Runtime("cpu").machine_dependence() == ""
    assert "auto" in Runtime("cpu", encoder_precision="auto").machine_dependence()
    assert "bf16" in Runtime("cpu", "bf16").machine_dependence()
    assert "GPU" in Runtime("cuda").machine_dependence()
