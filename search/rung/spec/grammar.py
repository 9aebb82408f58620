"""Turns the `parameters` section of a spec into a `Space`, or says what is wrong with it."""

import graphlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rung.errors import did_you_mean
from rung.params import identity, is_number
from rung.spec.distributions import is_distribution, parse_distribution
from rung.spec.fields import FieldError, FieldPath
from rung.spec.space import COUNTLESS, Choice, Parameter, Range, Space

MAX_CELLS = 100_000

_FORMS = {
    "value": {"value", "when"},
    "values": {"values", "probabilities", "when"},
    "min": {"min", "max", "log", "step", "when"},
}
_OTHER_SPELLINGS = {
    "q": "write `step`, or name a `distribution`",
    "low": "Rung calls it `min`",
    "high": "Rung calls it `max`",
    "choices": "Rung calls it `values`",
    "grid_search": "Rung calls it `values`, with `method: grid`",
    "parameters": "nest parameters directly, without this key",
}


def parse_space(section: Mapping[str, Any]) -> Space:
    found: dict[str, tuple[FieldPath, Parameter]] = {}
    for path, parameter in _walk(section, ("parameters",)):
        if parameter.name in found:
            raise FieldError(path, "is given twice; keep one")
        found[parameter.name] = path, parameter
    for name, (path, _) in found.items():
        if any(name[:i] in found for i, letter in enumerate(name) if letter == "."):
            raise FieldError(path, "lies inside a parameter that has a value; rename one")
    domains = {name: parameter.domain for name, (_, parameter) in found.items()}
    resolved = {name: _resolve_when(p, path, domains) for name, (path, p) in found.items()}
    try:
        order = graphlib.TopologicalSorter({n: p.when for n, p in resolved.items()}).static_order()
        space = Space([resolved[name] for name in order])
        _ = space.size
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"`when` goes round in a circle ({' -> '.join(cycle)}); remove one condition"
        raise FieldError(found[cycle[0]][0], message) from None
    except OverflowError as error:
        message = f"conditions that share parameters make {error}; use fewer `when`"
        raise FieldError(("parameters",), message) from None
    return space


def _walk(group: Mapping[str, Any], path: FieldPath) -> Iterator[tuple[FieldPath, Parameter]]:
    for key, node in group.items():
        here = (*path, key)
        name = ".".join(map(str, here[1:]))
        if isinstance(node, list):
            text = identity(node)[:60]
            message = (
                f"a bare list is ambiguous: write {{values: {text}}} to choose among its items, "
                f"or {{value: {text}}} for one constant list"
            )
            if len(node) == 2 and all(map(is_number, node)):
                message += f"; a range is {{min: {node[0]}, max: {node[1]}}}"
            raise FieldError(here, message)
        if not isinstance(node, Mapping) or not node:
            yield here, Parameter(name, Choice([node]))
        elif is_distribution(node):
            yield here, Parameter(name, parse_distribution(node, here), _conditions(node, here))
        elif node.keys() & {"value", "values", "min", "max"}:
            yield here, Parameter(name, _domain(node, here), _conditions(node, here))
        else:
            _refuse_other_spellings(node, here)
            shared = _conditions(node, here)
            members = {k: v for k, v in node.items() if k != "when"}
            for inner_path, inner in _walk(members, here):
                yield inner_path, replace(inner, when={**shared, **inner.when})


def _refuse_other_spellings(node: Mapping[str, Any], path: FieldPath) -> None:
    """A group of constants may have any names, except these sure signs of another tool's range."""
    for keys in (("low", "high"), ("choices",), ("grid_search",), ("parameters",)):
        if all(key in node for key in keys):
            raise FieldError((*path, keys[0]), _OTHER_SPELLINGS[keys[0]])


