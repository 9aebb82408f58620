"""Several searches side by side in a terminal."""

import math
from collections.abc import Callable, Iterator

from rung.results.comparison import Compared, Comparison, Differences
from rung.views import tables

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
"""The parts of the largest budget at which the searches are compared."""


def show_comparison(comparison: Comparison) -> None:
    searches, out = comparison.searches, tables.console()

    def row(name: str, cell: Callable[[Compared], object]) -> list[str]:
        return [name, *(tables.brief(cell(search)) for search in searches)]

    def section(title: str, rows: list[list[str]]) -> Iterator[list[str]]:
        if rows:
            yield from ([""] * len(rows[0]), [title] + [""] * len(searches))
            yield from ([f"  {name}", *cells] for name, *cells in rows)

    def differing(differences: Differences) -> list[list[str]]:
        return [
            [tables.brief(name), *(_value(text) for text in values)]
            for name, values in differences.items()
        ]

    by_epochs = [
        row(f"{epochs:,g} epochs", lambda s, n=epochs: _score(s.best_within(epochs=n)))  # type: ignore[misc]
        for epochs in _budgets([search.epochs for search in searches])
    ]
    by_time = [
        row(tables.duration(seconds), lambda s, n=seconds: _score(s.best_within(seconds=n)))  # type: ignore[misc]
        for seconds in _budgets([math.ceil(search.seconds) for search in searches])
    ]
    rows = [
        row("state", lambda s: s.status.state),
        row("goal", lambda s: f"{s.goal} {s.metric}"),
        row("best", lambda s: str(s.estimate or "no winner")),
        row("winner", lambda s: f"trial {s.winner.number}" if s.winner else "-"),
        row("trials", lambda s: sum(s.status.trials.values())),
        row("epochs", lambda s: f"{s.epochs:,g}"),
        row("time", lambda s: tables.duration(s.seconds)),
        *section("Best after", [*by_epochs, *by_time]),
        *section("The specs differ in", differing(comparison.differences)),
        *section("The winners differ in", differing(comparison.winner_params)),
    ]
    out.print(tables.table(["", *(tables.brief(search.label, 60) for search in searches)], rows))
    if not comparison.differences:
        out.print("\nTheir specs are the same.")
    if not comparison.is_same_goal:
        out.print("\nTheir goals differ, so their scores cannot be compared.")


def _budgets(totals: list[float]) -> list[float]:
    """They include the smallest total, the most that every search has spent."""
    shares = (math.ceil(share * max(totals)) for share in _SHARES)
    return sorted({*shares, min(totals)} - {0})


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.5g}"


def _value(text: str | None) -> str:
    if text is None:
        return "-"
    try:
        return tables.brief(float(text) if "." in text else text)
    except ValueError:
        return tables.brief(text)
