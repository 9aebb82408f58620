"""Decides what each worker does, from what its backend reports. Its caller holds one lock."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from rung.engine import final_evaluation
from rung.engine.backend import Backend, Worker
from rung.engine.failures import OUTAGE_SECONDS, Failures
from rung.engine.recorder import ON_REQUEST, Recorder
from rung.engine.shelf import Shelf
from rung.engine.steering import steered
from rung.errors import InputError
from rung.params import Params
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.record import Record, SearchState
from rung.trial import Metrics, State, Trial
from rung.worker.protocol import Ending, Evaluation, Fault, Leg, Offer, Suggestions, Verdict

NO_STATE_TO_COPY = (
    "pbt copies one trial's state to another, and this code gave none to resume from; "
    "use a class with `state_dict` and `load_state_dict`, or code that resumes from checkpoints"
)
IMPORT_SECONDS = 300
"""Allowed on top of `trial_timeout` for fetching and importing the code."""


@dataclass
class _Run:
    """A leg that has a process."""

    leg: Leg
    trial: Trial
    worker: Worker
    assigned: float
    position: float
    recorded: float
    """The trial's epochs when the leg began. Up to there, it only catches up."""
    clock: float | None = None
    """When the trial's training time was last brought up to date; None until it begins."""
    remade: float | None = None
    """The best epoch, if it came out the same again and its checkpoint had been given up."""
    can_resume: bool = False
    is_decided: bool = False
    """The trial is paused or over, and the leg is only winding down."""
    gives_way: bool = False
    is_parked: bool = False
    is_cancelled: bool = False


