"""Fused optimisers whose rate is a tensor, so that a CUDA graph can replay them.

They call torch's functional optimisers: the `torch.optim` classes import the compiler, which takes
seconds, and replace their state tensors on loading, which would leave a captured graph stale.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from rung_trainables.models.backbones import Tuned
from rung_trainables.settings import Settings

Number = float | Tensor
Tensors = list[Tensor]

_MUON_SGD_MOMENTUM = 0.85


class Optimizer:
    """Updates some parameters from their gradients. `state` is only ever changed in place."""

    def __init__(self, params: Sequence[Tensor]) -> None:
        self.params = params
        self.state = [[torch.zeros_like(param) for param in params]]

    def step(self, lr: Tensor, skip: Tensor | None) -> None:
        """Takes one step, unless `skip` is 1, for the parameters that the loss reaches."""
        used = [i for i, param in enumerate(self.params) if param.grad is not None]
        grads = [param.grad for param in self.params if param.grad is not None]
        if used:
            state = [[kind[i] for i in used] for kind in self.state]
            self._update([self.params[i] for i in used], grads, state, lr, skip)

    def _update(
        self, params: Tensors, grads: Tensors, state: list[Tensors], lr: Tensor, skip: Tensor | None
    ) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    """Adam, or AdamW when the weight decay is decoupled, at `scale` times the scheduled rate."""

    def __init__(
        self, params: Sequence[Tensor], decay: Number, decoupled: bool, scale: float = 1
    ) -> None:
        super().__init__(params)
        self.state.append([torch.zeros_like(param) for param in params])
        self.state.append([torch.zeros((), device=param.device) for param in params])
        self.decay, self.decoupled, self.scale = decay, decoupled, scale

    def _update(
        self, params: Tensors, grads: Tensors, state: list[Tensors], lr: Tensor, skip: Tensor | None
    ) -> None:
        means, squares, counts = state
        lr = lr if self.scale == 1 else lr * self.scale
        decay = _fused_decay(params, grads, self.decay, lr if self.decoupled else None)
        adam(
            params, grads, means, squares, [], counts,
            fused=True, decoupled_weight_decay=self.decoupled, weight_decay=decay, found_inf=skip,
            lr=lr, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip


class Sgd(Optimizer):
    """SGD with momentum, at `scale` times the scheduled rate."""

    def __init__(
        self,
        params: Sequence[Tensor],
        decay: Number,
        momentum: float,
        nesterov: bool,
        scale: Number = 1,
    ) -> None:
        super().__init__(params)
        self.decay, self.momentum, self.nesterov, self.scale = decay, momentum, nesterov, scale

    def _update(
        self, params: Tensors, grads: Tensors, state: list[Tensors], lr: Tensor, skip: Tensor | None
    ) -> None:
        velocities: list[Tensor | None] = [v if self.momentum else None for v in state[0]]
        decay = _fused_decay(params, grads, self.decay)
        sgd(
            params, grads, velocities,
            fused=True, weight_decay=decay, momentum=self.momentum, nesterov=self.nesterov,
            lr=lr * self.scale, dampening=0, maximize=False, found_inf=skip,
        )  # fmt: skip


class Muon(Optimizer):
    """Muon (Jordan et al., 2024): orthogonalised momentum, on filters held at unit mean norm."""

    def __init__(self, params: Sequence[Tensor], momentum: Number, dtype: torch.dtype) -> None:
        super().__init__(params)
        self.momentum, self.dtype = momentum, dtype

    def _update(
        self, params: Tensors, grads: Tensors, state: list[Tensors], lr: Tensor, skip: Tensor | None
    ) -> None:
        if skip is not None:
            grads = [torch.where(skip > 0, *pair) for pair in zip(state[0], grads, strict=True)]
            lr = lr * (1 - skip)
        for weight, grad, velocity in zip(params, grads, state[0], strict=True):
            velocity.lerp_(grad, 1 - self.momentum)
            lookahead = grad.lerp(velocity, self.momentum)
            direction = _orthogonalize(lookahead.flatten(1), self.dtype).view(weight.shape)
            weight.div_(weight.norm().clamp_min(1e-12) / len(weight) ** 0.5)
            weight.addcmul_(direction, lr, value=-1)


def _fused_decay(
    params: Tensors, grads: Tensors, decay: Number, decoupled_lr: Tensor | None = None
) -> float:
    """The decay to give a fused kernel. They take no tensor, so such a decay is applied here."""
    if not isinstance(decay, Tensor):
        return decay
    if decoupled_lr is None:
        torch._foreach_add_(grads, torch._foreach_mul(params, decay))
    else:
        torch._foreach_mul_(params, 1 - decoupled_lr * decay)
    return 0


def _orthogonalize(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Moves the singular values towards 1 with three quintic Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T, dtype).T.contiguous()
    matrix = (matrix / matrix.norm().clamp_min(1e-12)).to(dtype)
    for _ in range(3):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def _by_rate(model: nn.Module) -> dict[float, Tensors]:
    """The parameters that train, by their share of the rate."""
    rates = model.rates if isinstance(model, Tuned) else {}
    groups: dict[float, Tensors] = {}
    for name, param in model.named_parameters():
        if param.requires_grad:
            groups.setdefault(rates.get(name.removeprefix("backbone."), 1), []).append(param)
    return groups


def build_optimizers(
    model: nn.Module, settings: Settings, dtype: torch.dtype, number: Callable[[str, float], Number]
) -> list[Optimizer]:
    """Optimisers that cover every trainable parameter once. `number` holds a named setting."""
    if settings.optimizer != "muon":
        decay = number("weight_decay", settings.weight_decay)
        return [
            Sgd(group, decay, settings.momentum, settings.nesterov, scale)
            if settings.optimizer == "sgd"
            else Adam(group, decay, settings.optimizer == "adamw", scale)
            for scale, group in _by_rate(model).items()
        ]

    def companion(name: str, group: Sequence[Tensor], lr: float) -> Sgd:
        # These rates differ by orders of magnitude, so the decay is made independent of them.
        decay = number(f"{name}_decay", settings.weight_decay / lr)
        scale = number(f"{name}_lr", lr / settings.peak_lr)
        return Sgd(group, decay, _MUON_SGD_MOMENTUM, True, scale)

    params = [param for param in model.parameters() if param.requires_grad]
    momentum = number("momentum", settings.momentum)
    return [
        Muon([param for param in params if param.ndim > 2], momentum, dtype),
        companion("head", [param for param in params if param.ndim == 2], settings.head_lr),
        companion("bias", [param for param in params if param.ndim < 2], settings.bias_lr),
    ]
