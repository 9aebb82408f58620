"""Which floating-point type to train in, and the loss scaling that float16 needs."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rung_trainables.settings import Settings

log = logging.getLogger(__name__)

# Input values in a batch below which, on a CPU, the conversions cost more than bfloat16 saves.
_LARGE_BATCH = 2**16
_FIRST_TENSOR_CORES = (7, 0)
_FIRST_SCALE = 2.0**12
_STEPS_TO_DOUBLE = 200


def training_dtype(model: nn.Module, settings: Settings, batch: Tensor) -> torch.dtype:
    """Only Rung's own networks get float16, whose narrow range could make others diverge."""
    if not settings.mixed_precision or (settings.pretrained and not settings.runs_backbone):
        return torch.float32
    # A pretrained network is large, however small its inputs are.
    dtype = _fastest_dtype(batch.new_empty(_LARGE_BATCH) if settings.pretrained else batch)
    if settings.is_built_in or (dtype == torch.bfloat16 and _runs_in_bfloat16(model, batch[:2])):
        return dtype
    return torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Without the cache of cast weights, which would be stale when a graph is replayed."""
    is_half = dtype != torch.float32
    return torch.autocast(device.type, dtype if is_half else None, is_half, cache_enabled=False)


class LossScale:
    """Keeps float16 gradients in range. Unlike `GradScaler`, it never waits for the device."""

    def __init__(self, device: torch.device) -> None:
        self.factor = torch.full((), _FIRST_SCALE, device=device)
        self.good_steps = torch.zeros((), dtype=torch.int32, device=device)

    def unscale(self, grads: Sequence[Tensor]) -> Tensor:
        """Restores the gradients, and adapts the factor. Returns 1 if they overflowed, else 0."""
        overflowed = torch.zeros_like(self.factor)
        torch._amp_foreach_non_finite_check_and_unscale_(list(grads), overflowed, 1 / self.factor)
        torch._amp_update_scale_(self.factor, self.good_steps, overflowed, 2, 0.5, _STEPS_TO_DOUBLE)
        return overflowed


def _fastest_dtype(batch: Tensor) -> torch.dtype:
    if batch.is_cuda:
        return _fastest_on_card()
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 and batch.numel() >= _LARGE_BATCH else torch.float32


def _fastest_on_card() -> torch.dtype:
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    has_tensor_cores = torch.cuda.get_device_capability() >= _FIRST_TENSOR_CORES
    return torch.float16 if has_tensor_cores else torch.float32


@torch.no_grad()
def _runs_in_bfloat16(model: nn.Module, inputs: Tensor) -> bool:
    """Code written for float32 may not, as when it assigns into a tensor or calls NumPy."""
    try:
        with autocast(inputs.device, torch.bfloat16):
            model.eval()(inputs)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError) as error:
        log.warning("Training in float32, as the model fails in bfloat16: %s", error)
        return False
    return True
