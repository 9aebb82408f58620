"""Moves checkpoints between a trial's process and the search's folder."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rung.store.files import describe_storage_fault, flush, remove, send_tree, walk
from rung.worker.node_files import NodeFiles, download
from rung.worker.protocol import Address, Checkpoint, DriverClient, DriverLost, Fault, LegFault

Saver = Callable[[Path], Callable[[], None] | None]
"""Saves into an empty folder. It may return the rest of the work, to be done while training."""


class Checkpoints:
    """Beside the record, a draft is written in place. From another node it is streamed there."""

    def __init__(self, address: Address, files: NodeFiles) -> None:
        self._address, self._files = address, files
        self._drafts = files.search.drafts if files.shares_disk else files.scratch
        self._temporary: list[Path] = []

    def draft(self) -> Path:
        with self.writing():
            (folder := self._drafts / uuid.uuid4().hex).mkdir()
        return folder

    def copy(self, folder: Path, draft: Path) -> None:
        """A `Saver` for files that the user's code has written, and may change afterwards."""
        for file in walk(folder):
            with file.open("rb") as source, self.writing():
                (target := draft / file.relative_to(folder)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                with target.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)

    def hand_over(self, draft: Path) -> str:
        """Returns the draft's name once all of it is on the driver's disk."""
        if self._files.shares_disk:
            with self.writing():
                flush(draft)
            return draft.name
        with closing(DriverClient(self._address)) as driver:
            driver.call("upload", draft.name)
            try:
                send_tree(driver.channel.socket, draft, draft.rglob("*"))
            except ConnectionError as error:
                raise DriverLost from error
        remove(draft)
        return draft.name

    def fetch(self, checkpoint: Checkpoint) -> Path:
        """A folder to read, and not to change."""
        if self._files.shares_disk:
            return Path(checkpoint.path)
        target = self.temporary()
        download(self._address, checkpoint.path, target)
        return target / Path(checkpoint.path).name

    def temporary(self) -> Path:
        """An empty folder that lasts as long as the leg."""
        self._temporary.append(Path(tempfile.mkdtemp(dir=self._files.scratch)))
        return self._temporary[-1]

    def close(self) -> None:
        for folder in self._temporary:
            remove(folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LegFault(Fault.FATAL, describe_storage_fault(self._drafts, error)) from None
