"""Where in a spec something is wrong, or doubtful."""

from typing import NamedTuple

FieldPath = tuple[str | int, ...]


class FieldError(ValueError):
    """A fault in the field at `path`; the loader adds the file and the line."""

    def __init__(self, path: FieldPath, message: str) -> None:
        super().__init__(message)
        self.path = path


class Doubt(NamedTuple):
    path: FieldPath
    message: str
    is_refusal: bool = False
    """Otherwise it is a warning, as the spec may be meant as it stands."""
