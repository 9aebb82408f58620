"""Whether one config beats another by more than noise: a paired t-test over their seeds.

Configs that share a seed share its luck, such as the order of the data. Taking the difference
seed by seed cancels that, and so finds gaps that the two means' own intervals would hide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rung.params import Params, flatten, identity, merged
from rung.results.ranking import Candidate
from rung.results.statistics import Estimate
from rung.spec.model import BASELINE, Spec
from rung.trial import Trial


@dataclass(frozen=True)
class Difference(Estimate):
    """One config's score less another's. The margin is None where noise cannot be measured."""

    is_gain: bool

    @property
    def within_noise(self) -> bool | None:
        """Whether the 95% interval holds zero."""
        return None if self.margin is None else abs(self.mean) <= self.margin

    @property
    def verdict(self) -> str:
        if self.within_noise is None:
            return "same" if self.mean == 0 else "noise unknown"
        return "within noise" if self.within_noise else "better" if self.is_gain else "worse"


def difference(spec: Spec, ours: Sequence[Trial], theirs: Sequence[Trial]) -> Difference | None:
    """Over the seeds that both have finished or, if there are none, between their means so far."""
    a, b = ([t for t in trials if t.score and t.state.can_win] for trials in (ours, theirs))
    if not a or not b:
        return None

    def value(trial: Trial) -> float:
        return spec.goal.value(trial.score) if trial.score else 0

    first, second = (
        {t.params.get("seed", spec.seed): value(t) for t in trials if not t.state.can_resume}
        for trials in (a, b)
    )
    pairs = [(first[seed], second[seed]) for seed in first if seed in second]
    so_far = sum(map(value, a)) / len(a) - sum(map(value, b)) / len(b)
    found = Estimate.of([x - y for x, y in pairs] or [so_far])
    margin = found.margin if len(set(pairs)) > 1 else None  # The code may ignore its seed.
    return Difference(found.mean, margin, found.count, spec.metric[0].loss(found.mean) < 0)


def against_baseline(spec: Spec, candidates: Sequence[Candidate]) -> dict[int, Difference]:
    """By the number of its leading trial: each variant less the baseline in the same grid cell."""

    def cell(trial: Trial, changes: Params) -> str:
        flat = flatten(merged(trial.params, changes))
        return identity(flat | {"seed": None} if spec.repeats > 1 else flat)

    scored = [candidate for candidate in candidates if candidate.score]
    baselines = {
        (name, cell(c.leader, changes)): c
        for c in reversed(scored)
        if c.leader.variant == BASELINE
        for name, changes in spec.variants.items()
    }
    found = {}
    for c in scored if baselines else ():
        baseline = baselines.get((c.leader.variant or BASELINE, cell(c.leader, {})))
        if baseline and c.leader.variant != BASELINE:
            found[c.leader.number] = difference(spec, c.trials, baseline.trials)
    return {number: change for number, change in found.items() if change}
