"""`python -m rung.service.job`: runs one verb on a cluster's head, for `jobs.py`."""

import json
import os
import signal
import socket
import sys
import tarfile
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from rung import api, errors
from rung.errors import InputError, RungError
from rung.results.search import Search
from rung.service.jobs import PAYLOAD, REQUEST, RESULT
from rung.store.files import remove
from rung.store.home import Home
from rung.tracking.store import chosen_uri, is_shared
from rung.verbs.launch import MIRROR_PATIENCE, launch
from rung.views import summaries

A_DAY = "86400"


def _adopt(search_id: str) -> Search:
    home = Home.current()
    with home.creating(search_id) as draft:
        _unpack(draft.path)
        private = draft.private()
        private.tracking_uri = chosen_uri()
        draft.keep_private(private)
        for path in Search(draft).record.header().programs[0]["data"].values():
            if not (draft.path / path).exists():
                raise InputError(
                    f"{path} is too large to submit, and node {socket.gethostname()} (the head) "
                    "cannot see it; put it at that path there"
                )
    folder = home.folder(search_id)
    with folder.hold() as lock:
        return launch(folder, lock, None, show=True)


def _resume(search_id: str, **options: Any) -> Search:
    folder = Home.current().find(search_id)
    if Path(PAYLOAD).exists():
        with folder.hold():
            remove(folder.code(0))
            _unpack(folder.path)
    return api.resume(search_id, **options)


def _unpack(target: Path) -> None:
    with tarfile.open(PAYLOAD) as archive:
        archive.extractall(target, filter="data")
    Path(PAYLOAD).unlink()


def _perform(request: dict[str, Any]) -> Any:
    os.environ.setdefault("RUNG_HOME", str(Path.home() / "rung"))
    if chosen_uri() is None:
        os.environ.update(request["env"])
    if not is_shared(chosen_uri()):
        raise InputError(
            "a cluster needs a tracking server; set MLFLOW_TRACKING_URI, here or there"
        )
    if request["search"]:
        os.environ.setdefault(MIRROR_PATIENCE, A_DAY)  # Nobody is waiting at a terminal.
        drive = _adopt if request["verb"] == "adopt" else _resume
        summaries.show_ending(drive(request["search"], **request["arguments"]))  # type: ignore[operator]
        return None
    result = getattr(api, request["verb"])(**request["arguments"])
    return asdict(result) if is_dataclass(result) and not isinstance(result, type) else result


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = json.loads(Path(REQUEST).read_bytes())
    Path(REQUEST).unlink()
    try:
        answer, code = {"value": _perform(request)}, 0
    except RungError as error:
        if request["search"]:
            print(error, file=sys.stderr, flush=True)
        kind = next(c.__name__ for c in type(error).__mro__ if hasattr(errors, c.__name__))
        answer, code = {"error": kind, "message": str(error)}, error.exit_code
    print(RESULT + json.dumps(answer), flush=True)
    return code


if __name__ == "__main__":
    sys.exit(main())
