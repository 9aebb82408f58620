"""Keeps a checkpoint from bringing back the settings that `rung continue` was asked to change."""

import copy
from collections.abc import Mapping
from typing import Any

import wrapt

from rung.params import Params, flatten

_OF_SCHEDULES = {"_last_lr", "_step_count", "base_lrs", "_schedulers"}


def with_new_settings(old: Any, new: Any, config: Params) -> Any:
    """The `old` state, with the parameters, optimiser settings and lr schedules of the `new`."""
    settings = {name.rpartition(".")[2]: value for name, value in flatten(config).items()}

    def merge(old: Any, new: Any) -> Any:
        if isinstance(old, list | tuple) and type(old) is type(new) and len(old) == len(new):
            return type(old)(map(merge, old, new)) if type(old) in (list, tuple) else old
        if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
            return old
        if _OF_SCHEDULES & new.keys():
            return new
        if {"state", "param_groups"} <= new.keys():
            return {**old, "param_groups": new["param_groups"]}
        shell: Any = copy.copy(old)
        for key in old.keys() & new.keys():
            value = new[key]
            is_setting = isinstance(value, str | int | float) and settings.get(key, ()) == value
            shell[key] = value if is_setting else merge(old[key], value)
        return shell

    return merge(old, new)


def keep_new_settings() -> None:
    """For code that loads a checkpoint itself: optimisers and schedules stay as it built them."""
    wrapt.register_post_import_hook(_patch, "torch.optim")


def _patch(optim: Any) -> None:
    load = optim.Optimizer.load_state_dict

    def load_moments(self: Any, state_dict: Mapping[str, Any]) -> None:
        load(self, {**state_dict, "param_groups": self.state_dict()["param_groups"]})

    optim.Optimizer.load_state_dict = load_moments
    kind: Any
    for kind in vars(optim.lr_scheduler).values():
        if optim.lr_scheduler.LRScheduler in getattr(kind, "__mro__", ()):
            kind.load_state_dict = lambda self, state_dict: None
