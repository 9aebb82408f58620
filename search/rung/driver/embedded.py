"""Starts a private Ray for one search, without the helpers that only a shared cluster needs.

They cost seconds to start, and the API server asks cloud metadata addresses where it runs even
when usage reports are off. Ray has no switches for them, which is why its version is pinned.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import _raylet
from ray._private import services
from ray._private.node import Node

_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN")


def start(workers: int, scratch: Path) -> None:
    start_process = services.start_ray_process

    def start_lean(command: list[str], kind: str, **options: Any) -> Any:
        return start_process(
            _lean(command, workers) if kind == "raylet" else command, kind, **options
        )

    with (
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_monitor"),
        patch.object(Node, "start_log_monitor"),
        patch.object(services, "start_ray_process", start_lean),
    ):
        ray.init(
            "local",
            log_to_driver=False,
            include_dashboard=False,
            object_store_memory=100_000_000,
            _temp_dir=str(scratch),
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
