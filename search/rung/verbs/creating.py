"""Lays out a new search's folder."""

from contextlib import closing
from pathlib import Path

from rung.store.folder import Private, SearchFolder
from rung.store.ledger import Ledger
from rung.store.program import Program, keep_code
from rung.store.record import Header, Record
from rung.tracking.store import chosen_uri
from rung.verbs.request import PICKLED


def create_record(folder: SearchFolder, header: Header, env: dict[str, str]) -> Record:
    folder.keep_private(Private(env, chosen_uri()))
    with closing(Ledger(folder.ledger)) as ledger:
        ledger.prepare()
    return Record.create(folder.record, header)


def keep_program(program: Program, target: Path, pickled: bytes | None) -> None:
    keep_code(program, target)
    if pickled:
        (target / PICKLED).write_bytes(pickled)
