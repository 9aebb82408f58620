"""Data-parallel training: each rank learns from its part of every batch, and all take one step."""

from __future__ import annotations

import os
from collections.abc import Iterable

import torch
from torch import Tensor, distributed

from rung_trainables.errors import InputError


def ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_PORT" in os.environ else 1


def join(device: torch.device, batch_size: int, state: Iterable[Tensor]) -> None:
    """Afterwards every rank has the state of the first."""
    if batch_size < 2 * ranks():
        raise InputError(f"batch_size: {batch_size} is too small for {ranks()} workers")
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    for tensor in state:
        distributed.broadcast(tensor, 0)


def part(tensor: Tensor) -> Tensor:
    return tensor.tensor_split(ranks())[distributed.get_rank()]


def add_up(tensors: list[Tensor], weight: float = 1) -> None:
    """Replaces each by the sum, over the ranks, of `weight` times it."""
    if tensors:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors]) * weight
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))