class Engine:
    def __init__(
        self,
        folder: SearchFolder,
        record: Record,
        spec: Spec,
        planner: Planner,
        backend: Backend,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._folder, self._record, self._spec = folder, record, spec
        self._planner, self._backend, self._clock = planner, backend, clock
        self.result: tuple[SearchState, str | None] | None = None
        self.began: float | None = None
        """When the first trial began."""
        self.warning: str | None = None
        self._runs: dict[int, _Run] = {}
        self._holding: dict[int, _Run] = {}
        """By trial number: the run that has a worker for it, or is saving its checkpoint."""
        self._parked: dict[int, _Run] = {}
        self._shelf = Shelf(folder, spec, planner, self._holding, self._warn)
        self._recorder = Recorder(record, spec, planner, self._shelf, clock)
        self._failures, self._ids = Failures(spec, clock), count()
        self._working = {t.number for t in planner.trials if t.score and t.state.can_win}
        self._changes: dict[int, Params] = {}
        self._losses: Counter[int] = Counter()
        self._evaluations: list[tuple[int, Evaluation]] | None = None
        self._notes: list[str] = []
        self._repeats_points = False
        self._witness = min(self._working, default=0)
        """A trial that has worked, to probe with."""
        self._advance()

    def demand(self) -> int:
        """How many workers there is work for."""
        waiting = self._evaluations
        return self._planner.demand() if waiting is None else len(waiting) + len(self._holding)

    def attempt(self, trial: int) -> int:
        return self._planner.trials[trial].attempt

    def dispatch(self) -> None:
        """Gives work to the workers that have none."""
        for worker in self._backend.idle_workers():
            if self._failures.probe_at is not None and self._evaluations is None:
                self._probe(worker)
            elif self.result or (self._failures.hopeless and not self._working):
                return
            elif self._evaluations:
                number, evaluation = self._evaluations.pop(0)
                self._start(self._planner.trials[number], worker, evaluation)
            elif self._evaluations is None:
                self._train(worker)

    def begin(self, leg: int, abilities: list[str]) -> None:
        self._runs[leg].clock = self._clock()
        if self.began is None and not self.result:
            self.began = self._clock()
            self._record.update(abilities=abilities, started=self.began)

    def report(
        self, leg: int, epoch: float, metrics: Metrics, offer: Offer, is_over: bool
    ) -> Verdict:
        run = self._runs[leg]
        trial, goal, position = run.trial, self._spec.goal, run.position
        if run.leg.is_probe or run.is_cancelled or run.gives_way or self.result:
            return Verdict(State.STOPPED)
        if run.is_decided:
            return Verdict(trial.state)
        self._failures.note_progress(run.assigned)
        run.can_resume, run.position = offer is Offer.STATE, max(epoch, position)
        if epoch <= run.recorded:
            trial.repeated += run.position - position
            run.clock = self._clock()
            is_lacking = (
                trial.best_epoch == epoch != trial.kept_epoch and offer is not Offer.NOTHING
            )
            name = goal.objectives[0].name
            if is_lacking and trial.score and metrics.get(name) == goal.value(trial.score):
                run.remade = epoch
            return Verdict(State.RUNNING, run.remade == epoch)
        has_score = bool(trial.curve and trial.curve[-1].score) and epoch == trial.epochs
        self._repeats_points |= has_score and goal.objectives[0].name in metrics
        self._count_time(run)
        wants_checkpoint = self._recorder.add(trial, epoch, metrics, offer, is_over)
        if not wants_checkpoint:
            self._note_recorded(trial)
        run.is_decided = trial.state is not State.RUNNING
        if run.can_resume and not (run.is_decided or is_over):
            run.gives_way = any(c.epoch == epoch for c in trial.changes) or self._is_crowded()
        elif trial.state is State.PAUSED and self._spec.method == "pbt" and not run.can_resume:
            self.halt(SearchState.FAILED, NO_STATE_TO_COPY)
        self._advance()
        return Verdict(State.STOPPED if run.gives_way else trial.state, wants_checkpoint)

    def save(self, leg: int, epoch: float, draft: str) -> None:
        run = self._runs[leg]
        is_wanted = epoch > run.recorded or epoch == run.remade
        if is_wanted and not (run.is_cancelled or self.result):
            self._recorder.save(run.trial, epoch, self._folder.drafts / draft, run.can_resume)
            self._note_recorded(run.trial)
            self._advance()
        remove(self._folder.drafts / draft)

    def note_suggestions(self, leg: int, suggestions: Suggestions) -> None:
        run = self._runs[leg]
        if not (run.leg.is_probe or run.is_cancelled or run.is_decided or self.result):
            self._recorder.note_suggestions(run.trial, suggestions)
            run.is_decided = run.trial.state is not State.RUNNING

    def note_ability(self, name: str) -> None:
        if name not in (abilities := self._record.header().abilities or []):
            self._record.update(abilities=[*abilities, name])

    def park(self, leg: int, has_room: bool) -> None:
        """A paused trial waits in its process. Without room, it or another is dropped."""
        run = self._runs[leg]
        if run.is_cancelled or self.result:
            self._backend.cancel(run.leg)
            return
        del self._holding[run.trial.number]
        run.is_parked, self._parked[run.trial.number] = True, run
        self._recorder.release(run.trial)
        if not has_room:
            self.drop_parked(lambda worker: worker.node == run.worker.node)
        elif len(self._parked) > self._spec.parked_limit:
            self.drop_parked(lambda _: True)
        self._advance()

    def drop_parked(self, is_at: Callable[[Worker], bool]) -> bool:
        """Ends the process of the least promising trial that is parked there, if there is one."""
        found = [run.trial for run in self._parked.values() if is_at(run.worker)]
        if found:
            last = self._planner.by_promise(found)[-1] if len(found) > 1 else found[0]
            self._cancel(self._parked[last.number])
        return bool(found)

    def end(self, leg: int, ending: Ending) -> None:
        run = self._runs.pop(leg)
        trial = run.trial
        if ending.fault is Fault.FATAL:
            self.halt(SearchState.FAILED, ending.error)
        if self.result:
            return
        if run.leg.is_probe:
            self._end_probe(ending)
        elif run.is_parked or run.is_cancelled:
            if self._parked.get(trial.number) is run:
                del self._parked[trial.number]
        else:
            del self._holding[trial.number]
            self._end_evaluation(run, ending) if run.leg.evaluation else self._end_training(
                run, ending
            )
        self._advance()

    def tick(self) -> None:
        """Ends the legs that have run out of `trial_timeout`. Call it often."""
        limit, now = self._spec.trial_timeout, self._clock()
        for run in list(self._runs.values()) if limit and not self.result else ():
            if run.is_parked or run.is_cancelled or run.leg.evaluation:
                continue
            spent = now - run.assigned - IMPORT_SECONDS if run.clock is None else now - run.clock
            if spent + (0 if run.leg.is_probe else run.trial.seconds) > (limit or 0):
                reason = f"not done after the trial_timeout of {limit:g} s"
                self._break_off(run, State.TIMED_OUT, reason)
                self._advance()
        if self._failures.probe_at is not None:
            self.dispatch()

    def steer(self, request: Mapping[str, Any]) -> Spec:
        """Carries out a request of `rung.steer`, and returns the new spec. Raises InputError."""
        if self.result or self._evaluations is not None:
            raise InputError("the search has ended its training")
        recorded = Spec.model_validate(self._record.header().spec)
        spec = steered(recorded, self._planner.trials, request)
        self._record.update(spec=spec.model_dump())
        self._planner.steer(spec)
        for number in request["stop_trials"]:
            if run := self._holding.get(number):
                self._break_off(run, State.STOPPED, ON_REQUEST)
            elif run := self._parked.get(number):
                self._cancel(run)
            if (trial := self._planner.trials[number]).state.can_resume:
                self._recorder.release(trial, State.STOPPED, ON_REQUEST)
        self._advance()
        return spec

    def hold_clock(self, leg: int) -> None:
        """The leg is waiting for its node or its card, which is none of its own time."""
        self._runs[leg].assigned = self._clock()

    def halt(self, state: SearchState, message: str | None) -> None:
        """Ends the search. Nothing more is recorded after this."""
        self.result = self.result or (state, message)

    def _is_crowded(self) -> bool:
        staying = (not (run.gives_way or run.is_decided) for run in self._holding.values())
        return len(self._holding) > self._backend.capacity < sum(staying)

    def _train(self, worker: Worker) -> None:
        def is_near(trial: Trial) -> bool:
            parked = self._parked.get(trial.number)
            is_elsewhere = parked and parked.worker.place != worker.place
            return not is_elsewhere and trial.number not in self._holding

        if (trial := self._planner.next(is_near)) is None:
            return
        run = self._parked.get(trial.number)
        if run and run.worker.place == worker.place:
            self._holding[trial.number] = self._parked.pop(trial.number)
            run.worker, run.clock = worker, self._clock()
            run.is_parked = run.is_decided = False
            self._recorder.start(trial)
            self._backend.run(worker, run.leg)
            return
        if run:
            self._cancel(run)
        self._recorder.start(trial)
        self._start(trial, worker)

    def _start(
        self,
        trial: Trial,
        worker: Worker,
        evaluation: Evaluation | None = None,
        is_probe: bool = False,
    ) -> None:
        epoch = trial.kept_epoch if evaluation else None if is_probe else trial.resume_epoch
        checkpoint = self._shelf.starting_point(trial, epoch)
        if evaluation and not (checkpoint and checkpoint.epoch):
            self.halt(SearchState.FAILED, f"the checkpoint of trial {trial.number} is missing")
            return
        start = checkpoint.epoch if checkpoint else 0
        params = trial.params_after(math.nextafter(start, 0) if evaluation else start)
        is_continued = checkpoint and not start and (trial.source or {}).get("changed")
        leg = Leg(
            id=next(self._ids),
            trial=trial.number,
            program=trial.program,
            config=self._spec.config(params) | self._changes.get(trial.number, {}),
            last_epoch=trial.until or self._spec.last_epoch(trial.params),
            checkpoint=checkpoint,
            evaluation=evaluation,
            is_probe=is_probe,
            has_new_settings=bool(is_continued) or any(c.epoch == start for c in trial.changes),
            repeats_points=self._repeats_points,
            implied=frozenset({"epochs", "seed"} - trial.params.keys()),
        )
        run = self._runs[leg.id] = _Run(leg, trial, worker, self._clock(), start, trial.epochs)
        if not is_probe:
            self._holding[trial.number] = run
        self._backend.run(worker, leg)

    def _end_training(self, run: _Run, ending: Ending) -> None:
        trial, fault = run.trial, ending.fault
        if self._recorder.is_unsaved(trial):
            self._recorder.undo(trial)
            run.is_decided = False
            ending = ending if fault else Ending(Fault.KILLED, "its checkpoint was lost")
        elif not run.is_decided:
            self._count_time(run)
        if run.is_decided:
            self._recorder.release(trial)
        elif self._may_retry(run, ending) if ending.fault else run.gives_way:
            self._recorder.release(trial, State.RUNNING)
        else:
            state = State.STOPPED if ending.was_cut else State.COMPLETED
            self._recorder.release(trial, State.FAILED if ending.fault else state, ending.error)
        if ending.was_cut and ending.error and ending.error not in self._notes:
            self._notes.append(ending.error)
            self._warn(ending.error)
        if trial.state is State.FAILED:
            has_worked = bool(self._working)
            self._working.discard(trial.number)
            is_sure = ending.fault in (None, Fault.INPUT)
            is_io = ending.fault in (Fault.IO, Fault.SETUP)
            self._witness = min(
                self._working, default=trial.number if has_worked else self._witness
            )
            self._failures.note_failure(trial, is_io=is_io, is_sure=is_sure, has_worked=has_worked)

    def _end_evaluation(self, run: _Run, ending: Ending) -> None:
        number = run.trial.number
        if ending.results:
            self._folder.evaluation(number).parent.mkdir(exist_ok=True)
            (self._folder.drafts / ending.results).rename(self._folder.evaluation(number))
        elif run.leg.evaluation and self._evaluations is not None and self._may_retry(run, ending):
            self._evaluations.append((number, run.leg.evaluation))
        else:
            self.halt(
                SearchState.FAILED, f"trial {number} could not be evaluated:\n\n{ending.error}"
            )

    def _may_retry(self, run: _Run, ending: Ending) -> bool:
        """Losses count only since the trial's latest epoch, so a long trial outlives many."""
        trial, checkpoint = run.trial, run.leg.checkpoint
        if ending.retry_with and trial.number not in self._changes:
            self._changes[trial.number] = ending.retry_with
            return True
        if ending.fault is Fault.DAMAGED_CHECKPOINT and checkpoint and checkpoint.epoch:
            trial.resume_epoch = None
            if trial.kept_epoch == checkpoint.epoch and not run.leg.evaluation:
                trial.kept_epoch = None
            return not run.leg.evaluation
        self._losses[trial.number] += ending.fault is Fault.KILLED
        is_retried = (
            ending.fault is Fault.KILLED and self._losses[trial.number] <= self._spec.retries
        )
        return is_retried or ending.fault is Fault.DISPLACED

    def _probe(self, worker: Worker) -> None:
        is_probing = any(run.leg.is_probe for run in self._runs.values())
        if not (is_probing or self.result) and self._clock() >= (self._failures.probe_at or 0):
            self._start(self._planner.trials[self._witness], worker, is_probe=True)

    def _end_probe(self, ending: Ending) -> None:
        if ending.fault is Fault.DISPLACED:
            return
        was_waiting = self._failures.outage
        for trial in self._failures.conclude(ending.error if ending.fault else None):
            self._working |= {trial.number} if trial.score else set()
            self._recorder.release(trial, State.RUNNING)
        if error := self._failures.outage:
            cause = "a config that worked before fails too, so the cause lies outside the search"
            self.warning = f"waiting: {cause} ({error.strip().rpartition(chr(10))[2]})"
            if self._failures.has_waited_enough:
                remedy = f"Waited {OUTAGE_SECONDS} s. Nothing is lost: put it right, then resume."
                self.halt(SearchState.FAILED, f"{cause}:\n\n{error}\n\n{remedy}")
        elif was_waiting:
            self.warning = None

    def _break_off(self, run: _Run, state: State, reason: str) -> None:
        trial = run.trial
        if not run.leg.is_probe:
            del self._holding[trial.number]
            run.is_decided &= not self._recorder.is_unsaved(trial)
            self._recorder.undo(trial)
            if not run.is_decided:
                self._count_time(run)
            self._recorder.release(trial, None if run.is_decided else state, reason)
        self._cancel(run)

    def _cancel(self, run: _Run) -> None:
        if run.is_parked:
            del self._parked[run.trial.number]
        run.is_cancelled = True
        self._backend.cancel(run.leg)

    def _note_recorded(self, trial: Trial) -> None:
        del self._losses[trial.number]
        if trial.score and trial.state.can_win:
            self._working.add(trial.number)
        else:
            self._working.discard(trial.number)

    def _count_time(self, run: _Run) -> None:
        now = self._clock()
        run.trial.seconds += now - (now if run.clock is None else run.clock)
        run.clock = now

    def _warn(self, text: str) -> None:
        self.warning = text

    def _advance(self) -> None:
        """Moves on from training to evaluating to the end, when it is time."""
        if self._recorder.reached_target:
            self.halt(SearchState.FINISHED, "target reached")
        for run in () if self.result else self._parked.values():
            if run.trial.state is State.PAUSED and run.trial.epochs >= self._planner.rungs.length:
                self._recorder.release(run.trial, State.RUNNING)  # The code turns out to end here.
        if self._holding or self.result:
            return
        if self._failures.probe_at is not None and self._evaluations is None:
            return
        self._recorder.breed()
        if self._failures.hopeless and not self._working:
            self.halt(SearchState.FAILED, self._failures.hopeless)
        elif self._evaluations is None and not self._planner.demand():
            for run in list(self._parked.values()):
                self._cancel(run)
            self._notes[:0] = filter(None, [self._recorder.finish()])
            self._evaluations = final_evaluation.evaluations(self._folder, self._record)
        if self._evaluations == [] and not self._runs:
            self.halt(SearchState.FINISHED, "; ".join(self._notes) or None)
