"""Runs an unmodified script as a trial: parameters in as arguments, metrics out as lines."""

import os
import select
import shutil
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from rung.errors import RungError
from rung.params import Params
from rung.processes import send, with_descendants
from rung.worker.adapters import script_fork, user_mlflow
from rung.worker.adapters.libraries import Libraries
from rung.worker.adapters.script_epochs import ScriptEpochs
from rung.worker.adapters.script_saves import Saves
from rung.worker.adapters.script_text import MAX_LINE, command_line, split_redraws, sweep_command
from rung.worker.continuing import keep_new_settings
from rung.worker.hooks.link import Link
from rung.worker.node_files import ProgramFiles
from rung.worker.protocol import Fault, Leg, LegFault
from rung.worker.reporter import Reporter

GLANCE_SECONDS = 0.02
PRINTED = "printed lines"
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin")


class ScriptRun:
    """Starts the script. Until `follow` is called, the caller must have no other thread."""

    def __init__(
        self,
        files: ProgramFiles,
        root: Path,
        config: Params,
        report: Reporter,
        libraries: Callable[[bool], Libraries],
        on_begun: Callable[[Leg], None],
    ) -> None:
        program, leg, folder = files.program, report.leg, report.checkpoints.temporary()
        if leg.checkpoint:
            shutil.copytree(report.checkpoints.fetch(leg.checkpoint), folder, dirs_exist_ok=True)
        values = {"checkpoint": folder, "epochs": config["epochs"], "seed": config["seed"]}
        words = command_line(program, config, values)
        if report.briefing.written_for == "wandb":
            words = sweep_command(program, config, values, report.checkpoints.temporary())
        words = _located(words, root / program.workdir)
        os.environ.update(RUNG_EPOCHS=str(config["epochs"]), RUNG_SEED=str(config["seed"]))
        os.environ.update(RUNG_CHECKPOINT_DIR=str(folder))
        arguments = script_fork.script_arguments(words, report.briefing.env)
        may_save = any(str(folder) in word for word in words) or b"RUNG_CHECKPOINT" in files.text
        saves = Saves(folder, runs_ahead=arguments is None)
        self._epochs = ScriptEpochs(report, program.script["pattern"], saves, may_save)
        self._libraries = libraries(not (may_save or program.script["pattern"]))
        self._requests, self._report = self._libraries.follow_script(), report
        self._has_told = False
        self._tail: deque[str] = deque(maxlen=20)
        self._rest = b""
        (self._output, output), (replies, self._replies) = os.pipe(), os.pipe()
        if arguments is None:
            self._pid = _spawn(words, files, output)
        elif pid := os.fork():
            self._pid = pid
        else:
            if leg.has_new_settings:
                keep_new_settings()
            Link.join().on_first = lambda: on_begun(leg)
            script_fork.run(arguments, output, replies, lambda: on_begun(leg))
        os.close(output)
        report.halting = _halted

    def follow(self) -> None:
        """Reports each epoch, until the script exits or is not wanted any more."""
        code = None
        try:
            while code is None:
                if not self._read(GLANCE_SECONDS, has_ended=False):
                    pid, status = os.waitpid(self._pid, os.WNOHANG)
                    code = os.waitstatus_to_exitcode(status) if pid else None
                if code is None:
                    self._epochs.wait()
        finally:
            send(with_descendants([psutil.Process()]), signal.SIGKILL)
        while self._read(0, has_ended=True):
            pass
        self._take_lines(self._rest + b"\n", has_ended=True)
        if self._report.source in (None, PRINTED):
            self._epochs.finish(code == 0, self._libraries.unclaimed)
        tail = "\n".join(self._tail).strip()
        if code < 0:
            name = signal.Signals(-code).name
            raise LegFault(Fault.KILLED, f"{tail}\nthe script was killed by {name}".strip())
        if code > 0:
            raise RungError(f"the script exited with code {code}:\n{tail}")

    def _read(self, seconds: float, has_ended: bool) -> bool:
        """Passes on what the script has printed, and says whether there was anything."""
        if not (ready := select.select([self._output, self._requests], [], [], seconds)[0]):
            return False
        if self._output not in ready or not (chunk := os.read(self._output, 1 << 20)):
            if self._requests in ready and not has_ended:
                self._libraries.answer()
                return True
            select.select([], [], [], min(seconds, 0.002))
            return False
        for index, text in enumerate(chunk.split(script_fork.MARK)):
            if index:
                is_news = self._epochs.has_begun and not self._has_told
                self._has_told |= is_news
                os.write(self._replies, script_fork.HAS_BEGUN if is_news else script_fork.GO_ON)
            sys.stdout.buffer.write(text)
            sys.stdout.flush()
            self._take_lines(self._rest + text, has_ended)
        return True

    def _take_lines(self, text: bytes, has_ended: bool) -> None:
        *whole, rest = text.split(b"\n")
        self._rest, lines = (
            rest[-10 * MAX_LINE :],
            [line.decode(errors="replace") for line in whole],
        )
        later = (i for i in reversed(range(1, len(lines))) if self._epochs.is_epoch(lines[i]))
        last = next(later, 0)
        for index, line in enumerate(lines):
            self._tail.append(split_redraws(line)[0][-2000:])
            if self._is_read(line):
                self._epochs.add(line, is_stale=index < last, has_ended=has_ended)

    def _is_read(self, line: str) -> bool:
        """Lines count unless a library gives the curve, as `wandb` does in any sweep."""
        report = self._report
        if report.source is None and not report.briefing.written_for:
            return not self._epochs.is_epoch(line) or report.claim(PRINTED)
        return report.source == PRINTED


def _located(words: list[str], code: Path) -> list[str]:
    """With this interpreter for `python`, and the kept code for any that has been edited."""
    if words[0] in ("python", "python3"):
        words = [sys.executable, *words[1:]]
    if code != Path.cwd():
        is_code = [word.endswith((".py", ".sh")) and (code / word).is_file() for word in words]
        words = [str(code / w) if is_code[index] else w for index, w in enumerate(words)]
    if not shutil.which(words[0]):
        raise RungError(f"command: `{words[0]}` is not a program that this node can run")
    return words


def _spawn(words: list[str], files: ProgramFiles, output: int) -> int:
    """Its reads cannot be redirected, so once its files are edited it runs in the kept copy."""
    mentions = files.text + " ".join(words).encode(errors="replace")
    if any(os.fsencode(name.name) in mentions for name in files.edited(_SETTINGS)):
        os.chdir(files.kept / files.program.workdir)
    actions = [(os.POSIX_SPAWN_DUP2, output, number) for number in (1, 2)]
    env = os.environ | user_mlflow.variables(files)
    return os.posix_spawnp(words[0], words, env, file_actions=actions, setsigdef=[signal.SIGPIPE])


@contextmanager
def _halted() -> Iterator[None]:
    family = with_descendants([psutil.Process()])
    send(family, signal.SIGSTOP)
    send(family := with_descendants(family), signal.SIGSTOP)  # One may just have forked.
    try:
        yield
    finally:
        send(family, signal.SIGCONT)
