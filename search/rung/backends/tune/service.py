"""Answers the calls of actors, templates and trials, each connection on a thread of its own."""

import hashlib
import hmac
import os
import secrets
import socketserver
import tarfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from rung.backends.tune.backend import TuneBackend
from rung.engine.backend import Worker
from rung.network import is_about_network
from rung.results.search import Search
from rung.store.files import fingerprint, receive_tree, send_tree, walk, write_atomically
from rung.store.folder import SearchFolder
from rung.store.inputs import Inputs
from rung.store.mirror_state import MirrorState
from rung.store.secrets import Redactor
from rung.worker.protocol import Address, Briefing, Channel, Exited

LOCAL_NODE = "local"
RUN_ID_SECONDS = 120
LOG_HEAD_BYTES, LOG_TAIL_BYTES = 10_000_000, 1_000_000
"""Of a trial's output, the start is kept, and the end of each leg's."""
_OF_THE_BACKEND: tuple[str, ...] = ("take", "begin", "report", "save", "step_aside", "park", "end")
_OF_THE_BACKEND += ("note_suggestions", "note_ability", "meet")


class Service(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self,
        host: str,
        backend: TuneBackend,
        briefing: Callable[[], Briefing],
        folder: SearchFolder,
        inputs: Inputs,
        redact: Redactor,
        halting_on_error: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__((host, 0), _Connection)
        self.address = Address(host, self.server_address[1], secrets.token_bytes(32))
        self.backend, self.briefing, self.folder = backend, briefing, folder
        self.inputs, self.redact, self.halting_on_error = inputs, redact, halting_on_error
        self.is_local = False
        """Whether the one node's template was started before Ray had given that node a name."""
        self.settling = threading.Lock()
        self.fingerprint = cache(lambda path: fingerprint(Path(path), self.contents(path)))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def contents(self, path: str) -> Iterator[Path]:
        """What is sent of a path. The links in kept code lead to what was left out on purpose."""
        if Path(path).parent != self.folder.code(0).parent:
            yield from dict.fromkeys([Path(path), *walk(Path(path))] if Path(path).exists() else [])
            return
        for folder, _, names in os.walk(path):
            yield Path(folder)
            yield from (file for name in names if not (file := Path(folder, name)).is_symlink())


@contextmanager
def _unless_cut_off() -> Iterator[None]:
    """A connection that breaks is no reason to stop. Its template or Tune reports the loss."""
    try:
        yield
    except OSError as error:
        if not is_about_network(error):
            raise
    except (EOFError, tarfile.ReadError):
        pass


class _Connection(socketserver.BaseRequestHandler):
    server: Service
    _seat: str | None = None

    def handle(self) -> None:
        server = self.server
        self.request.settimeout(30)
        with server.halting_on_error(), _unless_cut_off():
            if not hmac.compare_digest(self._read_token(), server.address.token):
                return
            with closing(Channel(self.request)) as self._channel:
                while True:
                    method, arguments = self._receive()
                    owner = server.backend if method in _OF_THE_BACKEND else self
                    self._channel.send(getattr(owner, method)(*arguments))
        if self._seat:
            with server.halting_on_error():
                server.backend.seats.remove(self._seat, has_died=False)

    def serve(self, worker: Worker, env: dict[str, str], ticket: str) -> Any:
        self._seat = worker.name
        worker = replace(worker, node=LOCAL_NODE) if self.server.is_local else worker
        return self.server.backend.seats.serve(worker, env, ticket)

    def template(self, name: str) -> None:
        backend, name = self.server.backend, LOCAL_NODE if self.server.is_local else name
        self._channel.send(self.server.briefing())
        node = backend.add_template(name, self._channel)
        try:
            while event := self._receive():
                if isinstance(event, Exited):
                    backend.note_exit(event.process, event.cause)
                else:
                    backend.free_memory(name)
        finally:
            backend.lose_template(name, node)

    def log(self, leg_id: int) -> None:
        process = self.server.backend.process_of(leg_id)
        name = "probe" if not process.leg or process.leg.is_probe else process.leg.trial
        process.has_logged.clear()
        self._channel.send(None)
        try:
            self._write_log(self.server.folder.log(name))
        finally:
            process.has_logged.set()
        raise EOFError

    def upload(self, draft: str) -> None:
        self._channel.send(None)
        receive_tree(self.request, self.server.folder.drafts / Path(draft).name)
        raise EOFError

    def download(self, path: str) -> None:
        self._channel.send(None)
        with suppress(FileNotFoundError):  # The other end finds its files cut short.
            send_tree(self.request, Path(path).parent, self.server.contents(path))
        raise EOFError

    def fingerprint(self, path: str) -> tuple[int, str]:
        return self.server.fingerprint(path)

    def note_inputs(self, leg: int, paths: list[str]) -> None:
        with self.server.halting_on_error():
            self.server.inputs.check(paths)

    def settle(self, name: str, offer: str | None) -> str | None:
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]
        file = self.server.folder.settled / f"{digest}.json"
        with self.server.settling:
            if offer and not file.exists():
                file.parent.mkdir(exist_ok=True)
                write_atomically(file, offer)
            return file.read_text() if file.exists() else None

    def study_trials(self) -> list[Any]:
        search = Search(self.server.folder)
        with closing(search.record), closing(search.mirror_state):
            return search.study().get_trials(deepcopy=False)

    def run_id(self, trial: int) -> str | None:
        deadline, attempt = (
            time.monotonic() + RUN_ID_SECONDS,
            self.server.backend.engine.attempt(trial),
        )
        with closing(MirrorState(self.server.folder.mirror_state)) as mirrored:
            while time.monotonic() < deadline:
                if (sent := mirrored.get(trial)) and sent.has_params and sent.attempt == attempt:
                    return sent.run_id
                if mirrored.trouble():
                    break
                time.sleep(0.02)
        return None

    def _read_token(self) -> bytes:
        token = b""
        while len(token) < 32 and (part := self.request.recv(32 - len(token))):
            token += part
        return token

    def _receive(self) -> Any:
        try:
            return self._channel.recv()
        except OSError as error:  # However the connection broke, it is no fault of the disk.
            raise EOFError from error

    def _write_log(self, file: Path) -> None:
        size, left_out = file.stat().st_size if file.exists() else 0, 0
        tail: deque[bytes] = deque()

        def write(line: bytes) -> None:
            with file.open("a", encoding="utf-8", newline="") as log:
                log.write(self.server.redact(line.decode(errors="replace")))

        with self.request.makefile("rb") as stream, suppress(ConnectionError):
            kept = 0
            for line in iter(lambda: stream.readline(1 << 16), b""):
                if (size := size + len(line)) <= LOG_HEAD_BYTES:
                    write(line)
                    continue
                tail.append(line)
                kept += len(line)
                while kept > LOG_TAIL_BYTES:
                    kept, left_out = kept - len(tail[0]), left_out + len(tail.popleft())
        if tail:
            note = f"\n[{left_out:,} bytes of output are left out here]\n" if left_out else ""
            write(note.encode() + b"".join(tail))
