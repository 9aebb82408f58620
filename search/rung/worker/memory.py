"""How much memory a node has left, counting a container's limit."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

FULL = float(os.environ.get("RAY_memory_usage_threshold", 0.95)) - 0.03  # noqa: SIM112
"""The share in use at which the largest trial is ended: just before Ray would end any worker."""
LOW = FULL - 0.1
"""From here, parked trials are dropped."""
ROOMY = LOW - 0.12
"""A trial is parked only if two more like it would keep the node below this."""

_CGROUPS = (
    ("memory.max", "memory.current", "memory.stat"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
)


def share_in_use(more: float = 0) -> float:
    """With `more` bytes added."""
    machine = psutil.virtual_memory()
    shares = [(machine.total - machine.available + more) / machine.total]
    for names in _CGROUPS:
        with suppress(OSError, ValueError):  # There is no such group, or it has no limit.
            limit, used, stat = (Path("/sys/fs/cgroup", name).read_text() for name in names)
            counts = dict(line.split() for line in stat.splitlines())
            cache = sum(int(counts.get(name, 0)) for name in ("inactive_file", "active_file"))
            shares.append((int(used) - cache + more) / int(limit))
    return float(max(shares))


def held_by(processes: set[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            info = process.memory_info()
            total += info.rss - getattr(info, "shared", 0)
    return total
