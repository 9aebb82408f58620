"""The entry point: errors become messages and exit codes."""

import os
import signal
import sys
from collections.abc import Sequence

from rung.cli.arguments import parse
from rung.errors import RungError


class Interrupted(KeyboardInterrupt):
    pass


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def main(argv: Sequence[str] | None = None) -> int:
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
    except OSError as error:
        print(f"rung: {error}", file=sys.stderr)
        return 1
    return 0
