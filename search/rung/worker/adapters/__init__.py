"""One adapter for each form of the user's code. Each feeds the leg's `Reporter`."""

import inspect
import json
from pathlib import Path
from typing import Any

from rung.errors import RungError
from rung.params import Params, identity
from rung.spec.model import BUILT_IN
from rung.worker import code
from rung.worker.adapters import classes, functions, tune
from rung.worker.protocol import DriverService, Leg
from rung.worker.reporter import Reporter

_OPTIONAL = ("load_state_dict", "test", "predict", "export")


def is_built_in(reference: str | None) -> bool:
    return reference in BUILT_IN


def abilities(target: Any) -> list[str]:
    """A class's optional methods, and `continue` for any form that can be given a checkpoint."""
    if tune.is_trainable(target):
        return ["continue"]
    if not inspect.isclass(target):
        return [] if inspect.isgeneratorfunction(target) else ["continue"]
    methods = [name for name in _OPTIONAL if hasattr(target, name)]
    return [*methods, "continue"] if "load_state_dict" in methods else []


def load(reference: str, root: Path, workdir: str, written_for: str | None) -> Any:
    if written_for != "optuna":
        return code.load(reference, root, workdir)
    from rung.worker.adapters import optuna

    return optuna.load(lambda: code.load(reference, root, workdir))


def is_plain_function(target: Any) -> bool:
    return not (inspect.isclass(target) or inspect.isgeneratorfunction(target))


def build(target: Any, config: Params, leg: Leg, driver: DriverService) -> Any:
    """An instance of a class. A built-in one splits its data as the search's first trial did."""
    if not hasattr(target, "step"):
        raise RungError(f"{target.__name__} needs a `step` method that trains one epoch")
    if not target.__module__.startswith("rung_trainables."):
        return target(config)
    name = identity([leg.config.get(key) for key in target.SPLIT_PARAMETERS])
    if settled := driver.settle(name, None):
        return target(config, json.loads(settled))
    trainable = target(config)
    if offer := trainable.settled():
        driver.settle(name, json.dumps(offer))
    return trainable


def train(target: Any, config: Params, report: Reporter, driver: DriverService) -> None:
    if report.briefing.written_for == "optuna":
        from rung.worker.adapters import optuna

        optuna.train(target, config, report, driver)
    elif tune.is_trainable(target):
        tune.train_class(target, config, report)
    elif inspect.isclass(target):
        classes.train(trainable := build(target, config, report.leg, driver), report)
        if target.__module__.startswith("rung_trainables."):
            trainable.close()
    else:
        functions.train(target, config, report)
