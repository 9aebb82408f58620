"""Small folders of photos, cut from a larger data set."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from rung_trainables.data.images import load_images
from rung_trainables.settings import ImageSettings

SHAPES = ((2, 300), (3, 300), (5, 400), (10, 500))  # classes, and photos to search on


def cut(source: str, number: int, test_size: int, folder: Path) -> str:
    """Writes `train/CLASS/` and `test/CLASS/`, drawn by the set's number, and describes them."""
    dataset = load_images(ImageSettings.parse({"data": source}))
    random, (count, size) = np.random.default_rng(number), SHAPES[number % len(SHAPES)]
    chosen = random.choice(len(dataset.classes), count, replace=False)
    for label in chosen:
        rows = random.permutation(np.flatnonzero(dataset.labels == label))
        train, test = np.split(rows[: (size + test_size) // count], [size // count])
        for part, taken in (("train", train), ("test", test)):
            (target := folder / part / str(label)).mkdir(parents=True)
            for row in taken:
                Image.fromarray(dataset.inputs[row].squeeze()).save(target / f"{row}.png")
    return f"{Path(source).stem} {number}: {size} photos of {count} classes"
