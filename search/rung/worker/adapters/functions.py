"""A function: one that yields its epochs, reports them through a library, or returns one result."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from rung.errors import RungError
from rung.params import Params
from rung.worker.continuing import keep_new_settings
from rung.worker.numbers import numeric
from rung.worker.reporter import Reporter
from rung.worker.state import Snapshot


def train(function: Callable[..., Any], config: Params, report: Reporter) -> None:
    if report.leg.has_new_settings:
        keep_new_settings()
    result = function() if report.briefing.written_for == "wandb" else function(config)
    if not isinstance(result, Generator):
        _take_result(result, report)
        return
    with closing(result):
        while True:
            try:
                item = next(result)
            except StopIteration as end:
                _take_result(end.value if isinstance(end.value, Mapping) else None, report)
                return
            metrics, state = _parts(item, report)
            report(metrics, None if state is None else partial(_save, state, report))
            del item, state  # A copy of the weights would otherwise last through the next epoch.


def _take_result(result: Any, report: Reporter) -> None:
    """After reports, what a function returns only adds to the last of them."""
    has_curve = report.progress.points > 0
    if result is None or (has_curve and not numeric({"result": result})):
        return
    metrics, state = _parts(result, report)
    saver = None if state is None else partial(_save, state, report)
    report(metrics, saver, is_addition=True, has_ended=True)


def _parts(item: Any, report: Reporter) -> tuple[Any, Any]:
    """The metrics and the state. A bare number is the objective."""
    metrics, state = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
    if isinstance(metrics, Mapping):
        return metrics, state
    if not (named := numeric({report.objective: metrics})):
        raise RungError(f"a result must be a number or a dict of metrics, not {metrics!r:.80}")
    return named, state


def _save(state: Any, report: Reporter, folder: Path) -> Callable[[], None] | None:
    snapshot = Snapshot(state, with_generators=False)
    with report.checkpoints.writing():
        return snapshot.save(folder)
