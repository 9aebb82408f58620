"""The Compose file's services as plain processes, each on a machine of its own."""

import os
import pwd
import re
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from cluster.machines import Lab, Machine
from harness import eventually

COMPOSE = Path(__file__).parents[2] / "docker/compose.yaml"
MACHINES = ("postgres", "mlflow", "head", "gpu", "cpu", "spare", "client")

QUICK_TO_MISS_A_NODE = {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "3000"}
"""Ray's own settings can take a minute to give up on a silent node."""


def postgres_programs() -> Path:
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found or not any(user.pw_name == "postgres" for user in pwd.getpwall()):
        pytest.skip("needs PostgreSQL: install Debian's `postgresql`")
    if not shutil.which("wget"):
        pytest.skip("the Compose file's health checks need `wget`")
    return found[-1].parent


class Deployment:
    """A head without CPUs, and two workers of 4 CPUs, of which `gpu` has 2 logical GPUs."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        names = ("RAY_AUTH_TOKEN", "MLFLOW_TRACKING_PASSWORD", "POSTGRES_PASSWORD")
        self.secrets = {name: secrets.token_hex(16) for name in names}
        text = re.sub(r"\$\{(\w+):\?.*\}", lambda m: f'"{self.secrets[m[1]]}"', COMPOSE.read_text())
        self._services = YAML(typ="safe").load(text)["services"]
        self._running: dict[str, subprocess.Popen] = {}
        # By address, where the head uses names: a client's view of the servers is its own.
        self.client_env = {
            "RAY_ADDRESS": f"http://{lab['head'].address}:8265",
            "RAY_AUTH_TOKEN": self.secrets["RAY_AUTH_TOKEN"],
            "MLFLOW_TRACKING_URI": f"http://{lab['mlflow'].address}:5000",
            "MLFLOW_TRACKING_USERNAME": "rung",
            "MLFLOW_TRACKING_PASSWORD": self.secrets["MLFLOW_TRACKING_PASSWORD"],
        }

    def start(self) -> None:
        lab = self.lab
        self._launch("head", lab["head"], env=QUICK_TO_MISS_A_NODE)
        self._start_postgres(lab["postgres"])
        self._launch("mlflow", lab["mlflow"])
        self._await_line(lab["head"], "The head is up")
        self.add_workers(gpu=2, cpu=0)
        for service, machine in {"mlflow": "mlflow", "head": "head", "cpu-worker": "cpu"}.items():
            self._await_health(service, lab[machine])
        lab["client"].env |= self.client_env

    def add_workers(self, **gpus: int) -> None:
        for name, count in gpus.items():
            self._launch("cpu-worker", self.lab[name], "--cpus", 4, "--gpus", count)
        for name in gpus:
            self._await_line(self.lab[name], "has joined")

    def _launch(
        self, service: str, machine: Machine, *more: object, env: Mapping[str, str] = {}
    ) -> None:
        machine.env |= self._services[service]["environment"]
        self._running[machine.name] = machine.start(
            *self._services[service]["command"], *more, log="service.log", env=env
        )

    def _await_line(self, machine: Machine, line: str) -> None:
        log = machine.files / "service.log"
        eventually(
            lambda: line in log.read_text() or self._running[machine.name].poll() is not None, line
        )
        assert line in log.read_text()

    def _await_health(self, service: str, machine: Machine) -> None:
        _, *check = self._services[service]["healthcheck"]["test"]
        eventually(
            lambda: (
                machine.run(*check, code=None).returncode == 0 or self._running[machine.name].poll()
            ),
            f"{service} to be healthy",
        )
        assert self._running[machine.name].poll() is None, (
            machine.files / "service.log"
        ).read_text()

    def _start_postgres(self, machine: Machine) -> None:
        """Does what PostgreSQL's image does with the service's environment."""
        programs, settings = postgres_programs(), self._services["postgres"]["environment"]
        user, data = settings["POSTGRES_USER"], machine.disk / "data"
        password = machine.write("password", settings["POSTGRES_PASSWORD"])
        (machine.files / "data").mkdir()
        shutil.chown(machine.files / "data", "postgres")
        machine.env["PATH"] += f"{os.pathsep}{programs}"
        as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        machine.run(
            *as_owner, "initdb", "--no-sync", f"--username={user}", f"--pwfile={password}", data
        )
        with (machine.files / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all all all scram-sha-256\n")
        server = ["postgres", "-D", data, "-h", "*", "-k", data, "-F"]
        self._running[machine.name] = machine.start(*as_owner, *server, log="service.log")
        self._await_health("postgres", machine)
        machine.run("createdb", f"--host={data}", f"--username={user}", user)
