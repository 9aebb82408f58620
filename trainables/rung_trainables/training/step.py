"""One training step, for every device and model."""

from __future__ import annotations

import logging
from collections.abc import Hashable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rung_trainables.models.dropout import hold_rates_in_tensors
from rung_trainables.settings import Settings
from rung_trainables.training import graph, parallel
from rung_trainables.training.optimizers import Number, build_optimizers
from rung_trainables.training.precision import LossScale, autocast, training_dtype

log = logging.getLogger(__name__)


class TrainStep:
    """Learns from one batch. Never waits for the device, and changes its state only in place."""

    def __init__(
        self,
        model: nn.Module,
        settings: Settings,
        batch: Tensor,
        class_weights: Tensor | None = None,
    ) -> None:
        """`batch` is like the inputs to come, and on their device."""
        self.model, self.settings, self.device = model, settings, batch.device
        self._ranks = parallel.ranks()
        can_graph = graph.is_supported(self.device) and self._ranks == 1
        self.is_graphed = settings.uses_graph and can_graph
        # A graph keeps the Python numbers that it was captured with. Those in tensors can change.
        self._holds_tensors = settings.is_built_in and graph.is_supported(self.device)
        self._batch_shape = batch.shape
        self._numbers: dict[str, Tensor] = {}
        self._graphs: dict[torch.Size, graph.Step] = {}
        if self._holds_tensors:
            hold_rates_in_tensors(model)
        self.dtype = training_dtype(model, settings, batch)
        self.loss_scale = LossScale(self.device)
        self.optimizers = build_optimizers(model, settings, self.dtype, self._number)
        self.smoothing = self._number("label_smoothing", settings.label_smoothing)
        if class_weights is not None:
            self._numbers["class_weights"] = class_weights.to(self.device, copy=True)
        self.loss_sum = torch.zeros((), device=self.device, dtype=torch.float64)
        self.correct = torch.zeros((), device=self.device, dtype=torch.int64)
        if self._ranks > 1:
            parallel.join(self.device, len(batch), model.state_dict().values())

    def __call__(self, inputs: Tensor, labels: Tensor, lr: Tensor) -> None:
        if self.is_graphed and inputs.shape not in self._graphs:
            self._capture(inputs, labels, lr)
        self._graphs.get(inputs.shape, self._learn)(inputs, labels, lr)

    def _learn(self, inputs: Tensor, labels: Tensor, lr: Tensor) -> None:
        size = len(labels)
        if self._ranks > 1:
            inputs, labels = parallel.part(inputs), parallel.part(labels)
        with autocast(self.device, self.dtype):
            logits = self.model(inputs)
        log_odds = logits.float().log_softmax(1)
        if "class_weights" in self._numbers:
            log_odds = log_odds * self._numbers["class_weights"][labels, None]
        loss = F.nll_loss(log_odds, labels)
        if self.settings.label_smoothing:
            loss = loss.lerp(-log_odds.mean(), self.smoothing)
        if self._ranks > 1:
            loss = loss * (len(labels) / size)
        is_scaled = self.dtype == torch.float16
        torch.autograd.backward(loss * self.loss_scale.factor if is_scaled else loss)
        with torch.no_grad():
            grads = [param.grad for param in self.model.parameters() if param.grad is not None]
            parallel.add_up(grads if self._ranks > 1 else [])
            overflowed = self.loss_scale.unscale(grads) if is_scaled else None
            if self.settings.clip_norm:
                nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip_norm)
            for optimizer in self.optimizers:
                optimizer.step(lr, overflowed)
            self.loss_sum += loss
            self.correct += (logits.argmax(1) == labels).sum()
        self.model.zero_grad()

    def end_epoch(self) -> None:
        """Sums the ranks' counts, and averages their batch norms' statistics."""
        if self._ranks > 1:
            parallel.add_up([self.loss_sum, self.correct])
            buffers = [b for name, b in self.model.named_buffers() if "running_" in name]
            parallel.add_up(buffers, 1 / self._ranks)

    def optimizer_state(self) -> list[Tensor]:
        """The live tensors of all the optimisers, in a fixed order."""
        return [t for optimizer in self.optimizers for kind in optimizer.state for t in kind]

    @property
    def is_reusable(self) -> bool:
        """Whether `shape` and `tensors` say all that its graphs depend on."""
        return self.is_graphed and self._holds_tensors

    def shape(self) -> Hashable:
        """Equal for two reusable steps that differ only in the values of their `tensors`."""
        settings = self.settings
        momentum = (settings.momentum, settings.nesterov) if settings.optimizer == "sgd" else None
        sizes = (self._batch_shape, *(tensor.shape for tensor in self.tensors()))
        fixed = (settings.optimizer, momentum, settings.clip_norm, repr(settings.model_args))
        return repr(self.model), sizes, self.dtype, tuple(self._numbers), fixed

    def tensors(self) -> list[Tensor]:
        """Every tensor that a step reads or changes, but for the batch."""
        return [*(t for group in self._changing_state() for t in group), *self._numbers.values()]

    def _changing_state(self) -> list[list[Tensor]]:
        """Every tensor that a step changes, in groups of like scale."""
        return [
            [self.loss_sum],
            list(self.model.parameters()),
            [*self.model.buffers(), self.correct],
            self.optimizer_state(),
            [self.loss_scale.factor, self.loss_scale.good_steps],
        ]

    def _number(self, name: str, value: float) -> Number:
        """Zero stays a Python number, so that the work which it calls for is left out."""
        if not (value and self._holds_tensors):
            return value
        self._numbers[name] = torch.full((), value, dtype=torch.float32, device=self.device)
        return self._numbers[name]

    def _capture(self, *batch: Tensor) -> None:
        try:
            self._graphs[batch[0].shape] = graph.capture(self._learn, batch, self._changing_state())
        except graph.NotCapturedError as reason:
            log.warning("Training eagerly, without a CUDA graph: %s", reason)
            self.is_graphed = False
            self._graphs.clear()
            self.model.zero_grad()
