"""Where the rungs of a search stand, and about what it will cost."""

from itertools import pairwise

from rung.spec.model import Spec
from rung.spec.space import Choice


def rung_epochs(spec: Spec) -> list[int]:
    """The epochs after which trials are compared. Empty without early stopping."""
    if spec.early_stopping is None:
        return []
    rungs, epoch, longest = [], spec.early_stopping.grace, max(_lengths(spec))
    while epoch < longest:
        rungs.append(epoch)
        epoch *= spec.early_stopping.spacing
    return rungs


def expected_epochs(spec: Spec) -> int:
    """About how many epochs the whole search trains."""
    lengths = _lengths(spec)
    length = sum(lengths) / len(lengths)
    trials = spec.budget * spec.repeats
    if spec.early_stopping is None:
        return round(trials * length)
    in_full = min(len(spec.start_with), trials)
    total, climbing = in_full * length, float(trials - in_full)
    for start, end in pairwise([0, *(e for e in rung_epochs(spec) if e < length), length]):
        total += climbing * (end - start)
        # About one more than its share leaves a rung: an early leader that is later overtaken.
        climbing = min(climbing / spec.early_stopping.reduction + 1, climbing)
    return round(total)


def _lengths(spec: Spec) -> list[int]:
    """The lengths that trials may have; of a range, its two ends."""
    searched = [spec.epochs]
    for p in spec.space.parameters:
        if p.name == "epochs":
            domain = p.domain
            ends = domain.values if isinstance(domain, Choice) else [domain.low, domain.high]
            searched = [int(end) for end in ends] + (searched if p.when else [])
    return [changes.get("epochs", n) for changes in spec.changes.values() for n in searched]
