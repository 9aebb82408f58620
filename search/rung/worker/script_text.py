"""The text that a script is given as arguments, and the text it prints as metrics."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rung.params import Params, as_text, flatten
from rung.store.program import Program
from rung.worker.reporter import numeric

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_PAIR = re.compile(rf"(?<![\w@#./-])([\w@#./-]+) ?= ?(?:tensor\()?({_NUMBER})(?!\w|\.\d)", re.I)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def command_line(program: Program, config: Params, placeholders: Mapping[str, Any]) -> list[str]:
    """The words to run, with `{checkpoint}`, `{epochs}` and `{seed}` filled in."""
    pattern = re.compile(r"\{(" + "|".join(placeholders) + r")\}")
    words = [pattern.sub(lambda m: str(placeholders[m[1]]), w) for w in program.command or []]
    spell = _STYLES[program.script["arguments"]]
    for name, value in flatten(config).items():
        if name not in program.implied:
            words += spell(name, value)
    return words


def _argparse(name: str, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [f"--{name}"] if value else []
    if isinstance(value, list):
        return [f"--{name}", *map(as_text, value)]
    text = as_text(value)
    return [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]


def _hydra_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra_value, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    is_word = re.fullmatch(r"(?!(true|false|null|nan|inf)$)[a-z_][\w./-]*", value, re.I)
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), value)
    return value if is_word else "'" + escaped.replace("${", "\\${") + "'"


_STYLES = {
    "equals": lambda name, value: [f"--{name}={as_text(value)}"],
    "argparse": _argparse,
    "hydra": lambda name, value: [f"{name}={_hydra_value(value)}"],
}


def parse_metrics(line: str, pattern: str | None) -> dict[str, float]:
    """The named groups of `pattern`; without one, a JSON object or `name=value` pairs."""
    line = _COLOUR.sub("", line)
    metrics = {}
    if pattern:
        for match in re.finditer(pattern, line):
            for name, text in match.groupdict().items():
                with suppress(TypeError, ValueError):
                    metrics[name] = float(text)
        return metrics
    if "{" in line:
        with suppress(ValueError):
            return numeric(json.loads(line[line.index("{") : line.rindex("}") + 1]))
    return {name: float(text) for name, text in _PAIR.findall(line)}
