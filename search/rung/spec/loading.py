"""Reads a spec from YAML, applies overrides, and says where in the file a fault lies."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rung.errors import InputError, did_you_mean
from rung.params import with_value
from rung.spec.fields import FieldError, FieldPath
from rung.spec.model import Spec
from rung.spec.param_space import from_tune
from rung.spec.sweep import from_sweep, is_sweep
from rung.spec.yaml_text import MAX_DEPTH, MAX_VALUES, line_of, parse_yaml

MAX_BYTES = 200_000
MOST_FAULTS = 10
"""How many of a spec's faults are listed."""

_OTHER_SPELLINGS = {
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
    "direction": "goal",
}


class SpecFile(NamedTuple):
    path: Path
    text: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. `rung init` writes a spec.") from None
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes for a spec")
        return cls(path, text)

    def data(self) -> dict[str, Any]:
        data = parse_yaml(self.text, str(self.path))
        if not isinstance(data, dict):
            needs = "`trainable`, `metric` and `parameters`"
            raise InputError(f"{self.path}: not a spec; it needs {needs}")
        return {"name": self.path.stem, **data}

    def spec(self, overrides: Mapping[str, Any] | None = None) -> Spec:
        return build_spec(self.data(), overrides, self)


def load_spec(path: Path, overrides: Mapping[str, Any] | None = None) -> Spec:
    return SpecFile.read(path).spec(overrides)


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` words. A value is YAML, unless it is a name, a variable or a path."""
    overrides = {}
    for word in words:
        name, is_pair, text = word.partition("=")
        if not (is_pair and all(name.split("."))):
            raise InputError(f"`{word}` is not KEY=VALUE, such as trials=8 or parameters.lr=0.01")
        is_text = name == "name" or name.startswith("env.") or text.startswith(("./", "../", "/"))
        if is_text or re.match(r"(?![\[{'\"])(.*\s)?#", text, re.S):  # YAML would drop a comment.
            overrides[name] = text
        elif text.strip():
            overrides[name] = parse_yaml(os.fsencode(text), f"override {name}")
        else:
            raise InputError(f"override: {name}: has no value; give one, or write {name}=null")
    return overrides


def build_spec(
    data: Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    source: SpecFile | None = None,
) -> Spec:
    """Validates `data` after setting each dotted name in `overrides`."""
    overrides = plain(overrides or {})
    try:
        data = _in_own_terms(data, overrides)
        return Spec.model_validate(plain(data))
    except FieldError as error:
        raise InputError(f"{whereabouts(error.path, overrides, source)}: {error}") from None
    except ValidationError as invalid:
        lines = []
        for details in invalid.errors()[:MOST_FAULTS]:
            path, message = _explain(details)
            if path[:2] == ("metric", 0) and not isinstance(data.get("metric"), list):
                path = ("metric", *path[2:])
            lines.append(f"{whereabouts(path, overrides, source)}: {message}")
        raise InputError("\n".join(lines)) from None


def _in_own_terms(data: Mapping[str, Any], overrides: Mapping[str, Any]) -> Mapping[str, Any]:
    """Another tuner's search as a spec, with the overrides."""
    data = from_tune(data) if "param_space" in data else data
    reference = overrides.get("trainable", data.get("trainable"))
    if "parameters" not in data and isinstance(reference, str) and ":" in reference:
        data = {"written_for": "optuna", **data}
    for name, value in overrides.items():
        data = with_value(data, name, value)
    return from_sweep(plain(data)) if is_sweep(data) else data


def whereabouts(path: FieldPath, overrides: Iterable[str], source: SpecFile | None) -> str:
    """Such as `search.yaml:7: parameters.lr`."""
    field = ".".join(map(str, path))
    if any(f"{field}.".startswith(f"{name}.") for name in overrides):
        return f"override: {field}"
    return f"{source.path}:{line_of(source.text, path)}: {field}" if source else field


def plain(value: Any, depth: int = 0) -> Any:
    """The value in JSON's types, so that it is the same after being recorded and read back."""
    if depth > MAX_DEPTH:
        raise InputError(f"a value is nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, Mapping):
        return {str(k): plain(v, depth + 1 + str(k).count(".")) for k, v in value.items()}
    if isinstance(value, list | tuple | range):
        if value[MAX_VALUES:]:
            raise InputError(f"a list is over the limit of {MAX_VALUES:,} values; use min and max")
        return [plain(inner, depth + 1) for inner in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, int) and not abs(value) < 1e300:
        raise InputError("a whole number is over the limit of 300 digits; quote it to have text")
    if value is None or isinstance(value, str | int | float):
        return value
    remedy = "use numbers, text, lists and mappings, with {min, max} or {values} to search"
    raise InputError(f"{value!r:.80} cannot be in a spec; {remedy}")


def _explain(details: ErrorDetails) -> tuple[FieldPath, str]:
    path, cause = details["loc"], details.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return cause.path, str(cause)
    if cause is not None:
        return path, str(cause)
    if details["type"] == "extra_forbidden":
        key = str(path[-1])
        ours = _OTHER_SPELLINGS.get(key)
        remedy = f"Rung calls it `{ours}`" if ours else did_you_mean(key, _keys_beside(path))
        if len(path) == 1 and not ours and not remedy.endswith("?"):
            remedy = f"a parameter goes under `parameters`; otherwise {remedy}"
        return path, f"unknown key; {remedy}"
    if details["type"] == "missing":
        return path, "is missing; add it"
    if details["type"] == "model_type":
        keys = ", ".join(_keys_beside((*path, "")))
        return path, f"{details['input']!r:.80} should be a mapping with {keys}"
    if path[0] == "env":
        return path[:2], "should be text or a number"
    return path, f"{details['input']!r:.80} {details['msg'].removeprefix('Input ')}"


def _keys_beside(path: FieldPath) -> list[str]:
    section: Any = Spec
    if len(path) > 1:
        annotation = Spec.model_fields[str(path[0])].annotation
        options = (annotation, *get_args(annotation))
        section = next(o for o in options if isinstance(o, type) and issubclass(o, BaseModel))
    return [key for key in section.model_fields if key not in ("suggested", "added")]
