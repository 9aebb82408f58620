"""Reads a W&B sweep's configuration as a spec. Rung's own keys may stand beside W&B's."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rung.errors import did_you_mean
from rung.params import is_number
from rung.spec.distributions import OF_EXPONENTS, defaults
from rung.spec.fields import Doubt, FieldError, FieldPath

ARGUMENT_MACROS = (
    "args",
    "args_no_hyphens",
    "args_no_equals",
    "args_no_boolean_flags",
    "args_json",
    "args_json_file",
    "args_append_hydra",
    "args_override_hydra",
)
VARIABLE_MACRO = re.compile(r"\$\{envvar:(\w+)\}")

_SIGNS = {"program", "run_cap", "early_terminate", "entity", "project"}
_IGNORED = {"entity", "project", "description", "apiVersion", "kind"}
_UNSUPPORTED = ("controller", "scheduler", "launch_scheduler", "job", "image_uri")
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]


def is_sweep(data: Mapping[str, Any]) -> bool:
    words = data["command"] if isinstance(data.get("command"), list) else []
    has_macro = any(re.fullmatch(r"\$\{(args\w*|program|interpreter|env)\}", str(w)) for w in words)
    is_signed = bool(_SIGNS & data.keys()) and "method" in data
    return "program" in data or has_macro or is_signed or data.get("written_for") == "wandb"


def from_sweep(sweep: Mapping[str, Any]) -> dict[str, Any]:
    """A spec that this made passes through unchanged."""
    for key in filter(sweep.__contains__, _UNSUPPORTED):
        raise FieldError((key,), "is not supported: Rung plans and runs the trials; remove it")
    data = {k: v for k, v in sweep.items() if k not in {*_IGNORED, *_SIGNS, "metrics"}}
    data = {"written_for": "wandb", "progress": None, **data}
    data.setdefault("early_stopping", _early_stopping(sweep.get("early_terminate")))
    if sweep.get("run_cap") is not None:
        data.setdefault("trials", sweep["run_cap"])
    if "name" in data:
        data["name"] = str(data["name"])
    metric = sweep.get("metric", sweep.get("metrics"))
    if metric is None:
        raise FieldError(("metric",), "is missing, and Rung ranks by one; add metric.name=NAME")
    data["metric"] = list(map(_metric, metric)) if isinstance(metric, list) else _metric(metric)
    if isinstance(parameters := sweep.get("parameters"), Mapping):
        data["parameters"] = _group(parameters, ("parameters",))
    if sweep.get("trainable"):
        data.pop("command", None)
        return data
    data["command"] = command = _command(sweep.get("command") or _DEFAULT_COMMAND, sweep)
    names = [name for name in VARIABLE_MACRO.findall(" ".join(command)) if name in os.environ]
    if names and isinstance(env := data.get("env", {}), Mapping):
        data["env"] = {name: f"${{{name}}}" for name in names} | dict(env)
    return data


def sweep_doubts(parameters: Any, path: FieldPath = ("parameters",)) -> Iterator[Doubt]:
    """Exponents that look like the values themselves."""
    for name, node in parameters.items() if isinstance(parameters, Mapping) else ():
        if isinstance(node, Mapping) and "parameters" in node:
            yield from sweep_doubts(node["parameters"], (*path, name, "parameters"))
        elif isinstance(node, Mapping) and node.get("distribution") in OF_EXPONENTS:
            kind, real = node["distribution"], _parameter(node, path)
            if 0 < node["min"] < node["max"] <= 1:
                message = (
                    f"{kind} takes exponents, so this is {real['min']:.4g} to {real['max']:.4g}"
                )
                yield Doubt((*path, name), f"{message}; for the values, write {kind}_values")


def _metric(metric: Any) -> Any:
    if not isinstance(metric, Mapping):
        return metric
    return {"goal": "minimize"} | {k: v for k, v in metric.items() if not k.startswith("impute")}


def _command(words: Any, sweep: Mapping[str, Any]) -> list[str]:
    if not isinstance(words, list):
        raise FieldError(("command",), f"{words!r:.80} is not a list of words")
    words = list(map(str, words))
    if "${program}" in words and not sweep.get("program"):
        message = "is missing; name the script, or a function with trainable=file.py:main"
        raise FieldError(("program",), message)
    if words[0] == "${env}" and words[1:] and not re.match(r"-|\w+=", words[1]):
        del words[0]  # So that `python` is this interpreter, which can be forked.
    fixed = {"env": "env", "interpreter": "python", "program": str(sweep.get("program"))}
    for index, word in enumerate(words):
        if (macro := re.fullmatch(r"\$\{(\w+)\}", word)) and macro[1] not in ARGUMENT_MACROS:
            if macro[1] not in fixed:
                remedy = did_you_mean(macro[1], [*fixed, *ARGUMENT_MACROS])
                raise FieldError(("command", index), f"{word} is no macro; {remedy}")
            words[index] = fixed[macro[1]]
    return words


def _early_stopping(section: Any) -> Any:
    """W&B's brackets are rungs, counted in logs of the metric."""
    if section is None:
        return "none"
    here = ("early_terminate",)
    if not isinstance(section, Mapping) or section.get("type") != "hyperband":
        raise FieldError((*here, "type"), "only `type: hyperband` is supported")
    given = {"eta": 3} | {
        k: section[k] for k in ("eta", "min_iter", "max_iter", "s") if k in section
    }
    for key, value in given.items():
        if not is_number(value) or not 1 + (key == "eta") <= value <= 1e6:
            raise FieldError(
                (*here, key), f"{value!r} is not a number from {1 + (key == 'eta')} up"
            )
    if given["eta"] % 1:
        raise FieldError((*here, "eta"), f"{given['eta']} is not supported; use a whole number")
    if "max_iter" in given and "s" in given:
        bands = (
            given["max_iter"] / given["eta"] ** n for n in range(1, min(int(given["s"]), 20) + 1)
        )
        grace = min((int(band) for band in bands if band >= 1), default=1)
    elif "min_iter" in given:
        grace = int(given["min_iter"])
    else:
        raise FieldError(here, "needs `min_iter`, or `max_iter` and `s`")
    return {"grace": grace, "reduction": int(given["eta"])}


def _group(section: Mapping[str, Any], path: FieldPath) -> dict[str, Any]:
    return {name: _parameter(node, (*path, name)) for name, node in section.items()}


def _parameter(node: Any, path: FieldPath) -> Any:
    if not isinstance(node, Mapping):
        return node
    if isinstance(node.get("parameters"), Mapping):
        return _group(node["parameters"], path)
    node = {k: v for k, v in node.items() if k not in ("desc", "description")}
    kind = node.get("distribution")
    if node.keys() & {"value", "values"}:
        return {k: v for k, v in node.items() if k != "distribution"}
    if kind not in OF_EXPONENTS:
        return defaults(str(kind)) | node
    ends = [node.get("min"), node.get("max")]
    if not all(is_number(end) and abs(end) < 600 for end in ends):
        raise FieldError(path, f"{kind} needs `min` and `max`, as natural exponents under 600")
    low, high = (-ends[1], -ends[0]) if kind.startswith("inv") else ends
    return node | {"distribution": f"{kind}_values", "min": math.exp(low), "max": math.exp(high)}
