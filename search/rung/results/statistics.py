"""What several seeds say about a score."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the width of the mean's 95% interval (Student's t); None for a single value."""
    count: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        count = len(values)
        if count == 1:
            return cls(values[0], None, 1)
        error = statistics.stdev(values) / math.sqrt(count)
        return cls(statistics.fmean(values), _t(count - 1) * error, count)

    def __str__(self) -> str:
        return f"{self.mean:.5g}" + (f" ± {self.margin:.2g}" if self.margin else "")

    def within_noise_of(self, other: Self) -> bool | None:
        """Whether Welch's test at 95% cannot tell the means apart; None without a spread."""
        if self.margin is None or other.margin is None or self.margin == other.margin == 0:
            return None
        a, b = (self.margin / _t(self.count - 1)) ** 2, (other.margin / _t(other.count - 1)) ** 2
        freedom = (a + b) ** 2 / (a**2 / (self.count - 1) + b**2 / (other.count - 1))
        return abs(self.mean - other.mean) <= _t(freedom) * math.sqrt(a + b)


def _t(freedom: float) -> float:
    from scipy.special import stdtrit  # Slow to import, and only repeated seeds need it.

    return float(stdtrit(freedom, 0.975))
