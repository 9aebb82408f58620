"""Finds a logged model in MLflow and loads it, without touching MLflow's global settings."""

import re
import tempfile
from pathlib import Path

from rung.errors import InputError
from rung.tracking.client import is_refusal
from rung.tracking.loader import WeightedModels
from rung.tracking.remote import Tracker

_REGISTERED = re.compile(r"(?:models:/)?(\w[\w .-]*)(?:/(\d{1,9})|/latest|@([\w-]+))?")


class Registry(Tracker):
    def uri_of(self, reference: str) -> str | None:
        """For NAME, NAME/VERSION, NAME@ALIAS or a URI. None if no model has that name."""
        if re.fullmatch(r"runs:/.+|models:/m-[0-9a-f]{32}", reference):
            return reference
        if not (match := _REGISTERED.fullmatch(reference)):
            return None
        name, version, alias = match.groups()
        with self._explaining():
            try:
                model = self._client.get_registered_model(name)
            except Exception as error:
                if is_refusal(error):
                    return None
                raise
            found = self._client.search_model_versions(f"name = '{name}'")
        versions = sorted(int(each.version) for each in found)
        wanted = model.aliases.get(alias, 0) if alias else version or max(versions, default=0)
        if int(wanted) not in versions:
            known = [*map(str, versions[-10:]), *(f"@{alias}" for alias in model.aliases)]
            raise InputError(f"there is no {reference}; {name} has {', '.join(known) or 'nothing'}")
        return f"models:/{name}/{int(wanted)}"

    def load(self, uri: str) -> WeightedModels:
        from mlflow.artifacts import download_artifacts

        with tempfile.TemporaryDirectory() as scratch:
            with self._explaining():
                stores = {"tracking_uri": self._uri, "registry_uri": self._uri}
                folder = Path(download_artifacts(uri, dst_path=scratch, **stores))
            if not (example := next(folder.glob("data/*/example.npz"), None)):
                raise InputError(f"{uri} was not logged by Rung; use `mlflow models predict`")
            return WeightedModels.load(example.parent)
