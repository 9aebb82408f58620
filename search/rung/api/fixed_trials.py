"""Builds a search whose trials are fixed in advance: copies or repeats of other searches' trials.

Retraining, continuing and ensembling are all such searches, so they resume, retry and reach
MLflow by the same means as any other.
"""

import re
import shutil
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rung.api.built_in_checks import check_configs
from rung.api.creating import create_record
from rung.api.request import Overrides, anchored
from rung.errors import InputError, did_you_mean
from rung.params import Params, flatten, with_value
from rung.results.search import Search
from rung.spec.goal import Goal
from rung.spec.loading import build_spec
from rung.spec.model import Spec
from rung.store.files import link_tree
from rung.store.folder import SearchFolder
from rung.store.home import Home, new_id
from rung.store.program import Program, find_data
from rung.store.record import Header, Kind, Record
from rung.store.secrets import resolve_env
from rung.trial import Change, State, Trial

_SETTINGS = (
    "concurrency",
    "env",
    "patience",
    "pip",
    "priority",
    "resources",
    "retries",
    "trial_timeout",
)


@dataclass(frozen=True)
class Pick:
    """One trial of the new search."""

    search: Search
    trial: Trial
    how: Literal["afresh", "continued", "as trained"]
    params: Params
    until: float | None = None
    changes: Sequence[Change] = ()

    @property
    def label(self) -> str:
        number, spec = f"trial {self.trial.number}", self.search.spec
        if spec.variants and spec.space.searched:
            return f"{self.trial.variant}, {number}"
        return self.trial.variant or number


class Changes:
    """Overrides, sorted into changes of parameters and changes of how to run."""

    def __init__(self, overrides: Overrides, epochs: int | None) -> None:
        given = anchored(overrides) | ({} if epochs is None else {"epochs": epochs})
        self.settings = {k: v for k, v in given.items() if k.split(".")[0] in _SETTINGS}
        self.params = {k: v for k, v in given.items() if k not in self.settings}
        for name, least in (("epochs", 1), ("seed", 0)):
            value = self.params.get(name, self.params.get(f"parameters.{name}", least))
            if type(value) is not int or value < least:
                raise InputError(f"{name}: {value!r} is not a whole number from {least} up")

    def applied_to(self, params: Params) -> Params:
        """A name without `parameters.` must be known already, or a slip would pass unseen."""
        known = ["epochs", "seed", *flatten(params)]
        for name, value in self.params.items():
            if not name.startswith("parameters.") and name not in known:
                remedy = f"{did_you_mean(name, known)} (write parameters.{name} to add it)"
                raise InputError(f"{name}: is not a parameter of this trial; {remedy}")
            params = with_value(params, name.removeprefix("parameters."), value)
        return params


def require(search: Search, ability: str, remedy: str) -> None:
    abilities = search.record.header().abilities
    if abilities is not None and not {ability, f"{ability} in training"} & set(abilities):
        raise InputError(f"{search.id}: {remedy}")


