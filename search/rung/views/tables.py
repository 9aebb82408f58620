"""Tables for a terminal. Users' text is always shown as text, never read as markup."""

import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from rung.params import Params, as_text, flatten, varying
from rung.results.types import Status, TrialResult
from rung.spec.model import Spec
from rung.store.record import SearchState
from rung.trial import State

MAX_PARAMETER_COLUMNS = 12
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def brief(value: Any, width: int = 40) -> str:
    text = f"{value:.5g}" if isinstance(value, float) else _CONTROL.sub(" ", as_text(value))
    return text if len(text) <= width else text[: width - 1] + "…"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def time_left(status: Status) -> str:
    return (
        "" if status.seconds_left is None else f"about {duration(max(status.seconds_left, 1))} left"
    )


def size(count: float) -> str:
    unit = next((u for u in range(4) if count < 999.5 * 1000**u), 4)
    return f"{count / 1000**unit:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[unit]}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Text:
    """Plain aligned columns: rich's own table takes seconds for thousands of rows."""
    lines = [head, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    first, *rest = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return Text.assemble((first, "bold"), "".join(f"\n{line}" for line in rest))


def settings(params: Params, names: Iterable[str] | None = None) -> str:
    flat = flatten(params)
    return "  ".join(f"{name}={brief(flat[name])}" for name in names or flat if name in flat)


def varied_names(trials: Sequence[TrialResult], spec: Spec) -> list[str]:
    """The parameters worth a column: those searched or, if none is, those that differ."""
    if spec.space.searched or spec.variants:
        return [p.name for p in spec.space.searched] + ["seed"] * (spec.repeats > 1)
    return varying(trial.params for trial in trials)


def leaderboard(trials: Sequence[TrialResult], spec: Spec) -> Text:
    def number(value: float | None, form: str = ".5g") -> str:
        return "" if value is None else format(value, form)

    flats = [flatten(trial.params) | trial.params for trial in trials]
    columns = {
        "trial": [str(t.number) for t in trials],
        "variant": [brief(t.variant or "") for t in trials],
        "state": [t.state + "*" * (t.score is not None and not t.feasible) for t in trials],
        f" {spec.metric[0].name}": [number(t.score) for t in trials],
        "mean of seeds": [str(t.over_seeds or "") for t in trials],
        "vs baseline": [number(t.change, "+.4g") for t in trials],
        "verdict": [(t.verdict or "") * (spec.repeats > 1) for t in trials],
        **{f" {n}": [number(t.metrics.get(n)) for t in trials] for n in spec.goal.names[1:]},
        "best epoch": [f"{number(t.best_epoch, '.6g') or '-'}/{t.epochs:g}" for t in trials],
    }
    for name in varied_names(trials, spec)[:MAX_PARAMETER_COLUMNS]:
        columns[f"{name} "] = [brief(flat[name]) if name in flat else "" for flat in flats]
    columns["error"] = [brief(t.error.splitlines()[-1], 80) if t.error else "" for t in trials]
    if all(trial.epochs <= 1 for trial in trials) and (spec.epochs or 1) == 1:
        del columns["best epoch"]
    shown = {name: cells for name, cells in columns.items() if any(cells) or name == "trial"}
    text = table([brief(name.strip()) for name in shown], zip(*shown.values(), strict=True))
    if any(state.endswith("*") for state in columns["state"]):
        text.append(f"\n* misses the constraints: {', '.join(spec.constraints)}", "dim")
    return text


def searches(statuses: Sequence[Status]) -> Text:
    text = table(
        ["id", "state", "trials", "best", "size", "started"],
        (
            [
                s.id,
                s.state,
                f"{sum(s.trials.values())}/{s.planned}" if s.planned else "",
                "" if s.score is None else f"{brief(s.metric)} {s.score:.5g}",
                "" if s.bytes is None else size(s.bytes),
                time.strftime("%Y-%m-%d %H:%M", time.localtime(s.created)),
            ]
            for s in statuses
        ),
    )
    for status in statuses:
        if status.state == "unreadable":
            text.append(f"\n{brief(status.message, 500)}", "dim")
    return text


def has_epochs(status: Status) -> bool:
    """False for code that gives one result, and until some trial has a second epoch."""
    return status.epochs > sum(status.trials.values())


def work(status: Status) -> list[str]:
    return [counts(status), *[f"{status.epochs} epochs"] * has_epochs(status)]


def counts(status: Status) -> str:
    states = ", ".join(f"{count} {state}" for state, count in sorted(status.trials.items()))
    if status.state is SearchState.RUNNING:
        states = states.replace(State.CANCELLED, "waiting")
    return f"{sum(status.trials.values())}/{status.planned} trials" + (
        f" ({states})" if states else ""
    )
