"""Answers the workers' calls, each connection on a thread of its own."""

import hashlib
import hmac
import os
import pickle
import secrets
import socketserver
import sqlite3
import tarfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rung.driver.dispatcher import Dispatcher
from rung.store.files import walk, write_files
from rung.store.folder import SearchFolder
from rung.store.mirror_state import MirrorState
from rung.store.record import SearchState
from rung.store.secrets import Redactor
from rung.worker.protocol import Address, Briefing, Parcel

RUN_ID_SECONDS = 120
_OWN_METHODS = ("briefing", "parcel", "settle", "run_id")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self,
        host: str,
        folder: SearchFolder,
        dispatcher: Dispatcher,
        briefing: Briefing,
        redact: Redactor,
    ) -> None:
        super().__init__((host, 0), _Connection)
        self.address = Address(host, self.server_address[1], secrets.token_bytes(32))
        self.folder, self.dispatcher, self.redact = folder, dispatcher, redact
        self._briefing = briefing
        self._parcels: dict[str, Parcel] = {}
        self._settling = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def briefing(self) -> Briefing:
        return self._briefing

    def parcel(self, path: str) -> Parcel:
        if path not in self._parcels:
            stats = [
                (f, (s := f.stat()).st_size, s.st_mtime_ns)
                for f in self.contents(path)
                if f.is_file()
            ]
            digest = hashlib.sha256(repr([path, stats]).encode()).hexdigest()[:24]
            self._parcels[path] = Parcel(path, sum(size for _, size, _ in stats), digest)
        return self._parcels[path]

    def contents(self, path: str) -> Iterator[Path]:
        """What is sent of a path. The links in kept code lead to what was left out on purpose."""
        if path not in self._briefing.code:
            yield from dict.fromkeys([Path(path), *walk(Path(path))])
            return
        for folder, _, names in os.walk(path):
            yield Path(folder)
            yield from (file for name in names if not (file := Path(folder, name)).is_symlink())

    def settle(self, name: str, offer: str | None) -> str | None:
        """The first offer that any worker made under this name, in this search or its sources."""
        file = self.folder.settled / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"
        with self._settling:
            if offer and not file.exists():
                write_files(self.folder.drafts, {file.name: offer.encode()})
                file.parent.mkdir(exist_ok=True)
                (self.folder.drafts / file.name).rename(file)
            return file.read_text() if file.exists() else None

    def run_id(self, trial: int) -> str | None:
        """Waits until the mirror has made the trial's run, unless MLflow is out of reach."""
        deadline, attempt = time.monotonic() + RUN_ID_SECONDS, self.dispatcher.attempt(trial)
        with closing(MirrorState(self.folder.mirror_state)) as ledger:
            while time.monotonic() < deadline:
                if (sent := ledger.get(trial)) and sent.has_params and sent.attempt == attempt:
                    return sent.run_id
                if ledger.trouble():
                    break
                time.sleep(0.02)
        return None


class _Connection(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def handle(self) -> None:
        token = self.server.address.token
        self.connection.settimeout(30)
        try:
            if not hmac.compare_digest(self.rfile.read(len(token)), token):
                return
            self.connection.settimeout(None)
            while self._answer(*pickle.load(self.rfile)):
                pass
        except (EOFError, ConnectionError, TimeoutError, pickle.UnpicklingError):
            pass  # The worker is gone, which Tune reports with the cause.
        except (OSError, sqlite3.Error) as error:
            self.server.dispatcher.halt(SearchState.FAILED, describe_storage_fault(error))
        except Exception:
            self.server.dispatcher.halt(SearchState.FAILED, traceback.format_exc())

    def finish(self) -> None:
        with suppress(OSError):
            super().finish()

    def _answer(self, method: str, arguments: tuple[Any, ...]) -> bool:
        if method in ("upload_log", "download"):
            self._reply(None)
            getattr(self, method)(*arguments)
            return False
        desk = self.server if method in _OWN_METHODS else self.server.dispatcher
        self._reply(getattr(desk, method)(*arguments))
        return True

    def _reply(self, value: object) -> None:
        pickle.dump(value, self.wfile, protocol=5)
        self.wfile.flush()

    def upload_log(self, trial: int) -> None:
        for line in iter(lambda: self.rfile.readline(1 << 20), b""):
            with self.server.folder.log(trial).open("a", encoding="utf-8") as log:
                log.write(self.server.redact(line.decode(errors="replace")))

    def download(self, path: str) -> None:
        with tarfile.open(fileobj=self.wfile, mode="w|", dereference=True) as archive:
            for item in self.server.contents(path):
                archive.add(item, item.relative_to(Path(path).parent), recursive=False)


def describe_storage_fault(error: Exception) -> str:
    return f"the search's folder cannot be written ({error}); free some disk space, then resume"
