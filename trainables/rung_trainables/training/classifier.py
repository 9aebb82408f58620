"""The trainable that `image` and `text` both are: epochs, evaluation, checkpoints and export."""

from __future__ import annotations

import copy
import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rung_trainables.data.dataset import Dataset, Indices
from rung_trainables.data.splits import HeldOut, Splits, check_unchanged, is_other_data, split
from rung_trainables.errors import InputError
from rung_trainables.models.exported import Exported
from rung_trainables.models.own import OnDevice, runs_on_cpu
from rung_trainables.pretrained.loading import REQUIREMENTS
from rung_trainables.pretrained.tuning import FineTuning
from rung_trainables.settings import Settings
from rung_trainables.training import graph_cache
from rung_trainables.training.feed import Feed, training_device
from rung_trainables.training.precision import autocast
from rung_trainables.training.schedules import learning_rates
from rung_trainables.training.scores import class_weights, score
from rung_trainables.training.step import TrainStep

# Input values handled at once. A GPU wants few large launches, a CPU wants to stay in its cache.
_AUGMENT_VALUES = {"cuda": 2**25, "cpu": 2**21}
_EVALUATE_VALUES = {"cuda": 2**22, "cpu": 2**18}
_EVALUATE_ROWS = 1000
_PRETRAINED_ROWS = 16  # that an exported model computes at once


