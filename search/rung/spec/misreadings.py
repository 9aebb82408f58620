"""Values that are valid in a spec, but were most likely meant as something else.

These are no part of a spec's validity, so that a recorded search opens whatever its spec holds.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rung.params import flatten, identity, is_number
from rung.spec.distributions import is_distribution
from rung.spec.fields import Doubt, FieldPath
from rung.spec.model import Spec

_OUR_FORMS = "write {min: A, max: B}, with `log: true` for a log scale, or {values: [...]}"
_LOWER = re.compile(r"(min|minimum|low|lower|lo|lb)(val|value|bound)?")
_UPPER = re.compile(r"(max|maximum|high|upper|hi|ub)(val|value|bound)?")
_ENDS = re.compile(r"start|stop|end|begin|from|to")
_LISTS = re.compile(r"values?|vals|choices?|options|categories|gridsearch|range|bounds")
_SHAPES = re.compile(
    r"(parameter|value|scale|scaling)?type|kind|space|dist|distribution|prior|sampling|sampler"
    r"|scale|scaling|log|logscale|base|step|stepsize|q|num|count|default|mu|sigma|name|when"
)
_DISTRIBUTION = re.compile(
    r"(\w+\.)*(suggest_\w+|(q_?)?(log_?|int_?)?(uniform|normal)(_values)?|q?(log)?rand(int|n)|choices?"
    r"|categorical|grid_search|a?range|interval|(lin|log|geom)space|integer|real|tag|sample_from"
    r"|\w+Distribution)|hp\.\w+",
    re.I,
)
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_SEVERAL_NUMBERS = re.compile(
    rf"\(?{_NUMBER}((([,;] ?| ){_NUMBER})+| ?(\.\.\.?|to|[-:~\u2013]) ?{_NUMBER})\)?", re.I
)
_UNSPACED = re.compile(r"(min|max|values?|log|step|low|high) ?[:=]")
_LONGEST_TEXT = 200


def misreadings(spec: Spec) -> Iterator[Doubt]:
    for name, node in spec.parameters.items():
        yield from _in_parameter(node, ("parameters", name))
    constants = flatten({p.name: p.domain.value_at(0) for p in spec.space.parameters})
    for variant, changes in spec.variants.items():
        for name, value in changes.items():
            if not any(f"{name}.{key}" in constants for key in ("min", "value", "values")):
                remedy = "a variant takes plain values, and `parameters` what is searched"
                yield from _in_value(value, ("variants", variant, name), remedy)
    for index, constraint in enumerate(spec.goal.constraints):
        if constraint.name.endswith(("=", "!")):
            message = f"would bound a metric named {constraint.name!r}; write <= or >="
            yield Doubt(("constraints", index), message, is_refusal=True)


def _in_parameter(node: Any, path: FieldPath) -> Iterator[Doubt]:
    """`{value: ...}` is how to say that something is meant as it stands."""
    if not isinstance(node, Mapping):
        yield from _in_scalar(node, path)
    elif "value" in node or is_distribution(node):
        return
    elif "values" in node:
        yield from _in_choices(node["values"], (*path, "values"))
    elif "min" in node:
        if identity([node["min"], node["max"], node.get("step")]) == "[0, 1, null]":
            yield Doubt(path, "takes only the integers 0 and 1; for all between, write max: 1.0")
        elif node.get("step", 0) > node["max"] - node["min"] > 0:
            yield Doubt((*path, "step"), "is wider than the range, so only `min` is tried")
    else:
        if doubt := _foreign_range(node, path):
            yield doubt
            return
        for name, inner in node.items():
            yield from _in_parameter(inner, (*path, name)) if name != "when" else ()


def _in_choices(values: list[Any], path: FieldPath) -> Iterator[Doubt]:
    remedy = "choices are plain values, so give this its own parameter, with `when`"
    if all(isinstance(value, Mapping) and value.keys() == {"min", "max"} for value in values):
        yield Doubt(path, f"these ranges are handed over as they are, not sampled; {remedy}")
        return
    for index, value in enumerate(values):
        yield from _in_value(value, (*path, index), remedy)
    if all(map(is_number, values)) and len(set(values)) < len(values):
        message = f"is read as {identity(values):.80}, which repeats a number; decimals take a dot"
        yield Doubt(path, message)


def _in_value(value: Any, path: FieldPath, remedy: str) -> Iterator[Doubt]:
    """Where only a plain value can stand."""
    if isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _in_value(inner, (*path, index), remedy)
    elif not isinstance(value, Mapping):
        yield from _in_scalar(value, path)
    elif (
        value.keys() >= {"min", "max"}
        or value.keys() - {"when"} in ({"value"}, {"values"})
        or ((doubt := _foreign_range(value, path)) and doubt.is_refusal)
    ):
        message = f"{identity(value):.80} would be handed over as a mapping; {remedy}"
        yield Doubt(path, message, is_refusal=True)
    else:
        for name, inner in value.items():
            yield from _in_value(inner, (*path, name), remedy)


def _foreign_range(group: Mapping[str, Any], path: FieldPath) -> Doubt | None:
    """A group of constants whose names are those of a range in some other tool."""
    keys = [re.sub(r"[-_ ]", "", key.lower()) for key in group]

    def count(pattern: re.Pattern[str]) -> int:
        return sum(bool(pattern.fullmatch(key)) for key in keys)

    if group and all(
        value is None and (_UNSPACED.match(key) or re.fullmatch(_NUMBER, key))
        for key, value in group.items()
    ):
        message = f"is read as names without values; {_OUR_FORMS}, with a space after each colon"
        return Doubt(path, message, is_refusal=True)
    names_distribution = any(
        _DISTRIBUTION.fullmatch(word[:_LONGEST_TEXT])
        for word in (*group, *group.values())
        if isinstance(word, str)
    )
    is_bounded = bool(count(_LOWER) and count(_UPPER))
    is_all_range = sum(map(count, (_LOWER, _UPPER, _ENDS, _LISTS, _SHAPES))) == len(keys)
    is_sure = (is_bounded and (names_distribution or "log" in keys)) or (
        is_all_range
        and (
            is_bounded
            or (names_distribution and (count(_ENDS) > 1 or "sigma" in keys))
            or any(key in ("value", "values", "vals", "gridsearch") for key in keys)
        )
    )
    is_likely = is_bounded or (names_distribution and (len(keys) == 1 or "distribution" in keys))
    if not (is_sure or is_likely or (is_all_range and count(_ENDS) > 1)):
        return None
    message = f"is read as the constants {', '.join(group):.80}; to search, {_OUR_FORMS}"
    return Doubt(path, f"{message}; for constants, write {{value: {{...}}}}", is_sure)


def _in_scalar(value: Any, path: FieldPath) -> Iterator[Doubt]:
    if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
        return
    opening = f"{value!r} is read as text"
    remedy = f"to search, {_OUR_FORMS}; for text, write {{value: ...}}"
    call = re.match(r"~?([\w.]+) ?[(\[]", value) or re.match(r"\$\{(tune\.\w+):", value)
    if (call and _DISTRIBUTION.fullmatch(call[1])) or _UNSPACED.match(value.removeprefix("{")):
        yield Doubt(path, f"{opening}; {remedy}", is_refusal=True)
    elif _SEVERAL_NUMBERS.fullmatch(value):
        yield Doubt(path, f"{opening}; decimals take a dot; {remedy}")
    elif re.fullmatch(rf"{_NUMBER} ?(%|(\*\*?|/|\^) ?{_NUMBER})", value):
        yield Doubt(path, f"{opening}, as YAML does no arithmetic; write the number out")
    elif value == "None":
        yield Doubt(path, f"{opening}; for Python's None, write null")
    elif value.lower() in ("no", "off"):
        yield Doubt(path, f"{opening}, which Python takes for true; for a boolean, write false")