def derive(kind: Kind, picks: list[Pick], changes: Changes, register: str | None) -> SearchFolder:
    if register is not None and not re.fullmatch(r"\w[\w .-]{0,200}", register):
        raise InputError(
            f"register: {register!r} is not a name of letters, digits, `.`, `_` and `-`"
        )
    sources = {pick.search.id: pick.search for pick in picks}
    for search in sources.values() if register else ():
        require(search, "export", "to register a model, its trainable needs an `export` method")
    origins = list(dict.fromkeys((pick.search.id, pick.trial.program) for pick in picks))
    programs = [_program(sources[name], index, changes) for name, index in origins]
    spec = _spec(picks[0].search.spec, changes, [s.spec for s in sources.values()])
    for pick in picks:
        check_configs(pick.search.spec.trainable, [spec.config(pick.params)])
    for search in sources.values():
        search.folder.private().require_whole(spec.env)
    env = {k: v for search in sources.values() for k, v in search.folder.private().env.items()}
    home, search_id = Home.of(picks[0].search.folder), new_id(f"{spec.name[:28]}-{kind}")
    ancestors = [name for s in sources.values() for name in (s.id, *s.record.header().sources)]
    header = Header(search_id, kind, time.time(), spec.model_dump(), [vars(p) for p in programs])
    header.sources, header.register = list(dict.fromkeys(ancestors)), register
    with home.creating(search_id) as draft:
        for place, (name, index) in enumerate(origins):
            shutil.copytree(sources[name].folder.code(index), draft.code(place), symlinks=True)
        for search in reversed(sources.values()):
            if search.folder.settled.exists():
                shutil.copytree(search.folder.settled, draft.settled, dirs_exist_ok=True)
            for data in search.folder.fetched.glob("*"):
                if not (draft.fetched / data.name).exists():
                    link_tree(data, draft.fetched / data.name)
        with closing(create_record(draft, header, env | resolve_env(spec.env))) as record:
            for number, pick in enumerate(picks):
                label = f"{pick.search.name} {pick.label}" if len(sources) > 1 else pick.label
                params = _params(pick, changes)
                trial = Trial(number, params, label, State.CANCELLED, until=pick.until)
                trial.changes = list(pick.changes)
                trial.program = origins.index((pick.search.id, pick.trial.program))
                _add(draft, record, trial, pick, spec.goal)
    return home.folder(search_id)


def _params(pick: Pick, changes: Changes) -> Params:
    """Code that ran to its own end in the search does so again, unless it is given `epochs`."""
    is_given = {"epochs", "parameters.epochs"} & changes.params.keys()
    own = pick.trial.params
    is_bounded = is_given or "epochs" in own or pick.search.spec.last_epoch(own)
    return {name: value for name, value in pick.params.items() if is_bounded or name != "epochs"}


def _spec(source: Spec, changes: Changes, all_sources: list[Spec]) -> Spec:
    kept = {
        "name",
        "trainable",
        "command",
        "script",
        "written_for",
        "constraints",
        "epochs",
        "seed",
    }
    kept |= {"concurrency", "resources", "retries", "patience", "progress", "reuse_process"}
    data: dict[str, Any] = source.model_dump(include=kept)
    data["metric"] = [metric.model_dump(exclude={"target"}) for metric in source.metric]
    data["pip"] = list(dict.fromkeys(need for spec in all_sources for need in spec.pip))
    return build_spec({**data, "method": "grid", "parameters": {}}, changes.settings)


def _program(search: Search, index: int, changes: Changes) -> Program:
    program = Program(**search.record.header().programs[index])
    program.data = {value: str(search.folder.path / path) for value, path in program.data.items()}
    folder = Path(program.root or search.folder.code(index), program.workdir)
    program.data |= find_data(changes.params, folder)
    return program


def _add(draft: SearchFolder, record: Record, trial: Trial, pick: Pick, goal: Goal) -> None:
    source, old = pick.search, pick.trial
    sent = source.mirror_state.get(old.number)
    trial.source = {"search": source.id, "trial": old.number, "run_id": sent and sent.run_id}
    if pick.how == "afresh":
        record.save([trial])
        return
    if old.kept_epoch is None:
        raise InputError(f"trial {old.number} of {source.id} has no checkpoint")
    if not (checkpoint := source.folder.checkpoint(old.number, old.kept_epoch)).exists():
        raise InputError(f"{checkpoint} is missing; `rung retrain` trains the config again")
    if pick.how == "continued":
        ignored = {"epochs": 0, "seed": 0}
        trial.source |= {"changed": True} if pick.params | ignored != old.params | ignored else {}
        link_tree(checkpoint, draft.checkpoint(trial.number, 0))
        record.save([trial])
        return
    link_tree(checkpoint, draft.checkpoint(trial.number, old.kept_epoch))
    trial.state, trial.metrics, trial.kept_epoch = State.COMPLETED, old.metrics, old.kept_epoch
    curve = list(goal.rescored(source.record.curve(old.number)))  # Sources may differ in goals.
    trial.epochs, trial.best_epoch = old.epochs, old.best_epoch
    trial.score = next((report.score for report in curve if report.epoch == old.best_epoch), None)
    record.save([trial], [(trial.number, report) for report in curve])
