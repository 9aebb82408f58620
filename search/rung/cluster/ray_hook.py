"""What `ray start` has no flags for. Ray calls `adjust` when RAY_START_HOOK names it."""

import atexit
import os
import shutil
import site
import tempfile
from pathlib import Path
from typing import Any

from ray._common import utils
from ray._private import ray_constants, services
from ray._private.utils import read_ray_address

from rung.cluster.network import LOOPBACK


def adjust(params: Any, head: bool) -> None:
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
