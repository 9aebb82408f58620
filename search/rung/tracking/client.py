"""What the mirror and the readers both need around MLflow's client."""

from collections.abc import Callable, Iterator
from typing import Any

_REFUSALS = (
    "BAD_REQUEST",
    "INVALID_PARAMETER_VALUE",
    "PERMISSION_DENIED",
    "RESOURCE_DOES_NOT_EXIST",
)


def pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """Every result of one of the client's `search_*` methods."""
    token = None
    while True:
        yield from (page := search(*arguments, **options, page_token=token))
        if not (token := page.token):
            return


def is_refusal(error: Exception) -> bool:
    """Whether MLflow answered, and would give the same answer again."""
    return getattr(error, "error_code", None) in _REFUSALS
