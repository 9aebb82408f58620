"""The errors that Rung shows to people: a message, and never a traceback of its own."""

import difflib
from collections.abc import Iterable


class RungError(Exception):
    """Something went wrong that the message explains."""

    exit_code = 1


class InputError(RungError):
    """A spec, an argument or a request is wrong. Nothing was changed."""

    exit_code = 2


class SearchFailed(RungError):
    """A search ended without a result. What it had recorded is kept."""


class SearchStopped(RungError):
    """Someone ran `rung stop` on the search. It can be resumed."""

    exit_code = 143


class SearchQueued(RungError):
    """Ends the job of a submitted search that has to wait its turn. Another job will run it."""

    exit_code = 75


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the closest known one, or else all of them."""
    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean `{close[0]}`?"
    return f"choose from {', '.join(names[:30])}" if names else "there are none"
