"""The module that `export` returns, and the layer by which it takes images in any form."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from rung_trainables.data.image_file import Encoded, Size, read_pixels, to_rgb, upright
from rung_trainables.data.levels import Levels, to_bytes
from rung_trainables.models.pixels import AnyImage


class Exported(nn.Sequential):
    """From raw inputs to class probabilities, a few rows at a time, which bounds the memory."""

    kind: str
    """The trainable that it is from: "image" or "text"."""
    requirements: tuple[str, ...]
    """The distributions that it needs to be unpickled and run."""
    column: str | None
    """The `image_column` or `text_column` that it was trained on."""
    rows_at_once = 64

    def forward(self, inputs: Any) -> Tensor:
        if isinstance(inputs, str | bytes) or not len(inputs):
            raise ValueError(
                f"Give a list of one or more {self.kind}s. Put a single one in a list."
            )
        prepare, *layers = self
        outputs = []
        for start in range(0, len(inputs), self.rows_at_once):
            batch = prepare(inputs[start : start + self.rows_at_once], start)
            for layer in layers:
                batch = layer(batch)
            outputs.append(batch)
        return torch.cat(outputs)


class ReadImages(nn.Module):
    """Treats arrays, Pillow images and files as the training data was treated.

    A file is given as bytes, in base64 or as a `Path`. A string is never taken for a path, which
    would let the clients of a served model read the server's files.
    """

    def __init__(self, size: Size, channels: int, levels: Levels) -> None:
        super().__init__()
        self.size, self.levels, self.fit = size, levels, AnyImage(*size, channels)

    def forward(self, images: Tensor | Sequence[Any], first: int = 0) -> Tensor:
        shape = tuple(getattr(images, "shape", ()))
        if len(shape) == 3 and shape[2] in (1, 3, 4) and shape[2] != self.size[1]:
            raise ValueError("These pixels are one image's, [H, W, C]. Put it in a list.")
        if isinstance(images, Tensor) and images.dtype == torch.uint8:
            return self.fit.forward(images)
        rows = (self._pixels(image, place) for place, image in enumerate(images, first))
        return torch.cat([self.fit(torch.tensor(pixels)[None]) for pixels in rows])

    def _pixels(self, image: Any, place: int) -> Any:
        if isinstance(image, Image.Image):
            return to_rgb(upright(image.copy()), self.size, self.levels)
        if isinstance(image, Path):
            return read_pixels(Encoded(str(image), image), self.size, self.levels)
        if isinstance(image, str):
            try:  # It may be a data URL, or be broken into lines.
                text = "".join(image.rpartition(";base64,")[2].split())
                image = base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)
            except ValueError:
                raise ValueError(
                    f"Image {place} is {image[:40]!r}, not base64. Encode the file's bytes."
                ) from None
        if isinstance(image, bytes | bytearray):
            return read_pixels(Encoded(f"image {place}", bytes(image)), self.size, self.levels)
        values = np.asarray(image)
        if values.dtype.kind not in "buif":
            raise ValueError(f"Image {place} is {image!r:.40}, not pixels, bytes or base64.")
        return to_bytes(values, self.levels)
