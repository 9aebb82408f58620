"""The process above all others of a node. It restarts the tracking server, and ends the node whole.

Its argument is a `Plan` as JSON. It lives until Ray exits or it is sent SIGTERM.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from rung.cluster.started_processes import StartedProcesses
from rung.processes import adopt_orphans, running_module, send, wait_for, with_descendants

SEARCH_GRACE = 30
"""Seconds that searches get to record that they stopped, and to tell MLflow."""
SERVICE_GRACE = 10


@dataclass(frozen=True)
class Plan:
    started: str
    ray: list[str]
    tracking: list[str] | None


def wind_down(roots: Sequence[psutil.Process]) -> int:
    """Ends these processes and all beneath them, and gives their number.

    Searches go first, while Ray and the tracking server still run.
    """
    family = with_descendants(roots)
    drivers = running_module(family, "rung.driver")
    send(drivers, signal.SIGTERM)
    wait_for([*drivers, *running_module(family, "rung.tracking")], SEARCH_GRACE)
    send(roots, signal.SIGTERM)
    wait_for(roots, SERVICE_GRACE)
    _kill(family)
    return len(family)


def _kill(processes: set[psutil.Process]) -> None:
    family = with_descendants(processes)
    send(family, signal.SIGKILL)
    wait_for(family, SERVICE_GRACE)


def _reap(services: Sequence[subprocess.Popen[bytes]]) -> None:
    """Collects the adopted children that have exited."""
    for child in psutil.Process().children():
        if all(child.pid != service.pid for service in services):
            os.waitpid(child.pid, os.WNOHANG)


def supervise(plan: Plan) -> int:
    """Gives 0 if the node was asked to end, and 1 if Ray ended by itself."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    adopt_orphans()
    started = StartedProcesses(Path(plan.started))
    services = [subprocess.Popen(command) for command in (plan.ray, plan.tracking) if command]
    try:
        started.write([os.getpid(), *(service.pid for service in services)])
        while not signals and services[0].poll() is None:
            time.sleep(0.5)
            if plan.tracking and not signals and (code := services[1].poll()) is not None:
                print(f"the tracking server exited with {code}; starting it again", flush=True)
                services[1] = subprocess.Popen(plan.tracking)
                started.write([os.getpid(), services[0].pid, services[1].pid])
            _reap(services)
    finally:
        wind_down(psutil.Process().children())
        _kill({psutil.Process()})
        started.discard()
    return 0 if signals else 1


if __name__ == "__main__":
    sys.exit(supervise(Plan(**json.loads(sys.argv[1]))))
