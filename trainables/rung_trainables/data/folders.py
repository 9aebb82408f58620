"""Images in one folder for each class, with or without split folders above those."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rung_trainables.data.dataset import Dataset, Part, is_part_name, number_labels, part_named
from rung_trainables.data.decode import SIZE_SAMPLE, Encoded, Size, decode, usual_size
from rung_trainables.errors import InputError


def read_folders(root: Path, files: Sequence[Path], size: Size | None, scratch: Path) -> Dataset:
    """Images outside any class folder, such as an unlabelled test set, are left out."""
    paths = [file.relative_to(root).parts for file in files]
    has_splits = any(
        len(path) > 2 and is_part_name(path[0]) and part_named(path[0]) is Part.TRAIN
        for path in paths
    )
    images, names, parts = [], [], []
    for file, path in zip(files, paths, strict=True):
        part = part_named(path[0]) if has_splits else Part.TRAIN
        below = path[1:] if has_splits else path
        if part is not None and len(below) > 1:
            images.append(Encoded(str(file), file))
            names.append(below[0])
            parts.append(part)

    labels, classes = number_labels(names)
    if len(classes) < 2 or all(map(is_part_name, classes)):
        raise InputError(
            f"data: {root} should hold Parquet files or a folder of images for each class, but its "
            f"folders of images are {list(classes)}. Lay it out as cat/1.jpg or train/cat/1.jpg."
        )
    training = [image for image, part in zip(images, parts, strict=True) if part is Part.TRAIN]
    size = size or usual_size(training[:: max(1, len(training) // SIZE_SAMPLE)])
    inputs, keys = decode([images], len(images), size, scratch)
    return Dataset(inputs, labels, np.array(parts), classes, keys)
