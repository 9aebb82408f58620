"""Learning-rate schedules."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from rung_trainables.settings import Settings

_ONE_CYCLE_RISE = 0.3


def learning_rates(settings: Settings, losses: list[float], steps: int) -> NDArray[np.float64]:
    """The rate for each step of the next epoch, given the loss of every epoch so far."""
    epoch = len(losses)
    now = epoch + np.arange(steps) / steps
    warmup = settings.warmup_epochs
    if settings.schedule == "one_cycle":
        warmup = warmup or _ONE_CYCLE_RISE * settings.epochs
    progress = np.clip((now - warmup) / max(settings.epochs - warmup, 1 / steps), 0, 1)

    if settings.schedule in ("cosine", "one_cycle"):
        factor = (1 + np.cos(np.pi * progress)) / 2
    elif settings.schedule == "linear":
        factor = 1 - progress
    else:
        factor = np.full(steps, settings.lr_decay ** _decays(settings, losses))
    if warmup:
        factor = factor * np.minimum((now + 1 / steps) / warmup, 1)
    return np.asarray(settings.peak_lr * factor, np.float64)


def _decays(settings: Settings, losses: list[float]) -> float:
    """How many times the rate has been multiplied by `lr_decay`."""
    epoch = len(losses)
    match settings.schedule:
        case "step":
            return epoch // settings.decay_every
        case "exponential":
            return epoch / settings.decay_every
        case "piecewise":
            return sum(epoch >= milestone for milestone in settings.milestones)
        case "plateau":
            return _plateaus(losses, patience=settings.decay_every)
        case _:
            return 0


def _plateaus(losses: list[float], patience: int) -> int:
    best, waited, plateaus = math.inf, 0, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best else (best, waited + 1)
        if waited == patience:
            plateaus, waited = plateaus + 1, 0
    return plateaus
