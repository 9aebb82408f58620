"""The search as an Optuna study, which is what any sampler learns from."""

from collections.abc import Sequence

import optuna
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState, create_trial

from rung.params import Params
from rung.planner.distributions import Distributions
from rung.spec.model import Spec
from rung.trial import State, Trial, mean_score

_STATES = {
    State.COMPLETED: TrialState.COMPLETE,
    State.PAUSED: TrialState.PRUNED,
    State.STOPPED: TrialState.PRUNED,
    State.TIMED_OUT: TrialState.PRUNED,
}


class _Storage(InMemoryStorage):
    def check_trial_is_updatable(self, trial_id: int, trial_state: TrialState) -> None:
        """A paused trial is told as pruned, and told again when it has trained on."""


class Study:
    """Has one trial for each config. A trial that is cut short is pruned, never complete."""

    def __init__(self, spec: Spec) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.distributions, self._spec, self._storage = Distributions(spec.space), spec, _Storage()
        self.optuna = optuna.create_study(
            storage=self._storage,
            sampler=optuna.samplers.RandomSampler(),
            study_name=spec.name,
            directions=[metric.goal for metric in spec.metric],
        )
        self._told: dict[int, float] = {}

    def ask(self, sampler: BaseSampler) -> tuple[int, Params]:
        """The number of a new trial of the study, and its config."""
        self.optuna.sampler = sampler
        trial = self.optuna.ask()
        return trial.number, self.distributions.suggest(trial)

    def add(self, params: Params) -> int:
        """The number of a new trial for a config that was chosen elsewhere."""
        values = self.distributions.values(self._spec.space.locate(params))
        kinds = {name: self.distributions.all[name] for name in values}
        trial = create_trial(state=TrialState.RUNNING, params=values, distributions=kinds)
        return self._storage.create_new_trial(0, trial)

    def discard(self, number: int) -> None:
        self._storage.set_trial_state_values(number, TrialState.FAIL)

    def tell(self, number: int, seeds: Sequence[Trial]) -> None:
        """Gives the config's curve so far and, unless it is training, its result."""
        metrics, last = self._spec.metric, seeds[-1]
        for step, report in enumerate(last.curve if len(metrics) == len(seeds) == 1 else (), 1):
            if report.score and report.epoch > self._told.get(number, 0):
                value = self._spec.goal.value(report.score)
                self._storage.set_trial_intermediate_value(number, step, value)
        self._told[number] = last.epochs
        if any(seed.state in (State.RUNNING, State.CANCELLED) for seed in seeds):
            return
        state, values = TrialState.FAIL, None
        if all(seed.score and seed.state.can_win for seed in seeds):
            state, score = _STATES[last.state], mean_score([s.score for s in seeds if s.score])
            values = [metric.loss(loss) for metric, loss in zip(metrics, score.losses, strict=True)]
            if self._spec.constraints:
                self._storage.set_trial_system_attr(number, "constraints:all", score.violation)
        self.optuna.sampler.after_trial(self.optuna, self._storage.get_trial(number), state, values)
        self._storage.set_trial_state_values(number, state, values)
