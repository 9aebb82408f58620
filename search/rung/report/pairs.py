"""Which metrics are one measure, taken on the training and on the validation data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_SPLIT = "train|training|val|valid|validation|eval|dev|test"
_PREFIXED = re.compile(rf"(?P<split>{_SPLIT})[_/. -](?P<stem>.+)", re.IGNORECASE)
_SUFFIXED = re.compile(rf"(?P<stem>.+)[_/. -](?P<split>{_SPLIT})", re.IGNORECASE)


@dataclass(frozen=True)
class Pair:
    stem: str
    main: str
    """The validation metric, or the only one."""
    training: str | None = None


def parse(name: str) -> tuple[str, str]:
    """The split that a metric's name mentions, if any, and the rest of the name."""
    match = _PREFIXED.fullmatch(name) or _SUFFIXED.fullmatch(name)
    return (match["split"].lower(), match["stem"]) if match else ("", name)


def pairs(names: Iterable[str]) -> list[Pair]:
    """Every name, in one pair. A bare `x` is training beside `val_x`, else validation."""
    stems: dict[str, dict[str, str]] = {}
    for name in dict.fromkeys(names):
        split, stem = parse(name)
        stems.setdefault(stem, {})[name] = split
    found = []
    for stem, splits in stems.items():
        # From the most to the least held out; a test metric stands in only for a missing one.
        ordered = sorted(splits, key=lambda name: _distance(splits[name]))
        main, last = ordered[0], ordered[-1]
        if _distance(splits[last]) >= max(2, _distance(splits[main]) + 1):
            found.append(Pair(stem, main, last))
            ordered = ordered[1:-1]
        found += [Pair(name, name) for name in ordered]
    return found


def _distance(split: str) -> int:
    return {"test": 1, "": 2, "train": 3, "training": 3}.get(split, 0)
