"""One search, read once, in the terms that every part of the report uses."""

import math
import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rung.params import Params, flatten, lookup, varying
from rung.report import wording
from rung.report.axes import UNUSED, Axis
from rung.results.paired import Difference, against_baseline, difference
from rung.results.ranking import why_no_winner
from rung.results.search import Search
from rung.results.statistics import Estimate
from rung.results.types import TrialResult
from rung.spec.space import Choice
from rung.trial import State

Curve = dict[str, list[tuple[float, float]]]
"""For each metric, the epochs that reported it and their values."""


@dataclass(frozen=True)
class Config:
    """One setting of the parameters, with a trial for each of its seeds."""

    place: int
    """On the leaderboard, from 0."""
    trials: list[TrialResult]
    """The best first."""
    estimate: Estimate | None
    """None if it has no score, diverged or failed."""
    can_win: bool

    @property
    def leader(self) -> TrialResult:
        return self.trials[0]

    @property
    def score(self) -> float:
        return self.estimate.mean if self.estimate else math.nan

    @cached_property
    def cut_at(self) -> float:
        """The epoch at which it was stopped, or stands for now. Infinite if it ran in full."""
        ended = (State.COMPLETED, State.DIVERGED, State.FAILED)
        return min((t.epochs for t in self.trials if t.state not in ended), default=math.inf)

    @property
    def is_cut_short(self) -> bool:
        return self.cut_at < math.inf

    def measured(self, name: str) -> float | None:
        """A metric as of the best epoch, averaged over the seeds, if it is finite for all."""
        values = [trial.metrics.get(name, math.nan) for trial in self.trials]
        return statistics.fmean(values) if all(map(math.isfinite, values)) else None


class Reading:
    def __init__(self, search: Search) -> None:
        self.search, self.spec = search, search.spec
        self.metric = self.spec.metric[0]
        self.header, self.status = search.record.header(), search.status()
        self.outcome = search.outcome()
        self._candidates = search.candidates()
        # Read second, so that a running search has a result for every candidate's trial.
        results = {trial.number: trial for trial in search.trials()}
        self.configs = [
            Config(place, [results[e.number] for e in c.trials], search.estimate(c), c.can_win)
            for place, c in enumerate(self._candidates)
        ]
        self.trials = [trial for config in self.configs for trial in config.trials]
        self.scored = [config for config in self.configs if config.estimate]
        self.winner = self.configs[0] if self.configs and self.configs[0].can_win else None
        self._curves: dict[int, Curve] = {}

    @property
    def is_search(self) -> bool:
        """False for a retraining, a continuation or an ensemble."""
        return self.search.kind == "search"

    @property
    def is_grid(self) -> bool:
        return self.is_search and self.spec.method == "grid"

    @property
    def why_no_winner(self) -> str:
        return why_no_winner(self._candidates, self.spec)

    @cached_property
    def front(self) -> list[Config]:
        """With several objectives, the configs that no other beats on all of them."""
        if len(self.spec.metric) == 1 or not self.winner or not self.is_search:
            return []
        numbers = {trial.number for trial in self.search.front()}
        return [config for config in self.scored if config.leader.number in numbers]

    @cached_property
    def parameters(self) -> list[Axis]:
        """What was searched or, where nothing was, what differs between the configs."""
        params = [config.leader.params for config in self.configs]
        if self.is_search:
            searched = self.spec.space.searched
            return [Axis(p.name, [_value(x, p.name) for x in params], p.domain) for p in searched]
        flat = [flatten(values) for values in params]
        names = [name for name in varying(params) if name != "seed"]
        return [Axis(name, [values.get(name, UNUSED) for values in flat]) for name in names]

    @cached_property
    def axes(self) -> list[Axis]:
        """The parameters, after the variant if there are variants."""
        if not (self.is_search and self.spec.variants):
            return self.parameters
        variants = [config.leader.variant for config in self.configs]
        return [Axis("variant", variants, Choice(list(self.spec.changes))), *self.parameters]

    @cached_property
    def changes(self) -> dict[int, Difference]:
        """By place: how each variant differs from the baseline in its cell."""
        found = against_baseline(self.spec, self._candidates)
        numbers = enumerate(candidate.leader.number for candidate in self._candidates)
        return {place: found[number] for place, number in numbers if number in found}

    def reached(self, epoch: float) -> list[Config]:
        """Those with a score that were not cut short before this epoch."""
        return [config for config in self.scored if config.cut_at >= epoch]

    def difference(self, ours: Config, theirs: Config) -> Difference | None:
        return difference(self.spec, *(self._candidates[c.place].trials for c in (ours, theirs)))

    def score(self, config: Config) -> str:
        return wording.estimate(config.estimate, self.metric.name)

    def settings(self, config: Config, most: int | None = None) -> list[str]:
        """`lr 0.001`, for each of the first `most` parameters that applies."""
        texts = ((axis.name, axis.texts[config.place]) for axis in self.parameters[:most])
        return [f"{name} {text}" for name, text in texts if text]

    def name(self, config: Config) -> str:
        """What to call a config: a grid's cell by its values, any other by its trial."""
        variant = [config.leader.variant] if config.leader.variant else []
        if self.is_grid and len(self.parameters) <= 3:
            variant += self.settings(config)
        elif self.is_search:
            variant.append(f"trial {config.leader.number}")
        return ", ".join(variant) or f"trial {config.leader.number}"

    def trial_name(self, config: Config, trial: TrialResult) -> str:
        if len(config.trials) == 1:
            return self.name(config)
        if self.is_search and not self.is_grid:
            return f"trial {trial.number}"
        return f"{self.name(config)}, seed {self.spec.config(trial.params)['seed']}"

    def summary(self, config: Config) -> list[str]:
        """A few lines for a tooltip."""
        score = self.score(config) if config.estimate else config.leader.state
        if config.is_cut_short:
            score += f", cut short at epoch {wording.epoch(config.cut_at)}"
        title = " · ".join(filter(None, [f"trial {config.leader.number}", config.leader.variant]))
        return [title, f"{self.metric.name} {score}", *self.settings(config, 6)]

    def curve(self, number: int) -> Curve:
        if number not in self._curves:
            curve: Curve = {}
            for epoch in self.search.record.curve(number):
                for name, value in epoch.metrics.items():
                    curve.setdefault(name, []).append((epoch.epoch, value))
            self._curves[number] = curve
        return self._curves[number]


def _value(params: Params, name: str) -> Any:
    try:
        return lookup(params, name)
    except KeyError:
        return UNUSED
