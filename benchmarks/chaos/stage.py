"""A head and two worker nodes on loopback, one search on them, and the means to kill each part."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import psutil

import rung
from rung.cluster.jobs import Jobs
from rung.cluster.node import started_processes
from rung.processes import running_module, send, wait_for, with_descendants
from rung.store.home import Home
from rung.tracking.store import QUIET

NODES = ("node-1", "node-2")
WORKERS_PER_NODE = 2
POPULATION = 6
PATIENCE = 600
"""Seconds without the awaited thing, after which the search counts as stuck."""
_MODULES = {
    "driver": "rung.driver",
    "tracking server": "rung.cluster.tracking_server",
    "mirror": "rung.tracking",
    "job": "rung.api.job",
}
T = TypeVar("T")


class Start(NamedTuple):
    """An epoch that began."""

    x: float
    epoch: int
    pid: int
    rank: int


@dataclass(frozen=True)
class Kill:
    target: str
    excused: frozenset[int]
    """The processes that may lose an epoch by it."""


class Stage:
    def __init__(self, folder: Path) -> None:
        self._folder, self.search_id, self.resumes = folder, "", 0
        self._joining: dict[str, subprocess.Popen[bytes]] = {}
        os.environ.update(
            QUIET,
            RUNG_HOME=str(folder / "head"),
            RAY_TMPDIR=str(folder),
            RAY_AUTH_TOKEN=secrets.token_hex(16),
            RAY_ADDRESS="http://127.0.0.1:8265",
            MLFLOW_TRACKING_URI="http://127.0.0.1:5000",
        )
        self._jobs = Jobs(os.environ["RAY_ADDRESS"])

    def __enter__(self) -> Self:
        try:
            self._boot()
            if any(process.wait() for process in self._joining.values()):
                raise RuntimeError(f"a worker did not join; see {self._folder}/commands.log")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._joining.values():
            process.wait()
        for name in ("head", *NODES):
            self._rung(name, "down").wait()

    def submit(self, trials: int, seed: int, form: str) -> None:
        (project := self._folder / "project").mkdir()
        shutil.copy(Path(__file__).with_name("walk.py"), project)
        spec = {
            "trainable": "walk.py:walk" if form == "generator" else "walk.py:Walk",
            "max_parked": 16,
            "method": "bayes",
            "metric": {"name": "score", "goal": "maximize"},
            "trials": trials,
            "epochs": 27,
            "seed": seed,
            "retries": 50,  # The kills could otherwise use up a trial's allowance, as they should.
            "resources": {"gpu": 0, "workers": 2 if form == "group" else 1},
            "env": {"CHAOS_JOURNAL": str(self._folder / "journal")},
            "parameters": {"x": {"min": 0.1, "max": 1.0}, "seconds": 1},
        }
        if form == "pbt":
            spec |= {"method": "pbt", "trials": POPULATION, "epochs": trials, "interval": 2}
        (project / "chaos.yaml").write_text(json.dumps(spec))
        (self._folder / "journal").touch()
        self.search_id = rung.submit(project / "chaos.yaml")

    def journal(self) -> list[Start]:
        lines = (self._folder / "journal").read_text().split("\n")[:-1]
        return [Start(*json.loads(line)) for line in lines]

    def await_epochs(self, count: int) -> None:
        goal = len(self.journal()) + count
        self._await(lambda: len(self.journal()) >= goal)

    def await_end(self) -> None:
        while not self._has_finished():
            before = len(self.journal())
            self._await(lambda n=before: len(self.journal()) > n or self._has_finished(), end=True)

    def kill(self, target: str, choice: float) -> Kill:
        """Strikes as soon as there is such a target. `choice`, in 0 to 1, picks among several."""
        candidates = self._await(lambda: self._candidates(target))
        name, victims = candidates[int(choice * len(candidates))]
        workers = self._family(NODES)
        excused = {"worker": victims, "worker node": victims, "tracking server": [], "mirror": []}
        kill = Kill(target, frozenset(process.pid for process in excused.get(target, workers)))
        send(victims, signal.SIGSTOP)  # So that none sees another die, as in a power cut.
        send(victims := with_descendants(victims) if name else victims, signal.SIGKILL)
        wait_for(victims, 30)
        if target == "whole cluster":
            self._boot()
        elif name:
            self._join(name)
        return kill

    def _candidates(self, target: str) -> list[tuple[str | None, Iterable[psutil.Process]]]:
        """Each with the name of its node, if it is a whole one."""
        if module := _MODULES.get(target):
            found = running_module(self._family(["head"]), module)
            return [(None, [p]) for p in found if p.name().startswith("python")]
        if target == "worker":
            busy = {start.pid for start in self.journal()[-2 * WORKERS_PER_NODE * len(NODES) :]}
            return [(None, [p]) for p in self._family(NODES) if p.pid in busy]
        ready = [name for name in NODES if self._joining[name].poll() is not None]
        if target == "worker node":
            return [(name, self._family([name])) for name in ready]
        return [("head", self._family(["head", *NODES]))] if len(ready) == len(NODES) else []

    def _family(self, names: Iterable[str]) -> list[psutil.Process]:
        lists = [
            started for name in names for started in started_processes(Home(self._folder / name))
        ]
        family = with_descendants(process for started in lists for process in started.living())
        return sorted(family, key=lambda process: process.pid)

    def _await(self, look: Callable[[], T], end: bool = False) -> T:
        """Meanwhile does what a user must: resumes the search if its job is gone."""
        deadline = time.monotonic() + PATIENCE
        while not (found := look()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"nothing happened for {PATIENCE} s; see {self._folder}")
            if (state := self._job_state()) is rung.SearchState.FINISHED:
                if not end:
                    raise RuntimeError("the search finished before the last kill")
            elif state is not rung.SearchState.RUNNING:
                self.resumes += not self._rung("head", "resume", self.search_id).wait()
            time.sleep(0.2)
        return found

    def _job_state(self) -> rung.SearchState | None:
        job = self._jobs.locate(self.search_id)
        return job.state if job else None

    def _has_finished(self) -> bool:
        return self._job_state() is rung.SearchState.FINISHED

    def _boot(self) -> None:
        if self._rung("head", "up", "--cpus=0", "--gpus=0").wait():
            raise RuntimeError(f"the head did not start; see {self._folder}/commands.log")
        for name in NODES:
            self._join(name)

    def _join(self, name: str) -> None:
        size = f"--cpus={WORKERS_PER_NODE}", "--gpus=0"
        self._joining[name] = self._rung(name, "up", "--join=127.0.0.1:6379", *size)

    def _rung(self, home: str, *words: str) -> "subprocess.Popen[bytes]":
        with (self._folder / "commands.log").open("ab") as log:
            env = {**os.environ, "RUNG_HOME": str(self._folder / home)}
            command = [sys.executable, "-m", "rung", *words]
            return subprocess.Popen(command, env=env, stdout=log, stderr=log)
