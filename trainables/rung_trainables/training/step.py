"""One training step, for every device and model."""

from __future__ import annotations

import logging

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rung_trainables.settings import Settings
from rung_trainables.training.optimizers import build_optimizers

log = logging.getLogger(__name__)

# Input values in a batch below which, on a CPU, the conversions cost more than bfloat16 saves.
_LARGE_BATCH = 2**16


class TrainStep:
    """Learns from one batch. Never waits for the device, and changes its state only in place."""

    def __init__(self, model: nn.Module, settings: Settings, batch: Tensor) -> None:
        """`batch` is like the inputs to come, and on their device."""
        device, is_built_in = batch.device, settings.model in settings.MODELS
        self.model, self.settings, self.device = model, settings, device
        self.mixed = (
            settings.mixed_precision
            and _bfloat16_pays(batch)
            and (is_built_in or _runs_in_bfloat16(model, batch[:2]))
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


def _bfloat16_pays(batch: Tensor) -> bool:
    if batch.is_cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return batch.numel() >= _LARGE_BATCH and torch.cpu.get_capabilities().get("avx512_bf16", False)


@torch.no_grad()
def _runs_in_bfloat16(model: nn.Module, inputs: Tensor) -> bool:
    """Code written for float32 may not, as when it assigns into a tensor or calls NumPy."""
    try:
        with torch.autocast(inputs.device.type, torch.bfloat16):
            model.eval()(inputs)
    except (RuntimeError, TypeError) as error:
        log.warning("Training in float32, as the model fails in bfloat16: %s", error)
        return False
    return True
