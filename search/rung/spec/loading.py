"""Reads a spec from YAML, applies overrides, and says where in the file a fault lies."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from rung.errors import InputError, did_you_mean
from rung.params import with_value
from rung.spec.grammar import FieldError
from rung.spec.model import Spec

MAX_BYTES = 200_000
MAX_DEPTH = 32
MAX_VALUES = 100_000

_OTHER_SPELLINGS = {
    "program": "command",
    "run_cap": "trials",
    "num_samples": "trials",
    "n_trials": "trials",
    "max_epochs": "epochs",
    "early_terminate": "early_stopping",
    "scheduler": "early_stopping",
    "min_iter": "grace",
    "grace_period": "grace",
    "eta": "reduction",
    "reduction_factor": "reduction",
    "project": "name",
    "param_space": "parameters",
    "direction": "goal",
}


class _Constructor(SafeConstructor):
    """Leaves a date such as 2026-01-31 as the text it was typed as."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def load_spec(path: Path, overrides: Mapping[str, Any] | None = None) -> Spec:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `rung init` writes a spec.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes for a spec")
    data = parse_yaml(text, str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: not a spec; it needs `trainable`, `metric` and `parameters`")
    return build_spec({"name": path.stem, **data}, overrides, (path, text))


def build_spec(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    source: tuple[Path, bytes] | None = None,
) -> Spec:
    """Validates `data` after setting each dotted name in `overrides`."""
    overrides = overrides or {}
    for name, value in overrides.items():
        data = with_value(data, name, value)
    try:
        return Spec.model_validate(plain(data))
    except ValidationError as invalid:
        lines = []
        for details in invalid.errors()[:10]:
            path, message = _explain(details)
            if path[:2] == ("metric", 0) and not isinstance(data.get("metric"), list):
                path = ("metric", *path[2:])
            field = ".".join(map(str, path))
            if any(f"{field}.".startswith(f"{name}.") for name in overrides):
                place = "override: "
            else:
                place = f"{source[0]}:{_line(source[1], path)}: " if source else ""
            lines.append(f"{place}{field}: {message}")
        raise InputError("\n".join(lines)) from None


def parse_yaml(text: bytes, origin: str) -> Any:
    """YAML 1.2, so `1e-3` is a number and `off` is a word, within the limits on size."""
    try:
        _check_limits(text, origin)
        return _yaml().load(io.BytesIO(text))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = str(error.problem)
        if isinstance(error, DuplicateKeyError):
            problem = f"{problem.partition(' with value')[0]}; keep one"
        elif "'\\t'" in problem:
            problem = "a tab is not allowed here; indent with spaces"
        raise InputError(f"{origin}:{line}: {problem}") from None
    except (YAMLError, ValueError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{origin}: not YAML in UTF-8 ({reason})") from None


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def _check_limits(text: bytes, origin: str) -> None:
    """Counts values and depth as if aliases were written out, without writing them out."""
    anchors: dict[str, tuple[int, int]] = {}
    open_nodes: list[tuple[str, int, list[int]]] = []
    values = 0
    for event in _yaml().parse(io.BytesIO(text)):
        depth = 0
        if isinstance(event, events.CollectionStartEvent):
            anchors[event.anchor] = (
                MAX_VALUES + 1,
                0,
            )  # An alias inside its own anchor is endless.
            open_nodes.append((event.anchor, values, [0]))
            values += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, depths = open_nodes.pop()
            depth = max(depths) + 1
            anchors[anchor] = (values - before, depth)
        elif isinstance(event, events.NodeEvent):
            is_alias = isinstance(event, events.AliasEvent)
            count, depth = anchors.get(event.anchor, (1, 0)) if is_alias else (1, 0)
            values += count
        if open_nodes:
            open_nodes[-1][2].append(depth)
        where = f"{origin}:{event.start_mark.line + 1}"
        if isinstance(event, events.ScalarEvent) and not event.style and "\xa0" in event.value:
            raise InputError(f"{where}: replace its no-break spaces with plain ones, or quote them")
        if len(open_nodes) + depth > MAX_DEPTH:
            raise InputError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise InputError(f"{where}: over the limit of {MAX_VALUES:,} values, counting aliases")


def plain(value: Any) -> Any:
    """The value in JSON's types, so that it is the same after being recorded and read back."""
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(inner) for inner in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{value!r} cannot be in a spec; use numbers, text, lists and mappings")


def _explain(details: ErrorDetails) -> tuple[tuple[str | int, ...], str]:
    path, cause = details["loc"], details.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return cause.path, str(cause)
    if cause is not None:
        return path, str(cause)
    if details["type"] == "extra_forbidden":
        key = str(path[-1])
        ours = _OTHER_SPELLINGS.get(key)
        remedy = f"Rung calls it `{ours}`" if ours else did_you_mean(key, _keys_beside(path))
        return path, f"unknown key; {remedy}"
    if details["type"] == "missing":
        return path, "is missing; add it"
    if details["type"] == "model_type":
        keys = ", ".join(_keys_beside((*path, "")))
        return path, f"{details['input']!r:.80} should be a mapping with {keys}"
    if path[0] == "env":
        return path[:2], "should be text or a number"
    return path, f"{details['input']!r:.80} {details['msg'].removeprefix('Input ')}"


def _keys_beside(path: tuple[str | int, ...]) -> list[str]:
    section: Any = Spec
    if len(path) > 1:
        annotation = Spec.model_fields[str(path[0])].annotation
        options = (annotation, *get_args(annotation))
        section = next(o for o in options if isinstance(o, type) and issubclass(o, BaseModel))
    return list(section.model_fields)


def _line(text: bytes, path: tuple[str | int, ...]) -> int:
    """The line of the field, or of the nearest thing around it that the file has."""
    node, line = _yaml().compose(io.BytesIO(text)), 0
    for step in path:
        if isinstance(node, MappingNode):
            found = [(key, value) for key, value in node.value if key.value == str(step)]
        elif isinstance(node, SequenceNode) and isinstance(step, int):
            found = [(item, item) for item in node.value[step : step + 1]]
        else:
            found = []
        if not found:
            break
        line, node = found[0][0].start_mark.line, found[0][1]
    return line + 1
