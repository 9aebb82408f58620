"""Logs an exported model as an MLflow pyfunc, without loading it."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from rung.store.ledger import Sent
from rung.tracking import loader
from rung.tracking.runs import Runs

_LOADER = "rung_model_format_1"


def log(runs: Runs, sent: Sent, folder: Path, register_as: str | None) -> str:
    """Returns the URI to load it from."""
    import mlflow.pyfunc
    from mlflow.models import infer_signature

    manifest = json.loads((folder / "manifest.json").read_bytes())
    with np.load(folder / "example.npz") as example:
        batch = example["input"]
        signature = infer_signature(
            batch.tolist() if batch.dtype.kind == "U" else batch, example["output"]
        )
    with tempfile.TemporaryDirectory() as scratch:
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module=_LOADER,
            data_path=str(folder),
            code_paths=[shutil.copy(loader.__file__, f"{scratch}/{_LOADER}.py")],
            signature=signature,
            pip_requirements=manifest["requirements"],
            metadata={"classes": manifest["classes"]},
        )
        runs.artifacts(sent).log_artifacts(f"{scratch}/model", "model")
    return _register(runs, sent, register_as) if register_as else f"runs:/{sent.run_id}/model"


def _register(runs: Runs, sent: Sent, name: str) -> str:
    client = runs.client
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    earlier = client.search_model_versions(f"name = '{name}' and run_id = '{sent.run_id}'")
    source = f"{sent.artifact_uri}/model"
    version = earlier[0] if earlier else client.create_model_version(name, source, sent.run_id)
    return f"models:/{name}/{version.version}"
