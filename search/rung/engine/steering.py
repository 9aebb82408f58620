"""Checks a request to change a running search."""

from collections.abc import Mapping, Sequence
from typing import Any

from rung.errors import InputError
from rung.params import flatten, merged
from rung.spec.loading import build_spec
from rung.spec.model import Spec
from rung.trial import Trial

STEERED = ("concurrency", "priority", "trials")


def steered(spec: Spec, trials: Sequence[Trial], request: Mapping[str, Any]) -> Spec:
    """The spec with the request's changes. Each added config is one more of its `trials`."""
    changes, added = request["overrides"], [merged({}, config) for config in request["add"]]
    for name in sorted(changes.keys() - STEERED):
        raise InputError(f"{name}: only {', '.join(STEERED)} can change while a search runs")
    for number in request["stop_trials"]:
        if not 0 <= number < len(trials) or not trials[number].state.can_resume:
            raise InputError(f"trial {number} is neither running nor paused")
    if (added or "trials" in changes) and (
        spec.method == "pbt" or not (spec.space.searched or spec.written_for)
    ):
        raise InputError("this search's trials are fixed; only concurrency and priority can change")
    tried = [*(trial.params for trial in trials), *spec.added]
    for config in added:
        is_whole = len(spec.space.locate(config)) == len(spec.space.searched)
        if is_whole and any(flatten(config).items() <= flatten(other).items() for other in tried):
            raise InputError(f"{flatten(config)} is among the search's trials already")
        tried.append(config)
    new = build_spec(spec.model_dump() | {"added": [*spec.added, *added]}, changes)
    if added and spec.method != "grid":
        new = build_spec(new.model_dump(), {"trials": new.budget + len(added)})
    if new.budget < (begun := -(-len(trials) // spec.repeats)):
        raise InputError(f"trials: {begun} have begun already, and this counts those too")
    return new
