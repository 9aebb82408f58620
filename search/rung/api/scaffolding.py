"""`init` and `schema`: something to start from."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from rung.errors import InputError
from rung.spec.model import Spec

_SCHEMA = "rung.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema={_SCHEMA}\n"


def schema() -> dict[str, Any]:
    """The spec's JSON Schema, for editors."""
    number = {"type": "number"}
    keys = {
        "value": {"description": "A constant, which may be a list."},
        "values": {"type": "array", "minItems": 1, "description": "Choices."},
        "min": number,
        "max": number,
        "step": number,
        "log": {"type": "boolean"},
        "when": {"type": "object", "description": "Applies only if other parameters are these."},
    }
    parameter = {"$ref": "#/$defs/Parameter"}
    whole = Spec.model_json_schema()
    whole["$defs"]["Parameter"] = {
        "not": {"type": "array"},
        "properties": keys,
        "additionalProperties": parameter,
    }
    whole["properties"]["parameters"]["additionalProperties"] = parameter
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole}


def init(folder: str | Path = ".") -> list[Path]:
    """Writes a working spec, its trainable and the schema into a folder. It overwrites nothing.

    Given images or a table of texts instead, it writes a spec for them into the working directory.
    """
    from rung_trainables import errors, suggest  # They import NumPy and Pillow.

    try:
        if suggest.is_data(Path(folder)):
            spec = _SCHEMA_LINE + suggest.suggest_spec(folder)
            return _write(Path(), {"search.yaml": spec}, "move it, or work in another folder")
    except errors.InputError as error:
        raise InputError(str(error)) from None
    names = ("search.yaml", "trainable.py")
    contents = {name: (files("rung") / "templates" / name).read_text("utf-8") for name in names}
    return _write(Path(folder), contents, "name another folder: rung init FOLDER")


def _write(folder: Path, contents: dict[str, str], remedy: str) -> list[Path]:
    """Adds the schema, unless an earlier `init` left one."""
    if taken := [name for name in contents if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already; {remedy}")
    if not (folder / _SCHEMA).exists():
        contents = contents | {_SCHEMA: json.dumps(schema(), indent=2) + "\n"}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in contents.items():
        (folder / name).write_text(text, "utf-8")
    return [folder / name for name in contents]
