"""Logs an exported model as an MLflow pyfunc, without loading it."""

import json
import shutil
import tempfile
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec

from rung.results.search import Search
from rung.results.types import Outcome
from rung.store.mirror_state import Sent
from rung.tracking import descriptions, loader, names
from rung.tracking.client import pages
from rung.tracking.runs import Runs, point
from rung.trial import Trial

_LOADER = "rung_model_format_2"


def log(runs: Runs, sent: Sent, search: Search, outcome: Outcome) -> str:
    """Returns the URI to load it from. A model that collapsed is logged, but not registered."""
    client, header, trials = runs.client, search.record.header(), search.model_trials()
    tags = {names.SEARCH_TAG: search.id} | _origin(trials)
    made = pages(client.search_logged_models, [runs.experiment])
    model = next((model for model in made if model.source_run_id == sent.run_id), None)
    params = names.flat_params(outcome.params or {})
    model = model or client.create_logged_model(runs.experiment, "model", sent.run_id, tags, params)
    with tempfile.TemporaryDirectory(dir=search.folder.path) as scratch:  # Where links can reach.
        folder = _save(search.folder.model, Path(scratch))
        runs.artifacts(model.artifact_location).add_folder(folder)
        runs.artifacts(sent.artifact_uri).add_folder(folder, "model")
    ended, scores = header.ended or header.created, search.model_test()
    runs.log(sent, [point(k, v, ended, 0, model.model_id) for k, v in scores.items()])
    description = descriptions.of_model(search, outcome)
    client.set_logged_model_tags(model.model_id, {names.DESCRIPTION_TAG: names.value(description)})
    if not ((outputs := client.get_run(sent.run_id).outputs) and outputs.model_outputs):
        client.log_outputs(sent.run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, "READY")
    if not header.register or outcome.collapse:
        return f"runs:/{sent.run_id}/model"
    return _register(runs, model, header.register, tags, description)


def _origin(trials: list[Trial]) -> dict[str, str]:
    """Tags that lead back to the trials behind the model. An ensemble's hold lists."""
    each = [{names.TRIAL_TAG: str(trial.number)} | names.source_tags(trial) for trial in trials]
    keys = dict.fromkeys(key for tags in each for key in tags)
    return {key: " ".join(tags.get(key, "-") for tags in each) for key in keys}


def _save(source: Path, scratch: Path) -> Path:
    manifest = json.loads((source / "manifest.json").read_bytes())
    mlflow.pyfunc.save_model(
        str(scratch / "model"),
        loader_module=_LOADER,
        data_path=str(source),
        code_paths=[shutil.copy(loader.__file__, f"{scratch}/{_LOADER}.py")],
        signature=_signature(source, manifest["input_shape"]),
        pip_requirements=manifest["requirements"],
        metadata={"classes": manifest["classes"]},
    )
    return scratch / "model"


def _signature(folder: Path, input_shape: list[int] | None) -> ModelSignature:
    """Only arrays get an input schema.

    With one, MLflow would refuse image files, and pass on a table's first text column unsaid.
    """
    with np.load(folder / "example.npz") as example:
        batch, outputs = example["input"], infer_signature(example["output"]).inputs
    if batch.dtype.kind == "U" or input_shape:
        return ModelSignature(None, outputs)
    shape = [-1, *batch.shape[1:]]
    return ModelSignature(Schema([TensorSpec(batch.dtype, tuple(shape))]), outputs)


def _register(
    runs: Runs, model: LoggedModel, name: str, tags: dict[str, str], description: str
) -> str:
    client, run_id = runs.client, model.source_run_id
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    if earlier := client.search_model_versions(f"name = '{name}' and run_id = '{run_id}'"):
        return f"models:/{name}/{earlier[0].version}"
    version = client.create_model_version(
        name, model.artifact_location, run_id, tags, None, description, model_id=model.model_id
    )
    return f"models:/{name}/{version.version}"
