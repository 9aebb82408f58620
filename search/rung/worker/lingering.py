"""Whether a trial's processes may stay alive beside the next trial on their worker."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from rung.processes import has_children, with_descendants
from rung.worker import memory

_EPHEMERAL = range(32768, 65536)


def family() -> set[psutil.Process]:
    own = psutil.Process()
    return {own, *(with_descendants([own]) if has_children() else ())}


def has_room(processes: set[psutil.Process]) -> bool:
    return memory.share_in_use(2 * memory.held_by(processes)) < memory.ROOMY


def is_in_the_way(processes: set[psutil.Process]) -> bool:
    """Whether they hold a fixed port or a file's lock, which the next trial would want too."""
    with suppress(OSError):
        for lock in map(str.split, Path("/proc/locks").read_text().splitlines()):
            if lock[3] == "WRITE" and int(lock[4]) in {process.pid for process in processes}:
                return True
    for process in processes:
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp"):
                port, is_open = connection.laddr.port, connection.status == psutil.CONN_LISTEN
                if is_open and (port not in _EPHEMERAL or str(port) in os.environ.values()):
                    return True
    return False
