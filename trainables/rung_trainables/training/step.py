"""One training step, for every device and model."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rung_trainables.settings import Settings
from rung_trainables.training.optimizers import build_optimizers


class TrainStep:
    """Learns from one batch. Never waits for the device, and changes its state only in place."""

    def __init__(self, model: nn.Module, settings: Settings, device: torch.device) -> None:
        self.model, self.settings, self.device = model, settings, device
        self.mixed = (
            settings.mixed_precision
            and device.type == "cuda"
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        dtype = torch.bfloat16 if self.mixed else torch.float32
        self.optimizers = build_optimizers(model, settings, dtype)
        self.loss_sum = torch.zeros((), device=device, dtype=torch.float64)
        self.correct = torch.zeros((), device=device, dtype=torch.int64)

    def __call__(self, inputs: Tensor, labels: Tensor, lr: Tensor) -> None:
        with torch.autocast(self.device.type, torch.bfloat16, self.mixed, cache_enabled=False):
            logits = self.model(inputs)
            loss = F.cross_entropy(logits, labels, label_smoothing=self.settings.label_smoothing)
        torch.autograd.backward(loss)
        with torch.no_grad():
            if self.settings.clip_norm:
                nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip_norm)
            for optimizer in self.optimizers:
                optimizer.step(lr)
            self.loss_sum += loss
            self.correct += (logits.argmax(1) == labels).sum()
        self.model.zero_grad()

    def optimizer_state(self) -> list[Tensor]:
        """The live tensors of all the optimisers, in a fixed order."""
        return [t for optimizer in self.optimizers for kind in optimizer.state for t in kind]

    def changing_state(self) -> list[list[Tensor]]:
        """Every tensor that a step changes, in groups of like scale."""
        return [
            [self.loss_sum],
            list(self.model.parameters()),
            [*self.model.buffers(), self.correct],
            self.optimizer_state(),
        ]
