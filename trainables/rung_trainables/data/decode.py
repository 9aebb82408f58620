"""Decodes image files of any size and mode into one array, on several cores."""

from __future__ import annotations

import mmap
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from rung_trainables.data.dataset import Dataset, Indices, Part, content_keys, file_key
from rung_trainables.data.image_file import (
    MAX_PIXELS,
    Encoded,
    Pixels,
    Size,
    read_image,
    to_rgb,
    upright_size,
)
from rung_trainables.data.levels import KINDS, Levels, check_visible, fit, kind_of, spread
from rung_trainables.errors import InputError

SIZE_SAMPLE = 64  # training images that `Wanted.size_for` should be shown
_LONGEST_SIDE = 224
_IMAGES_PER_PROCESS = 500
_BYTES_PER_PROCESS = 10_000_000
_MAX_PROCESSES = 16
_PIXELS_IN_A_CHILD = 4_000_000  # Larger images are decoded one at a time, to bound the memory.
_FAULTS_SHOWN = 20

Rounds = Callable[[], Iterable[Sequence[Encoded]]]  # all the images, as many at once as fit


@dataclass(frozen=True)
class Wanted:
    """How to decode. What is not given is chosen by looking at the training images."""

    size: Size | None = None
    levels: Levels = field(default_factory=dict)
    largest: Size | None = None
    """A pretrained network's size. It enlarges smaller images itself, so they take less room."""

    def size_for(self, sample: Sequence[Encoded]) -> Size:
        """The median height and width, scaled down if they are those of a full-size photograph."""
        if self.size:
            return self.size
        sizes = []
        for image in sample:
            with suppress(InputError):  # `decode` names it, with all the others
                sizes.append(upright_size(image))
        height, width = np.median(sizes or [(1, 1)], axis=0)
        if self.largest:
            return min(round(height), self.largest[0]), min(round(width), self.largest[1])
        scale = min(1, _LONGEST_SIDE / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))


def decode(
    rounds: Rounds,
    labels: tuple[Indices, tuple[str, ...]],
    parts: Indices,
    size: Size,
    given: Levels,
    scratch: Path,
) -> Dataset:
    """The images are mapped to a file in `scratch`. They have one channel if all are grey."""
    count, levels = len(parts), dict(given)
    colour = _allocate(scratch / "colour.npy", (count, *size, 3))
    keys, spreads = _shared(np.int64, count), _shared(np.float64, count, 4)
    kinds = _shared(np.int64, count)  # 0 for 8 bits, or else 1 more than the place in KINDS

    def decode_row(row: int, encoded: Encoded, most_pixels: int) -> None:
        """A deep image is only measured, until there is a scale for its kind."""
        image = read_image(encoded, size, most_pixels)
        if isinstance(image, np.ndarray) and not kinds[row]:
            spreads[row] = spread(image[..., :3] if image.ndim == 3 else image)
            kinds[row] = 1 + KINDS.index(kind_of(image))
        if not isinstance(image, np.ndarray) or kind_of(image) in levels:
            colour[row] = to_rgb(image, size, levels)
        content = encoded.content
        keys[row] = content_keys([content])[0] if isinstance(content, bytes) else file_key(content)

    _for_each_missing(rounds, keys, decode_row)
    for number, kind in enumerate(KINDS, 1):
        is_kind = kinds == number
        if is_kind.any() and kind not in levels:
            training = is_kind & (parts == Part.TRAIN)
            levels[kind] = fit(
                spreads[training if training.any() else is_kind], is_kind.mean() < 0.1
            )
            keys[is_kind] = 0
        for part in np.unique(parts[is_kind]):
            source = f"the {kind} images of the {Part(part).name.lower()} split"
            check_visible(spreads[is_kind & (parts == part)], levels[kind], source)
    if not keys.all():
        _for_each_missing(rounds, keys, decode_row)
    return Dataset(_grey_if_all_are(colour, scratch), labels[0], parts, labels[1], keys, levels)


def _grey_if_all_are(colour: Pixels, scratch: Path) -> Pixels:
    if any((image != image[..., :1]).any() for image in colour):
        return colour
    grey = _allocate(scratch / "grey.npy", (*colour.shape[:3], 1))
    grey[:] = colour[..., :1]
    (scratch / "colour.npy").unlink()
    return grey


def _shared(dtype: type, *shape: int) -> NDArray[Any]:
    """Zeros of 8 bytes each, which forked children can write to."""
    return np.frombuffer(mmap.mmap(-1, 8 * int(np.prod(shape))), dtype).reshape(shape)


def _allocate(path: Path, shape: tuple[int, ...]) -> Pixels:
    array: Pixels = open_memmap(path, "w+", np.uint8, shape)
    # A mapped write to a full disk kills the process. Writing the zeros first raises instead.
    with path.open("r+b") as file:
        file.seek(-array.nbytes, os.SEEK_END)
        file.writelines(bytes(array[0].nbytes) for _ in range(len(array)))
    return array


def _for_each_missing(
    rounds: Rounds, keys: Indices, decode_row: Callable[[int, Encoded, int], None]
) -> None:
    """Calls `decode_row` for each row without a key, and names every image that it fails on.

    Forks, as a DataLoader does: small images spend their time in Python, which threads share.
    Each child ends with its share of the work, so none lingers if the trial is killed.
    """
    faults: list[str] = []

    def decode_rows(rows: Iterable[tuple[int, Encoded]], most_pixels: int) -> None:
        for row, image in rows:
            try:
                if not keys[row]:
                    decode_row(row, image, most_pixels)
            except InputError as error:
                faults.append(str(error))

    start, context = 0, multiprocessing.get_context("fork")
    for images in rounds():
        rows, count = list(enumerate(images, start)), _processes_for(images)
        shares = [rows[first::count] for first in range(count)] if count > 1 else []
        children = [
            context.Process(target=decode_rows, args=[share, _PIXELS_IN_A_CHILD])
            for share in shares
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()
        decode_rows(rows, MAX_PIXELS)
        start += len(images)
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more"] if len(faults) > _FAULTS_SHOWN else []
        raise InputError("\n".join([*faults[:_FAULTS_SHOWN], *more]))


def _processes_for(images: Sequence[Encoded]) -> int:
    contents = (content for _, content in images)
    size = sum(
        len(c) if isinstance(c, bytes) else c.is_file() and c.stat().st_size for c in contents
    )
    worthwhile = max(len(images) // _IMAGES_PER_PROCESS, size // _BYTES_PER_PROCESS)
    return min(os.cpu_count() or 1, _MAX_PROCESSES, worthwhile)
