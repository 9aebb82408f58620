"""The text that a script is given as arguments, and the text it prints as metrics."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rung.params import Params, as_text, as_written, flatten
from rung.spec.sweep import VARIABLE_MACRO
from rung.store.program import Program
from rung.worker.numbers import numeric

MAX_LINE = 100_000
"""Characters of a line in which metrics are looked for."""

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_PAIR = re.compile(rf"(?<![\w@#./-])([\w@#./-]+) ?= ?(?:tensor\()?({_NUMBER})(?!\w|\.\d)", re.I)
_QUOTED_PAIR = re.compile(
    rf"'([^']{{1,250}})': (?:'|tensor\(|np\.float\d+\()?({_NUMBER})[',)}}]", re.I
)
_CAPTURED = re.compile(rf"[\s(\[]*({_NUMBER})[\s%,;.|)\]]*", re.I)
_EPOCH = re.compile(r"(?<![a-z] )(?<![\w-])epoch[ :#\[]{1,4}(\d+)(?![\w%]|\.\d)", re.I)
_BAR = re.compile(r".*\[[\d:]{5,}(?:<[\d:?]+)?, +[\d.?]+ ?\w+/\w+(?:, [^\]]*)?\]")
"""What tqdm draws, up to its closing bracket."""
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def command_line(program: Program, config: Params, placeholders: Mapping[str, Any]) -> list[str]:
    """The words to run, with `{checkpoint}`, `{epochs}` and `{seed}` filled in."""
    words, spell = _filled(program, placeholders), _STYLES[program.script["arguments"]]
    for name, value in flatten(config).items():
        if name not in program.implied:
            words += spell(name, value)
    return words


def sweep_command(
    program: Program, config: Params, placeholders: Mapping[str, Any], scratch: Path
) -> list[str]:
    """As W&B's agent would: parameters stand only where a macro is, and as Python prints them."""
    own = as_written({k: v for k, v in config.items() if k not in program.implied}, program.names)
    (file := scratch / "parameters.json").write_text(json.dumps(own))
    pairs = [f"{name}={value}" for name, value in own.items()]
    flags = (f"--{k}" if v is True else f"--{k}={v}" for k, v in own.items() if v is not False)
    macros = {
        "${args}": [f"--{pair}" for pair in pairs],
        "${args_no_hyphens}": pairs,
        "${args_no_equals}": [word for k, v in own.items() for word in (f"--{k}", str(v))],
        "${args_no_boolean_flags}": list(flags),
        "${args_json}": [json.dumps(own)],
        "${args_json_file}": [str(file)],
        "${args_append_hydra}": [f"+{pair}" for pair in pairs],
        "${args_override_hydra}": [f"++{pair}" for pair in pairs],
    }
    words = (
        VARIABLE_MACRO.sub(lambda m: os.environ.get(m[1], m[1]), w)
        for w in _filled(program, placeholders)
    )
    return [part for word in words for part in macros.get(word, [word])]


def _filled(program: Program, placeholders: Mapping[str, Any]) -> list[str]:
    pattern = re.compile(r"\{(" + "|".join(placeholders) + r")\}")
    return [pattern.sub(lambda m: str(placeholders[m[1]]), w) for w in program.command or []]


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


def split_redraws(line: str) -> tuple[str, list[str]]:
    """What stays of a line once it is whole, and the progress bars that were drawn in it."""
    *earlier, last = _COLOUR.sub("", line).rstrip("\r").split("\r")
    bar = _BAR.match(last) if "]" in last and "/" in last else None
    return (last[bar.end() :], [*earlier, bar[0]]) if bar else (last, earlier)


def parse_metrics(line: str, pattern: str | None, unread: dict[str, str]) -> dict[str, float]:
    """The named groups of `pattern`; without one, a JSON object, a dict or `name=value` pairs.

    A group whose text is not a number is noted in `unread`.
    """
    line = _COLOUR.sub("", line[:MAX_LINE])
    epoch = {"epoch": float(match[1])} if (match := _EPOCH.search(line)) else {}
    if pattern:
        texts = {k: v for m in re.finditer(pattern, line) for k, v in m.groupdict().items() if v}
        numbers = {name: _CAPTURED.fullmatch(text) for name, text in texts.items()}
        unread.update({name: texts[name][:80] for name, number in numbers.items() if not number})
        return epoch | {name: float(number[1]) for name, number in numbers.items() if number}
    if "{" in line:
        with suppress(ValueError, RecursionError):
            return epoch | numeric(json.loads(line[line.index("{") : line.rindex("}") + 1]))
    pairs = [*_QUOTED_PAIR.findall(line), *_PAIR.findall(line)]
    return epoch | {name: float(text) for name, text in pairs}
