"""Starting and ending this machine's part of a cluster."""

import shlex
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from rung.cluster.credentials import TRACKING_USER, keep_secret, ray_token_place
from rung.cluster.jobs import HEAD_ADDRESS, Jobs
from rung.cluster.node import (
    Node,
    cluster_folder,
    end_nodes,
    node_environment,
    python_module,
    started_processes,
)
from rung.errors import InputError, RungError
from rung.network import LOOPBACK, head_address, listen, own_address
from rung.results.search import readable_searches
from rung.store.home import Home
from rung.store.secrets import Redactor

HAS_JOINED = "This worker has joined"


@dataclass(frozen=True)
class Cluster:
    address: str
    """The head's HOST:PORT, for `up(join=...)` and `run(address=...)`."""
    jobs_address: str
    """The head's Jobs API, for RAY_ADDRESS. A worker assumes that it is on `dashboard_port`."""
    tracking_uri: str | None
    """None on a worker."""
    instructions: str
    """What to type next. It says where the secrets are, and holds none."""


@dataclass(frozen=True)
class _Launch:
    """What makes a node a head or a worker."""

    cluster: Cluster
    role: str
    ray_flags: list[str]
    is_loopback: bool
    env: Mapping[str, str]
    tracking_server: tuple[str, int] | None = None
    artifacts: str | None = None


def up(
    *,
    join: str | None = None,
    host: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    port: int = 6379,
    dashboard_port: int = 8265,
    tracking_port: int = 5000,
    tracking_uri: str | None = None,
    artifacts: str | None = None,
    block: bool = False,
) -> Cluster:
    """Starts a head with its tracking server, or with `join` a worker, and waits until it is up.

    A head listens on loopback unless `host` gives this machine's address. A worker listens on
    loopback if its head is there. `tracking_uri` names an MLflow server to use instead of starting
    one, and `artifacts` a folder or bucket for the files of the one that is started. With `block`
    this prints the instructions, and returns only when the node has ended.
    """
    for option, count in {"--cpus": cpus, "--gpus": gpus}.items():
        if count is not None and count < 0:
            raise InputError(f"{option}: {count} is negative; give 0 or more")
    if join and tracking_uri:
        raise InputError("--tracking-uri is for the head; a worker needs none")
    if artifacts and (join or tracking_uri):
        raise InputError("--artifacts is for a head that starts its own tracking server")
    if artifacts and artifacts.startswith("s3://") and not find_spec("boto3"):
        raise InputError("--artifacts: MLflow needs boto3 for that; install 'rung[s3]'")
    if artifacts and "://" not in artifacts:
        artifacts = str(Path(artifacts).resolve())
    home, address = Home.current(), own_address(host) if host else None
    if join:
        launch = _worker(join, address, dashboard_port)
    else:
        launch = _head(home, address or LOOPBACK, port, dashboard_port, tracking_port, tracking_uri)
    with _interruptible():
        node = _start(home, replace(launch, artifacts=artifacts), address, cpus, gpus)
        try:
            node.wait_until_ready(launch.tracking_server)
            ending = f"The log is {node.log}\n`rung down` ends what runs from {home.path}"
            revived = [] if join else _revive(home, launch.cluster.jobs_address)
            text = "\n".join([launch.cluster.instructions, *revived, ending])
            if block:
                print(text, flush=True)
                node.wait_until_ended()
                text = "The node has ended."
        except BaseException:
            node.end()
            raise
    return replace(launch.cluster, instructions=text)


@contextmanager
def bare_head(home: Home, address: str) -> Iterator[str]:
    """A head on a free port, with no workers, Jobs API or MLflow. Gives its HOST:PORT."""
    with socket.create_server((address, 0)) as listener:
        port = listener.getsockname()[1]
    ray_token_place(generate=True)
    flags = ["--head", f"--port={port}", "--include-dashboard=false"]
    launch = _Launch(
        Cluster(f"{address}:{port}", "", None, ""), "head", flags, address == LOOPBACK, {}
    )
    node = _start(home, launch, None if launch.is_loopback else address, cpus=0, gpus=0)
    try:
        node.wait_until_ready(None)
        yield launch.cluster.address
    finally:
        node.end()


def down() -> int:
    """Ends what `up` started from this home, searches included, and gives how many processes."""
    return end_nodes(started_processes(Home.current()))


def _revive(home: Home, jobs_address: str) -> Iterator[str]:
    """Takes up the submitted searches that died with the last head, and says which."""
    cut_off = [s for s in readable_searches(home) if s.folder.auto_resume.exists()]
    if queued := [search for search in cut_off if search.folder.ticket.exists()]:
        Jobs(jobs_address).serve_queue()
        yield f"Taking up the queue, which holds {len(queued)}."
    for search in cut_off:
        if search in queued or search.folder.is_held():
            continue
        try:
            Jobs(jobs_address).revive(search.status())
            yield f"Taking up {search.id}, which was cut off."
        except RungError as error:
            yield f"{search.id} was cut off, and needs `rung resume`: {error}"


