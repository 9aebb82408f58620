"""`retrain`, `continue` and `ensemble`: from a search's winners to a tested model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from rung.api.fixed_trials import Changes, Pick, derive, require
from rung.api.launch import launch
from rung.api.reading import status
from rung.api.request import Overrides, anchored
from rung.cluster.jobs import Jobs
from rung.errors import InputError, SearchFailed
from rung.params import Params
from rung.results.collapse import LIMIT, collapse_limit
from rung.results.lineage import schedule
from rung.results.search import Search
from rung.results.types import Outcome
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.trial import Change, Trial

MAX_TRIALS = 1000


def retrain(
    search: str | Search,
    overrides: Overrides = None,
    *,
    trial: int | None = None,
    top: int = 1,
    seeds: int = 1,
    epochs: int | None = None,
    all_data: bool = False,
    register: str | None = None,
    force: bool = False,
    address: str | None = None,
    progress: bool = True,
) -> Outcome:
    """Trains the winner from scratch on a new seed, tests it once, and logs a model.

    With `top` and `seeds`, the finalists are compared by their mean validation score first.
    With `all_data` it trains on training and validation data, up to the winner's best epoch.
    If it scores far worse than in the search, it is not registered and SearchFailed is raised,
    unless `force` is given.
    """
    options = {"trial": trial, "top": top, "seeds": seeds, "epochs": epochs, "all_data": all_data}
    options["force"] = force
    if remote := _on_cluster("retrain", [search], overrides, options, register, address, progress):
        return remote
    if top < 1 or seeds < 1 or top * seeds > MAX_TRIALS:
        raise InputError(f"top and seeds must be 1 or more, and give at most {MAX_TRIALS} trials")
    if top > 1 and (all_data or trial is not None):
        raise InputError(
            "top compares finalists on validation data; drop it, or all-data and trial"
        )
    source, changes = _open(search), Changes(overrides, epochs)
    finalists = [c.leader for c in source.winners(top)] if trial is None else [source.trial(trial)]
    first = 1 + max(source.spec.config(origin.params)["seed"] for origin in source.recorded())
    picks = []
    for origin in finalists:
        steps = schedule(origin, source.recorded())
        configs = [
            changes.applied_to({**source.spec.config(s.params), "seed": first}) for s in steps
        ]
        for offset in range(seeds):
            start, *later = ({**config, "seed": config["seed"] + offset} for config in configs)
            pick = _afresh(source, origin, start, all_data)
            later = [pick.params | config for config in later]
            replayed = [Change(step.epoch, c) for step, c in zip(steps[1:], later, strict=True)]
            picks.append(replace(pick, changes=replayed))
    return _finish(derive("retrain", picks, changes, register), picks, force, address, progress)


def continue_training(
    search: str | Search,
    overrides: Overrides = None,
    *,
    trial: int | None = None,
    epochs: int | None = None,
    register: str | None = None,
    force: bool = False,
    address: str | None = None,
    progress: bool = True,
) -> Outcome:
    """Trains `epochs` more from a trial's or a retrained model's checkpoint, with new settings."""
    options = {"trial": trial, "epochs": epochs, "force": force}
    verb = "continue_training"
    if remote := _on_cluster(verb, [search], overrides, options, register, address, progress):
        return remote
    source, changes = _open(search), Changes(overrides, epochs)
    require(source, "continue", "a generator cannot be given a checkpoint; write it as a class")
    if trial is None:
        trial = 0 if source.trial(0).until else source.winners()[0].leader.number
    origin = source.trial(trial)
    params = source.spec.config(schedule(origin, source.recorded())[-1].params)
    params = changes.applied_to({**params, "seed": params["seed"] + 1})
    pick = Pick(source, origin, "continued", params, _until(source, origin, params))
    return _finish(derive("continue", [pick], changes, register), [pick], force, address, progress)


def ensemble(
    searches: str | Search | Sequence[str | Search],
    *,
    top: int = 3,
    trials: Sequence[int] = (),
    all_data: bool = False,
    register: str | None = None,
    force: bool = False,
    address: str | None = None,
    progress: bool = True,
) -> Outcome:
    """Weights the `top` trials of each search on validation predictions, and tests that once.

    `trials` names the members of a single search instead. With `all_data` the weights stay, and
    each member is trained again on training and validation data together.
    """
    given = [searches] if isinstance(searches, str | Search) else list(searches)
    options = {"top": top, "trials": list(trials), "all_data": all_data, "force": force}
    if remote := _on_cluster("ensemble", given, None, options, register, address, progress):
        return remote
    if trials and len(given) > 1:
        raise InputError("trials are numbers in one search; give one, or use top")
    picks = []
    for source in {opened.id: opened for opened in map(_open, given)}.values():
        require(source, "predict", "to be in an ensemble, its trainable needs a `predict` method")
        leaders = (
            [] if trials else [e for c in source.winners(top) for e in c.trials][: max(top, 0)]
        )
        for origin in leaders or map(source.trial, dict.fromkeys(trials)):
            params = schedule(origin, source.recorded())[-1].params
            picks.append(Pick(source, origin, "as trained", source.spec.config(params)))
    if len(picks) < 2:
        raise InputError(f"an ensemble needs two members or more, and this gives {len(picks)}")
    if all_data:
        picks += [_afresh(pick.search, pick.trial, pick.params, all_data) for pick in picks]
    folder = derive("ensemble", picks, Changes(None, None), register)
    return _finish(folder, picks, force, address, progress)


def _afresh(source: Search, origin: Trial, params: Params, all_data: bool) -> Pick:
    """With all the data, nothing can choose an epoch. So it ends where the search found best."""
    if not all_data:
        return Pick(source, origin, "afresh", params, _until(source, origin, params))
    epochs, before = (source.spec.config(each)["epochs"] for each in (params, origin.params))
    until = origin.best_epoch if epochs == before and origin.best_epoch else epochs
    return Pick(source, origin, "afresh", {**params, "all_data": True}, until)


def _until(source: Search, origin: Trial, params: Params) -> int | None:
    """What follows a training on all the data has no validation data either."""
    return source.spec.config(params)["epochs"] if origin.until else None


def _open(search: str | Search) -> Search:
    return search if isinstance(search, Search) else Search(Home.current().find(search))


def _finish(
    folder: SearchFolder, picks: list[Pick], force: bool, address: str | None, progress: bool
) -> Outcome:
    with folder.hold() as lock:
        if not force:
            note_limits(Search(folder), picks)
        search = launch(folder, lock, address, progress)
    if (outcome := search.outcome()) is None:
        raise SearchFailed(f"{search.id} ended without an outcome")
    return require_sound(outcome)


def require_sound(outcome: Outcome) -> Outcome:
    if outcome.collapse:
        logged = f" It is logged as {outcome.model_uri}." if outcome.model_uri else ""
        raise SearchFailed(
            f"{outcome.id} collapsed: {outcome.collapse}. Nothing was registered.{logged}\n"
            "Try other seeds or settings, or accept such a result with --force."
        )
    return outcome


def note_limits(derived: Search, picks: list[Pick]) -> None:
    """Records with each trial that trains what its source scored, and what would be a collapse."""
    metric, trials = derived.spec.metric[0], derived.recorded()

    @cache
    def first_losses(source: Search) -> list[float]:
        curves = (source.record.curve(trial.number) for trial in source.recorded())
        firsts = (next((r.score for r in curve if r.score), None) for curve in curves)
        return [score.losses[0] for score in firsts if score]

    for trial, pick in zip(trials, picks, strict=True):
        source, origin = pick.search, pick.trial
        if pick.how == "as trained" or str(source.spec.metric[0]) != str(metric):
            continue
        curve = source.record.curve(origin.number)
        if pick.how == "afresh":  # A shorter training is held only to as many epochs.
            curve = [r for r in curve if r.epoch <= pick.params.get("epochs", r.epoch)]
        noted = {
            key: value for key, value in (origin.source or {}).items() if key in (LIMIT, "score")
        }
        if (limit := collapse_limit(metric, curve, first_losses(source))) is not None:
            best = min(report.score for report in curve if report.score)
            noted = {LIMIT: limit, "score": source.spec.goal.value(best)}
        trial.source = (trial.source or {}) | noted
    derived.record.save(trials)


def _on_cluster(
    verb: str,
    searches: list[str | Search],
    overrides: Overrides,
    options: dict[str, Any],
    register: str | None,
    address: str | None,
    progress: bool,
) -> Outcome | None:
    """Runs the verb on the cluster's head, where the records are, if there is such a cluster."""
    if (jobs := Jobs.at(address)) is None:
        return None
    ids = [status(search, address=address).id for search in searches]
    if verb == "ensemble":
        options = {**options, "searches": ids}
    else:
        options = {**options, "search": ids[0], "overrides": anchored(overrides)}
    return Outcome.from_json(jobs.call(verb, {**options, "register": register}, progress))
