"""`init` and `schema`: something to start from."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from rung.errors import InputError
from rung.spec.model import Spec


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
    """Writes a working spec, its trainable and the schema. It overwrites nothing."""
    templates = files("rung") / "templates"
    contents = {
        Path(folder, "search.yaml"): (templates / "search.yaml").read_text(),
        Path(folder, "trainable.py"): (templates / "trainable.py").read_text(),
        Path(folder, "rung.schema.json"): json.dumps(schema(), indent=2) + "\n",
    }
    if taken := [path for path in contents if path.exists()]:
        raise InputError(f"{taken[0]} exists already; name another folder: rung init FOLDER")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        path.write_text(text)
    return list(contents)
