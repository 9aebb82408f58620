"""Tells a config's own failure from one that would cost every trial: a mistake, or an outage.

After a run of like failures, a config that worked before is trained for one epoch as a probe. If
that fails too, the fault lies outside: those trials are forgiven, and the search waits.
"""

import math
import re
from collections import Counter
from collections.abc import Callable

from rung.spec.model import BUILT_IN, Spec
from rung.trial import Trial

SAME_ERRORS = 6
"""So many like failures end a search in which nothing has worked."""
SUSPICIOUS = 3
OUTAGE_SECONDS = 60
"""How long an outage is waited out before the search ends, to be resumed."""


class Failures:
    def __init__(self, spec: Spec, clock: Callable[[], float]) -> None:
        varied = {p.name for p in spec.space.searched}.union(*spec.variants.values())
        self._has_one_data_set = spec.trainable in BUILT_IN and "data" not in varied
        self._clock = clock
        self._counts: Counter[str] = Counter()
        self._acquittals: Counter[str] = Counter()
        self._suspects: list[tuple[Trial, str, bool]] = []
        """Each with its kind of error, and whether that was an OSError."""
        self._failed_at = -math.inf
        self._retried: set[int] = set()
        self.hopeless: str | None = None
        """Set once enough trials have failed alike. It counts only while no trial works."""
        self.probe_at: float | None = None
        """Set while new legs are held back for a probe."""
        self._outage: tuple[float, str] | None = None

    def note_failure(self, trial: Trial, *, is_io: bool, is_sure: bool, has_worked: bool) -> None:
        """`is_sure` says that the mistake is in the spec, as a metric that is never reported."""
        error = trial.error or ""
        self._counts[kind := _kind(error)] += 1
        count, self._failed_at = self._counts[kind], self._clock()
        if self._has_one_data_set and is_sure and not trial.epochs:
            self.hopeless = error  # Each further trial would read all of the data again.
        elif count >= (SUSPICIOUS if is_sure else SAME_ERRORS):
            self.hopeless = f"{count} trials failed in the same way, and none worked:\n\n{error}"
        if trial.number in self._retried and self._outage is None:
            self._acquittals[kind] += 1
        self._suspects.append((trial, kind, is_io))
        alike = sum(other == kind for _, other, _ in self._suspects)
        is_due = alike >= SUSPICIOUS * 2 ** self._acquittals[kind]
        if has_worked and (is_due or (is_io and not self._acquittals[kind])):
            self.probe_at = self.probe_at or self._clock()

    def note_progress(self, began: float) -> None:
        """A leg that `began` then has reported. If that is after the failures, all is well."""
        if began > self._failed_at and self.probe_at is None:
            self._suspects.clear()

    def conclude(self, probe_error: str | None) -> list[Trial]:
        """Takes the probe's result, and returns the trials that are to be tried again."""
        suspects, now = self._suspects, self._clock()
        kinds = {kind for _, kind, _ in suspects} | {_kind(e) for _, e in [self._outage or (0, "")]}
        if probe_error and _kind(probe_error) in kinds:
            self._outage = (self._outage or (now,))[0], probe_error
            self._suspects, self.probe_at = [], now + min(1 + (now - self._outage[0]) / 2, 10)
            return [trial for trial, _, _ in suspects]
        was_outage, self._outage, self._suspects, self.probe_at = self._outage, None, [], None
        # It may have been over before the probe, so what has epochs to lose gets one more try.
        again = [t for t, _, is_io in suspects if was_outage or (is_io and t.epochs)]
        again = [trial for trial in again if trial.number not in self._retried]
        self._retried.update(trial.number for trial in again)
        self._acquittals.update({kind for trial, kind, _ in suspects if trial not in again})
        return again

    @property
    def outage(self) -> str | None:
        """What is being waited out."""
        return self._outage[1] if self._outage else None

    @property
    def has_waited_enough(self) -> bool:
        return bool(self._outage and self._clock() - self._outage[0] >= OUTAGE_SECONDS)


def _kind(error: str) -> str:
    """Errors that differ only in numbers and quoted names are alike."""
    last = error.strip().rpartition("\n")[2]
    return re.sub(r"[\d.]+", "0", re.sub(r"(['\"])[^'\"]*/[^'\"]*\1", "", last))
