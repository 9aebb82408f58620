"""Reads Ray Tune's `param_space` as a spec's parameters, without importing Ray."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from rung.spec.fields import FieldError, FieldPath
from rung.spec.grammar import MAX_CELLS

_GOALS = {"min": "minimize", "max": "maximize"}


def from_tune(given: Mapping[str, Any]) -> dict[str, Any]:
    """`num_samples`, `metric` and `mode` mean what they do in Tune's `TuneConfig`."""
    data = dict(given)
    space, samples = data.pop("param_space"), data.pop("num_samples", None)
    if "parameters" in data or not isinstance(space, Mapping):
        raise FieldError(("param_space",), "is a mapping, and stands in place of `parameters`")
    if samples is not None and (type(samples) is not int or samples < 1):
        raise FieldError(("num_samples",), f"{samples!r} is not a whole number from 1 up")
    if isinstance(data.get("metric"), str):
        if (mode := data.pop("mode", None)) not in _GOALS:
            raise FieldError(("mode",), f"{mode!r} is neither min nor max")
        data["metric"] = {"name": data["metric"], "goal": _GOALS[mode]}
    leaves = dict(_leaves(space, ()))
    grids = {name: leaf["grid_search"] for name, leaf in leaves.items() if _is_grid(leaf)}
    data["parameters"] = {name: _parameter(leaf, name) for name, leaf in leaves.items()}
    cells = math.prod(len(data["parameters"][name]["values"]) for name in grids)
    if not any(map(_is_domain, leaves.values())):
        return {"method": "grid", "repeats": samples or 1, **data}
    if grids and cells <= MAX_CELLS:  # Each cell is tried. After that, the better ones more often.
        lists = (data["parameters"][name]["values"] for name in grids)
        data.setdefault("start_with", [dict(zip(grids, c, strict=True)) for c in product(*lists)])
    return {"trials": (samples or 1) * cells, **data} if samples or grids else data


def _leaves(node: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """By dotted name. What holds nothing to search is one constant."""
    if isinstance(node, Mapping) and not _is_grid(node) and (not path or _is_searched(node)):
        for key, inner in node.items():
            yield from _leaves(inner, (*path, str(key)))
    else:
        yield ".".join(path), node


def _is_grid(node: Any) -> bool:
    return isinstance(node, Mapping) and node.keys() == {"grid_search"}


def _is_domain(node: Any) -> bool:
    return any(kind.__module__ == "ray.tune.search.sample" for kind in type(node).__mro__)


def _is_searched(node: Any) -> bool:
    members = node.values() if isinstance(node, Mapping) else node
    is_nested = isinstance(node, Mapping | list | tuple) and any(map(_is_searched, members))
    return is_nested or _is_domain(node) or _is_grid(node)


def _parameter(leaf: Any, name: str) -> Any:
    path: FieldPath = ("param_space", name)
    if _is_grid(leaf) or (_is_domain(leaf) and hasattr(leaf, "categories")):
        values = list(leaf["grid_search"] if _is_grid(leaf) else leaf.categories)
        if _is_searched(values):
            raise FieldError(path, "a search inside a choice is not supported; use `when`")
        return {"values": values}
    if not _is_domain(leaf):
        if _is_searched(leaf):
            raise FieldError(path, "a search inside a list is not supported; use a mapping")
        return {"value": leaf} if isinstance(leaf, Mapping | list | tuple) else leaf
    if not hasattr(leaf, "lower"):
        raise FieldError(path, "`sample_from` is not supported; work the value out in your code")
    return _range(leaf, path)


def _range(domain: Any, path: FieldPath) -> dict[str, Any]:
    sampler, is_whole = domain.get_sampler(), type(domain).__name__ == "Integer"
    step = getattr(sampler, "q", None)
    sampler = sampler if step is None else sampler.get_sampler()
    kind = type(sampler).__name__.lstrip("_")
    if is_whole and step in (None, 1):  # Tune leaves out the upper end.
        return {"min": domain.lower, "max": domain.upper - 1, "log": kind == "LogUniform"}
    names = {"Uniform": "uniform", "LogUniform": "log_uniform_values", "Normal": "normal"}
    if kind not in names:
        raise FieldError(path, f"the sampler {kind} is not supported")
    found: dict[str, Any] = {"min": domain.lower, "max": domain.upper}
    found = {"mu": sampler.mean, "sigma": sampler.sd} if kind == "Normal" else found
    if step is None:
        return {"distribution": names[kind], **found}
    return {
        "distribution": f"q_{names[kind]}",
        "q": int(step) if is_whole else float(step),
        **found,
    }
