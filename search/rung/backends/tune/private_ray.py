"""All of Rung's use of Ray's private parts, which is why Ray is held to three minor versions."""

import atexit
import os
import shutil
import site
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import _raylet
from ray._common import utils
from ray._private import ray_constants, services, state
from ray._private.node import Node
from ray._private.utils import read_ray_address
from ray.core.generated.gcs_pb2 import PlacementGroupTableData  # type: ignore[attr-defined]
from ray.experimental import internal_kv

from rung.network import LOOPBACK

_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN")
_NAMESPACE = "rung-searches"
_looked_at: list[str] = []

Resources = dict[str, float]


def start_lean(workers: int, scratch: Path) -> None:
    """Starts a private Ray for one search, without the helpers that only a shared cluster needs.

    They cost seconds to start, and the API server asks cloud metadata addresses where it runs
    even when usage reports are off. Ray has no switches for them.
    """
    start_process = services.start_ray_process

    def start(command: list[str], kind: str, **options: Any) -> Any:
        return start_process(
            _lean(command, workers) if kind == "raylet" else command, kind, **options
        )

    with (
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_monitor"),
        patch.object(Node, "start_log_monitor"),
        patch.object(services, "start_ray_process", start),
    ):
        ray.init(
            "local",
            log_to_driver=False,
            include_dashboard=False,
            object_store_memory=100_000_000,
            _temp_dir=str(scratch / "r"),  # Ray opens its folder to all users; `scratch` is closed.
        )


def _lean(raylet: list[str], workers: int) -> list[str]:
    """The raylet insists on a dashboard agent that lives as long as itself. `cat` will do."""
    flags = dict(word.partition("=")[::2] for word in raylet)
    for port in _AGENT_PORTS:
        name = getattr(_raylet, f"{port}_PORT_NAME")
        _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)  # type: ignore[attr-defined]
    workers = min(workers, int(flags["--num_prestart_python_workers"]))
    return [
        *raylet,
        "--dashboard_agent_command=sh -c cat",
        f"--num_prestart_python_workers={workers}",
    ]


def stay_on_loopback() -> None:
    """Otherwise Ray looks on the network for a head at 127.0.0.1."""
    vars(ray_constants)["ENABLE_RAY_CLUSTER"] = False


def look_at(address: str) -> None:
    """Lets a process that runs no search read the nodes, without the cost of joining."""
    if address in _looked_at:
        return
    options = _raylet.GcsClientOptions.create(address, None, True, False)  # type: ignore[attr-defined]
    state.state._initialize_global_state(options)
    _looked_at.append(address)


def living_nodes() -> list[Resources]:
    return [node["Resources"] for node in state.state.node_table() if node["Alive"]]


def head_address() -> str:
    """Of the cluster that this process has joined, or looks at."""
    return _looked_at[-1] if _looked_at else str(ray.get_runtime_context().gcs_address)


def jobs_address() -> str:
    names = ray_constants.KV_NAMESPACE_DASHBOARD, ray_constants.DASHBOARD_ADDRESS.encode()
    return f"http://{state.state._connect_and_get_accessor().get_internal_kv(*names).decode()}"


def free_resources() -> list[Resources]:
    return list(state.available_resources_per_node().values())


def has_reserved_room() -> bool:
    """Whether what looks taken is this search's own, for workers that are still starting."""
    own = ray.get_runtime_context().get_job_id()
    table = state.state._connect_and_get_accessor().get_placement_group_table()
    groups = map(PlacementGroupTableData.FromString, table)
    return any(g.creator_job_id.hex() == own and g.state == g.CREATED for g in groups)


def post(name: str, text: str | None) -> None:
    """Puts a note where the cluster's other searches see it. None takes it down."""
    if text is None:
        internal_kv._internal_kv_del(name, namespace=_NAMESPACE)
    else:
        internal_kv._internal_kv_put(name, text, namespace=_NAMESPACE)


def posted() -> dict[str, bytes]:
    keys = internal_kv._internal_kv_list("", namespace=_NAMESPACE)
    return {key.decode(): internal_kv._internal_kv_get(key, namespace=_NAMESPACE) for key in keys}


