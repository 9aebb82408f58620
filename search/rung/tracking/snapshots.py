"""A copy of the record as an artifact, so that any machine reads a search with the same code."""

import atexit
import io
import tempfile
import zipfile
from pathlib import Path

from rung.results.search import Search
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.record import SearchState

FILE = "record.zip"
STATUS_TAG = "rung.status"


def pack(search: Search) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        copy, buffer = SearchFolder(Path(name)), io.BytesIO()
        search.record.copy_to(copy.record)
        search.mirror_state.copy_to(copy.mirror_state)
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in (copy.record, copy.mirror_state):
                archive.write(file, file.name)
    return buffer.getvalue()


def unpack(content: bytes, as_of: float | None, state: SearchState) -> Search:
    """The copy lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="rung-copy-"))
    atexit.register(remove, folder)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)
    return Search(SearchFolder(folder), as_of, state)
