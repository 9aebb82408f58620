"""What stands between raw images and a network."""

from __future__ import annotations

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Normalize(nn.Module):
    """From [N, H, W, C] bytes to [N, C, H, W] floats, standardised by a sample's statistics."""

    mean: Tensor
    std: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        levels = torch.arange(256, dtype=torch.float64)
        counts = torch.stack(
            [plane.flatten().bincount(minlength=256) for plane in sample.unbind(3)]
        )
        shares = counts.double() / sample[..., 0].numel()
        mean = shares @ levels
        variance = shares @ levels.square() - mean.square()
        self.register_buffer("mean", mean.float())
        self.register_buffer("std", variance.clamp_min(1).sqrt().float())

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).permute(0, 3, 1, 2)


class ImageNetwork(nn.Module):
    """From [N, H, W, C] bytes to logits. In evaluation it averages over 1, 2 or 6 views."""

    def __init__(self, normalize: Normalize, network: nn.Module, views: int) -> None:
        super().__init__()
        self.normalize, self.network, self.views = normalize, network, views
        self.channels_last = False

    def use(self, layout: torch.memory_format) -> Self:
        """Puts the filters, and from now on the inputs, in this memory layout."""
        self.channels_last = layout == torch.channels_last
        for param in self.parameters():
            if not nn.parameter.is_lazy(param) and param.ndim == 4:
                param.data = param.data.to(memory_format=layout)
        return self

    def forward(self, images: Tensor, views: int | None = None) -> Tensor:
        pixels, views = self.normalize(images), views or self.views
        if self.training or views == 1:
            return self._logits(pixels)
        centre = self._mirrored_logits(pixels)
        if views == 2:
            return centre
        padded = F.pad(pixels, (1, 1, 1, 1), mode="reflect")
        up, down = padded[:, :, :-2, :-2], padded[:, :, 2:, 2:]
        return centre / 2 + (self._mirrored_logits(up) + self._mirrored_logits(down)) / 4

    def _mirrored_logits(self, pixels: Tensor) -> Tensor:
        return (self._logits(pixels) + self._logits(pixels.flip(3))) / 2

    def _logits(self, pixels: Tensor) -> Tensor:
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        logits: Tensor = self.network(pixels.to(memory_format=layout))
        return logits


class AnyImage(nn.Module):
    """Brings grey, RGB or RGBA images of any size to the shape that a model was trained on."""

    def __init__(self, height: int, width: int, channels: int, mode: str = "bilinear") -> None:
        super().__init__()
        self.size, self.channels, self.mode = (height, width), channels, mode

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim == 3:
            images = images[..., None]
        if images.ndim != 4 or images.shape[3] not in (1, 3, 4, self.channels):
            raise ValueError(
                f"Images should be [N, H, W, C] with {self.channels} channels last, "
                f"not {tuple(images.shape)}."
            )
        pixels = images.float()
        if pixels.shape[3] == 4 != self.channels:
            pixels = 255 + (pixels[..., :3] - 255) * pixels[..., 3:] / 255
        if pixels.shape[3] < 4 == self.channels:
            pixels = F.pad(pixels.expand(-1, -1, -1, 3), (0, 1), value=255)
        if pixels.shape[3] == 3 and self.channels == 1:
            pixels = pixels @ pixels.new_tensor([[0.299], [0.587], [0.114]])
        if pixels.shape[1:3] != self.size:
            planes = pixels.permute(0, 3, 1, 2)
            planes = F.interpolate(planes, self.size, mode=self.mode, antialias=True)
            pixels = planes.permute(0, 2, 3, 1)
        return pixels.expand(-1, -1, -1, self.channels)