def _domain(node: Mapping[str, Any], path: FieldPath) -> Choice | Range:
    form = next((key for key in _FORMS if key in node), "min")
    for key in node:
        if key not in _FORMS[form]:
            remedy = _OTHER_SPELLINGS.get(key) or did_you_mean(key, sorted(_FORMS[form]))
            raise FieldError((*path, key), f"does not go with `{form}`; {remedy}")
    if form == "value":
        return Choice([node["value"]])
    if form == "min":
        return _range(node, path)
    values = node["values"]
    if not isinstance(values, list) or not values:
        raise FieldError((*path, "values"), f"{values!r} is not a list of choices, such as [1, 2]")
    distinct = {identity(value): value for value in values}
    if (given := node.get("probabilities")) is None:
        return Choice(list(distinct.values()))
    is_fit = isinstance(given, list) and len(given) == len(values) and all(map(is_number, given))
    if not (is_fit and min(given) >= 0 and math.isclose(sum(given), 1, abs_tol=0.02)):
        message = f"{given!r:.80} is not a number for each of the `values`, which sum to 1"
        raise FieldError((*path, "probabilities"), message)
    shares: dict[str, float] = {}
    for key, share in zip(map(identity, values), given, strict=True):
        shares |= {key: shares.get(key, 0) + share / sum(given)} if share else {}
    return Choice([distinct[key] for key in shares], list(shares.values()))


def _range(node: Mapping[str, Any], path: FieldPath) -> Choice | Range:
    for key in ("min", "max"):
        if key not in node:
            raise FieldError(path, f"a range needs both `min` and `max`; add `{key}`")
    numbers = {key: node[key] for key in ("min", "max", "step") if key in node}
    for key, value in numbers.items():
        if not is_number(value):
            raise FieldError((*path, key), f"{value!r} is not a finite number, such as 0.001")
    low, high, step, log = node["min"], node["max"], node.get("step"), node.get("log", False)
    if not isinstance(log, bool):
        raise FieldError((*path, "log"), f"{log!r} is neither true nor false")
    if low > high:
        raise FieldError((*path, "min"), f"{low} is above max {high}; swap them")
    if log and low <= 0:
        message = f"a log scale cannot start at {low}; use a small positive number, such as 1e-6"
        raise FieldError((*path, "min"), message)
    if step is not None and log:
        raise FieldError((*path, "step"), "does not go with `log: true`; use q_log_uniform_values")
    if step is not None and step <= 0:
        raise FieldError((*path, "step"), f"{step} is not above 0")
    if (high - low) / (step or 1) > COUNTLESS and (step or type(high - low) is int):
        raise FieldError(path, "has too many steps to count; write floats, and no `step`")
    if low == high:
        return Choice([low])
    if all(isinstance(value, int) for value in numbers.values()):
        return Range(low, high, log, step or 1, integer=True)
    return Range(float(low), float(high), log, step)


def _conditions(node: Mapping[str, Any], path: FieldPath) -> dict[str, Choice]:
    when = node.get("when", {})
    if not isinstance(when, Mapping):
        message = f"{when!r} is not a condition, such as {{optimizer: sgd}}"
        raise FieldError((*path, "when"), message)
    return {name: Choice(v if isinstance(v, list) else [v]) for name, v in when.items()}


def _resolve_when(
    parameter: Parameter, path: FieldPath, domains: Mapping[str, Choice | Range]
) -> Parameter:
    """Checks each condition, and finds the parameter it names: a sibling, or else a full name."""
    when = {}
    group = parameter.name.rpartition(".")[0]
    for given, allowed in parameter.when.items():
        name = f"{group}.{given}" if f"{group}.{given}" in domains else given
        here = (*path, "when", given)
        if name not in domains:
            raise FieldError(here, f"is not a parameter; {did_you_mean(given, domains)}")
        domain = domains[name]
        if domain.size == math.inf:
            raise FieldError(here, "is continuous, so never equal to a value; give it `values`")
        for value in allowed.values:
            if domain.size > 1 and domain.locate(value) is None:
                raise FieldError(here, f"is never {identity(value)}; it takes {domain}")
        when[name] = allowed
    return replace(parameter, when=when)
