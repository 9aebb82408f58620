"""Dropout whose rate can change after a CUDA graph has captured it."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """The rate is a buffer, and no part of the module's state or its `repr`."""

    rate: Tensor

    def __init__(self, rate: Tensor) -> None:
        super().__init__()
        self.register_buffer("rate", rate, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        is_kept = torch.rand_like(features, dtype=torch.float32) >= self.rate
        return features * is_kept / (1 - self.rate)


def hold_rates_in_tensors(model: nn.Module) -> None:
    """Replaces each of the model's dropout layers that drops anything."""
    device = next(model.parameters()).device
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Dropout) and module.p:
            model.set_submodule(name, Dropout(torch.full((), module.p, device=device)))
