"""One node running in the background: starting it, waiting for it, and ending it."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from rung.cluster.credentials import ray_token_place
from rung.cluster.started_processes import StartedProcesses
from rung.cluster.supervisor import Plan, wind_down
from rung.errors import InputError, RungError
from rung.store.home import Home
from rung.store.secrets import Redactor
from rung.worker import ALLOCATOR

RAY_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_START_HOOK": "rung.backends.tune.private_ray.adjust_node",
    "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # Warm workers never drain; trials move on.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_process_group_cleanup_enabled": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
"""The environment of every node, whoever runs `ray start`."""

START_TIMEOUT = 300
_RAY_IS_READY = b"Ray runtime started."


def cluster_folder(home: Home) -> Path:
    return home.own / "cluster"


def started_processes(home: Home, role: str = "*") -> list[StartedProcesses]:
    return [StartedProcesses(file) for file in sorted(cluster_folder(home).glob(f"{role}-*.json"))]


def python_module(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def node_environment(home: Home) -> dict[str, str]:
    """This process's, without what points a client at some other cluster or store."""
    stale = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "MLFLOW_BACKEND_STORE_URI")
    env = {name: value for name, value in os.environ.items() if name not in stale}
    if env.get("RAY_AUTH_TOKEN_PATH"):
        env["RAY_AUTH_TOKEN_PATH"] = str(Path(env["RAY_AUTH_TOKEN_PATH"]).absolute())
    path = os.pathsep.join([str(_python_folder(home)), env.get("PATH", os.defpath)])
    return {**ALLOCATOR, **env, **RAY_SETTINGS, "RUNG_HOME": str(home.path), "PATH": path}


def _python_folder(home: Home) -> Path:
    """A folder in which `python`, as jobs and scripts call it, is this interpreter."""
    beside = Path(sys.executable).with_name("python")
    if beside.exists() and beside.samefile(sys.executable):
        return beside.parent
    script = cluster_folder(home) / "bin/python"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    script.chmod(0o755)
    return script.parent


class Node:
    def __init__(
        self,
        home: Home,
        role: str,
        ray: list[str],
        tracking: list[str] | None,
        env: Mapping[str, str],
    ) -> None:
        name = f"{role}-{time.strftime('%y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        self.started = StartedProcesses(cluster_folder(home) / f"{name}.json")
        self.log = cluster_folder(home) / f"{name}.log"
        plan = Plan(str(self.started.path), ray, tracking)
        with self.log.open("ab") as log:
            self._supervisor = subprocess.Popen(
                python_module("rung.cluster.supervisor", json.dumps(vars(plan))),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cluster_folder(home),
                env=env,
                start_new_session=True,
            )

    def wait_until_ready(self, tracking: tuple[str, int] | None) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while _RAY_IS_READY not in self.log.read_bytes() or (tracking and not _answers(*tracking)):
            if self._supervisor.poll() is not None:
                if b"InvalidAuthToken" in self.log.read_bytes():
                    place = ray_token_place(generate=False)
                    raise InputError(f"the head refuses the Ray token in {place}; use the head's")
                raise self._failure("Ray did not start")
            if b"the tracking server exited" in self.log.read_bytes():
                raise self._failure("the tracking server did not start")
            if time.monotonic() > deadline:
                raise self._failure(f"the node was not ready after {START_TIMEOUT} s")
            time.sleep(0.1)

    def wait_until_ended(self) -> None:
        if self._supervisor.wait():
            raise self._failure("Ray ended by itself")

    def end(self) -> None:
        self._supervisor.terminate()
        self._supervisor.wait()
        end_nodes([self.started])

    def _failure(self, what: str) -> RungError:
        tail = self.log.read_text(errors="replace").strip().splitlines()[-12:]
        return RungError(Redactor({})("\n  ".join([f"{what}. The end of {self.log}:", *tail])))


def _answers(address: str, port: int) -> bool:
    connection = HTTPConnection(address, port, timeout=5)
    with suppress(OSError, HTTPException):
        connection.request("GET", "/health", headers={"Connection": "close"})
        with connection.getresponse() as response:
            return response.status == 200
    return False


def end_nodes(nodes: list[StartedProcesses]) -> int:
    """Gives how many processes they had. It needs no help from a supervisor, which may be dead."""
    count = wind_down([process for started in nodes for process in started.living()])
    for started in nodes:
        started.discard()
    return count
