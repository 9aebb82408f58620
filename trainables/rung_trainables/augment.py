"""Random changes to many [N, H, W, C] uint8 images at once, on the device that holds them."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rung_trainables.settings import Augment


def augment(images: Tensor, settings: Augment, odd: Tensor, generator: torch.Generator) -> Tensor:
    """Changes each image in its own way. `odd` marks those that alternating flips now mirror."""

    def draw(count: int) -> Tensor:
        """`count` rows of one number in [0, 1) for each image."""
        return torch.rand(count, len(images), generator=generator, device=images.device)

    if settings.flip:
        mirrored = odd if settings.flip == "alternate" else draw(1)[0] < 0.5
        images = torch.where(mirrored.view(-1, 1, 1, 1), images.flip(2), images)
    if settings.crop:
        images = shift(images, (draw(2) * (2 * settings.crop + 1)).long() - settings.crop)
    if settings.rotate:
        images = rotate(images, (2 * draw(1)[0] - 1) * math.radians(settings.rotate))
    if settings.color_jitter:
        images = jitter(images, 1 + (2 * draw(3) - 1) * settings.color_jitter)
    if settings.cutout:
        images = cut_out(images, draw(2), settings.cutout)
    return images


def shift(images: Tensor, offsets: Tensor) -> Tensor:
    """Crops from the reflection-padded images, at [2, N] offsets from the centre."""
    for axis, offset in zip((1, 2), offsets, strict=True):
        last = images.shape[axis] - 1
        wanted = torch.arange(last + 1, device=images.device) + offset[:, None]
        reflected = last - (wanted % max(2 * last, 1) - last).abs()
        index = reflected[:, :, None, None] if axis == 1 else reflected[:, None, :, None]
        images = images.gather(axis, index.expand(images.shape))
    return images


def rotate(images: Tensor, radians: Tensor) -> Tensor:
    """Turns each image about its centre."""
    _, height, width, _ = images.shape
    cos, sin = radians.cos().view(-1, 1, 1), radians.sin().view(-1, 1, 1)
    y = torch.arange(height, device=images.device).view(-1, 1) - (height - 1) / 2
    x = torch.arange(width, device=images.device) - (width - 1) / 2
    grid = torch.stack([(x * cos - y * sin) * 2 / width, (x * sin + y * cos) * 2 / height], -1)
    planes = images.permute(0, 3, 1, 2).float()
    turned = F.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)
    return _to_bytes(turned.permute(0, 2, 3, 1))


def jitter(images: Tensor, factors: Tensor) -> Tensor:
    """Scales brightness, contrast and saturation by [3, N] factors."""
    brightness, contrast, saturation = factors.view(3, -1, 1, 1, 1)
    pixels = images * brightness
    pixels = torch.lerp(pixels.mean((1, 2, 3), keepdim=True), pixels, contrast)
    return _to_bytes(torch.lerp(pixels.mean(3, keepdim=True), pixels, saturation))


def cut_out(images: Tensor, places: Tensor, side: int) -> Tensor:
    """Blanks one square of each image, placed by [2, N] numbers in [0, 1)."""
    inside = []
    for length, place in zip(images.shape[1:3], places, strict=True):
        start = (place[:, None] * max(length - side + 1, 1)).long()
        position = torch.arange(length, device=images.device)
        inside.append((position >= start) & (position < start + side))
    return images.masked_fill(inside[0][:, :, None, None] & inside[1][:, None, :, None], 0)


def resize(images: Tensor, size: list[int]) -> Tensor:
    """Scales the images to this height and width."""
    if list(images.shape[1:3]) == size:
        return images
    planes = F.interpolate(images.permute(0, 3, 1, 2).float(), size, mode="bilinear")
    return _to_bytes(planes.permute(0, 2, 3, 1))


def _to_bytes(pixels: Tensor) -> Tensor:
    return pixels.round().clamp(0, 255).to(torch.uint8, memory_format=torch.contiguous_format)
