"""Puts a trial's model together from a pretrained network, and chooses what it is fed."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rung_trainables.data.dataset import Dataset, Indices
from rung_trainables.data.ragged import Ragged
from rung_trainables.data.splits import Splits, stratified
from rung_trainables.errors import InputError
from rung_trainables.models.backbones import Backbone, Head, Tuned
from rung_trainables.models.dense import build_dense
from rung_trainables.pretrained.cut import Cut, find_cut
from rung_trainables.pretrained.discriminant import Discriminant, fit_discriminant
from rung_trainables.pretrained.features import Computing, Features, has_room
from rung_trainables.pretrained.loading import load_backbone
from rung_trainables.pretrained.weights import Weights
from rung_trainables.settings import Settings
from rung_trainables.training.feed import Rows, training_device
from rung_trainables.training.precision import autocast
from rung_trainables.training.scores import class_weights

_FITTED_ROWS = 10_000  # Training does the rest.
_IMAGES_ON_A_CPU = 4  # at once, so that their activations stay in its cache


@dataclass(frozen=True)
class Task:
    """A pretrained network and a data set. `size` is the network's, for images."""

    weights: Weights
    size: tuple[int, int] | None
    content: str
    """Equal where `inputs` are."""
    dataset: Dataset
    inputs: Callable[[], NDArray[Any] | Ragged] = field(compare=False)
    """What the backbone takes. With a warm cache, a head alone never asks."""

    def backbone(self) -> Backbone:
        """A copy of one's own."""
        return copy.deepcopy(load_backbone(self.weights, self.size))

    def key(self, layer: str) -> object:
        """Names the input of a layer, or with "" the output."""
        return self.weights.version, self.size, self.content, layer


class FineTuning:
    """`model` is to be trained on `rows`, or if those are None on the data set's own inputs."""

    rows: Rows | None

    def __init__(self, settings: Settings, task: Task, splits: Splits) -> None:
        self.task = task
        backbone, cut, rates = None, None, {}
        if settings.runs_backbone:
            backbone = task.backbone()
            rates = _unfreeze(backbone, settings)
            cut = None if settings.augments else _cut(task, frozenset(rates))
            inputs = task.inputs()
            self.rows = (
                _hidden(task, cut) if cut else inputs if isinstance(inputs, Ragged) else None
            )
        else:
            self.rows = _output(task, None)
        self.cache(np.concatenate([splits.train, splits.val]))

        fitted = _fit(task, cut, splits.train.tobytes(), settings.class_weights)
        self.model = Tuned(_head(fitted, settings), backbone, cut.above if cut else None, rates)

    def cache(self, rows: Indices) -> None:
        """Computes what is missing of these rows in one go, and not batch by batch."""
        if isinstance(self.rows, Features):
            self.rows.fill(rows)

    def trained_state(self, model: nn.Module) -> dict[str, Tensor]:
        """The head, and those of the backbone's parameters that train."""
        names = {f"backbone.{name}" for name in self.model.rates}
        state = model.state_dict().items()
        return {name: value for name, value in state if name in names or name.startswith("head.")}

    def completed(self, state: Mapping[str, Any], model: nn.Module) -> dict[str, Tensor]:
        """A checkpoint's weights, with the pretrained ones for blocks that it had left frozen."""
        _check_origin(state, self.task.weights)
        own = self.trained_state(model)
        if any(name.startswith("backbone.") for name in state["model"].keys() - own.keys()):
            raise InputError("unfreeze: the checkpoint trained more blocks. Keep or raise it.")
        return {k: v for k, v in own.items() if k.startswith("backbone.")} | dict(state["model"])

    def whole(self, model: Any) -> nn.Module:
        """A copy of the trained model that takes raw inputs."""
        backbone = copy.deepcopy(model.backbone) if model.backbone else self.task.backbone()
        return Tuned(copy.deepcopy(model.head), backbone)


def restore_tuned(
    settings: Settings, weights: Weights, size: tuple[int, int] | None, state: Mapping[str, Any]
) -> nn.Module:
    """The whole model of a checkpoint, which takes raw inputs."""
    _check_origin(state, weights)
    fitted = Discriminant(*(state["model"][f"head.{name}"] for name in Discriminant._fields))
    model = Tuned(_head(fitted, settings), copy.deepcopy(load_backbone(weights, size)))
    model.load_state_dict(model.state_dict() | state["model"])
    return model


