"""The `image` trainable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rung_trainables.augment import augment, resize
from rung_trainables.data.cache import DECODING
from rung_trainables.data.dataset import Dataset, Indices
from rung_trainables.data.files import digest
from rung_trainables.data.images import load_images
from rung_trainables.data.levels import Levels
from rung_trainables.data.splits import split
from rung_trainables.errors import InputError
from rung_trainables.models.cnn import build_cnn
from rung_trainables.models.exported import Exported, ReadImages
from rung_trainables.models.fast import build_fast
from rung_trainables.models.own import build_own, check_output
from rung_trainables.models.pixels import ImageNetwork, Normalize
from rung_trainables.models.resnet import build_resnet
from rung_trainables.pretrained.tuning import FineTuning, Task, restore_tuned
from rung_trainables.pretrained.weights import Weights, find_weights
from rung_trainables.settings import RESNETS, ImageSettings
from rung_trainables.training.classifier import Classifier, exported

_SAMPLE_VALUES = 2**21  # pixel statistics come from this many values of the training split


class ImageTrainable(Classifier):
    """Classifies images. `ImageSettings` lists the parameters."""

    settings: ImageSettings

    def __init__(self, config: Mapping[str, Any], settled: Mapping[str, Any] | None = None) -> None:
        settings = ImageSettings.parse(config)
        weights = find_weights("image", settings.pretrained) if settings.pretrained else None
        size = _input_size(settings, weights) if weights else None
        dataset = load_images(settings, settled, size)
        splits = split(
            dataset.labels, dataset.parts, dataset.keys, settings, settled, classes=dataset.classes
        )
        if weights:
            task = Task(weights, size, _content(dataset), dataset, lambda: dataset.inputs)
            super().__init__(settings, dataset, splits, FineTuning(settings, task, splits))
            return
        stride = max(1, len(splits.train) * dataset.inputs[0].size // _SAMPLE_VALUES)
        sample = torch.from_numpy(dataset.inputs[splits.train[::stride]])
        model = _build_model(settings, sample, len(dataset.classes))
        super().__init__(settings, dataset, splits, model)
        vars(self.model)["views"] = settings.test_views  # The network may be an earlier trial's.

    def settled(self) -> dict[str, Any] | None:
        """Adds the default size and the scale of deep pixels, which move as the data grows."""
        dataset, is_default = self.feed.dataset, not (self.settings.image_size or self.tuning)
        size = {"size": dataset.inputs.shape[1:3]} if is_default else {}
        return (splits := super().settled()) and splits | size | {"levels": dataset.levels}

    def state_dict(self) -> dict[str, Any]:
        """Adds how the images were decoded, so that `from_checkpoint` needs no data."""
        dataset = self.feed.dataset
        pixels = {"shape": list(dataset.inputs.shape[1:]), "levels": dict(dataset.levels)}
        return super().state_dict() | {"pixels": pixels}

    def export(self) -> tuple[nn.Module, NDArray[np.uint8]]:
        """A CPU module from images to class probabilities, and a made-up input.

        It takes a tensor [N, H, W, C], or a list of arrays or of encoded files.
        """
        dataset = self.feed.dataset
        shape = dataset.inputs.shape[1:]
        module = _exported(self.settings, self._exported_model(), shape, dataset.levels)
        return module, _noise(shape)

    def _augment(self, inputs: Tensor, rows: Indices, generator: torch.Generator) -> Tensor:
        if self.tuning and not self.settings.augments:
            return inputs
        odd = self.feed.send(torch.from_numpy((rows + len(self.losses)) % 2 == 1))
        return resize(augment(inputs, self.settings.augment, odd, generator), self._size_now())

    def _size_now(self) -> list[int]:
        """Over the first `shrink` of the epochs, the sides grow from 3/4 by way of 7/8."""
        sides = self.feed.dataset.inputs.shape[1:3]
        shrink = 0 if self.tuning else self.settings.shrink
        done = len(self.losses) / self.settings.epochs
        scale = 1 if done >= shrink else 7 / 8 if done >= shrink / 2 else 3 / 4
        least = 2 ** len(self.settings.widths) + 1  # Each block's pooling must leave a pixel.
        return [max(round(scale * side), min(side, least)) for side in sides]

    def _validation_logits(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.model(inputs, *([] if self.tuning else [self.settings.val_views]))
        return logits


def from_checkpoint(config: Mapping[str, Any], state: Mapping[str, Any]) -> Exported:
    """What `export` would give for a trial's state, without reading its data."""
    settings, shape = ImageSettings.parse(config), state["pixels"]["shape"]
    if settings.pretrained:
        weights = find_weights("image", settings.pretrained)
        model = restore_tuned(settings, weights, _input_size(settings, weights), state)
    else:
        model = _build_model(settings, torch.from_numpy(_noise(shape)), len(state["classes"]))
        model.load_state_dict(state["model"])
    return _exported(settings, model, shape, state["pixels"]["levels"])


def _exported(
    settings: ImageSettings, model: nn.Module, shape: Sequence[int], levels: Levels
) -> Exported:
    read = ReadImages((shape[0], shape[1]), shape[2], levels)
    needs = ["torchvision"] if settings.model in RESNETS else []
    module = exported("image", settings, read, model, ["pillow", *needs])
    vars(module)["input_shape"] = (-1, -1, -1, -1)
    return module


def _noise(shape: Sequence[int]) -> NDArray[np.uint8]:
    """Two made-up images."""
    return np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)


def _input_size(settings: ImageSettings, weights: Weights) -> tuple[int, int]:
    return settings.size or weights.image_size


@lru_cache(maxsize=2)
def _content(dataset: Dataset) -> str:
    """Names the pixels that a pretrained network is given."""
    if (channels := dataset.inputs.shape[3]) not in (1, 3, 4):
        raise InputError(
            f"pretrained: takes grey, RGB or RGBA images, but these have {channels} channels. "
            "Remove it, to train a network from scratch."
        )
    return digest((DECODING, dataset.keys.tobytes(), dataset.inputs.shape, dataset.levels))


def _build_model(settings: ImageSettings, sample: Tensor, classes: int) -> nn.Module:
    _, height, width, channels = sample.shape
    normalize = Normalize(sample)
    network: nn.Module
    if settings.model == "cnn":
        network = build_cnn(settings, (height, width, channels), classes)
    elif settings.model == "linear":
        features = height * width * channels
        network = nn.Sequential(
            nn.Flatten(), nn.Dropout(settings.dropout), nn.Linear(features, classes)
        )
    elif settings.model == "fast":
        network = build_fast(settings, normalize(sample), classes)
    elif settings.model in RESNETS:
        network = build_resnet(settings, (height, width, channels), classes)
    else:
        facts = {"num_classes": classes, "in_channels": channels, "image_size": (height, width)}
        model = ImageNetwork(normalize, build_own(settings, facts), settings.test_views)
        try:
            check_output(model.use(torch.channels_last), sample[:2], classes, settings)
        except RuntimeError:  # typically `x.view(n, -1)`, which needs the default memory layout
            check_output(model.use(torch.contiguous_format), sample[:2], classes, settings)
        return model
    return ImageNetwork(normalize, network, settings.test_views).use(torch.channels_last)
