"""Logs an exported model as an MLflow pyfunc, without loading it."""

import json
import shutil
import tempfile
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec

from rung.store.mirror_state import Sent
from rung.tracking import loader
from rung.tracking.runs import Runs

_LOADER = "rung_model_format_1"


def log(runs: Runs, sent: Sent, folder: Path, register_as: str | None) -> str:
    """Returns the URI to load it from."""

    manifest = json.loads((folder / "manifest.json").read_bytes())
    with tempfile.TemporaryDirectory() as scratch:
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module=_LOADER,
            data_path=str(folder),
            code_paths=[shutil.copy(loader.__file__, f"{scratch}/{_LOADER}.py")],
            signature=_signature(folder, manifest["input_shape"]),
            pip_requirements=manifest["requirements"],
            metadata={"classes": manifest["classes"]},
        )
        runs.artifacts(sent).add_folder(Path(scratch, "model"), "model")
    return _register(runs, sent, register_as) if register_as else f"runs:/{sent.run_id}/model"


def _signature(folder: Path, input_shape: list[int] | None) -> ModelSignature:
    """Text gets no input schema, with which MLflow would pass on a table's first column unsaid."""
    with np.load(folder / "example.npz") as example:
        batch, outputs = example["input"], infer_signature(example["output"]).inputs
    if batch.dtype.kind == "U":
        return ModelSignature(None, outputs)
    shape = input_shape or [-1, *batch.shape[1:]]
    return ModelSignature(Schema([TensorSpec(batch.dtype, tuple(shape))]), outputs)


def _register(runs: Runs, sent: Sent, name: str) -> str:
    client = runs.client
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    earlier = client.search_model_versions(f"name = '{name}' and run_id = '{sent.run_id}'")
    source = f"{sent.artifact_uri}/model"
    version = earlier[0] if earlier else client.create_model_version(name, source, sent.run_id)
    return f"models:/{name}/{version.version}"
