"""The fast recipe's network, after the design of Keller Jordan's cifar10-airbench."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rung_trainables.settings import ImageSettings


class Whiten(nn.Module):
    """A fixed 2x2 convolution that decorrelates the sample's patches, in both signs."""

    filters: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        channels = sample.shape[1]
        patches = sample.unfold(2, 2, 2).unfold(3, 2, 2).permute(0, 2, 3, 1, 4, 5)
        patches = patches.reshape(-1, 4 * channels)
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (directions * (variances + 5e-4).rsqrt()).T.reshape(-1, channels, 2, 2)
        self.register_buffer("filters", torch.cat([filters, -filters]))
        self.bias = nn.Parameter(torch.zeros(8 * channels))

    def forward(self, pixels: Tensor) -> Tensor:
        return F.conv2d(pixels, self.filters, self.bias)


class GlobalMax(nn.Module):
    """The largest value of each channel."""

    def forward(self, features: Tensor) -> Tensor:
        return F.max_pool2d(features, features.shape[2:]).flatten(1)


def build_fast(settings: ImageSettings, sample: Tensor, classes: int) -> nn.Module:
    """The network, fitted to a sample of normalised [N, C, H, W] training images."""
    whiten = Whiten(sample)
    layers = [whiten, nn.GELU()]
    channels, side = len(whiten.filters), min(sample.shape[2:]) - 1
    for width in settings.block_widths:
        pool = nn.MaxPool2d(2) if side > 1 else nn.Identity()
        layers += [_convolution(channels, width), pool, _norm(width), nn.GELU()]
        layers += [_convolution(width, width), _norm(width), nn.GELU()]
        channels, side = width, side // 2
    head = nn.Linear(channels, classes, bias=False)
    nn.init.normal_(head.weight, std=1 / channels)
    return nn.Sequential(*layers, GlobalMax(), nn.Dropout(settings.dropout), head)


def _convolution(inputs: int, outputs: int) -> nn.Module:
    """As many filters as there are inputs start by passing one input through."""
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    passing = conv.weight.detach()[:inputs].zero_()
    passing[:, :, 1, 1] = torch.eye(len(passing), inputs)
    return conv


def _norm(channels: int) -> nn.Module:
    """Batch norm that learns only its bias, with statistics quick enough for a few steps."""
    norm = nn.BatchNorm2d(channels, momentum=0.4)
    norm.weight.requires_grad_(False)
    return norm
