"""What a free worker should do next, and whether a trial should go on."""

import math
from collections import deque
from collections.abc import Callable, Iterable

from rung.params import Params, identity
from rung.planner.model.cube import Cube
from rung.planner.model.curves import Curves
from rung.planner.model.forecast import Forecast
from rung.planner.model.prospects import Prospects
from rung.planner.proposer import Proposer, SamplerSource
from rung.planner.rungs import Rungs, lengths
from rung.planner.schedulers import NoScheduler, Scheduler
from rung.planner.schedulers.adaptive import AdaptiveAsha
from rung.planner.schedulers.asha import FixedAsha
from rung.planner.schedulers.pbt import Pbt
from rung.planner.schedulers.standings import Standings
from rung.spec.model import Spec
from rung.spec.suggested import Section, widened, with_conditions
from rung.trial import Report, State, Trial

PARETO_REDUCTION = 3
"""The forecasts rank by one objective, so with several a fixed share passes each rung."""
TRUSTED = 0.7
"""The correlation with the final scores from which a rung's are said to be trusted."""


class Planner:
    """Plans one search. Does no I/O and is not thread-safe.

    Its answers follow from the spec, the trials so far and the priors (the trials of an earlier
    search) alone, so one that is built again from the record carries on as the first would have.
    """

    def __init__(
        self,
        spec: Spec,
        history: Iterable[Trial] = (),
        priors: Iterable[Trial] = (),
        sampler: SamplerSource | None = None,
    ) -> None:
        self._priors, self._sampler = list(priors), sampler
        self._overall = Standings(len(spec.metric))
        self._running: set[int] = set()
        self._first = math.inf, 1.0  # The time and the epoch of the first score.
        self._furthest = self._longest_completed = 0.0
        self.trials: list[Trial] = []
        self._adopt(spec, Rungs.of(spec))
        for trial in history:
            self._add(trial)
        waiting = (State.RUNNING, State.CANCELLED)
        self._queue = deque(trial for trial in self.trials if trial.state in waiting)

    def next(self, is_near: Callable[[Trial], bool] = lambda _: True) -> Trial | None:
        """An interrupted trial, a promotion or a new trial, now RUNNING; None if there is none.

        A paused trial is promoted only if it `is_near` the free worker.
        """
        if self._queue:
            trial = self._queue.popleft()
        elif self._proposer.has_added and self._left:
            trial = self._new_trial()
        elif promoted := next(filter(is_near, self._promotions()), None):
            trial = promoted
        elif self._left:
            trial = self._new_trial()
        else:
            return None
        self._set(trial, State.RUNNING)
        return trial

    def report(self, trial: Trial, report: Report, *, is_last: bool, can_pause: bool) -> State:
        """Adds a report to the trial's curve, and sets and returns its new state."""
        trial.add(report)
        self._note_length(trial, [report])
        patience, stopping = self._spec.patience, self._spec.early_stopping
        is_stale = patience and report.score and trial.epochs - (trial.best_epoch or 0) >= patience
        if is_last or is_stale:
            self._set(trial, State.COMPLETED)
        elif trial.epochs >= min(self.rungs.length, self._length(trial)):
            self._set(trial, State.RUNNING)
        elif isinstance(self._scheduler, Pbt) and self.rungs.is_reached_by_latest(trial):
            self._set(trial, State.PAUSED)
        elif stopping and self.rungs.is_reached_by_latest(trial):
            self._set(trial, State.RUNNING)
            can_pause &= stopping.mode == "promote"
            is_spared = self._is_known(trial) or (not can_pause and self._may_be_over(trial))
            if not (is_spared or self._scheduler.goes_on(trial, self._left, can_pause)):
                self._set(trial, State.PAUSED if can_pause else State.STOPPED)
        return trial.state

    def revise(self, trial: Trial, params: Params, asked: Section) -> Section | None:
        """An objective has asked for these, and got `params`. Returns the space, if that is new."""
        spec, is_moved = self._spec, identity(params) != identity(trial.params)
        trial.params, section = params, widened(spec.suggested, asked)
        if not is_moved and section == widened(spec.suggested, {}):
            return None
        told = [t.params for t in self.trials if t is trial or (t.score and t.state.can_win)]
        section = with_conditions(section, told)
        if section == spec.suggested:
            self._proposer.move(trial)
            self._prospects.curves.move(trial)
            return None
        self._adopt(Spec.model_validate(spec.model_dump() | {"suggested": section}), self.rungs)
        return section

    def steer(self, spec: Spec) -> None:
        """The number of trials has changed, or configs were added."""
        self._adopt(spec, self.rungs)

    def breed(self) -> list[Trial]:
        """Ends a population's generation, if it is complete. Returns the trials that go on."""
        return (
            self._scheduler.breed() if isinstance(self._scheduler, Pbt) and not self._left else []
        )

    def end(self, trial: Trial, state: State) -> None:
        """The trial ended for a reason of its own. This overrides the last verdict."""
        self._queue = deque(waiting for waiting in self._queue if waiting is not trial)
        self._set(trial, state)

    def requeue(self, trial: Trial) -> None:
        """The trial lost its worker; `next` hands it out again before anything else."""
        self.end(trial, State.RUNNING)
        self._queue.append(trial)

    def finish(self) -> list[Trial]:
        """The search is over: stop the trials that are still paused, and return them."""
        paused = [trial for trial in self.trials if trial.state is State.PAUSED]
        for trial in paused:
            self._set(trial, State.STOPPED)
        return paused

    def demand(self) -> int:
        """How many workers could be busy now, those that are included."""
        active = self._running.union(trial.number for trial in self._queue)
        left = self._left
        return len(active) + left + (0 if left > len(self.trials) else len(self._promotions()))

    def by_promise(self, trials: Iterable[Trial]) -> list[Trial]:
        """These paused trials, those first that are most likely to be promoted."""
        worth = {}
        if forecast := self._forecast():
            numbers = (forecast.rows - len(self._priors)).tolist()
            worth = dict(zip(numbers, self._prospects.of_trials(forecast), strict=True))
        return sorted(trials, key=lambda t: (-worth.get(t.number, -math.inf), t.score or ()))

    @property
    def trusted_from(self) -> float | None:
        """The first epoch whose scores were found to say much about the final ones."""
        forecast = self._forecast() if self.rungs.epochs else None
        if forecast is None:
            return None
        return [*self.rungs.epochs, self.rungs.length][(forecast.trust >= TRUSTED).argmax()]

    @property
    def ending(self) -> str | None:
        """Why no more trials are proposed, if that is short of the number asked for."""
        spec = self._spec
        if self._left:
            return None
        configs = len(self.trials) // spec.repeats
        if configs < min(spec.budget, self._proposer.size):
            return f"no progress in {spec.plateau} trials"
        return "space exhausted" if configs < (spec.trials or 0) else None

    @property
    def _left(self) -> int:
        """How many trials are yet to be started."""
        repeats = self._spec.repeats
        if self._has_plateaued:
            return -len(self.trials) % repeats
        configs = int(min(self._spec.budget, self._proposer.size))
        return max(configs * repeats - len(self.trials), 0)

    @property
    def _has_plateaued(self) -> bool:
        if not self._spec.plateau:
            return False
        repeats, overall = self._spec.repeats, self._overall
        leader = int(overall.numbers[overall.beaten_by == 0].max(initial=-1)) // repeats
        undecided = {n // repeats for n in self._running if n // repeats > leader}
        return len(self.trials) // repeats - 1 - leader - len(undecided) >= self._spec.plateau

    def _forecast(self) -> Forecast | None:
        """The forecast, if promotions follow it."""
        return self._prospects.forecast() if isinstance(self._scheduler, AdaptiveAsha) else None

    def _promotions(self) -> list[Trial]:
        return [self.trials[number] for number in self._scheduler.promotions(self._left)]

    def _new_trial(self) -> Trial:
        spec, number = self._spec, len(self.trials)
        is_added = self._proposer.has_added
        if repeat := number % spec.repeats:
            params, variant, is_added = self.trials[-1].params, self.trials[-1].variant, False
        else:
            params, variant = self._proposer.propose(self._prospects)
        if spec.repeats > 1:
            params = {**params, "seed": spec.seed + repeat}
        self._add(trial := Trial(number, params, variant, is_added=is_added))
        return trial

    def _add(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._proposer.add(trial, self._config(trial))
        self._note_length(trial, trial.curve)
        self._set(trial, trial.state)

    def _set(self, trial: Trial, state: State) -> None:
        trial.state = state
        (self._running.add if state is State.RUNNING else self._running.discard)(trial.number)
        if state is State.COMPLETED and not self._spec.patience:
            self._longest_completed = max(self._longest_completed, trial.epochs)
            self._note_length(trial, [])
        self._prospects.curves.update(trial)
        self._scheduler.update(trial)
        self._proposer.update(trial)
        if self._spec.plateau:
            self._overall.enter(trial.number, trial.score if state.can_win else None)

    def _note_length(self, trial: Trial, reports: Iterable[Report]) -> None:
        """Moves the rungs if code turns out to report later, or to end sooner or later."""
        self._first = min(
            [self._first, *((r.time, r.epoch) for r in reports if r.score and r.epoch)]
        )
        self._furthest = max(self._furthest, trial.epochs)
        length: float = max(lengths(self._spec))
        if self._longest_completed >= self._furthest > 0 and not self._spec.varies_epochs:
            length = self._longest_completed
        while length <= self._furthest != self._longest_completed and self._spec.is_open_ended:
            length *= 2
        if (rungs := Rungs.of(self._spec, self._first[1], length)) != self.rungs:
            self._lay_out(rungs)

    def _adopt(self, spec: Spec, rungs: Rungs) -> None:
        self._spec, self._cube = spec, Cube(spec.space)
        self._proposer = Proposer(spec, self._cube, self._priors, self._sampler)
        for trial in self.trials:
            self._proposer.add(trial, self._config(trial))
            self._proposer.update(trial)
        self._lay_out(rungs)

    def _lay_out(self, rungs: Rungs) -> None:
        spec, stopping = self._spec, self._spec.early_stopping
        self.rungs = rungs
        self._prospects = Prospects(Curves(spec, self._cube, rungs, self._priors), spec.seed)
        self._scheduler: Scheduler
        if spec.method == "pbt":
            self._scheduler = Pbt(spec, self._cube)
        elif stopping is None:
            self._scheduler = NoScheduler()
        elif stopping.reduction or len(spec.metric) > 1 or not self._cube.names:
            reduction = stopping.reduction or PARETO_REDUCTION
            self._scheduler = FixedAsha(rungs, reduction, len(spec.metric))
        else:
            is_guided = spec.method == "bayes" and spec.sampler is None
            self._scheduler = AdaptiveAsha(self._prospects, is_guided)
        for trial in self.trials:
            self._prospects.curves.update(trial)
            self._scheduler.update(trial)

    def _config(self, trial: Trial) -> Params:
        repeated = self._spec.repeats > 1
        return {k: v for k, v in trial.params.items() if not (repeated and k == "seed")}

    def _length(self, trial: Trial) -> float:
        return self._spec.last_epoch(trial.params) or math.inf

    def _may_be_over(self, trial: Trial) -> bool:
        """Whether the code may give just one result, for all that is known. If so, it completes."""
        return self._spec.is_open_ended and len(trial.curve) == 1 and trial.epochs == self._furthest

    def _is_known(self, trial: Trial) -> bool:
        return trial.is_added or trial.number // self._spec.repeats < len(self._proposer.known)
