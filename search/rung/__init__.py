"""Rung: distributed hyperparameter search that loses nothing.

Each name is imported when first used, which keeps `import rung` and `rung --help` instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rung.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        api = importlib.import_module("rung.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'rung' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
