"""A cluster on the nodes of the Slurm allocation that this process runs in."""

import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rung.cluster.credentials import ray_token
from rung.cluster.lifecycle import HAS_JOINED, bare_head
from rung.cluster.node import python_module
from rung.errors import InputError, RungError
from rung.network import LOOPBACK, own_address
from rung.store.home import Home


def end_time() -> float:
    """When Slurm will end the allocation. Infinite if it has no limit."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        raise InputError("this is no Slurm allocation; put the command in a script for `sbatch`")
    command = ["squeue", "--noheader", f"--jobs={job}", "--format=%e"]
    env = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    said = subprocess.run(command, env=env, capture_output=True, text=True)
    if said.returncode:
        raise RungError(f"squeue does not tell when job {job} ends: {said.stderr.strip()}")
    return min(
        (float(word) for word in said.stdout.split() if word.isdecimal()), default=float("inf")
    )


@contextmanager
def allocated_cluster(host: str | None) -> Iterator[str]:
    """Gives the head's address, once a worker has joined it on every node."""
    count = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
    address = own_address(host or (socket.gethostname() if count > 1 else LOOPBACK))
    with ExitStack() as stack:
        # Other jobs may share the project's folder, and each has a head of its own.
        home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rung-slurm-"))))
        head = stack.enter_context(bare_head(home, address))
        step = ["srun", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1", "--whole"]
        join = python_module("rung", "up", "--join", head, "--block")
        workers = subprocess.Popen(
            [
                *step,
                "--export=ALL",
                "sh",
                "-c",
                'exec "$@" --cpus "$SLURM_CPUS_ON_NODE"',
                "-",
                *join,
            ],
            env=os.environ | {"RUNG_HOME": str(home.path), "RAY_AUTH_TOKEN": ray_token() or ""},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        stack.callback(workers.wait)
        stack.callback(workers.terminate)
        _await_workers(workers, count)
        yield head


def _await_workers(step: "subprocess.Popen[str]", count: int) -> None:
    lines, said = iter(step.stdout or ()), list[str]()
    while sum(HAS_JOINED in line for line in said) < count:
        said.append(line := next(lines, ""))
        if not line or line.startswith("rung: "):
            raise RungError(f"a node did not join the head:\n{''.join(said[-20:]).strip()}")
    threading.Thread(target=list, args=(lines,), daemon=True).start()
