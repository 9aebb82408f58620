"""Takes what hooked libraries report, from this process or from a script's."""

import json
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rung.params import Params, as_written
from rung.trial import Metrics
from rung.worker import hooks
from rung.worker.hooks.link import REPLIES, REQUESTS, VARIABLE, Link, Message, Settings
from rung.worker.node_files import ProgramFiles
from rung.worker.protocol import DriverService
from rung.worker.reporter import Reporter

_REPORTS_ITSELF = re.compile(
    rb"\b(tune|train|session)\.report\(|TuneReport|RayTrainReport|\bimport report\b"
)


def reports_itself(files: ProgramFiles) -> bool:
    """Whether a function reports to Tune, or has a Tune callback do so."""
    texts = [file.read_bytes() for file in files.program.entry_files(files.kept)]
    return any(map(_REPORTS_ITSELF.search, [files.text] if "ray.tune" in sys.modules else texts))


class Libraries:
    def __init__(
        self,
        report: Reporter,
        driver: DriverService,
        files: ProgramFiles,
        root: Path,
        config: Params,
        follows_trainers: bool,
    ) -> None:
        leg, briefing, program = report.leg, report.briefing, files.program
        own = {name: value for name, value in config.items() if name not in program.implied}
        self._report, self._driver = report, driver
        self.unclaimed: Metrics = {}
        """What was logged while the objective was not."""
        self.settings = Settings(
            folder=str(report.checkpoints.temporary()),
            trial=f"{Path(briefing.folder).name}-trial-{leg.trial}",
            objective=report.objective,
            is_maximized=briefing.objectives[report.objective] == "maximize",
            follows_trainers=follows_trainers,
            checkpoint=str(report.checkpoints.fetch(leg.checkpoint))
            if leg.checkpoint and follows_trainers
            else None,
            is_continued=bool(leg.checkpoint and not leg.checkpoint.epoch),
            exports_from=None if briefing.is_search else str(root),
            pip=briefing.pip,
            wandb_config=as_written(own, program.names)
            if briefing.written_for == "wandb"
            else None,
        )
        self._has_saved = False

    def follow_here(self) -> None:
        Link.current = Link(self.settings, self.take)
        self._report.is_led = lambda: bool(Link.current and Link.current.is_led())
        if self.settings.wandb_config is not None:
            from rung.worker.hooks import wandb

            wandb.reset()

    def follow_script(self) -> int:
        """Prepares the environment for it. Returns the descriptor that `answer` reads."""
        Link(self.settings).publish()
        self._requests, self._replies = (self._pipe(name) for name in (REQUESTS, REPLIES))
        paths = [str(Path(hooks.__file__).with_name("site")), os.environ.get("PYTHONPATH")]
        os.environ.update(
            {VARIABLE: self.settings.folder, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
        )
        if self.settings.wandb_config is not None:
            os.environ["WANDB_MODE"] = "disabled"  # For a Python that cannot load the hooks.
        return self._requests.fileno()

    def _pipe(self, name: str) -> BinaryIO:
        """Open at both ends, so that neither side waits for the other to open it."""
        os.mkfifo(path := Path(self.settings.folder, name), 0o600)
        return path.open("r+b", buffering=0)

    def answer(self) -> None:
        line = b""
        while not line.endswith(b"\n"):
            line += self._requests.read(1 << 16)
        self.take(Message(**json.loads(line)))
        self._replies.write(b".")

    def take(self, message: Message) -> None:
        report = self._report
        if message.is_addition:
            if report.source and report.progress.points:
                report(message.metrics, is_addition=True)
            else:
                self.unclaimed |= message.metrics
        elif report.claim(message.source, is_library=True) and not message.is_claim:
            saver = partial(_move, Path(message.checkpoint), report) if message.checkpoint else None
            if saver and not self._has_saved:
                self._has_saved = True
                self._driver.note_ability("export in training")
            report(message.metrics, saver, can_resume=message.can_resume)

    def finish(self) -> None:
        """With nothing else on the curve, the trial's error then names what was logged."""
        if self.unclaimed and not self._report.progress.points:
            self._report(self.unclaimed, has_ended=True)


def _move(folder: Path, report: Reporter, draft: Path) -> None:
    try:
        folder.replace(draft)
    except OSError:  # They are on different disks.
        report.checkpoints.copy(folder, draft)
