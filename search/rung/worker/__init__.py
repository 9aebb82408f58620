"""What runs on a node: the user's code, one leg at a time, each in a process of its own."""

import os
import pickle
import subprocess
import sys
from typing import Any

_MALLOC = ("hugetlb=1", "mmap_threshold=134217728", "trim_threshold=268435456")
ALLOCATOR = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in _MALLOC)}
"""For the environment that Ray starts in: huge pages, and up to 256 MB kept for reuse.

Page faults are otherwise most of the cost of a checkpoint, and a fifth of an epoch on a CPU.
"""


def start_template(address: Any, node: str, scratch: str | None = None) -> None:
    """Starts this node's template. Given a `scratch` folder, it stays a child of this process."""
    env = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    command = [sys.executable, "-P", "-m", "rung.worker.template"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, env=env, start_new_session=True)
    with process.stdin or open(os.devnull, "wb") as stdin:  # noqa: PTH123
        pickle.dump((address, node, scratch), stdin)
    if scratch is None:
        process.wait()
