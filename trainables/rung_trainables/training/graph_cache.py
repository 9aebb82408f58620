"""Keeps captured steps between trials, so that a process captures once for each shape."""

from __future__ import annotations

from collections.abc import Hashable

import torch

from rung_trainables.training.step import TrainStep

_MOST_STEPS = 16
_MOST_OF_CARD = 1 / 8

_idle: dict[Hashable, TrainStep] = {}
"""By shape, the least recently used first."""


def take(fresh: TrainStep) -> TrainStep:
    """An idle step of the same shape, set to the values of `fresh`; or else `fresh` itself."""
    if not fresh.is_reusable or (step := _idle.pop(fresh.shape(), None)) is None:
        return fresh
    for target, source in zip(step.tensors(), fresh.tensors(), strict=True):
        target.detach().copy_(source)
    return step


def give_back(step: TrainStep) -> None:
    """The caller has done with the step and its model, which a later trial may overwrite."""
    if not step.is_reusable:
        return
    _idle[step.shape()] = step
    room = _MOST_OF_CARD * torch.cuda.mem_get_info()[1]
    while len(_idle) > _MOST_STEPS or (len(_idle) > 1 and torch.cuda.memory_reserved() > room):
        del _idle[next(iter(_idle))]
        torch.cuda.empty_cache()
