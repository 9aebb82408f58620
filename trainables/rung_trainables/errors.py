"""The errors that a built-in trainable raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class InputError(ValueError):
    """The message names the parameter, the cause and a remedy, so it needs no traceback."""


class RestartError(RuntimeError):
    """This process can train no more. A new one can, with these `changes` to the config."""

    def __init__(self, message: str, changes: Mapping[str, object]) -> None:
        super().__init__(message)
        self.changes = dict(changes)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or "" if none is close."""
    names = {name.lower(): name for name in known}
    spelt_out = word.lower().replace("learning_rate", "lr")
    nested = [name for name in names if name.endswith(f".{spelt_out}")]
    close = nested or get_close_matches(spelt_out, names, n=1)
    return f"Did you mean {names[close[0]]!r}?" if close else ""
