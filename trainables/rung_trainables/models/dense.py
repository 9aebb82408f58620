"""The dense layers that end a classifier."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def build_dense(sizes: Sequence[int], dropout: float, batch_norm: bool = False) -> nn.Module:
    """Layers through `sizes`. Dropout follows each hidden layer, or the input if there is none."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        norm = nn.BatchNorm1d(outputs) if batch_norm else nn.Identity()
        layers += [nn.Linear(inputs, outputs), norm, nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*(layers or [nn.Dropout(dropout)]), nn.Linear(sizes[-2], sizes[-1]))