def _head(
    home: Home, address: str, port: int, jobs_port: int, tracking_port: int, uri: str | None
) -> _Launch:
    if any(started.living() for started in started_processes(home, "head")):
        raise InputError(f"a head is already up from {home.path}; `rung down` ends it")
    if uri and urlsplit(uri).scheme not in ("http", "https"):
        raise InputError("--tracking-uri: give a tracking server's http:// or https:// address")
    with listen(address, port, "--port"), listen(address, jobs_port, "--dashboard-port"):
        if not uri:
            listen(address, tracking_port, "--tracking-port").close()
    token = ray_token_place(generate=True)
    gcs, jobs = f"{address}:{port}", f"http://{address}:{jobs_port}"
    env = {HEAD_ADDRESS: gcs, "MLFLOW_TRACKING_URI": uri or f"http://{address}:{tracking_port}"}
    exports = {"RAY_ADDRESS": jobs, "MLFLOW_TRACKING_URI": Redactor({})(env["MLFLOW_TRACKING_URI"])}
    if not uri:
        env |= {"MLFLOW_TRACKING_USERNAME": TRACKING_USER, "MLFLOW_TRACKING_PASSWORD": ""}
    if not uri and address != LOOPBACK:
        home.prepare()
        file = cluster_folder(home) / "mlflow-password"
        env["MLFLOW_TRACKING_PASSWORD"] = keep_secret(file)
        exports["MLFLOW_TRACKING_USERNAME"] = TRACKING_USER
        exports["MLFLOW_TRACKING_PASSWORD"] = f'"$(cat {shlex.quote(str(file))})"'
    lines = ["The head is up. To submit searches to it:"]
    lines += [f"  export {name}={value}" for name, value in exports.items()]
    if address == LOOPBACK:
        lines += ["It listens on loopback only; for other machines, start it with --host ADDRESS."]
    else:
        lines += ["To add a worker, on another machine:", f"  rung up --join {gcs}"]
        lines += ["Workers and clients need Ray's token, in ~/.ray/auth_token or RAY_AUTH_TOKEN."]
    lines += [f"Ray's token is in {token}"]
    flags = ["--head", f"--port={port}", "--include-dashboard=true"]
    flags += [f"--dashboard-host={address}", f"--dashboard-port={jobs_port}"]
    cluster = Cluster(gcs, jobs, env["MLFLOW_TRACKING_URI"], "\n".join(lines))
    server = None if uri else (address, tracking_port)
    return _Launch(cluster, "head", flags, address == LOOPBACK, env, server)


def _worker(join: str, address: str | None, jobs_port: int) -> _Launch:
    head, port = head_address(join, "--join")
    if address and (address == LOOPBACK) != (head == LOOPBACK):
        raise InputError(
            f"--host {address} and --join {join}: both must be on loopback, or neither"
        )
    ray_token_place(generate=False)
    gcs = f"{head}:{port}"
    cluster = Cluster(gcs, f"http://{head}:{jobs_port}", None, f"{HAS_JOINED} {gcs}.")
    return _Launch(cluster, "worker", [f"--address={gcs}"], head == LOOPBACK, {})


def _start(
    home: Home, launch: _Launch, address: str | None, cpus: int | None, gpus: int | None
) -> Node:
    home.prepare()
    cluster_folder(home).mkdir(exist_ok=True)
    env = {**node_environment(home), **launch.env, "PYTHONUNBUFFERED": "1"}
    # Ray swaps 127.0.0.1 for the machine's network address, unless it takes clusters to be off.
    env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if launch.is_loopback else "1"
    ray = python_module("ray.scripts.scripts", "start", *launch.ray_flags, "--block")
    ray += _options(node_ip_address=address, num_cpus=cpus, num_gpus=gpus)
    # Ports chosen by the system let several nodes share a machine.
    ray += _options(dashboard_agent_listen_port=0, min_worker_port=0, max_worker_port=0)
    tracking = None
    if launch.tracking_server:
        host, port = launch.tracking_server
        options = _options(host=host, port=port, artifacts=launch.artifacts)
        tracking = python_module("rung.cluster.tracking_server", *options)
    return Node(home, launch.role, ray, tracking, env)


def _options(**values: object) -> list[str]:
    return [f"--{k.replace('_', '-')}={v}" for k, v in values.items() if v is not None]


@contextmanager
def _interruptible() -> Iterator[None]:
    """Turns SIGTERM into an exception, so that it too ends the node that is being waited for."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
