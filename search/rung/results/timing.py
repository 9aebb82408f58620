"""How long a search has run, and how long it has to go."""

from collections.abc import Sequence
from statistics import fmean

from rung.planner.rungs import expected_epochs
from rung.spec.model import Spec
from rung.store.record import Header
from rung.trial import State, Trial


def running_clock(breaks: Sequence[Sequence[float]], moment: float) -> float:
    """The moment on a clock that stands still whenever the search does."""
    return moment - sum(min(end, moment) - start for start, end in breaks if start < moment)


def seconds_run(header: Header, trials: Sequence[Trial], until: float) -> float:
    """From the first trial's start."""
    start = min((trial.started for trial in trials if trial.started), default=until)
    return max(running_clock(header.breaks, until) - running_clock(header.breaks, start), 0)


def seconds_left(spec: Spec, header: Header, trials: Sequence[Trial], now: float) -> float | None:
    """At the pace so far. None until something shows that pace, or the length of a trial."""
    begun = [trial for trial in trials if trial.started]
    done, left = sum(trial.epochs for trial in begun), _epochs_left(spec, trials)
    bounds = []
    if done and left is not None:
        bounds.append(seconds_run(header, begun, now) * left / done)
    if spec.timeout and header.started:
        bounds.append(max(header.started + spec.timeout - now, 0))
    return min(bounds, default=None)


def _epochs_left(spec: Spec, trials: Sequence[Trial]) -> float | None:
    completed = [trial.epochs for trial in trials if trial.state is State.COMPLETED]
    planned = [n for trial in trials if (n := trial.until or spec.last_epoch(trial.params))]
    if not (completed or planned):
        return None
    usual = fmean(completed or planned)  # With `patience`, trials end sooner than planned.

    def rest(trial: Trial) -> float:
        length = trial.until or spec.last_epoch(trial.params) or usual
        return max((min(length, usual) if spec.patience else length) - trial.epochs, 0)

    to_come = max(spec.budget * spec.repeats - len(trials), 0)
    if not spec.early_stopping:
        return to_come * usual + sum(rest(trial) for trial in trials if trial.state.can_resume)
    # What a trial costs under early stopping is first forecast, and then more and more measured.
    done, budget = sum(trial.epochs for trial in trials), len(trials) + to_come
    forecast = expected_epochs(spec) * (usual / spec.config({})["epochs"]) ** spec.is_open_ended
    running = [rest(trial) for trial in trials if trial.state is State.RUNNING]
    return to_come / budget * (done + to_come / budget * forecast) + max([*running, 1])
