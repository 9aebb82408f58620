"""Points MLflow at a project's own files after the project was moved or copied.

MLflow stores absolute paths. Left alone, they would lead it to write, and `delete` to remove, files
at the project's old place.
"""

import secrets
from contextlib import closing
from pathlib import Path

from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.store.mirror_state import MirrorState
from rung.tracking.artifacts import home_of
from rung.tracking.private_mlflow import artifact_locations, rewrite_locations
from rung.tracking.uris import database_file, sqlite_uri


def relocate_store(database: Path, home: Home) -> None:
    """Takes over the experiments whose files came along to this home with the database."""
    if not database.is_relative_to(home.path) or not database.exists():
        return
    for location in artifact_locations(database):
        if (old := home_of(location)) and old != home:
            new = _moved(location, old, home)
            if (home.artifacts / new.rpartition("/")[2]).exists() or not old.own.exists():
                rewrite_locations(database, location, new)


def relocate_search(folder: SearchFolder, chosen_uri: str | None) -> None:
    """A copy whose MLflow store did not come along gets runs of its own there."""
    home = Home.of(folder)
    with closing(MirrorState(folder.mirror_state)) as state:
        if (noted := state.note("home")) == str(home.path):
            return
        state.prepare()
        runs = state.all()
        guesses = (home_of(sent.artifact_uri) for sent in runs.values())
        old = Home(Path(noted)) if noted else next(guesses, None)
        if old and old != home:
            own_uri = _move_own_uri(folder, old, home)
            database = database_file(chosen_uri or own_uri)
            original = old.folder(folder.path.name).path
            if database and database.is_relative_to(home.path):
                for number, sent in runs.items():
                    sent.artifact_uri = _moved(sent.artifact_uri, old, home)
                    state.put(number, sent)
            elif original.exists() and not original.samefile(folder.path):
                state.set_note("copy", secrets.token_hex(4))
                state.clear()
        state.set_note("home", str(home.path))


def _move_own_uri(folder: SearchFolder, old: Home, new: Home) -> str:
    """The store that the search began with. One that lay in the project has moved with it."""
    private = folder.private()
    database = database_file(private.tracking_uri or "")
    if database and database.is_relative_to(old.path):
        private.tracking_uri = sqlite_uri(new.path / database.relative_to(old.path))
        folder.keep_private(private)
    return private.tracking_uri or sqlite_uri(new.database)


def _moved(uri: str, old: Home, new: Home) -> str:
    return uri.replace(old.artifacts.as_uri(), new.artifacts.as_uri(), 1)
