"""Hands rows of a data set to the device, from a resident copy or streamed from the host."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rung_trainables.data.dataset import Dataset, Indices

_RESIDENT_SHARE = 1 / 16  # Of the card. Each of the trials that share it has a copy of its own.
_BATCHES_SORTED = 8


def training_device() -> torch.device:
    """The GPU if this process sees one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Rows(Protocol):
    """Inputs other than a data set's own. If they have `lengths`, each batch is padded apart."""

    @property
    def lengths(self) -> Indices | None: ...

    def __getitem__(self, rows: Indices) -> NDArray[Any]: ...


class Feed:
    """Gives the same tensors whether or not it streams. Neither way waits for the device."""

    def __init__(
        self, dataset: Dataset, device: torch.device, stream: bool | None, rows: Rows | None = None
    ) -> None:
        """`rows` replace the data set's inputs, and are always streamed."""
        self.dataset, self.device, self.rows = dataset, device, rows
        is_resident = device.type == "cuda" and rows is None
        self.resident = _resident_copy(dataset, device, stream) if is_resident else None
        self.lengths = None if rows is None else rows.lengths

    def chunks(self, rows: Indices, size: int) -> Iterator[tuple[Indices, Tensor, Tensor]]:
        """Yields row numbers, inputs and labels, `size` rows at a time."""
        source = self.dataset.inputs if self.rows is None else self.rows
        for start in range(0, len(rows), size):
            chunk = rows[start : start + size]
            if self.resident is None:
                inputs = self.send(torch.from_numpy(source[chunk]))
            else:
                inputs = self.resident[self.send(torch.tensor(chunk))]
            yield chunk, inputs, self.send(torch.from_numpy(self.dataset.labels[chunk]))

    def batched_by_length(self, order: Indices, size: int, random: np.random.Generator) -> Indices:
        """Reorders whole batches of shuffled rows so that each has little padding."""
        if self.lengths is None:
            return order
        pools = np.arange(len(order)) // (_BATCHES_SORTED * size)
        batches = order[np.lexsort((self.lengths[order], pools))].reshape(-1, size)
        return random.permutation(batches).ravel()

    def send(self, tensor: Tensor) -> Tensor:
        """Starts copying a host tensor to the device."""
        if self.device.type == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)


@lru_cache(maxsize=1)
def _resident_copy(dataset: Dataset, device: torch.device, stream: bool | None) -> Tensor | None:
    if stream is None:
        stream = dataset.inputs.nbytes > _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[1]
    return None if stream else torch.tensor(dataset.inputs, device=device)