def _check_origin(state: Mapping[str, Any], weights: Weights) -> None:
    if state.get("pretrained") != weights.id:
        raise InputError(
            f"pretrained: the checkpoint was not trained from the weights that {weights.name!r} "
            "now has. Name those that it was trained from; NAME@COMMIT picks an earlier version."
        )


def _head(fitted: Discriminant, settings: Settings) -> Head:
    sizes = [len(fitted.centre), *settings.dense, len(fitted.bias)]
    return Head(fitted._asdict(), build_dense(sizes, settings.dropout))


def _unfreeze(backbone: Backbone, settings: Settings) -> dict[str, float]:
    """Lets the top blocks train, and returns each of their parameters' share of the rate."""
    count = len(backbone.blocks) if settings.unfreeze == "all" else settings.unfreeze
    rates = {
        name: settings.unfrozen_lr * settings.layer_decay**depth
        for depth, block in enumerate(backbone.blocks[::-1][:count])
        for name in block
    }
    for name in rates:
        backbone.get_parameter(name).requires_grad_()
    return rates


@lru_cache(maxsize=16)
def _cut(task: Task, training: frozenset[str]) -> Cut | None:
    """Where to cache. None if the network cannot be cut there, or the disk has no room."""
    backbone, inputs = task.backbone(), task.inputs()
    if training >= set(backbone.blocks[0]):
        return None
    for name in training:
        backbone.get_parameter(name).requires_grad_()
    if isinstance(inputs, Ragged):  # of unequal lengths, to see that padding changes nothing
        rows, places = inputs.lengths.argsort()[[0, -1]], inputs.lengths.sum()
    else:
        rows, places = np.unique(task.dataset.keys, return_index=True)[1][:2], len(inputs)
    sample = torch.from_numpy(inputs[rows])
    if cut := find_cut(backbone, sample):
        row = cut.below(backbone, sample)[0]
        size = int(places) * (row[0] if isinstance(inputs, Ragged) else row).nbytes
        return cut if has_room(task.key(cut.first), size) else None
    return None


def _hidden(task: Task, cut: Cut) -> Features:
    """What crosses the cut."""
    inputs = task.inputs()
    compute = partial(_computing, task, cut.below, inputs)
    lengths = inputs.lengths if isinstance(inputs, Ragged) else None
    return Features(task.key(cut.first), len(task.dataset.labels), compute, lengths)


def _output(task: Task, cut: Cut | None) -> Features:
    """The untrained network's output, computed from what crosses a cut if that is cached."""

    def compute() -> Computing:
        if cut:
            return _computing(task, cut.above, _hidden(task, cut))
        return _computing(task, Backbone.__call__, task.inputs())

    return Features(task.key(""), len(task.dataset.labels), compute)


def _computing(task: Task, run: Callable[[Backbone, Tensor], Tensor], inputs: Any) -> Computing:
    """In float32, as the exported model computes."""
    device = training_device()
    backbone = task.backbone().to(device)

    @torch.no_grad()
    def compute(rows: Indices) -> NDArray[np.float32]:
        batch = torch.from_numpy(inputs[rows]).to(device)
        size = _IMAGES_ON_A_CPU if task.size and device.type == "cpu" else len(batch)
        with autocast(device, torch.float32):
            parts = [run(backbone, part) for part in torch.split(batch, size)]
        return torch.cat(parts).cpu().numpy()

    return Computing(compute, getattr(inputs, "lengths", None))


@lru_cache(maxsize=8)
def _fit(task: Task, cut: Cut | None, train_rows: bytes, weighting: str | None) -> Discriminant:
    dataset, rows = task.dataset, np.frombuffer(train_rows, np.int64)
    rows = stratified(rows, dataset.labels, _FITTED_ROWS, 0)
    features, labels = _output(task, cut)[rows], dataset.labels[rows]
    weights = class_weights(labels, len(dataset.classes), weighting)
    weights = torch.ones(len(dataset.classes)) if weights is None else weights
    return fit_discriminant(torch.from_numpy(features), torch.from_numpy(labels), weights)
