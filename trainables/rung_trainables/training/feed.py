"""Hands rows of a data set to the device, from a resident copy or streamed from the host."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from rung_trainables.data.dataset import Dataset, Indices

_RESIDENT_SHARE = 1 / 16  # Of the card. Each of the trials that share it has a copy of its own.


def training_device() -> torch.device:
    """The GPU if this process sees one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Feed:
    """Gives the same tensors whether or not it streams. Neither way waits for the device."""

    def __init__(self, dataset: Dataset, device: torch.device, stream: bool | None) -> None:
        self.dataset, self.device = dataset, device
        self.resident = _resident_copy(dataset, device, stream) if device.type == "cuda" else None

    def chunks(self, rows: Indices, size: int) -> Iterator[tuple[Indices, Tensor, Tensor]]:
        """Yields row numbers, inputs and labels, `size` rows at a time."""
        for start in range(0, len(rows), size):
            chunk = rows[start : start + size]
            if self.resident is None:
                inputs = self.send(torch.from_numpy(self.dataset.inputs[chunk]))
            else:
                inputs = self.resident[self.send(torch.tensor(chunk))]
            yield chunk, inputs, self.send(torch.from_numpy(self.dataset.labels[chunk]))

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
