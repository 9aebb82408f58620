"""Several searches side by side: what differs in their specs, and what each found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rung.params import as_text, flatten, varying
from rung.results.best_so_far import Best, best_so_far
from rung.results.search import Search
from rung.results.statistics import Estimate
from rung.results.timing import seconds_run
from rung.results.types import Status, TrialResult

Differences = dict[str, list[str | None]]
"""For each name whose value differs, the value in each search; None where it has none."""


@dataclass(frozen=True)
class Compared:
    id: str
    label: str
    """Its name, or its id where another has the same name."""
    status: Status
    metric: str
    goal: str
    winner: TrialResult | None
    estimate: Estimate | None
    """The winner's score, over its seeds if it has several."""
    progress: list[Best]
    epochs: float
    seconds: float

    def best_within(self, *, epochs: float | None = None, seconds: float = 0) -> float | None:
        """Its best score once it had trained this many epochs, or else for this long."""
        if epochs is None:
            reached = [best for best in self.progress if best.seconds <= seconds]
        else:
            reached = [best for best in self.progress if best.epochs <= epochs]
        return reached[-1].score if reached else None


@dataclass(frozen=True)
class Comparison:
    searches: list[Compared]
    differences: Differences
    """By dotted key of the spec."""
    winner_params: Differences
    is_same_goal: bool
    """Whether their scores are of one metric, in one direction."""


def compare(searches: Sequence[Search]) -> Comparison:
    names = [search.name for search in searches]
    compared = [_compared(s, s.name if names.count(s.name) == 1 else s.id) for s in searches]
    return Comparison(
        searches=compared,
        differences=_differences([_settings(search) for search in searches]),
        winner_params=_differences(
            [flatten(c.winner.params) if c.winner else {} for c in compared]
        ),
        is_same_goal=len({(each.metric, each.goal) for each in compared}) == 1,
    )


def _compared(search: Search, label: str) -> Compared:
    candidates, header, metric = search.candidates(), search.record.header(), search.spec.metric[0]
    has_winner = bool(candidates) and candidates[0].can_win
    last = search.record.last_epoch_time()
    return Compared(
        id=search.id,
        label=label,
        status=search.status(),
        metric=metric.name,
        goal=metric.goal,
        winner=search.best() if has_winner else None,
        estimate=search.estimate(candidates[0]) if has_winner else None,
        progress=best_so_far(search),
        epochs=round(sum(trial.epochs for trial in search.recorded()), 6),
        seconds=seconds_run(header, search.recorded(), last) if last else 0,
    )


def _settings(search: Search) -> dict[str, Any]:
    spec = search.spec
    fields = spec.model_dump(exclude={"name", "parameters", "metric"}, exclude_none=True)
    fields["metric"] = ", ".join(
        str(metric) + ("" if metric.target is None else f" to {metric.target:g}")
        for metric in spec.metric
    )
    fields |= {"kind": search.kind, "trials": spec.budget}
    fields["early_stopping"] = "asha" if spec.early_stopping else "none"
    if spec.early_stopping:
        own = spec.early_stopping.model_dump(exclude_defaults=True)
        fields |= {f"early_stopping.{name}": value for name, value in own.items()}
    fields |= {
        f"parameters.{parameter.name}": str(parameter) for parameter in spec.space.parameters
    }
    return {name: value for name, value in flatten(fields).items() if value not in ({}, [])}


def _differences(columns: Sequence[dict[str, Any]]) -> Differences:
    return {
        name: [as_text(column[name]) if name in column else None for column in columns]
        for name in varying(columns)
    }
