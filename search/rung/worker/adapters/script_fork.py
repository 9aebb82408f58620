"""Runs `python FILE` in a fork, which spares it the seconds that importing its libraries takes."""

import io
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from rung.processes import die_with_parent
from rung.worker import leaving
from rung.worker.reporter import Reporter

MARK = b"\0rung\0"
"""Follows each line. The script then waits for a byte in reply, so it never runs ahead."""
GO_ON, HAS_BEGUN = b"0", b"1"


def script_arguments(words: list[str], env: dict[str, str]) -> list[str] | None:
    """What follows `python`, if a fork would run it as a new interpreter does."""
    arguments = words[2:] if words[1:2] == ["-u"] else words[1:]
    if words[0] != sys.executable or any(name.startswith(("PYTHON", "LD_")) for name in env):
        return None
    if arguments[:1] == ["-m"] and len(arguments) > 1:
        folder = Path.cwd()
    elif arguments and arguments[0].endswith(".py") and Path(arguments[0]).is_file():
        folder = Path(arguments[0]).resolve().parent
    else:
        return None
    own = [*folder.glob("*.py"), *(file.parent for file in folder.glob("*/__init__.py"))]
    return None if any(path.stem in sys.modules for path in own) else arguments


class _Output(io.FileIO):
    _turn = threading.RLock()

    def __init__(self, number: int, replies: int, on_begun: Callable[[], None]) -> None:
        super().__init__(number, "w", closefd=False)
        self._replies, self._on_begun, self._pid = replies, on_begun, os.getpid()

    def write(self, data: Any) -> int:
        rest = data = bytes(data)
        while rest:
            rest = rest[super().write(rest) or 0 :]
        if b"\n" in data and os.getpid() == self._pid:
            with self._turn:
                super().write(MARK)
                if os.read(self._replies, 1) == HAS_BEGUN:
                    self._on_begun()
        return len(data)


def run(arguments: list[str], output: int, replies: int, on_begun: Callable[[], None]) -> NoReturn:
    """In the forked process. `on_begun` is called once the first epoch has been printed."""
    status: Any = 1
    try:
        die_with_parent()
        Reporter.current = None
        os.dup2(output, 1)
        os.dup2(output, 2)
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(
                _Output(n, replies, on_begun), "utf-8", "backslashreplace", write_through=True
            )
            for n in (1, 2)
        )
        sys.modules["__main__"] = main = ModuleType("__main__")
        status = _run_main(arguments, main)
        leaving.run_exit_handlers(patience=0)
        vars(main).clear()  # Closes what the script left open.
        leaving.flush_files()
    finally:
        os._exit(status)


def _run_main(arguments: list[str], main: ModuleType) -> int:
    try:
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            sys.path.insert(0, str(Path.cwd()))
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            file, sys.argv = Path(arguments[0]), arguments
            sys.path.insert(0, str(file.resolve().parent))
            main.__file__ = str(file.absolute())
            exec(compile(file.read_bytes(), main.__file__, "exec"), vars(main))
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    except BaseException as error:
        traceback.print_exception(
            error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        )
        return 1
    return 0
