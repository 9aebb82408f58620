"""Runs an unmodified script as a trial: parameters in as arguments, metrics out as lines."""

import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

from rung.errors import RungError
from rung.params import Params
from rung.store.files import Files, write_files
from rung.store.program import Program
from rung.worker.protocol import Leg
from rung.worker.reporter import Reporter
from rung.worker.script_saves import Folder, follow
from rung.worker.script_text import command_line, parse_metrics


class ScriptKilled(RungError):
    pass


def train_script(
    program: Program, code: Path, config: Params, leg: Leg, metric: str, report: Reporter
) -> Files | None:
    """Runs to the end, and returns whatever the script saved after its last epoch."""
    with tempfile.TemporaryDirectory(prefix="rung-checkpoint-") as name:
        write_files(Path(name), leg.checkpoint or {})
        values = {"checkpoint": name, "epochs": config["epochs"], "seed": config["seed"]}
        words = command_line(program, config, values)
        if words[0] in ("python", "python3"):
            words[0] = sys.executable
        if code != Path.cwd():
            words = [
                str(code / w) if w.endswith((".py", ".sh")) and (code / w).is_file() else w
                for w in words
            ]
        if not shutil.which(words[0]):
            raise RungError(f"command: `{words[0]}` is not a program that this node can run")
        env = {"RUNG_CHECKPOINT_DIR": name, "PYTHONUNBUFFERED": "1"}
        env |= {"RUNG_EPOCHS": str(config["epochs"]), "RUNG_SEED": str(config["seed"])}
        folder = Folder(Path(name))
        process = subprocess.Popen(
            words,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        output = _Output(process, metric, program.script["pattern"])
        try:
            follow(output.epochs, folder, process.pid, report, leg.last_epoch)
        finally:
            process.kill()
        _check_exit(process.wait(), output.tail, report.epoch, metric, output.names)
        return folder.take()


class _Output:
    """Passes on what the script prints, and queues each epoch's metrics, then None at its exit."""

    def __init__(self, process: subprocess.Popen[str], metric: str, pattern: str | None) -> None:
        self.epochs: queue.Queue[dict[str, float] | None] = queue.Queue()
        self.tail: list[str] = []
        self.names: set[str] = set()
        self._metric, self._pattern = metric, pattern
        reader = threading.Thread(target=self._read, args=(process.stdout,), daemon=True)
        reader.start()
        threading.Thread(target=self._close, args=(process, reader), daemon=True).start()

    def _read(self, lines: Iterable[str]) -> None:
        metrics: dict[str, float] = {}
        for line in lines:
            print(line, end="", flush=True)
            self.tail = [*self.tail[-19:], line]
            metrics |= parse_metrics(line, self._pattern)
            self.names |= metrics.keys()
            if self._metric in metrics:
                self.epochs.put(metrics)
                metrics = {}

    def _close(self, process: subprocess.Popen[str], reader: threading.Thread) -> None:
        process.wait()
        reader.join(timeout=5)  # A child that outlives the script keeps the pipe open.
        self.epochs.put(None)


def _check_exit(code: int, tail: list[str], epochs: int, metric: str, names: set[str]) -> None:
    if code < 0:
        raise ScriptKilled(f"{''.join(tail)}the script was killed by {signal.Signals(-code).name}")
    if code > 0:
        raise RungError(f"the script exited with code {code}:\n{''.join(tail).rstrip()}")
    if not epochs:
        raise RungError(
            f"the script never printed `{metric}=NUMBER`; set `script.pattern` for another form. "
            f"It printed: {', '.join(sorted(names)) or 'no metric at all'}"
        )
