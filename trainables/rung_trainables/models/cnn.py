"""The configurable CNN: blocks of convolutions, then dense layers."""

from __future__ import annotations

import math
from itertools import cycle

from torch import Tensor, nn

from rung_trainables.models.dense import build_dense
from rung_trainables.settings import ImageSettings


class Residual(nn.Module):
    """Adds a skip connection around `body`, projected if the width changes."""

    def __init__(self, body: nn.Module, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = body
        self.skip = (
            nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, bias=False)
        )

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.body(features) + self.skip(features)
        return total


class FlattenPixels(nn.Module):
    """Flattens in H, W, C order, which needs no copy in the channels-last layout."""

    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)


def build_cnn(settings: ImageSettings, shape: tuple[int, int, int], classes: int) -> nn.Module:
    """The network for images of this height, width and number of channels."""
    height, width, channels = shape
    widths = settings.block_widths
    each, spare = divmod(settings.depth or len(widths), len(widths))
    blocks = []
    for number, (filters, kernel, dropout) in enumerate(
        zip(widths, cycle(settings.kernel_size), cycle(settings.block_dropout))
    ):
        count = each + (number < spare)
        layers = _convolutions(settings, count, channels, filters, kernel)
        channels = filters if count else channels
        if settings.pools is None or number < settings.pools:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
            height, width = math.ceil(height / 2), math.ceil(width / 2)
        # ReLU commutes with max-pooling, and has a quarter of the work after it.
        blocks.append(nn.Sequential(*layers, nn.ReLU(), nn.Dropout(dropout)))

    if settings.global_pool:
        blocks.append(nn.Sequential(nn.AdaptiveAvgPool2d(1)))
        height = width = 1
    sizes = [height * width * channels, *settings.dense, classes]
    head = build_dense(sizes, settings.dropout, settings.dense_batch_norm)
    return nn.Sequential(*blocks, FlattenPixels(), nn.Dropout(settings.feature_dropout), head)


def _convolutions(
    settings: ImageSettings, count: int, inputs: int, filters: int, kernel: int
) -> list[nn.Module]:
    """`count` convolutions with ReLU between them. Skip connections span two each."""

    def convolution(channels: int) -> nn.Module:
        conv = nn.Conv2d(channels, filters, kernel, padding="same", bias=settings.conv_bias)
        return nn.Sequential(conv, nn.BatchNorm2d(filters)) if settings.batch_norm else conv

    layers: list[nn.Module] = []
    for first in range(0, count, 2):
        pair = nn.Sequential(convolution(inputs))
        if first + 1 < count:
            pair.extend([nn.ReLU(), convolution(filters)])
        layers += [Residual(pair, inputs, filters) if settings.residual else pair, nn.ReLU()]
        inputs = filters
    return layers[:-1]
