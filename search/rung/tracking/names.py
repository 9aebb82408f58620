"""Names and values in the form that MLflow accepts."""

import hashlib
import posixpath
import re
from functools import cache

from rung.params import Params, as_text, flatten

MAX_KEY = 250
MAX_VALUE = 6000


@cache
def key(name: str) -> str:
    """The name itself if MLflow allows it; otherwise one like it, that no other name maps to."""
    is_path = posixpath.normpath(name) == name and name != "." and not name.startswith(("..", "/"))
    if is_path and len(name) <= MAX_KEY and re.fullmatch(r"[\w /.:-]+", name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return re.sub(r"[^\w -]", "_", name)[: MAX_KEY - 7] + f"-{digest}"


def value(text: str) -> str:
    return text if len(text) <= MAX_VALUE else text[: MAX_VALUE - 1] + "…"


def flat_params(params: Params) -> dict[str, str]:
    return {key(name): value(as_text(item)) for name, item in flatten(params).items()}
