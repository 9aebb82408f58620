"""A copy of each search in the object store that RUNG_STORAGE names, to outlast this disk.

Files go first. Then one archive, of the record and a list of those files, replaces the last, and
only then are outdated files removed. So the copy is whole whenever it is cut off.
"""

import io
import json
import logging
import os
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from rung.errors import InputError, RungError
from rung.store.buckets import Bucket
from rung.store.files import link_file
from rung.store.folder import Private, SearchFolder
from rung.store.home import Home
from rung.store.mirror_state import MirrorState
from rung.store.record import Record

VARIABLE = "RUNG_STORAGE"
PASS_SECONDS = 10
ARCHIVE, _CONTENTS = "record.zip", "contents.json"
_LEFT_OUT = ("record.db", "mirror.", "private.", "ticket", "lock", "stop", "requests", "drafts")

logger = logging.getLogger(__name__)


def storage() -> Bucket | None:
    return Bucket(address) if (address := os.environ.get(VARIABLE)) else None


def back_up(folder: SearchFolder) -> float:
    """Brings the copy up to date. Returns the seconds for which the search was held still."""
    if (bucket := storage()) is None:
        return 0
    key = _key(folder)
    before = _contents(bucket.read(f"{key}/{ARCHIVE}"))["files"]
    with tempfile.TemporaryDirectory(dir=Home.of(folder).own, prefix="backup-") as name:
        staged, began = SearchFolder(Path(name)), time.monotonic()
        with folder.holding_checkpoints():
            with closing(Record(folder.record)) as record:
                record.copy_to(staged.record)
            files, changed = {}, []
            for name, file in _files(folder.path):
                with suppress(FileNotFoundError):  # It was a draft or a marker.
                    found = file.stat()
                    if before.get(name) != (
                        facts := [found.st_size, found.st_mtime_ns, found.st_mode]
                    ):
                        link_file(file.path, staged.path / name)
                        changed.append(name)
                    files[name] = facts
        held = time.monotonic() - began
        with closing(MirrorState(folder.mirror_state)) as state:
            state.copy_to(staged.mirror_state)
        contents = {"files": files, "env": [*folder.private().env, *folder.private().lacking]}
        with zipfile.ZipFile(staged.path / ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_CONTENTS, json.dumps(contents))
            for database in (staged.record, staged.mirror_state):
                archive.write(database, database.name)
        bucket.upload(staged.path, changed, key)
        bucket.upload(staged.path, [ARCHIVE], key)
    bucket.remove(before.keys() - files.keys(), key)
    return held


@contextmanager
def backing_up(folder: SearchFolder) -> Iterator[None]:
    """Keeps the copy fresh meanwhile. A store that is out of reach does not stop the search."""
    has_ended, faults = threading.Event(), set[str]()

    def attempt() -> float:
        try:
            return back_up(folder)
        except (RungError, OSError) as error:
            if has_ended.is_set() or not faults:
                remedy = f"`rung resume {folder.path.name}` completes it"
                logger.warning("rung: the search's copy is behind, as %s; %s", error, remedy)
            faults.add(str(error))
            return 0

    def follow() -> None:
        while not has_ended.wait(max(PASS_SECONDS, 50 * attempt())):
            pass
        attempt()

    (thread := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def restore(home: Home) -> list[str]:
    """Fetches each copy whose search this home lacks, and returns their ids."""
    if (bucket := storage()) is None:
        raise InputError(f"set {VARIABLE} to where the searches were copied, as s3://bucket/rung")
    restored = []
    for key in bucket.folders():
        search_id = key.partition(".")[0]
        if home.folder(search_id).path.exists() or not (packed := bucket.read(f"{key}/{ARCHIVE}")):
            continue
        contents = _contents(packed)
        with home.creating(search_id) as draft, zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(draft.path, [draft.record.name, draft.mirror_state.name])
            bucket.download(contents["files"], draft.path, key)
            for name, (_, modified, mode) in contents["files"].items():
                (draft.path / name).chmod(mode & 0o777)
                os.utime(draft.path / name, ns=(modified, modified))
            draft.keep_private(Private(lacking=contents["env"]))
        restored.append(search_id)
    return restored


def discard(folder: SearchFolder) -> None:
    if bucket := storage():
        bucket.remove([ARCHIVE], key := _key(folder))
        bucket.remove(bucket.files(key))


def _key(folder: SearchFolder) -> str:
    """A search in a copy of a project must not touch what its original has stored."""
    with closing(MirrorState(folder.mirror_state)) as state:
        return ".".join(filter(None, [folder.path.name, state.note("copy")]))


def _contents(packed: bytes | None) -> dict[str, Any]:
    if packed is None:
        return {"files": {}}
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        return dict(json.loads(archive.read(_CONTENTS)))


def _files(root: Path, under: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Links are left out, since they lead to what is not the search's."""
    for entry in os.scandir(root / under):
        if not under and entry.name.startswith(_LEFT_OUT):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(root, f"{under}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            yield under + entry.name, entry
