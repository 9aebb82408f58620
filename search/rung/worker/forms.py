"""Trains each form of Python trainable: a class, a generator or a Ray Tune function."""

import inspect
import json
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any

from rung.errors import RungError
from rung.params import Params, identity
from rung.worker.protocol import Desk, Leg
from rung.worker.reporter import LegOver, Reporter
from rung.worker.state import Snapshot, load_state, restore_generators, with_new_settings
from rung.worker.tune_session import TuneSession

_OPTIONAL = ("load_state_dict", "test", "predict", "export")


def abilities(target: Any) -> list[str]:
    """A class's optional methods, and `continue` for any form that can be given a checkpoint."""
    if not inspect.isclass(target):
        return [] if inspect.isgeneratorfunction(target) else ["continue"]
    methods = [name for name in _OPTIONAL if hasattr(target, name)]
    return [*methods, "continue"] if "load_state_dict" in methods else []


def build(target: Any, config: Params, leg: Leg, desk: Desk) -> Any:
    """An instance of a class. A built-in one splits its data as the search's first trial did."""
    if not hasattr(target, "step"):
        raise RungError(f"{target.__name__} needs a `step` method that trains one epoch")
    if not target.__module__.startswith("rung_trainables."):
        return target(config)
    name = identity([leg.config.get(key) for key in target.SPLIT_PARAMETERS])
    if settled := desk.settle(name, None):
        return target(config, json.loads(settled))
    trainable = target(config)
    if offer := trainable.settled():
        desk.settle(name, json.dumps(offer))
    return trainable


def train(target: Any, config: Params, leg: Leg, desk: Desk, report: Reporter) -> None:
    if inspect.isclass(target):
        trainable = build(target, config, leg, desk)
        with suppress(LegOver):
            _train_class(trainable, leg, report)
        if target.__module__.startswith("rung_trainables."):
            trainable.close()
        return
    with TuneSession(leg, report):
        result = target(config)
        if isinstance(result, Generator):
            with closing(result):
                _train_generator(result, report)
        elif result is not None:
            report(result)


def _train_class(trainable: Any, leg: Leg, report: Reporter) -> None:
    has_state = hasattr(trainable, "state_dict")
    can_pause = has_state and hasattr(trainable, "load_state_dict")
    if leg.checkpoint and leg.checkpoint_epoch:
        trainable.load_state_dict(load_state(leg.checkpoint))
        restore_generators(leg.checkpoint)
        report.epoch = leg.checkpoint_epoch
    elif leg.checkpoint and hasattr(trainable, "continue_from"):
        trainable.continue_from(load_state(leg.checkpoint))
    elif leg.checkpoint:
        old = load_state(leg.checkpoint)
        trainable.load_state_dict(with_new_settings(old, trainable.state_dict()))
    while not report.is_complete:
        metrics = trainable.step()
        state = Snapshot(trainable.state_dict(), with_generators=can_pause) if has_state else None
        report(metrics, state, can_pause=can_pause)


def _train_generator(epochs: Iterator[Any], report: Reporter) -> None:
    for item in epochs:
        metrics, state = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
        report(metrics, None if state is None else Snapshot(state, with_generators=False))
