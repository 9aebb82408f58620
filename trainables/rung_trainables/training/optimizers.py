"""Fused optimisers whose rate is a tensor, so that a CUDA graph can replay them.

They call torch's functional optimisers: the `torch.optim` classes import the compiler, which takes
seconds, and replace their state tensors on loading, which would leave a captured graph stale.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from rung_trainables.settings import Settings

_MUON_SGD_MOMENTUM = 0.85


class Optimizer:
    """Updates some parameters from their gradients. `state` is only ever changed in place."""

    def __init__(self, params: Sequence[Tensor]) -> None:
        self.params = params
        self.state = [[torch.zeros_like(param) for param in params]]

    def step(self, lr: Tensor) -> None:
        """Takes one step at the given rate, skipping parameters that the loss does not reach."""
        used = [i for i, param in enumerate(self.params) if param.grad is not None]
        grads = [param.grad for param in self.params if param.grad is not None]
        if used:
            state = [[kind[i] for i in used] for kind in self.state]
            self._update([self.params[i] for i in used], grads, state, lr)

    def _update(
        self, params: list[Tensor], grads: list[Tensor], state: list[list[Tensor]], lr: Tensor
    ) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    """Adam, or AdamW when the weight decay is decoupled."""

    def __init__(self, params: Sequence[Tensor], decay: float, decoupled: bool) -> None:
        super().__init__(params)
        self.state.append([torch.zeros_like(param) for param in params])
        self.state.append([torch.zeros((), device=param.device) for param in params])
        self.decay, self.decoupled = decay, decoupled

    def _update(
        self, params: list[Tensor], grads: list[Tensor], state: list[list[Tensor]], lr: Tensor
    ) -> None:
        means, squares, counts = state
        adam(
            params, grads, means, squares, [], counts,
            fused=True, decoupled_weight_decay=self.decoupled, weight_decay=self.decay,
            lr=lr, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip


class Sgd(Optimizer):
    """SGD with momentum, at `scale` times the scheduled rate."""

    def __init__(
        self,
        params: Sequence[Tensor],
        decay: float,
        momentum: float,
        nesterov: bool,
        scale: float = 1,
    ) -> None:
        super().__init__(params)
        self.decay, self.momentum, self.nesterov, self.scale = decay, momentum, nesterov, scale

    def _update(
        self, params: list[Tensor], grads: list[Tensor], state: list[list[Tensor]], lr: Tensor
    ) -> None:
        velocities: list[Tensor | None] = [v if self.momentum else None for v in state[0]]
        sgd(
            params, grads, velocities,
            fused=True, weight_decay=self.decay, momentum=self.momentum, nesterov=self.nesterov,
            lr=lr * self.scale, dampening=0, maximize=False,
        )  # fmt: skip


class Muon(Optimizer):
    """Muon (Jordan et al., 2024): orthogonalised momentum, on filters held at unit mean norm."""

    def __init__(self, params: Sequence[Tensor], momentum: float, dtype: torch.dtype) -> None:
        super().__init__(params)
        self.momentum, self.dtype = momentum, dtype

    def _update(
        self, params: list[Tensor], grads: list[Tensor], state: list[list[Tensor]], lr: Tensor
    ) -> None:
        for weight, grad, velocity in zip(params, grads, state[0], strict=True):
            velocity.lerp_(grad, 1 - self.momentum)
            lookahead = grad.lerp(velocity, self.momentum).to(self.dtype)
            direction = _orthogonalize(lookahead.flatten(1)).view(weight.shape)
            weight.div_(weight.norm().clamp_min(1e-12) / len(weight) ** 0.5)
            weight.addcmul_(direction, lr, value=-1)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Moves the singular values towards 1 with three quintic Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T.contiguous()
    matrix = matrix / matrix.norm().clamp_min(1e-12)
    for _ in range(3):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def build_optimizers(model: nn.Module, settings: Settings, dtype: torch.dtype) -> list[Optimizer]:
    """Optimisers that between them cover every trainable parameter once."""
    params = [param for param in model.parameters() if param.requires_grad]
    decay = settings.weight_decay
    if settings.optimizer == "sgd":
        return [Sgd(params, decay, settings.momentum, settings.nesterov)]
    if settings.optimizer != "muon":
        return [Adam(params, decay, decoupled=settings.optimizer == "adamw")]

    def companion(group: Sequence[Tensor], lr: float) -> Sgd:
        # These rates differ by orders of magnitude, so the decay is made independent of them.
        return Sgd(group, decay / lr, _MUON_SGD_MOMENTUM, True, scale=lr / settings.peak_lr)

    return [
        Muon([param for param in params if param.ndim > 2], settings.momentum, dtype),
        companion([param for param in params if param.ndim == 2], settings.head_lr),
        companion([param for param in params if param.ndim < 2], settings.bias_lr),
    ]
