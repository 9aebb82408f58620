"""Ends a search early when every trial is going to fail in the same way."""

import re
from collections import Counter

from rung.spec.model import BUILT_IN, Spec

SAME_ERRORS = 6
MISSING_METRICS = 3


class Breaker:
    def __init__(self, spec: Spec) -> None:
        varied = {p.name for p in spec.space.searched}.union(*spec.variants.values())
        self._has_one_data_set = spec.trainable in BUILT_IN and "data" not in varied
        self._counts: Counter[str] = Counter()
        self.verdict: str | None = None
        """Set once enough trials have failed alike. It counts only while no trial works."""

    def note_failure(self, error: str) -> None:
        kind = re.sub(r"[\d.]+", "0", error.splitlines()[-1] if error else "")
        self._counts[kind] += 1
        count = self._counts[kind]
        is_about_metric = re.match("the (trial never reported|script never printed)", error)
        if self._has_one_data_set and error.startswith("data: "):
            self.verdict = error  # Each further trial would read all of it again.
        elif count >= (MISSING_METRICS if is_about_metric else SAME_ERRORS):
            self.verdict = f"{count} trials failed in the same way, and none worked:\n\n{error}"
