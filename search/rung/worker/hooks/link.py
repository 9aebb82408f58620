"""A hooked library's way to its trial: a call or, from a script, a pair of named pipes."""

import fcntl
import json
import math
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from rung.worker import hooks
from rung.worker.numbers import numeric

VARIABLE = "RUNG_LINK"
REQUESTS, REPLIES = "requests", "replies"
_SETTINGS, _POSITION = "link.json", "rung.json"
_MOST_SAVING = 0.15
"""The share of its time that a trial spends on checkpoints which are only to resume from."""
_CHEAP_SECONDS = 0.1


@dataclass
class Message:
    source: str
    metrics: dict[str, float]
    is_claim: bool = False
    """It only says that a report of the objective is on its way."""
    is_addition: bool = False
    checkpoint: str | None = None
    can_resume: bool = False


@dataclass
class Settings:
    folder: str
    """For the pipes, and for checkpoints on their way."""
    trial: str
    """A name that no other trial has."""
    objective: str
    is_maximized: bool
    follows_trainers: bool
    checkpoint: str | None
    is_continued: bool
    """The checkpoint is another run's, so only its weights are taken."""
    exports_from: str | None
    """The root of the user's code, if a model is wanted."""
    pip: list[str]
    wandb_config: dict[str, Any] | None


@dataclass
class Link:
    current: ClassVar["Link | None"] = None

    settings: Settings
    deliver: Callable[[Message], None] | None = None
    on_first: Callable[[], None] = lambda: None
    is_led: Callable[[], bool] = lambda: False
    """Whether a trainer that is running has the objective, and will report it."""
    trainings: int = 0
    _waiting: dict[str, float] = field(default_factory=dict)
    _names: set[str] = field(default_factory=set)
    _best: float = math.inf
    _next_save: float = 0

    @classmethod
    def join(cls) -> "Link":
        """In a script's process."""
        settings = Settings(**json.loads(Path(os.environ[VARIABLE], _SETTINGS).read_bytes()))
        hooks.install(settings.wandb_config is not None)
        cls.current = cls(settings)
        return cls.current

    @property
    def has_reported(self) -> bool:
        return bool(self._names)

    def publish(self) -> None:
        Path(self.settings.folder, _SETTINGS).write_text(json.dumps(asdict(self.settings)))

    def begin_training(self) -> Path | None:
        """The checkpoint to start from, if it is of this one of the code's trainings."""
        self.trainings += 1
        is_due = self.trainings == self._resumed_training()
        return Path(self.settings.checkpoint or "") if is_due else None

    def claim(self, source: str) -> None:
        self._send(Message(source, {}, is_claim=True))

    def log(self, source: str, values: Mapping[Any, Any], *, is_final: bool = False) -> None:
        """Names that the last point lacks join it. Others wait for the objective's next value."""
        metrics = numeric(values)
        if self.settings.objective in metrics and not (is_final and self._names):
            self.report(source, metrics)
            return
        new = {name: value for name, value in metrics.items() if name not in self._names}
        if new.keys() - (set() if self._names else self._waiting.keys()):
            self._send(Message(source, new, is_addition=True))
        self._waiting |= {k: v for k, v in metrics.items() if not (self._names and k in new)}
        self._names |= new.keys() if self._names else set()

    def report(
        self,
        source: str,
        metrics: dict[str, float],
        save: Callable[[Path], None] | None = None,
        export: Callable[[], tuple[Any, Any]] | None = None,
        *,
        can_resume: bool = False,
        rank: int | None = None,
    ) -> None:
        """A point of the curve. Where there are several ranks, all save and the first reports."""
        settings, began = self.settings, time.monotonic()
        if not settings.is_continued and self.trainings < self._resumed_training():
            return  # It is on the curve already.
        metrics, self._waiting = self._waiting | metrics, {}
        self._names = set(metrics)
        loss = metrics[settings.objective] * (-1 if settings.is_maximized else 1)
        is_best, self._best = loss < self._best, min(self._best, loss)
        message = Message(source, metrics, can_resume=can_resume)
        if save and (is_best or rank is not None or (can_resume and began >= self._next_save)):
            (folder := Path(settings.folder, "checkpoint")).mkdir(exist_ok=True)
            save(folder)
            if not rank:
                (folder / _POSITION).write_text(json.dumps({"training": self.trainings}))
            if export and is_best and settings.exports_from and not rank:
                self._export(export, folder / hooks.EXPORTED)
            message.checkpoint, spent = str(folder), time.monotonic() - began
            self._next_save = began + (spent > _CHEAP_SECONDS) * spent / _MOST_SAVING
        if not rank:
            self._send(message)
            shutil.rmtree(Path(settings.folder, "checkpoint"), ignore_errors=True)
            on_first, self.on_first = self.on_first, lambda: None
            on_first()

    def _resumed_training(self) -> int:
        file = Path(self.settings.checkpoint or self.settings.folder, _POSITION)
        return int(json.loads(file.read_bytes())["training"]) if file.exists() else 0

    def _export(self, export: Callable[[], tuple[Any, Any]], folder: Path) -> None:
        from rung.worker.export import write_model

        try:
            folder.mkdir()
            model, example = export()
            facts = write_model(
                folder, model, example, Path(self.settings.exports_from or ""), self.settings.pip
            )
            facts["classes"] = getattr(model, "classes", [])
        except Exception as error:  # The checkpoint is kept all the same.
            shutil.rmtree(folder)
            folder.mkdir()
            facts = {"unexported": f"{type(error).__name__}: {error!s:.200}"}
        (folder / "facts.json").write_text(json.dumps(facts))

    def _send(self, message: Message) -> None:
        if self.deliver:
            self.deliver(message)
            return
        folder = Path(self.settings.folder)
        with (folder / REQUESTS).open("w") as requests, (folder / REPLIES).open("rb", 0) as replies:
            fcntl.flock(requests, fcntl.LOCK_EX)
            print(json.dumps(vars(message)), file=requests, flush=True)
            replies.read(1)
