"""The nodes that a cluster's autoscaler may start, which Ray itself tells no one.

A search then asks for workers on those too. Each is a pending placement group, which is demand
that the autoscaler sums over all searches, and that ends with the search however it dies.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from pydantic import BaseModel, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from rung.backends.tune.sizing import Slot
from rung.errors import InputError
from rung.network import is_own, resolve

VARIABLE = "RUNG_NODE_TYPES"
MOST_OF_A_TYPE = 1000


class _NodeType(BaseModel):
    resources: dict[str, float] = {}
    max_workers: int = MOST_OF_A_TYPE


@cache
def possible_nodes(head: str) -> list[Slot]:
    """From RUNG_NODE_TYPES or, on the head, from the file that Ray's autoscaler was given."""
    try:
        if text := os.environ.get(VARIABLE):
            config = {"available_node_types": YAML(typ="safe").load(text)}
        else:
            config = YAML(typ="safe").load(file) if (file := _config_file(head)) else {}
        types = TypeAdapter(dict[str, _NodeType]).validate_python(
            config.get("available_node_types", {})
        )
    except (OSError, YAMLError, ValidationError) as error:
        raise InputError(
            f"{VARIABLE} or the autoscaler's node types cannot be read: {error}"
        ) from None
    most = min(config.get("max_workers", MOST_OF_A_TYPE), MOST_OF_A_TYPE)
    return [
        Slot(kind.resources.get("CPU", 0), kind.resources.get("GPU", 0))
        for name, kind in types.items()
        for _ in range(1 if name == config.get("head_node_type") else min(kind.max_workers, most))
    ]


def _config_file(head: str) -> Path | None:
    host, _, port = head.rpartition(":")
    for process in psutil.process_iter() if is_own(resolve(host, "--address")) else ():
        with suppress(psutil.Error):
            flags = dict(word.partition("=")[::2] for word in process.cmdline())
            name = flags.get("--autoscaling-config")
            if name and flags.get("--gcs-address", "").endswith(f":{port}"):
                return Path(process.cwd(), Path(name).expanduser())
    return None
