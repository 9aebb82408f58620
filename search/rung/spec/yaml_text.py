"""YAML text: its values, within limits on size, and the line that each stands on."""

import io
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from rung.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_CHARACTERS = 1_000_000


class _Constructor(SafeConstructor):
    """Leaves a date such as 2026-01-31 as the text it was typed as."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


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
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        reason = str(error).partition("\n")[0][:200]  # ruamel lets these out, as for `!!bool 2`.
        raise InputError(f"{origin}: not YAML in UTF-8 ({reason})") from None


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def _check_limits(text: bytes, origin: str) -> None:
    """Counts values, characters and depth as if aliases were written out, without doing so."""
    anchors: dict[str, tuple[int, int, int]] = {}
    open_nodes: list[tuple[str, int, int, list[int]]] = []
    values = characters = 0
    for event in _yaml().parse(io.BytesIO(text)):
        count = length = depth = 0
        if isinstance(event, events.CollectionStartEvent):
            anchors[event.anchor] = (MAX_VALUES + 1, 0, 0)  # An alias inside it would be endless.
            open_nodes.append((event.anchor, values, characters, [0]))
            count = 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, values_before, characters_before, depths = open_nodes.pop()
            depth = max(depths) + 1
            anchors[anchor] = (values - values_before, characters - characters_before, depth)
        elif isinstance(event, events.AliasEvent):
            count, length, depth = anchors.get(event.anchor, (1, 0, 0))
        elif isinstance(event, events.ScalarEvent):
            anchors[event.anchor] = count, length, depth = 1, len(event.value), 0
        values, characters = values + count, characters + length
        if open_nodes:
            open_nodes[-1][-1].append(depth)
        where = f"{origin}:{event.start_mark.line + 1}"
        if isinstance(event, events.ScalarEvent) and not event.style and "\xa0" in event.value:
            raise InputError(f"{where}: replace its no-break spaces with plain ones, or quote them")
        if len(open_nodes) + depth > MAX_DEPTH:
            raise InputError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise InputError(f"{where}: over the limit of {MAX_VALUES:,} values, counting aliases")
        if characters > MAX_CHARACTERS:
            limit = f"{MAX_CHARACTERS:,} characters"
            raise InputError(f"{where}: over the limit of {limit}, counting aliases")


@lru_cache(maxsize=1)
def _composed(text: bytes) -> Node | None:
    return _yaml().compose(io.BytesIO(text))


def line_of(text: bytes, path: tuple[str | int, ...]) -> int:
    """The line of the field, or of the nearest thing around it that the file has."""
    node, line = _composed(text), 0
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
