"""Decodes image files of any size and mode into one array, on several cores."""

from __future__ import annotations

import io
import mmap
import multiprocessing
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from rung_trainables.data.dataset import Indices, content_keys
from rung_trainables.errors import InputError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width

IMAGE_ENDINGS = (
    ".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff",
    ".webp",
)  # fmt: skip
SIZE_SAMPLE = 64  # training images that `usual_size` should be shown
_LONGEST_SIDE = 224
_IMAGES_PER_PROCESS = 500
_MAX_PROCESSES = 16
_FAULTS_SHOWN = 20


class Encoded(NamedTuple):
    """An image file, and what to call it in an error."""

    name: str
    content: Path | bytes


def usual_size(sample: Sequence[Encoded]) -> Size:
    """The median height and width, scaled down if they are those of a full-size photograph."""
    sizes = []
    for image in sample:
        with suppress(InputError):  # `decode` names it, with all the others
            sizes.append(_open(image)[0].size)
    width, height = np.median(sizes or [(1, 1)], axis=0)
    scale = min(1, _LONGEST_SIDE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def decode(
    rounds: Iterable[Sequence[Encoded]], count: int, size: Size, scratch: Path
) -> tuple[Pixels, Indices]:
    """The images, mapped to a file in `scratch`, and their keys. One channel if all are grey."""
    colour = _allocate(scratch / "colour.npy", (count, *size, 3))
    keys = np.frombuffer(mmap.mmap(-1, 8 * count), np.int64)  # shared with forked children
    start, faults = 0, []
    for images in rounds:
        rows = slice(start, start + len(images))
        faults += _decode_in_parallel(images, colour[rows], keys[rows])
        start = rows.stop
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more"] if len(faults) > _FAULTS_SHOWN else []
        raise InputError("\n".join([*faults[:_FAULTS_SHOWN], *more]))
    if any((image != image[..., :1]).any() for image in colour):
        return colour, keys
    grey = _allocate(scratch / "grey.npy", (count, *size, 1))
    grey[:] = colour[..., :1]
    (scratch / "colour.npy").unlink()
    return grey, keys


def resize(image: Image.Image, size: Size) -> Pixels:
    """Stretches the whole image to `size`."""
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def _allocate(path: Path, shape: tuple[int, ...]) -> Pixels:
    array: Pixels = open_memmap(path, "w+", np.uint8, shape)
    # A mapped write to a full disk kills the process. Writing the zeros first raises instead.
    with path.open("r+b") as file:
        file.seek(-array.nbytes, os.SEEK_END)
        file.writelines(bytes(array[0].nbytes) for _ in range(len(array)))
    return array


def _decode_in_parallel(images: Sequence[Encoded], out: Pixels, keys: Indices) -> list[str]:
    """Fills `out` and `keys`, and returns what is wrong with each image that it could not decode.

    Forks, as a DataLoader does: small images spend their time in Python, which threads share.
    Each child ends with its share of the work, so none lingers if the trial is killed.
    """

    def decode_rows(rows: Iterable[int]) -> list[str]:
        faults = []
        for row in rows:
            try:
                image, content = _open(images[row])
                out[row] = resize(image, out.shape[1:3])
                keys[row] = content_keys([content])[0]
            except InputError as error:
                faults.append(str(error))
        return faults

    count = min(os.cpu_count() or 1, _MAX_PROCESSES, len(images) // _IMAGES_PER_PROCESS)
    shares = [range(first, len(images), count) for first in range(count)] if count > 1 else []
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=decode_rows, args=[rows]) for rows in shares]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return decode_rows(np.flatnonzero(keys == 0).tolist())


def _open(encoded: Encoded) -> tuple[Image.Image, bytes]:
    """The image upright and in RGB, with white behind whatever is transparent; and its file."""
    name, source = encoded
    image: Image.Image
    try:
        content = source if isinstance(source, bytes) else source.read_bytes()
        with Image.open(io.BytesIO(content)) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"data: {name} is not a readable image ({cause}). Repair or remove it."
        ) from None
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB"), content
