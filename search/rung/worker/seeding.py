"""Seeds the random generators of Python, NumPy and torch, without importing the last two."""

import random
import sys
from typing import Any

import wrapt

_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}
_seed = 0


def seed_all(seed: int) -> None:
    """A library that is imported later is seeded then."""
    global _seed
    _seed = seed
    random.seed(seed)
    for name in _SEEDERS.keys() & sys.modules.keys():
        _seed_module(sys.modules[name])


def _seed_module(module: Any) -> None:
    getattr(module, _SEEDERS[module.__name__])(_seed)


for _name in _SEEDERS:
    wrapt.register_post_import_hook(_seed_module, _name)
