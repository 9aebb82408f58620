"""A copy of the record as an artifact, so that any machine reads a search with the same code."""

import io
import tempfile
import zipfile
from pathlib import Path

from rung.results.search import Search
from rung.results.types import Status
from rung.store.folder import SearchFolder

FILE = "record.zip"
STATUS_TAG = "rung.status"


def pack(search: Search) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        copy, buffer = SearchFolder(Path(name)), io.BytesIO()
        search.record.copy_to(copy.record)
        search.ledger.copy_to(copy.ledger)
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in (copy.record, copy.ledger):
                archive.write(file, file.name)
    return buffer.getvalue()


def unpack(content: bytes, folder: Path, status: Status) -> Search:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)
    return Search(SearchFolder(folder), status.as_of, status.state)