class Classifier:
    """Trains `model`, which maps rows of `dataset.inputs` to one logit for each class."""

    SPLIT_PARAMETERS = (
        "data", "image_column", "text_column", "label_column",
        "val_fraction", "test_fraction", "split_seed",
    )  # fmt: skip
    """Trials that agree on these are built with the first one's `settled()`."""

    def __init__(
        self, settings: Settings, dataset: Dataset, splits: Splits, model: nn.Module | FineTuning
    ) -> None:
        self.tuning = model if isinstance(model, FineTuning) else None
        model = model.model if isinstance(model, FineTuning) else model
        self.settings, self.splits = settings, splits
        self.classes = list(dataset.classes)
        self.device = training_device()
        torch.backends.cudnn.benchmark = settings.autotune
        self.feed = Feed(
            dataset, self.device, settings.stream, self.tuning.rows if self.tuning else None
        )
        self.batch_size = min(settings.batch_size, len(splits.train))
        _, batch, _ = next(self.feed.chunks(splits.train, self.batch_size))
        self._row_size = batch[0].numel()
        labels = dataset.labels[splits.train]
        self._class_weights = class_weights(labels, len(self.classes), settings.class_weights)
        step = TrainStep(model.to(self.device), settings, batch, self._class_weights)
        self.train_step = graph_cache.take(step)
        self.model = self.train_step.model
        self.losses: list[float] = []  # one for each finished epoch; the schedule follows them
        self._trained = np.unique(dataset.keys[splits.train])  # with those of any checkpoint
        self._held_out = _as_tensors(splits.keys)
        self._evaluated: dict[str, tuple[Tensor, Tensor]] = {}  # with the present weights

    def step(self) -> dict[str, float]:
        """Trains one epoch and returns its metrics."""
        started = time.perf_counter()
        steps = len(self.splits.train) // self.batch_size
        rates = learning_rates(self.settings, self.losses, steps)
        device_rates = self.feed.send(torch.tensor(rates, dtype=torch.float32))

        self.model.train()
        self._evaluated.clear()
        self.train_step.loss_sum.zero_()
        self.train_step.correct.zero_()
        for (inputs, labels), lr in zip(self._batches(steps), device_rates, strict=True):
            self.train_step(inputs, labels, lr)
        self.train_step.end_epoch()

        validation = {}
        if not self.settings.all_data:
            validation = score("val", *self._validate(), self._class_weights)
        metrics = {
            "train_loss": self.train_step.loss_sum.item() / steps,
            "train_accuracy": self.train_step.correct.item() / (steps * self.batch_size),
            **validation,
        }
        if not math.isfinite(metrics["train_loss"]):
            metrics["train_accuracy"] = math.nan
        self.losses.append(metrics.get("val_loss", metrics["train_loss"]))
        return metrics | {"lr": float(rates[0]), "seconds": time.perf_counter() - started}

    def test(self) -> dict[str, float]:
        """The scores on the test split."""
        return score("test", *self._evaluate("test"), self._class_weights)

    def predict(self, split: str) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Class probabilities and true labels for "val" or "test", always in the same order."""
        logits, labels = self._evaluate(split)
        return logits.softmax(1).numpy(), labels.numpy()

    def settled(self) -> dict[str, Any] | None:
        """What was chosen by looking at the data, and must stay so even if the data changes."""
        return None if self.settings.all_data else dict(self.splits.keys)

    def split_id(self, split: str) -> int:
        """Equal for two runs that hold out the same rows as "val" or "test"."""
        return zlib.crc32(self.feed.dataset.keys[self.splits.held_out(split)].tobytes())

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to resume. As with a module's, the tensors are the live ones."""
        return {
            "model": self._weights(),
            "pretrained": self.tuning and self.tuning.task.weights.id,
            "optimizer": self.train_step.optimizer_state(),
            "loss_scale": list(vars(self.train_step.loss_scale).values()),
            "losses": list(self.losses),
            "classes": list(self.classes),
            "held_out": self._held_out,
            "trained": torch.from_numpy(self._trained),
            "data": {"name": str(PurePath(self.settings.data)), "labels": self._labels_id()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes a run of the same config."""
        self._load_model(state)
        self._split_like(state, may_be_other_data=False)
        for live, saved in zip(self.train_step.optimizer_state(), state["optimizer"], strict=True):
            live.copy_(saved)
        scale = vars(self.train_step.loss_scale).values()
        for live, saved in zip(scale, state.get("loss_scale", ()), strict=False):
            live.copy_(saved)
        self.losses = list(state["losses"])

    def continue_from(self, state: Mapping[str, Any]) -> None:
        """Takes another run's weights, to train on with this config's optimiser and schedule."""
        self._load_model(state)
        name = state.get("data", {}).get("name")
        self._split_like(state, may_be_other_data=name != str(PurePath(self.settings.data)))

    def close(self) -> None:
        """Leaves the network's memory and graphs to a later trial. Use nothing after this."""
        graph_cache.give_back(self.train_step)

    def _augment(self, inputs: Tensor, rows: Indices, generator: torch.Generator) -> Tensor:
        """Randomly changes training inputs, whose row numbers are `rows`."""
        return inputs

    def _batches(self, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Full batches, in an order that depends only on the seed and the epoch."""
        random = np.random.default_rng([self.settings.seed, len(self.losses)])
        order = random.permutation(self.splits.train)[: steps * self.batch_size]
        order = self.feed.batched_by_length(order, self.batch_size, random)
        generator = torch.Generator(self.device).manual_seed(int(random.integers(2**63)))
        batches_at_once = max(1, self._rows_in(_AUGMENT_VALUES) // self.batch_size)
        for rows, inputs, labels in self.feed.chunks(order, batches_at_once * self.batch_size):
            augmented = self._augment(inputs, rows, generator)
            batches = (torch.split(tensor, self.batch_size) for tensor in (augmented, labels))
            yield from zip(*batches, strict=True)

    def _validate(self) -> tuple[Tensor, Tensor]:
        """After every epoch, so cheaply: on a GPU in the precision that the model trains in."""
        dtype = torch.float32 if self.device.type == "cpu" else self.train_step.dtype
        with autocast(self.device, dtype):
            return self._run_on("val", self._validation_logits)

    def _validation_logits(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.model(inputs)
        return logits

    def _evaluate(self, split: str) -> tuple[Tensor, Tensor]:
        """In float32, as the exported model computes."""
        if split not in self._evaluated:
            self._evaluated[split] = self._run_on(split, self.model)
        return self._evaluated[split]

    @torch.no_grad()
    def _run_on(self, split: str, model: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Logits and labels, on the CPU."""
        self.model.eval()
        rows = self.splits.held_out(split)
        size = min(max(self._rows_in(_EVALUATE_VALUES), self.batch_size), _EVALUATE_ROWS)
        lengths = self.feed.lengths
        order = np.arange(len(rows)) if lengths is None else lengths[rows].argsort(kind="stable")
        if self.tuning:
            self.tuning.cache(rows)
        logits = torch.cat([model(inputs) for _, inputs, _ in self.feed.chunks(rows[order], size)])
        labels = torch.from_numpy(self.feed.dataset.labels[rows])
        return logits.float().cpu()[order.argsort()], labels

    def _rows_in(self, values: Mapping[str, int]) -> int:
        if self.settings.runs_backbone:  # Its inputs say nothing of the memory that it takes.
            return self.batch_size
        return values[self.device.type] // self._row_size

    def _weights(self) -> dict[str, Tensor]:
        """Of a pretrained network, only those that train."""
        if self.tuning:
            return self.tuning.trained_state(self.model)
        return dict(self.model.state_dict())

    def _load_model(self, state: Mapping[str, Any]) -> None:
        if state["classes"] != self.classes:
            raise InputError(
                f"The checkpoint's classes are {state['classes']}, but this data has "
                f"{self.classes}. Use the data that the checkpoint was trained on."
            )
        weights = self.tuning.completed(state, self.model) if self.tuning else state["model"]
        theirs, ours = _shapes(weights), _shapes(self._weights())
        for name in ours | theirs:
            if theirs.get(name) != ours.get(name):
                raise InputError(
                    f"The checkpoint has another architecture: {name} is "
                    f"{theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here. "
                    "Keep the parameters that shape the model as they were."
                )
        self.model.load_state_dict(weights, strict=not self.tuning)
        self._evaluated.clear()

    def _split_like(self, state: Mapping[str, Any], may_be_other_data: bool) -> None:
        """Holds out what the checkpoint held out, and nothing that it was trained on."""
        data, settings = self.feed.dataset, self.settings
        held_out = {name: keys.tolist() for name, keys in state["held_out"].items()}
        trained = state["trained"].numpy() if "trained" in state else None
        if held_out != self.splits.keys:
            # The very same labels are those of a converted copy, such as smaller images.
            is_copy = state.get("data", {}).get("labels") == self._labels_id()
            if is_copy or not may_be_other_data:
                check_unchanged(data.keys, held_out, settings)
            earlier = None if is_other_data(data.keys, held_out, settings) else held_out
            if earlier and trained is None:  # It may have seen any row that it did not hold out.
                trained = np.setdiff1d(data.keys, [*held_out["val"], *held_out["test"]])
            self.splits = split(
                data.labels, data.parts, data.keys, settings, earlier,
                classes=data.classes, trained=trained,
            )  # fmt: skip
            self.batch_size = min(self.batch_size, len(self.splits.train))
            self._held_out = _as_tensors(self.splits.keys)
            if self.tuning:
                self.tuning.cache(self.splits.train)
        now = data.keys[self.splits.train]
        self._trained = np.union1d(now, now if trained is None else trained)

    def _labels_id(self) -> int:
        return zlib.crc32(self.feed.dataset.labels.tobytes())

    def _exported_model(self) -> nn.Module:
        """A copy for the CPU or, of a user's model that runs only on a GPU, for that."""
        if self.tuning:
            return self.tuning.whole(self.model).cpu()
        model = copy.deepcopy(self.model).requires_grad_(False).eval()
        sample = torch.from_numpy(self.feed.dataset.inputs[self.splits.train[:2]])
        if self.settings.is_built_in or runs_on_cpu(model, sample):
            return model.cpu()
        return OnDevice(model, self.device)


def exported(
    kind: str, settings: Settings, prepare: nn.Module, model: nn.Module, needs: list[str]
) -> Exported:
    """The model behind the layer that reads raw inputs, for which it `needs` libraries."""
    module = Exported(prepare, model, nn.Softmax(1)).requires_grad_(False).eval()
    if settings.pretrained:
        needs, module.rows_at_once = needs + REQUIREMENTS[kind], _PRETRAINED_ROWS
    module.kind, module.requirements = kind, tuple(sorted({"numpy", "torch", *needs}))
    module.column = getattr(settings, f"{kind}_column")
    return module


def _as_tensors(held_out: HeldOut) -> dict[str, Tensor]:
    return {name: torch.tensor(keys, dtype=torch.int64) for name, keys in held_out.items()}


def _shapes(state: Mapping[str, Any]) -> dict[str, list[int]]:
    return {name: list(value.shape) for name, value in state.items() if torch.is_tensor(value)}
