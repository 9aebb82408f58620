"""Rows of unequal length, such as tokenised texts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rung_trainables.data.dataset import Indices


class Ragged:
    """`values` holds the rows end to end. Indexing pads the chosen ones to their longest."""

    def __init__(self, values: NDArray[Any], lengths: Indices, padding: int) -> None:
        self.values, self.lengths, self.padding = values, lengths, padding
        self._starts = np.cumsum(lengths) - lengths

    def __getitem__(self, rows: Indices) -> NDArray[Any]:
        places = np.arange(self.lengths[rows].max())
        is_present = places < self.lengths[rows, None]
        padded = self.values[np.where(is_present, self._starts[rows, None] + places, 0)]
        padded[~is_present] = self.padding
        return padded