def release_idle_actors(wrapped_controller: Any) -> None:
    """Tune would keep a worker that no trial is waiting for from other searches."""
    controller = wrapped_controller._tune_controller
    if not controller._pending_trials:
        controller._cleanup_cached_actors(force_all=True)


def adjust_tune() -> None:
    """Tune ends the whole run when Ray's memory monitor kills a single worker. And while it has no
    trial it does nothing but wait for one, so its last actor is never let go.
    """
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayTaskError
    from ray.tune.execution.tune_controller import TuneController

    original, ask = RayActorManager._actor_task_failed, TuneController._update_trial_queue

    def ask_briefly(self: TuneController, blocking: bool = False, timeout: int = 0) -> bool:
        if not (is_found := ask(self)) and blocking:
            time.sleep(0.05)
        return is_found

    def failed(self: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
        original(self, tracked_actor_task, exception)

    patch.object(RayActorManager, "_actor_task_failed", failed).start()
    patch.object(TuneController, "_update_trial_queue", ask_briefly).start()


def use_plain_actors(actor: type, address: object) -> None:
    """Has Tune start `actor(address, trial_id)`, and reuse it by `reset(trial_id)`.

    Tune's own arguments would make a worker import Tune. Its own actors also each get variables of
    their own, which keeps them from using a process that has already started.
    """
    from ray.tune.execution import class_cache, tune_controller

    remote: Any = ray.remote(actor)
    schedule = tune_controller.TuneController._schedule_trial_task

    def plainly(self: Any, trial: Any, method_name: str, **options: Any) -> Any:
        if method_name == "reset":
            options |= {"args": (trial.trial_id,), "kwargs": {}}
        return schedule(self, trial, method_name, **options)

    def arguments(trial: Any) -> dict[str, Any]:
        return {"address": address, "ticket": trial.trial_id}

    patch.object(class_cache._ActorClassCache, "get", lambda *_: remote).start()
    patch.object(tune_controller, "_get_trainable_kwargs", arguments).start()
    patch.object(tune_controller.TuneController, "_schedule_trial_task", plainly).start()


def adjust_node(params: Any, head: bool) -> None:
    """Changes what `ray start` has no options for. `RAY_START_HOOK` names this."""
    del os.environ[ray_constants.RAY_START_HOOK]
    params.ray_client_server_port = None
    params.temp_dir = params.temp_dir or utils.get_default_ray_temp_dir()
    atexit.register(_forget_address, params, head)
    if head:
        _skip_cloud_probe(params)
        return
    _name_sockets(params)
    if not ray_constants.ENABLE_RAY_CLUSTER:
        # The setting that keeps a node on loopback also forbids it to join, which is unwanted.
        vars(ray_constants)["ENABLE_RAY_CLUSTER"] = True
        vars(services)["get_node_ip_address"] = lambda address=None: LOOPBACK


def _name_sockets(params: Any) -> None:
    """Ray numbers them, so two workers that start at once on a machine pick the same names."""
    folder = Path(params.temp_dir, f"node-{os.urandom(4).hex()}")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    params.raylet_socket_name = params.raylet_socket_name or str(folder / "raylet")
    params.plasma_store_socket_name = params.plasma_store_socket_name or str(folder / "plasma")


def _skip_cloud_probe(params: Any) -> None:
    """The dashboard asks cloud metadata addresses where it is, unless its home has this file.

    So it gets a home of its own. The raylet, which starts workers and jobs, keeps the real one.
    """
    real, own = Path.home(), Path(tempfile.mkdtemp(prefix="rung-dashboard-"))
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    (own / "ray_bootstrap_config.yaml").write_text("{}\n")
    (own / ".ray").symlink_to(real / ".ray")
    params.env_vars = {**(params.env_vars or {}), "HOME": str(real)}
    os.environ.update(HOME=str(own), PYTHONUSERBASE=site.getuserbase())


def _forget_address(params: Any, head: bool) -> None:
    """Otherwise a later `ray.init()` on this machine would wait for the cluster that has gone."""
    is_beside_head = not head and str(params.gcs_address).startswith(f"{params.node_ip_address}:")
    if not is_beside_head and read_ray_address(params.temp_dir) == params.gcs_address:
        utils.reset_ray_address(params.temp_dir)
