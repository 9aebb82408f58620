"""The paths in a record are stored relative to it, so that a project can be moved or copied."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

Fields = dict[str, Any]


def to_stored(fields: Fields, folder: Path) -> Fields:
    """These fields of a header, with the paths that lie in the project starting at `folder`."""
    if (home := _home(folder)) is None:
        return fields
    roots = (Path(p["root"]) for p in fields.get("programs", ()) if p["root"])
    project = min([home, *(root for root in roots if home.is_relative_to(root))])

    def relative(path: str) -> str:
        return os.path.relpath(path, folder) if Path(path).is_relative_to(project) else path

    return _converted(fields, relative)


def from_stored(fields: Fields, folder: Path, found_format: int) -> Fields:
    """A whole header's fields, with the paths as they are now."""
    home = _home(folder)
    former = _former_home(fields, home) if home and found_format == 1 else None

    def absolute(path: str) -> str:
        if home and former and Path(path).is_relative_to(former):
            return str(home / Path(path).relative_to(former))
        return os.path.normpath(folder / path) if path.startswith("..") else path

    return _converted(fields, absolute)


def _home(folder: Path) -> Path | None:
    """None for a record that lies elsewhere, as on its way to a cluster."""
    return folder.parents[2] if folder.parent.parent.name == ".rung" else None


def _former_home(fields: Fields, home: Path) -> Path | None:
    """Format 1 has absolute paths. The spec's file, found again below `home`, shows a move."""
    file = Path(fields.get("spec_file") or home)
    if file.is_relative_to(home):
        return None
    return next((p for p in reversed(file.parents) if (home / file.relative_to(p)).is_file()), None)


def _converted(fields: Fields, convert: Callable[[str], str]) -> Fields:
    fields = dict(fields)
    if fields.get("spec_file"):
        fields["spec_file"] = convert(fields["spec_file"])
    if "programs" in fields:
        fields["programs"] = [
            program
            | {"root": program["root"] and convert(program["root"])}
            | {"data": {value: convert(path) for value, path in program["data"].items()}}
            for program in fields["programs"]
        ]
    return fields
