"""What a free worker should do next, and whether a trial should go on."""

from collections import deque
from collections.abc import Container, Iterable

from rung.params import Params
from rung.planner.ladder import Ladder
from rung.planner.proposer import Proposer
from rung.planner.rungs import rung_epochs
from rung.planner.standings import Standings
from rung.spec.model import Asha, Spec
from rung.trial import Score, State, Trial


class Planner:
    """Plans one search. Does no I/O and is not thread-safe.

    Its answers follow from the spec, the trials so far and the priors (the trials of an earlier
    search) alone, so one that is built again from the record carries on as the first would have.
    """

    def __init__(
        self, spec: Spec, history: Iterable[Trial] = (), priors: Iterable[Trial] = ()
    ) -> None:
        self.trials: list[Trial] = []
        self._spec = spec
        self._asha = spec.early_stopping or Asha()
        self._ladder = Ladder(rung_epochs(spec), self._asha.reduction, len(spec.metric))
        self._proposer = Proposer(spec, list(priors))
        self._overall = Standings(len(spec.metric))
        self._running: set[int] = set()
        self._queue: deque[Trial] = deque()
        for trial in history:
            self._add(trial)
            if trial.state in (State.RUNNING, State.CANCELLED):
                self._queue.append(trial)

    def next(self) -> Trial | None:
        """An interrupted trial, a promotion or a new trial, now RUNNING; None if there is none."""
        if self._queue:
            trial = self._queue.popleft()
        elif (number := self._ladder.next_promotion(self._closing)) is not None:
            trial = self.trials[number]
        elif self._closing:
            return None
        else:
            trial = self._new_trial()
        self._set(trial, State.RUNNING)
        return trial

    def report(self, trial: Trial, score: Score | None, *, can_pause: bool) -> State:
        """Note one more epoch of the trial, and set and return its new state."""
        trial.curve.append(score)
        self._set(trial, State.RUNNING)
        state = self._verdict(trial, can_pause and self._asha.mode == "promote")
        if state is not State.RUNNING:
            self._set(trial, state)
        return state

    def decision_epochs(self, trial: Trial) -> Container[int]:
        """The epochs after which `report` may answer other than RUNNING."""
        length = self._length(trial)
        rungs = [] if self._is_known(trial) else self._ladder.epochs
        if self._spec.patience or (rungs and self._metric_may_lag):
            return range(1, length + 1)
        return frozenset([*(epoch for epoch in rungs if epoch < length), length])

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
        return len(active) + self._ladder.promotions(self._closing) + self._unproposed

    @property
    def ending(self) -> str | None:
        """Why no more trials are proposed, if that is short of the number asked for."""
        spec = self._spec
        if not self._closing:
            return None
        configs = len(self.trials) // spec.repeats
        if configs < min(spec.budget, self._proposer.size):
            return f"no progress in {spec.plateau} trials"
        return "space exhausted" if configs < (spec.trials or 0) else None

    @property
    def _closing(self) -> bool:
        return not self._unproposed

    @property
    def _unproposed(self) -> int:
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

    @property
    def _metric_may_lag(self) -> bool:
        """False once the search's first epoch has shown that the metric comes from the start."""
        return not any(self.trials[0].curve[:1])

    def _verdict(self, trial: Trial, can_pause: bool) -> State:
        epoch, patience = len(trial.curve), self._spec.patience
        if epoch >= self._length(trial):
            return State.COMPLETED
        if patience and trial.curve[-1] and (best := trial.best()) and epoch - best[1] >= patience:
            return State.COMPLETED
        arrivals = self._ladder.arrivals(trial)
        if epoch not in arrivals or epoch not in self.decision_epochs(trial):
            return State.RUNNING
        level = len(arrivals) - 1
        if self._is_known(trial):
            return State.RUNNING
        if not can_pause:
            return State.RUNNING if self._ladder.survives(trial.number, level) else State.STOPPED
        promoted = self._ladder.deserves_promotion(trial.number, level, self._closing)
        return State.RUNNING if promoted else State.PAUSED

    def _new_trial(self) -> Trial:
        spec, number = self._spec, len(self.trials)
        if repeat := number % spec.repeats:
            params, variant = self.trials[-1].params, self.trials[-1].variant
        else:
            params, variant = self._proposer.propose()
        if spec.repeats > 1:
            params = {**params, "seed": spec.seed + repeat}
        trial = Trial(number, params, variant)
        self._add(trial)
        return trial

    def _add(self, trial: Trial) -> None:
        self.trials.append(trial)
        if trial.number % self._spec.repeats == 0:
            self._proposer.add(self._config(trial))
        self._set(trial, trial.state)

    def _set(self, trial: Trial, state: State) -> None:
        trial.state = state
        (self._running.add if state is State.RUNNING else self._running.discard)(trial.number)
        self._ladder.update(trial, self._length(trial))
        self._proposer.update(trial)
        if self._spec.plateau:
            best = trial.best() if state.can_win else None
            self._overall.enter(trial.number, best and best[0])

    def _config(self, trial: Trial) -> Params:
        repeated = self._spec.repeats > 1
        return {k: v for k, v in trial.params.items() if not (repeated and k == "seed")}

    def _length(self, trial: Trial) -> int:
        return int(self._spec.config(trial.params)["epochs"])

    def _is_known(self, trial: Trial) -> bool:
        return trial.number // self._spec.repeats < len(self._proposer.known)
