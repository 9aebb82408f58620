"""Where on its curve each report of a trial stands."""

import math

from rung.trial import Metrics

MOST_EPOCHS = 1000
"""Without `epochs` in the spec, code that has not ended by then is taken to be endless."""
MOST_POINTS = 10_000


class Progress:
    """Follows the metric `name` where reports hold it, and otherwise counts them.

    Positions start above 0 and never fall, whatever the code's own count does.
    """

    def __init__(self, name: str | None, objective: str, start: float, is_restored: bool) -> None:
        self._name, self._objective, self._is_restored = name, objective, is_restored
        self.position = start
        self.points = 0
        self.may_be_endless = True
        """False for code that another tuner would have left to end by itself."""
        self._values: list[float] = []
        """The first and the latest of the code's own count."""
        self._offset = 0.0
        self._epoch: float | None = None
        self._names: set[str] = set()

    def place(self, metrics: Metrics, *, is_addition: bool = False) -> Metrics:
        """Moves on to the report's position, and gives what of it belongs there.

        An addition, such as what a function returns, adds new names to the latest point.
        """
        value = round(metrics.get(self._name or "", math.nan), 6)
        is_led = len(set(self._values)) > 1
        if self.points and (is_addition or (is_led and not 0 <= value < math.inf)):
            metrics = {k: v for k, v in metrics.items() if k not in self._names}
        elif not 0 <= value < math.inf:
            self._move(math.floor(self.position) + 1)
        elif self._values and self._values[0] < value < self._values[-1]:
            return {}  # From a rank that lags, or from a summary of the best epoch.
        else:
            self._follow(value)
        self._epoch = metrics.get("epoch", self._epoch)
        self._names |= metrics.keys()
        return metrics

    def is_past(self, last: float | None, slack: int = 0) -> bool:
        """Whether the code is beyond its `last` epoch. With `slack`, even if it counts from 0."""
        if last is None:
            is_in_epochs = self._name in (None, "epoch") or not self._values
            is_long = self.points > MOST_POINTS or (is_in_epochs and self.position > MOST_EPOCHS)
            return is_long and self.may_be_endless
        if not self._values or self._is_restored:
            return self.position > last
        if self._name != "epoch" and self._epoch is not None:
            return self._epoch > last
        return self._values[-1] + (self._values[0] == 0 and not slack) > last

    def _follow(self, value: float) -> None:
        has_restarted = bool(self._values) and value < self._values[-1]  # As for another fold.
        if has_restarted or (not self._values and value <= self.position):
            self._offset = math.floor(self.position) - math.floor(value) + (value % 1 == 0)
        elif not self._values and self._is_restored and not self.position:
            self._offset = 1 - math.ceil(value)  # It counts on from the run that it continues.
        self._values = [(self._values or [value])[0], value]
        self._move(max(value + self._offset, self.position))

    def _move(self, position: float) -> None:
        if position > self.position or not self.points:
            self.position = int(position) if position % 1 == 0 else round(position, 6)
            self.points, self._names = self.points + 1, set()
