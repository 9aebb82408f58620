"""A worker's GPUs: whether torch can use them, what a trial takes, and what their errors mean."""

import ctypes
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from rung.errors import RungError
from rung.processes import with_descendants

SAMPLE_SECONDS = 0.5
HEADROOM = 1.1

# CUDA's libraries give these as text alone, and a script can only print them.
_OUT_OF_MEMORY = re.compile(
    r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError|cudaErrorMemoryAllocation"
    r"|CUDA_ERROR_OUT_OF_MEMORY|(CUBLAS|CUDNN|CUSOLVER|CUSPARSE|CUFFT|CURAND)\w*_ALLOC\w*_FAILED"
    r"|CUBLAS_STATUS_NOT_INITIALIZED|CUDNN_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)"
    r"|unable to find an engine|Unable to find a valid cuDNN algorithm|RESOURCE_EXHAUSTED",
    re.IGNORECASE,
)


def is_out_of_memory(error: str) -> bool:
    """cuBLAS and cuDNN that cannot start, or find no algorithm, mostly lack memory too."""
    return bool(_OUT_OF_MEMORY.search(error[-4000:]))


def require_cuda() -> None:
    """Raises unless torch can run a kernel on this process's GPU."""
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(str(error)):
            raise
        build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        raise RungError(
            f"node {socket.gethostname()} gave this trial a GPU, but torch {torch.__version__} "
            f"({build}) cannot use CUDA there: {str(error).strip().partition(chr(10))[0]}\n"
            "Install a driver and a build of torch that suit the card, or train on the CPU with "
            "`resources: {gpu: 0}`."
        ) from None


def has_started_cuda() -> bool:
    """Whether this process has. If so, a process forked from it cannot use a GPU."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


class MemoryGauge:
    """The share of a card that a process and its children hold, as the driver counts it.

    That includes their CUDA contexts, cached blocks and resident data, whatever library took them.
    Without NVIDIA's driver, it is always 0.
    """

    def __init__(self) -> None:
        import pynvml

        self._nvml, self._cards, self.peak = pynvml, [], 0.0
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            names = filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
            self._cards = [self._card(name) for name in names]

    def read(self, pid: int) -> float:
        with suppress(self._nvml.NVMLError, psutil.Error):
            family = {pid, *(process.pid for process in with_descendants([psutil.Process(pid)]))}
            return max((self._share(card, family) for card in self._cards), default=0.0)
        return 0.0

    def free(self) -> float:
        """The share of its fullest card that nobody holds."""
        with suppress(self._nvml.NVMLError):
            cards = map(self._nvml.nvmlDeviceGetMemoryInfo, self._cards)
            return float(min((1 - card.used / card.total for card in cards), default=1))
        return 1.0

    @contextmanager
    def watching(self, pid: int) -> Iterator[None]:
        """Sets `peak` to the most that was held meanwhile, with some room to spare."""
        is_done, self.peak = threading.Event(), 0.0

        def sample() -> None:
            while True:
                is_last = is_done.wait(SAMPLE_SECONDS)
                self.peak = max(self.peak, HEADROOM * self.read(pid))
                if is_last:
                    return

        thread = threading.Thread(target=sample, daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()

    def _card(self, name: str) -> Any:
        if name.isdigit():
            return self._nvml.nvmlDeviceGetHandleByIndex(int(name))
        return self._nvml.nvmlDeviceGetHandleByUUID(name)

    def _share(self, card: Any, family: set[int]) -> float:
        memory = self._nvml.nvmlDeviceGetMemoryInfo(card)
        users = self._nvml.nvmlDeviceGetComputeRunningProcesses(card)
        if any(user.usedGpuMemory and psutil.pid_exists(user.pid) for user in users):
            own = sum(user.usedGpuMemory or 0 for user in users if user.pid in family)
            return float(own / memory.total)
        # In a container the driver lists the host's process ids, so each gets the mean.
        return float(memory.used / memory.total / max(len(users), 1))
