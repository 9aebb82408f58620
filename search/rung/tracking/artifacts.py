"""The files of one MLflow run or model. On this machine's disk they are hard links, not copies."""

import os
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from rung.store.files import Files, link_tree, remove, write_files
from rung.store.home import Home
from rung.tracking.private_mlflow import artifact_repository


class Artifacts:
    def __init__(self, uri: str, tracking_uri: str, home: Home) -> None:
        self._uri, self._tracking_uri, self._home = uri, tracking_uri, home

    def local_folder(self) -> Path | None:
        """Where they lie, if that is on this machine."""
        parts = urlsplit(self._uri)
        if parts.scheme in ("", "file"):
            return Path(unquote(parts.path))
        # The server of `rung up` keeps its files in the home. A run's id is in no other's path.
        served = self._home.artifacts / parts.path.lstrip("/")
        is_ours = parts.scheme == "mlflow-artifacts" and ".." not in served.parts
        return served if is_ours and os.access(served, os.W_OK) else None

    def attach(self, files: Files) -> None:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), files)
            artifact_repository(self._uri, self._tracking_uri).log_artifacts(folder)

    def add_folder(self, source: Path, name: str = "") -> None:
        """The source's files must never change in place. Raises if any is missing."""
        if not source.is_dir():
            raise FileNotFoundError(f"{source} is missing")
        if folder := self.local_folder():
            remove(folder / name)
            link_tree(source, folder / name)
        else:
            repository = artifact_repository(self._uri, self._tracking_uri)
            repository.log_artifacts(str(source), name or None)

    def remove(self, name: str = "") -> None:
        if folder := self.local_folder():
            remove(folder / name)
        else:
            artifact_repository(self._uri, self._tracking_uri).delete_artifacts(name or None)


def home_of(uri: str) -> Home | None:
    """The home that these artifacts lie in, if they lie in one."""
    parts = urlsplit(uri)
    folders = Path(unquote(parts.path)).parents if parts.scheme == "file" else []
    homes = (Home(folder.parent.parent) for folder in folders if folder.name == "artifacts")
    return next((home for home in homes if home.artifacts in folders), None)


def is_in_other_home(uri: str, home: Home) -> bool:
    return home_of(uri) not in (None, home)
