"""Rung's own form: a class whose `step` trains one epoch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rung.worker.continuing import with_new_settings
from rung.worker.reporter import Reporter
from rung.worker.state import Snapshot, load_state, restore_generators


def train(trainable: Any, report: Reporter) -> None:
    leg, has_state = report.leg, hasattr(trainable, "state_dict")
    can_resume = has_state and hasattr(trainable, "load_state_dict")
    if checkpoint := leg.checkpoint:
        folder = report.checkpoints.fetch(checkpoint)
        state = load_state(folder, verify=checkpoint.is_old)
        if checkpoint.epoch:
            if leg.has_new_settings:
                state = with_new_settings(state, trainable.state_dict(), leg.config)
            trainable.load_state_dict(state)
            restore_generators(folder)
        elif hasattr(trainable, "continue_from"):
            trainable.continue_from(state)
        else:
            trainable.load_state_dict(with_new_settings(state, trainable.state_dict(), leg.config))
        del state

    def save(folder: Path) -> Callable[[], None] | None:
        snapshot = Snapshot(trainable.state_dict(), with_generators=can_resume)
        with report.checkpoints.writing():
            return snapshot.save(folder)

    report.step_through(trainable.step, save if has_state else None, can_resume)
