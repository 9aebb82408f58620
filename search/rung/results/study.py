"""A search as an Optuna study, and a study's trials as those of an earlier search."""

from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.exceptions import OptunaError
from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy.exc import SQLAlchemyError

from rung.errors import InputError, did_you_mean
from rung.params import flatten, merged
from rung.planner.distributions import Distributions, label
from rung.results.ranking import Candidate
from rung.spec.model import Spec
from rung.store.record import Record
from rung.trial import Report, State, Trial


def as_study(
    name: str, ranked: list[Candidate], spec: Spec, record: Record, storage: Any
) -> optuna.Study:
    """A config that was cut short is pruned, unless it is the winner."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if storage is not None and name in optuna.get_all_study_names(storage):
        optuna.delete_study(study_name=name, storage=storage)
    directions, distributions = [metric.goal for metric in spec.metric], Distributions(spec.space)
    study = optuna.create_study(storage=storage, study_name=name, directions=directions)
    study.add_trials(
        _frozen(candidate, candidate is ranked[0], spec, distributions, record)
        for candidate in sorted(ranked, key=lambda c: min(trial.number for trial in c.trials))
    )
    study.set_user_attr("metric", [metric.name for metric in spec.metric])
    return study


def _frozen(
    config: Candidate, leads: bool, spec: Spec, distributions: Distributions, record: Record
) -> FrozenTrial:
    trial, state, values = config.leader, _state(config, leads), None
    params = distributions.values(spec.space.locate(trial.params))
    kinds = {name: distributions.all[name] for name in params}
    fixed = {k: v for k, v in flatten(trial.params).items() if k in spec.suggested.keys() - kinds}
    fixed |= {"variant": trial.variant} if trial.variant and spec.variants else {}
    for name, value in fixed.items():
        choices = list(spec.changes) if name == "variant" and spec.variants else [label(value)]
        params[name], kinds[name] = label(value), CategoricalDistribution(choices)
    if config.score and state in (TrialState.COMPLETE, TrialState.PRUNED):
        values = [m.loss(loss) for m, loss in zip(spec.metric, config.score.losses, strict=True)]
    curve = record.curve(trial.number) if len(spec.metric) == 1 else []
    frozen = create_trial(
        state=state,
        values=values,
        params=params,
        distributions=kinds,
        user_attrs=trial.attributes,
        system_attrs={"constraints:all": config.score.violation} if config.score else {},
        intermediate_values={
            _step(report, place, spec): spec.goal.value(report.score)
            for place, report in enumerate(curve, 1)
            if report.score
        },
    )
    if trial.started:
        frozen.datetime_start = datetime.fromtimestamp(trial.started)
        if state.is_finished():
            frozen.datetime_complete = datetime.fromtimestamp(trial.ended or trial.started)
    return frozen


def _state(config: Candidate, leads: bool) -> TrialState:
    if config.score and leads:
        return TrialState.COMPLETE
    if any(trial.state is State.RUNNING for trial in config.trials):
        return TrialState.RUNNING
    if not all(trial.state.can_win for trial in config.trials):
        return TrialState.FAIL
    is_whole = all(t.state is State.COMPLETED and not t.is_provisional for t in config.trials)
    return TrialState.COMPLETE if is_whole and config.score else TrialState.PRUNED


def _step(report: Report, place: int, spec: Spec) -> int:
    return int(report.metrics.get("step", place)) if spec.written_for == "optuna" else place


def trials_of_study(reference: str, spec: Spec, folder: Path) -> list[Trial]:
    """`reference` is a storage's URL, with `#NAME` if it holds several studies."""
    study = _load(reference, folder)
    goals = [direction.name.lower() for direction in study.directions]
    if goals != [metric.goal for metric in spec.metric]:
        wanted = " and ".join(map(str, spec.metric))
        raise InputError(f"learn_from: that study is to {' and '.join(goals)}, not to {wanted}")
    found = []
    for old in study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED)):
        is_complete = old.state is TrialState.COMPLETE
        params = merged({}, {name: label(value) for name, value in old.params.items()})
        trial = Trial(old.number, params, None, State.COMPLETED if is_complete else State.STOPPED)
        rows = [[value] for _, value in sorted(old.intermediate_values.items())]
        for epoch, row in enumerate([*rows[:-1], old.values] if is_complete else rows, 1):
            metrics = {metric.name: value for metric, value in zip(spec.metric, row, strict=True)}
            score = spec.goal.score(metrics, metrics)
            trial.add(Report(epoch, 0, {}, score and score._replace(violation=0)))
        found += [trial] if trial.score else []
    if not found:
        raise InputError(f"learn_from: no trial of the study {study.study_name} has a value")
    return found


def _load(reference: str, folder: Path) -> optuna.Study:
    url, _, name = reference.partition("#")
    if url.startswith("sqlite:///"):
        if not (file := folder / url.removeprefix("sqlite:///")).is_file():
            raise InputError(f"learn_from: there is no file {file}")
        url = f"sqlite:///{file}"
    try:
        storage = optuna.storages.RDBStorage(url, skip_table_creation=True)
        names = optuna.get_all_study_names(storage)
    except (SQLAlchemyError, OptunaError, ImportError, RuntimeError) as error:
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"learn_from: not a readable Optuna storage: {reason:.200}") from None
    if name not in names and (name or len(names) != 1):
        raise InputError(f"learn_from: end it with #NAME of a study; {did_you_mean(name, names)}")
    return optuna.load_study(study_name=name or names[0], storage=storage)
