"""The parameters that made a member of a population, through all the states that it took over."""

from collections.abc import Sequence

from rung.trial import Change, Trial


def schedule(trial: Trial, trials: Sequence[Trial]) -> list[Change]:
    """Up to its best epoch. The first is at epoch 0, and each names the trial that trained."""
    steps, epoch = [], trial.best_epoch or trial.epochs
    while change := next((c for c in reversed(trial.changes) if c.epoch < epoch), None):
        steps.append(change._replace(trial=trial.number))
        trial, epoch = trial if change.trial is None else trials[change.trial], change.epoch
    return [Change(0, trial.params, trial.number), *reversed(steps)]
