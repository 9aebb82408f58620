"""Lays out a new search's folder."""

from contextlib import closing
from pathlib import Path

from rung.api.request import PICKLED
from rung.store.folder import Private, SearchFolder
from rung.store.mirror_state import MirrorState
from rung.store.program import Program, keep_code
from rung.store.record import Header, Record
from rung.tracking.store import chosen_uri


def create_record(folder: SearchFolder, header: Header, env: dict[str, str]) -> Record:
    folder.keep_private(Private(env, chosen_uri()))
    with closing(MirrorState(folder.mirror_state)) as ledger:
        ledger.prepare()
    return Record.create(folder.record, header)


def keep_program(program: Program, target: Path, pickled: bytes | None) -> None:
    keep_code(program, target)
    if pickled:
        (target / PICKLED).write_bytes(pickled)
