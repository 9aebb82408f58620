"""Hands legs to workers and takes their results. Workers, Tune and the clock all call it."""

import re
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rung.driver import final_evaluation
from rung.driver.breaker import Breaker
from rung.driver.gpu_packing import GpuPacking
from rung.driver.recorder import Recorder
from rung.params import Params
from rung.spec.model import Spec
from rung.store.files import Files, read_files, remove, write_files
from rung.store.folder import SearchFolder
from rung.store.record import Record, SearchState
from rung.store.secrets import Redactor
from rung.trial import State, Trial
from rung.worker.protocol import Ending, Evaluation, Leg, LetGo, Report

IDLE_SECONDS = 30
"""How long a worker without work stays warm."""
IMPORT_SECONDS = 300
"""Allowed on top of `trial_timeout` for fetching and importing the code."""


@dataclass
class _Active:
    entry: Trial
    evaluation: Evaluation | None
    clock: float | None = None
    """When the trial's training time was last brought up to date; None until it begins."""
    assigned: float = field(default_factory=time.monotonic)
    is_decided: bool = False
    """The trial is paused or over, and the worker is only winding down."""
    gives_way: bool = False


class Dispatcher:
    def __init__(self, folder: SearchFolder, record: Record, spec: Spec, redact: Redactor) -> None:
        self._folder, self._record, self._spec, self._redact = folder, record, spec, redact
        self._recorder, self._breaker = Recorder(folder, record, spec), Breaker(spec)
        self.packing = GpuPacking()
        self.turn = threading.Condition()
        """Held by whoever uses the record or this object's state; notified on any change."""
        self.capacity = 1
        """How many workers this search may use now."""
        self.result: tuple[SearchState, str | None] | None = None
        self.hung: set[str] = set()
        """Tickets whose workers must be killed."""
        self._tickets: set[str] = set()
        self._present: set[str] = set()
        self._active: dict[str, _Active] = {}
        self._changes: dict[int, Params] = {}
        self._losses: Counter[int] = Counter()
        self._evaluations: list[tuple[int, Evaluation]] | None = None
        self._shortfall: str | None = None
        self.began: float | None = None
        """When the first trial began."""
        self._peak = (0, 0.0)
        with self.turn:
            self._advance()

    def demand(self) -> int:
        """How many workers there is work for, or lately was: starting one again takes seconds."""
        with self.turn:
            waiting = self._evaluations
            now = self._recorder.demand() if waiting is None else len(waiting) + len(self._active)
            if now >= self._peak[0] or time.monotonic() - self._peak[1] > IDLE_SECONDS:
                self._peak = (now, time.monotonic())
            return max(1, self._peak[0])

    @property
    def has_workers(self) -> bool:
        return bool(self._present)

    def attempt(self, trial: int) -> int:
        return self._recorder.entries[trial].attempt

    def issue(self, ticket: str) -> bool:
        """Whether Tune should schedule one more worker under this ticket."""
        with self.turn:
            if len(self._tickets) >= max(1, min(self.capacity, self.demand())):
                return False
            self._tickets.add(ticket)
            return True

    def retire(self, ticket: str, cause: str | None = None) -> None:
        """Tune is done with the ticket. If it still has a leg, its worker died of `cause`."""
        with self.turn:
            self._tickets.discard(ticket)
            self._present.discard(ticket)
            self.packing.leave(ticket)
            if active := self._active.get(ticket):
                log = self._folder.log(active.entry.number)
                self.end(ticket, Ending(f"{_last_words(log)}{cause}", was_killed=True))
            self.turn.notify_all()

    def ask(self, ticket: str, card: str | None, held: float) -> Leg | LetGo | None:
        """Waits for work, and for room on the card. None sends the worker away."""
        with self.turn:
            self._present |= {ticket} & self._tickets
            if card:
                self.packing.hold(card, ticket, held)
            while not (active := self._assign(ticket)):
                if ticket not in self._present:
                    return None
                if self.packing.must_let_go(ticket):
                    return LetGo()
                self.turn.wait(1)
            if card:
                self.packing.join(card, ticket, active.entry.number)
                self.turn.notify_all()
                while self.packing.is_waiting(ticket):
                    if self.packing.must_let_go(ticket):
                        self._release(self._active[ticket], State.RUNNING)
                        del self._active[ticket]
                        return LetGo()
                    self.turn.wait(1)
                active.assigned = time.monotonic()
            entry, evaluation = active.entry, active.evaluation
            decisions = self._recorder.decisions(entry)
        config = self._spec.config(entry.params) | self._changes.get(entry.number, {})
        epoch = (entry.kept_epoch if evaluation else entry.resume_epoch) or 0
        folder = self._folder.checkpoint(entry.number, epoch)
        checkpoint = read_files(folder) if epoch or folder.exists() else None
        last = entry.until or config["epochs"]
        return Leg(
            entry.number, entry.program, config, last, decisions, checkpoint, epoch, evaluation
        )

    def _assign(self, ticket: str) -> _Active | None:
        if len(self._present) > max(1, min(self.capacity, self.demand())):
            self._present.discard(ticket)
        if ticket not in self._present or self.result or self._is_held_back:
            return None
        if self._evaluations:
            number, evaluation = self._evaluations.pop(0)
            self._active[ticket] = _Active(self._recorder.entries[number], evaluation)
        elif self._evaluations is None and (entry := self._recorder.start_next()):
            for earlier in [t for t, a in self._active.items() if a.entry is entry]:
                self._leave(earlier)  # It was promoted while its last worker still wound down.
            self._active[ticket] = _Active(entry, None)
        return self._active.get(ticket)

    def begin(self, ticket: str, abilities: list[str]) -> None:
        with self.turn:
            if active := self._active.get(ticket):
                active.clock = time.monotonic()
            if self.began is None and not self.result:
                self._record.update(abilities=abilities, started=time.time())
                self.began = time.monotonic()

    def report(self, ticket: str, report: Report) -> bool:
        """Records an epoch, and says whether to train another."""
        with self._draft(report.checkpoint) as draft, self.turn:
            active = self._active.get(ticket)
            if active is None or active.is_decided or active.gives_way or self.result:
                return False
            entry = active.entry
            if report.epoch <= entry.epochs:  # One that cannot resume is catching up after a crash.
                active.clock = time.monotonic()
                return True
            self._count_time(active)
            self._recorder.add_epoch(entry, report, draft)
            del self._losses[entry.number]
            active.is_decided = entry.state is not State.RUNNING
            staying = sum(not (a.gives_way or a.is_decided) for a in self._active.values())
            active.gives_way = (
                report.can_pause and not active.is_decided and staying > max(1, self.capacity)
            )
            self._advance()
            return not (active.is_decided or active.gives_way)

    def end(self, ticket: str, ending: Ending) -> None:
        with self._draft(ending.files) as draft, self.turn:
            if self.result or (active := self._leave(ticket)) is None:
                return
            entry, error = active.entry, ending.error and self._redact(ending.error)
            self.packing.measured(entry.number, 0 if ending.card_was_full else ending.card_share)
            if ending.is_fatal:
                self.halt(SearchState.FAILED, f"the trainable cannot be loaded:\n\n{error}")
            elif active.evaluation:
                self._end_evaluation(active, ending, draft)
            else:
                if draft:
                    self._recorder.add_late_checkpoint(entry, draft)
                if active.is_decided:
                    self._release(active)
                elif self._may_retry(entry, ending) if error else active.gives_way:
                    self._release(active, State.RUNNING)
                else:
                    self._release(active, State.FAILED if error else State.COMPLETED, error)
            self._advance()

    def _end_evaluation(self, active: _Active, ending: Ending, draft: Path | None) -> None:
        number = active.entry.number
        if draft:
            self._folder.evaluation(number).parent.mkdir(exist_ok=True)
            draft.rename(self._folder.evaluation(number))
        elif (
            active.evaluation
            and self._evaluations is not None
            and self._may_retry(active.entry, ending)
        ):
            self._evaluations.append((number, active.evaluation))
        else:
            error = self._redact(ending.error or "")
            self.halt(SearchState.FAILED, f"trial {number} could not be evaluated:\n\n{error}")

    def _may_retry(self, entry: Trial, ending: Ending) -> bool:
        """Losses count only since the trial's latest epoch, so a long trial outlives many."""
        if ending.retry_with and entry.number not in self._changes:
            self._changes[entry.number] = ending.retry_with
            return True
        if ending.card_was_full:
            return self.packing.enlarge(entry.number)
        self._losses[entry.number] += 1
        return ending.was_killed and self._losses[entry.number] <= self._spec.retries

    def check_clock(self) -> None:
        """Ends the legs that have run out of `trial_timeout`."""
        if (limit := self._spec.trial_timeout) is None:
            return
        with self.turn:
            for ticket, active in list(self._active.items()):
                if active.clock is None:
                    spent = time.monotonic() - active.assigned - IMPORT_SECONDS
                else:
                    spent = active.entry.seconds + time.monotonic() - active.clock
                is_queued = active.clock is None and self.packing.is_waiting(ticket)
                if spent > limit and not (active.evaluation or is_queued or self.result):
                    self._leave(ticket)
                    self.hung.add(ticket)
                    reason = f"not done after the trial_timeout of {limit:g} s"
                    self._release(active, None if active.is_decided else State.TIMED_OUT, reason)
                    self._advance()

    def halt(self, state: SearchState, message: str | None) -> None:
        """Ends the search. Nothing more is recorded after this."""
        with self.turn:
            self.result = self.result or (state, message)
            self.turn.notify_all()

    def _leave(self, ticket: str) -> _Active | None:
        self.packing.leave(ticket)
        return self._active.pop(ticket, None)

    def _release(
        self, active: _Active, state: State | None = None, error: str | None = None
    ) -> None:
        if not active.is_decided:
            self._count_time(active)
        self._recorder.release(active.entry, state, error)
        if active.entry.state is State.FAILED:
            self._breaker.note_failure(active.entry.error or "")

    def _count_time(self, active: _Active) -> None:
        now = time.monotonic()
        active.entry.seconds += now - (active.clock or now)
        active.clock = now

    @property
    def _is_held_back(self) -> bool:
        return self._breaker.verdict is not None and not self._recorder.working

    def _advance(self) -> None:
        """Moves on from training to evaluating to the end, when it is time."""
        self.turn.notify_all()
        if self._recorder.reached_target:
            self.halt(SearchState.FINISHED, "target reached")
        if self._active or self.result:
            return
        if self._is_held_back:
            self.halt(SearchState.FAILED, self._breaker.verdict)
        elif self._evaluations is None and not self._recorder.demand():
            self._shortfall = self._recorder.finish()
            self._evaluations = final_evaluation.evaluations(self._folder, self._record)
        if self._evaluations == []:
            self.halt(SearchState.FINISHED, self._shortfall)

    @contextmanager
    def _draft(self, files: Files | None) -> Iterator[Path | None]:
        """Writes files to the disk before the turn is taken, since that is the slow part."""
        if files is None:
            yield None
            return
        draft = self._folder.drafts / uuid.uuid4().hex
        try:
            write_files(draft, files)
            yield draft
        finally:
            remove(draft)


def _last_words(log: Path) -> str:
    """The end of a trial's output, without the list of modules that follows a crash."""
    text = log.read_bytes()[-20_000:].decode(errors="replace") if log.exists() else ""
    return re.sub(r"\nExtension modules: .*\n", "", text)[-1500:]
