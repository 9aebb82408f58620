"""Parameters that name their `distribution`, with the names and meanings that W&B gave them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rung.errors import did_you_mean
from rung.params import is_number
from rung.spec.fields import FieldError, FieldPath
from rung.spec.space import COUNTLESS, Choice, Range, Shape, exact

SIGMAS = 4
"""How far from its mean a normal distribution is cut off."""

_BOUNDS: dict[str, float | None] = {"min": None, "max": None}
_NORMAL: dict[str, float | None] = {"mu": 0, "sigma": 1}
_KEYS: dict[str, dict[str, float | None]] = {
    "uniform": _BOUNDS,
    "log_uniform_values": _BOUNDS,
    "normal": _NORMAL,
    "log_normal": _NORMAL,
    "beta": {"a": 1, "b": 1},
}
_KEYS |= {f"q_{name}": {**keys, "q": 1.0} for name, keys in _KEYS.items()}
_KEYS |= {"int_uniform": _BOUNDS, "inv_log_uniform_values": _BOUNDS}
OF_EXPONENTS = ("log_uniform", "q_log_uniform", "inv_log_uniform")
_ALL_KEYS = {"distribution", "when"}.union(*_KEYS.values())


def defaults(name: str) -> dict[str, float]:
    return {key: value for key, value in _KEYS.get(name, {}).items() if value is not None}


def is_distribution(node: Mapping[str, Any]) -> bool:
    """A group of constants may have a member called `distribution` too."""
    if "distribution" not in node or node.keys() & {"value", "values"}:
        return False
    is_known = isinstance(node["distribution"], str) and node["distribution"] in _KEYS
    return bool(node.keys() & _BOUNDS) or (is_known and len(node) > 1 and node.keys() <= _ALL_KEYS)


def parse_distribution(node: Mapping[str, Any], path: FieldPath) -> Choice | Range:
    name, given = str(node["distribution"]), _numbers(node, path)
    is_log, kind = "log_" in name, re.sub(r"q_|inv_|int_|log_|_values", "", name)
    if kind == "normal":
        first, second = given["mu"], given["sigma"]
        start, end = first - SIGMAS * second, first + SIGMAS * second
        if is_log and max(-start, end) > 600:
            raise FieldError(path, "`mu` and `sigma` are those of the logarithm; these are too big")
        start, end = map(math.exp, (start, end)) if is_log else (start, end)
    elif kind == "beta":
        first, second, start, end = given["a"], given["b"], 0, 1
    else:
        first, second, start, end = 0, 0, given["min"], given["max"]
    if start > end:
        raise FieldError((*path, "min"), f"{start} is above max {end}; swap them")
    if is_log and start <= 0:
        raise FieldError((*path, "min"), f"a log scale cannot start at {start}; use one above 0")
    step = given.get("q", 1 if name == "int_uniform" else None)
    if step and (end - start) / step > COUNTLESS:
        raise FieldError(path, "has too many steps to count")
    found = _rounded(start, end, step) if step else Range(float(start), float(end))
    if found.low == found.high:
        return Choice([found.low])
    is_plain = kind == "uniform" and "q" not in given
    shape = None if is_plain else Shape(kind, start, end, is_log, first, second)
    return replace(found, log=is_log and found.low > 0, shape=shape)


def _rounded(start: float, end: float, step: float) -> Range:
    """The multiples of `step` that values from `start` to `end` round to."""
    kind = type(step)
    low, high = (kind(round(bound / step) * exact(step)) for bound in (start, end))
    return Range(low, high, step=step, integer=kind is int)


def _numbers(node: Mapping[str, Any], path: FieldPath) -> dict[str, Any]:
    name = str(node["distribution"])
    if name in OF_EXPONENTS:
        message = f"{name} takes exponents in a W&B sweep file; here write {name}_values"
        raise FieldError((*path, "distribution"), message)
    if name not in _KEYS:
        raise FieldError(
            (*path, "distribution"), f"{name!r} is unknown; {did_you_mean(name, _KEYS)}"
        )
    for key in sorted(node.keys() - {"distribution", "when", *_KEYS[name]}):
        raise FieldError((*path, key), f"does not go with {name}; {did_you_mean(key, _KEYS[name])}")
    given = {key: node.get(key, default) for key, default in _KEYS[name].items()}
    for key, value in given.items():
        if key not in node and value is None:
            raise FieldError(path, f"{name} needs both `min` and `max`; add `{key}`")
        if not is_number(value) or (name == "int_uniform" and value % 1):
            wanted = "whole" if name == "int_uniform" else "finite"
            raise FieldError((*path, key), f"{value!r} is not a {wanted} number")
        if key in ("q", "sigma", "a", "b") and value <= 0:
            raise FieldError((*path, key), f"{value} is not above 0")
    return given
