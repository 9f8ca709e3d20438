import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from dure_core import DureError, sharing

CPU = torch.device("cpu")


def test_lanes_keep_the_order_and_leave_other_threads_their_cores(two_threads):
    meeting = threading.Barrier(2, timeout=10)

    def work(number):
        meeting.wait()
        return number, torch.get_num_threads()

    assert list(sharing.in_lanes(work, range(6), CPU)) == [(n, 1) for n in range(6)]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


@pytest.mark.parametrize(
    ("gpus", "gigabytes", "cores", "width", "workers"),
    [(1, 80, 16, 768, 12), (1, 80, 16, 2048, 1), (1, 16, 16, 512, 2), (8, 80, 32, 768, 3), (1, 4, 2, 768, 1)],
)
def test_a_gpu_gets_the_workers_that_cores_and_memory_allow(monkeypatch, gpus, gigabytes, cores, width, workers):
    card = SimpleNamespace(total_memory=gigabytes * 2**30)
    for name, value in {"is_available": True, "device_count": gpus, "get_device_properties": card}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    monkeypatch.setattr(sharing, "_WORKER_RAM", 1)
    assert sharing.workers_per_device(width) == workers
    monkeypatch.setenv(sharing.WORKERS, str(workers))
    assert workers * sharing.batch_memory(torch.device("cuda")) == pytest.approx(card.total_memory / 2)


@pytest.mark.parametrize("asked", ["0", "two", "-1"])
def test_a_mistyped_number_of_workers_is_named(monkeypatch, asked):
    monkeypatch.setenv(sharing.WORKERS, asked)
    with pytest.raises(DureError, match="DURE_WORKERS must be"):
        sharing.workers_per_device(768)
