"""What can be checked and fetched before any trial starts, without importing torch."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rung_trainables.settings import parse


def preflight(kind: str, config: Mapping[str, Any], folder: Path) -> None:
    """Raises InputError, saying what to install or fetch, unless `pretrained` can be used here.

    It downloads the weights if this machine has none. Paths start at `folder`.
    """
    if name := parse(kind, config).pretrained:
        from rung_trainables.pretrained.weights import find_weights  # It imports NumPy.

        find_weights(kind, name, folder)
