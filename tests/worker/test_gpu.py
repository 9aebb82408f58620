"""A worker's GPU, with doubles that answer as CUDA and its driver do."""

import os
import socket
import subprocess
from types import SimpleNamespace

import pynvml
import pytest
import torch

from rung.errors import RungError
from rung.worker import gpu


@pytest.mark.parametrize(
    ("error", "is_full"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", True),
        ("torch.AcceleratorError: CUDA error: out of memory\nCUDA kernel errors might", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", True),
        ("RuntimeError: FIND was unable to find an engine to execute this computation", True),
        ("the script exited with code 1:\nXlaRuntimeError: RESOURCE_EXHAUSTED: Out of", True),
        ("torch.AcceleratorError: CUDA error: device-side assert triggered", False),
        ("ValueError: the buffer ran out of memory slots", False),
    ],
)
def test_every_librarys_lack_of_memory_is_known(error, is_full):
    assert gpu.is_out_of_memory(error) is is_full


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_gpu_that_torch_cannot_use_is_an_error():
    with pytest.raises(RungError, match="cannot use CUDA") as raised:
        gpu.require_cuda()
    assert socket.gethostname() in str(raised.value) and torch.__version__ in str(raised.value)


@pytest.fixture
def users(monkeypatch):
    """The memory of each process on a card of 100 bytes."""
    users = {}
    calls = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(total=100, used=sum(users.values())),
        "nvmlDeviceGetComputeRunningProcesses": lambda _: [
            SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in users.items()
        ],
    }
    for name, double in calls.items():
        monkeypatch.setattr(pynvml, name, double)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    return users


def test_a_scripts_memory_counts_and_a_neighbours_does_not(users):
    gauge = gpu.MemoryGauge()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as script, gauge.watching(os.getpid()):
        users |= {os.getpid(): 10, script.pid: 30, os.getppid(): 50}
    assert gauge.peak == pytest.approx(0.4 * gpu.HEADROOM)


def test_in_a_container_each_process_gets_the_mean(users):
    users |= {2**22 + 1: 10, 2**22 + 2: 50}
    assert gpu.MemoryGauge().read(os.getpid()) == pytest.approx(0.3)
