"""Where each part of one search lies, and the lock that says it is running."""

import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rung.errors import InputError
from rung.store.files import write_atomically


@dataclass
class Private:
    """What may hold secrets. It lies in a file that only its owner reads, and is never mirrored."""

    env: dict[str, str] = field(default_factory=dict)
    tracking_uri: str | None = None
    lacking: list[str] = field(default_factory=list)
    """The names in `env` whose values were lost with the disk that the search was on."""

    def require_whole(self, given: Mapping[str, object]) -> None:
        if names := [name for name in self.lacking if name not in {**self.env, **given}]:
            words = " ".join(f"env.{name}=VALUE" for name in names)
            raise InputError(f"a restored search lacks its `env`, which is not copied; add {words}")


@dataclass(frozen=True)
class SearchFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "record.db"

    @property
    def mirror_state(self) -> Path:
        return self.path / "mirror.db"

    @property
    def stop_request(self) -> Path:
        return self.path / "stop"

    @property
    def requests(self) -> Path:
        """Holds a file for each change that `steer` asks of the driver, and then its answer."""
        return self.path / "requests"

    @property
    def auto_resume(self) -> Path:
        """Exists while a cluster's head is to resume the search after any death."""
        return self.path / "kept"

    @property
    def ticket(self) -> Path:
        """Exists while the search waits in the head's queue, whose job keeps touching it."""
        return self.path / "ticket"

    @property
    def fetched(self) -> Path:
        """The data that came from an object store."""
        return self.path / "fetched"

    @property
    def drafts(self) -> Path:
        return self.path / "drafts"

    @property
    def settled(self) -> Path:
        """The rows that the built-in trainables hold out, so that every trial uses the same."""
        return self.path / "settled"

    @property
    def inputs(self) -> Path:
        """The fingerprints of the data that trials read, so that all see one version of it."""
        return self.path / "inputs.json"

    @property
    def model(self) -> Path:
        return self.path / "model"

    def code(self, program: int) -> Path:
        return self.path / "code" / str(program)

    def checkpoints(self, trial: int) -> Path:
        return self.path / "checkpoints" / str(trial)

    def checkpoint(self, trial: int, epoch: float) -> Path:
        """Epoch 0 holds the checkpoint that a continued trial starts from."""
        return self.checkpoints(trial) / str(epoch)

    def evaluation(self, trial: int) -> Path:
        return self.path / "evaluations" / str(trial)

    def log(self, name: int | str) -> Path:
        """What a trial printed, by its number; or the `search`, `driver` or `tracking` log."""
        return self.path / "logs" / f"{name}.log"

    def written_files(self) -> set[str]:
        """The files of the project that trials wrote, which therefore are no inputs."""
        file = self.path / "written"
        names = os.fsdecode(file.read_bytes()).split("\0")[:-1] if file.exists() else []
        return {os.path.normpath(self.path / name) for name in names}

    def note_written(self, path: str) -> None:
        """Any process may call this."""
        if path not in self.written_files():
            with (self.path / "written").open("ab") as file:
                file.write(os.fsencode(os.path.relpath(path, self.path)) + b"\0")

    def private(self) -> Private:
        file = self.path / "private.json"
        try:
            return Private(**json.loads(file.read_bytes())) if file.exists() else Private()
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{file} is damaged ({error}); delete it, and give the spec's `env` again as in "
                f"`rung resume {self.path.name} env.NAME=VALUE`"
            ) from None

    def keep_private(self, private: Private) -> None:
        write_atomically(self.path / "private.json", json.dumps(vars(private)), mode=0o600)

    @contextmanager
    def hold(self) -> Iterator[int]:
        """Takes the right to write, and gives the lock's descriptor for a child to inherit.

        The kernel frees the lock when its last holder dies, however that happens.
        """
        with (self.path / "lock").open("a+") as file:
            deadline = time.monotonic() + 2  # Readers take it for an instant, to look.
            while not _try_lock(file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    file.seek(0)
                    raise InputError(
                        f"{self.path.name} is already running, held by {file.read()}; "
                        f"`rung stop {self.path.name}` ends it"
                    )
                time.sleep(0.05)
            file.truncate(0)
            print(f"process {os.getpid()} on {socket.gethostname()}", end="", file=file, flush=True)
            yield file.fileno()

    @contextmanager
    def holding_checkpoints(self) -> Iterator[None]:
        """Within this, no other process removes a checkpoint, so they all match the record."""
        descriptor = os.open(self.path / "lock-checkpoints", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def is_queued(self) -> bool:
        return is_recent(self.ticket, seconds=60)

    def is_active(self) -> bool:
        """Whether it runs, or waits its turn to."""
        return self.is_queued() or self.is_held()

    def is_held(self) -> bool:
        if not (self.path / "lock").exists():
            return False
        with (self.path / "lock").open() as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)


def is_recent(file: Path, seconds: float) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - file.stat().st_mtime < seconds
    return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
