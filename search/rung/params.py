"""Nested parameter values, and their flat form with dotted names."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

Params = dict[str, Any]


def flatten(params: Mapping[str, Any], prefix: str = "") -> Params:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`. Lists and empty mappings stay values."""
    flat: Params = {}
    for key, value in params.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def with_value(params: Mapping[str, Any], name: str, value: Any) -> Params:
    """A copy of `params` with the dotted `name` set."""
    key, _, rest = name.partition(".")
    if not rest:
        return {**params, key: value}
    inner = params.get(key)
    return {**params, key: with_value(inner if isinstance(inner, Mapping) else {}, rest, value)}


def merged(params: Mapping[str, Any], changes: Mapping[str, Any]) -> Params:
    """A copy of `params` with `changes`, which may be nested or dotted."""
    result = dict(params)
    for name, value in flatten(changes).items():
        result = with_value(result, name, value)
    return result


def lookup(params: Mapping[str, Any], name: str) -> Any:
    """The value under a dotted name. Raises KeyError if there is none."""
    value: Any = params
    for key in name.split("."):
        if not isinstance(value, Mapping):
            raise KeyError(name)
        value = value[key]
    return value


def as_written(params: Mapping[str, Any], names: Iterable[str]) -> Params:
    """The parameters with those of the dotted `names` that they have unnested again."""
    found: Params = {}
    for name in names:
        with suppress(KeyError):
            found[name] = lookup(params, name)
    covered = {name.partition(".")[0] for name in found}
    return found | {name: value for name, value in params.items() if name not in covered}


def varying(configs: Iterable[Mapping[str, Any]]) -> list[str]:
    """The dotted names whose values differ between the configs, or that only some have."""
    flats = [flatten(config) for config in configs]
    return [
        name
        for name in dict.fromkeys(name for flat in flats for name in flat)
        if len({identity(flat[name]) if name in flat else None for flat in flats}) > 1
    ]


def is_number(value: Any) -> bool:
    """Whether it is a number that a range could hold: finite, and no boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def identity(value: Any) -> str:
    """Text that is equal for equal values, and tells `1` from `true`."""
    return json.dumps(value, sort_keys=True)


def as_text(value: Any) -> str:
    """A value as one would type it: words bare, all else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
