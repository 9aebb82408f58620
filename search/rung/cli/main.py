"""The entry point: errors become messages and exit codes."""

import errno
import io
import os
import signal
import sqlite3
import sys
from collections.abc import Sequence

from rung.cli.arguments import parse
from rung.errors import RungError


class Interrupted(KeyboardInterrupt):
    pass


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _allow_any_character()
    arguments = parse(argv)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        from rung.cli import commands  # After parsing, so that --help imports nothing.

        getattr(commands, f"do_{arguments.command}")(arguments)
        sys.stdout.flush()
    except RungError as error:
        print(f"rung: {error}", file=sys.stderr)
        return error.exit_code
    except Interrupted as interruption:
        print(
            "rung: interrupted", *getattr(interruption, "__notes__", []), sep="; ", file=sys.stderr
        )
        return 128 + interruption.args[0]
    except BrokenPipeError:  # As in `rung trials x | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (OSError, sqlite3.Error) as error:
        print(f"rung: {_explain(error)}", file=sys.stderr)
        return 1
    return 0


def _allow_any_character() -> None:
    """In an ASCII locale, starts again in Python's UTF-8 mode, which all that it starts inherits.

    That is the only way to change how arguments and file names are read.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"}
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _explain(error: OSError | sqlite3.Error) -> str:
    from rung.store.home import Home

    home = Home.current()
    if isinstance(error, OSError):
        is_refused = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
        is_home = str(error.filename).startswith(str(home.own))
        return home.why_unwritable(error.strerror) if is_refused and is_home else str(error)
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
        return home.why_unwritable(error)
    return f"a database in {home.own} failed: {error}"
