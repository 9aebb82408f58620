"""Reads a spec from YAML, applies overrides, and says where in the file a fault lies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rung.errors import InputError, did_you_mean
from rung.params import with_value
from rung.spec.grammar import FieldError
from rung.spec.model import Spec
from rung.spec.yaml_text import line_of, parse_yaml

MAX_BYTES = 200_000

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
                place = f"{source[0]}:{line_of(source[1], path)}: " if source else ""
            lines.append(f"{place}{field}: {message}")
        raise InputError("\n".join(lines)) from None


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
