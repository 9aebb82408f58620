"""`python -m rung.api.job`: runs one verb on a cluster's head, for `jobs.py`."""

import base64
import json
import os
import signal
import socket
import sys
import tarfile
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from rung import api
from rung.api import queue
from rung.api.auto_resume import keep, require_room
from rung.api.retraining import require_sound
from rung.cluster.jobs import ENDING, ERRORS, HEAD_ADDRESS, PAYLOAD, QUEUED, REQUEST, RESULT
from rung.errors import InputError, RungError, SearchQueued, SearchStopped
from rung.results.search import Search
from rung.store.files import remove
from rung.store.home import Home
from rung.tracking import snapshots
from rung.tracking.store import chosen_uri, is_shared
from rung.views import summaries


def _adopt(search_id: str) -> Search:
    home = Home.current()
    with home.creating(search_id) as draft:
        _unpack(draft.path)
        private = draft.private()
        private.tracking_uri = chosen_uri()
        draft.keep_private(private)
        _vet(Search(draft))
    if not queue.may_start(home.folder(search_id)):
        raise SearchQueued(f"{QUEUED}{search_id}, until there is room for it")
    return _resume(search_id)


def _vet(search: Search) -> None:
    try:
        for path in search.record.header().programs[0]["data"].values():
            if not (search.folder.path / path).exists():
                raise InputError(
                    f"{path} is too large to submit, and node {socket.gethostname()} (the head) "
                    "cannot see it; put it at that path there"
                )
        require_room(search.spec)
    finally:
        search.record.close()
        search.mirror_state.close()


def _resume(search_id: str, **options: Any) -> Search:
    folder = Home.current().find(search_id)
    if Path(PAYLOAD).exists():
        with folder.hold():
            remove(folder.code(0))
            _unpack(folder.path)
    return keep(Search(folder), lambda: api.resume(search_id, **options))


def _revive(search_id: str) -> Search:
    return keep(Search(Home.current().find(search_id)), None)


def _unpack(target: Path) -> None:
    with tarfile.open(PAYLOAD) as archive:
        archive.extractall(target, filter="data")
    Path(PAYLOAD).unlink()


def _copy(search: str) -> dict[str, Any]:
    """The record as it is now, for a client that MLflow cannot tell."""
    found = Search(Home.current().find(search))
    return {"state": found.state(), "record": base64.b64encode(snapshots.pack(found)).decode()}


def _logs(search: str, **options: Any) -> None:
    last = "\n"
    for piece in api.logs(Search(Home.current().find(search)), **options):
        print(last := piece, end="", flush=True)
    if not last.endswith("\n"):
        print()


_DRIVING: dict[str, Any] = {"adopt": _adopt, "resume": _resume, "revive": _revive}
_OTHERS: dict[str, Any] = {"copy": _copy, "logs": _logs}


def _perform(request: dict[str, Any]) -> Any:
    os.environ.setdefault("RUNG_HOME", str(Path.home() / "rung"))
    if address := os.environ.get(HEAD_ADDRESS):
        os.environ["RAY_ADDRESS"] = address
    if chosen_uri() is None:
        os.environ.update(request["env"])
    verb, arguments = request["verb"], request["arguments"]
    if verb == "serve_queue":
        return queue.serve(Home.current())
    queue.ensure_served(Home.current())
    if verb not in _OTHERS and not is_shared(chosen_uri()):
        raise InputError(
            "a cluster needs a tracking server; set MLFLOW_TRACKING_URI, here or there"
        )
    if verb in _DRIVING:
        try:
            search = _DRIVING[verb](request["search"], **arguments)
        finally:
            queue.ensure_served(Home.current())
        print(ENDING, end="", flush=True)
        summaries.show_ending(search)
        if outcome := search.outcome():
            require_sound(outcome)
        return None
    result = (_OTHERS.get(verb) or getattr(api, verb))(**arguments)
    return asdict(result) if is_dataclass(result) and not isinstance(result, type) else result


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = json.loads(Path(REQUEST).read_bytes())
    Path(REQUEST).unlink()
    try:
        try:
            answer, code = {"value": _perform(request)}, 0
        except KeyboardInterrupt:
            raise SearchStopped("its job was stopped; `rung resume` carries on") from None
    except RungError as error:
        if request["search"]:
            print(error if isinstance(error, SearchQueued) else f"{ENDING}{error}", flush=True)
        kind = next(name for name, kind in ERRORS.items() if isinstance(error, kind))
        answer, code = {"error": kind, "message": str(error)}, error.exit_code
    print(RESULT + json.dumps(answer), flush=True)
    return code


if __name__ == "__main__":
    sys.exit(main())
