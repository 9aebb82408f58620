"""Images that come as arrays: `.npz` files and the named data sets."""

from __future__ import annotations

import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from rung_trainables.data.cache import cache_home
from rung_trainables.data.dataset import Dataset, Part, content_keys, part_named
from rung_trainables.data.decode import Wanted
from rung_trainables.data.image_file import resize
from rung_trainables.data.labels import (
    Source,
    cell_text,
    check_spelling,
    flatten,
    labelled,
    number_labels,
)
from rung_trainables.data.levels import check_visible, fit, kind_of, spread, to_bytes
from rung_trainables.errors import InputError

_TORCHVISION = {
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
}
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
_SAMPLE = 1000  # images of each split whose values are looked at closely

Arrays = Mapping[Part, tuple[NDArray[Any], NDArray[Any]]]  # images and labels


def read_named(name: str, wanted: Wanted) -> Dataset:
    """A named data set. The libraries are slow to import, and a warm cache needs neither."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return _assemble(name, {Part.TRAIN: (digits.images, digits.target)}, wanted)

    train, test = _download(name)
    arrays = {
        part: (np.asarray(source.data), np.asarray(source.targets))
        for part, source in ((Part.TRAIN, train), (Part.TEST, test))
    }
    dataset = _assemble(name, arrays, wanted)
    return replace(dataset, classes=tuple(train.classes))


def _download(name: str) -> list[Any]:
    """The training and the test split. torchvision would trust files that it had half unpacked."""
    from torchvision import datasets

    def fetch(into: Path) -> list[Any]:
        kind = getattr(datasets, _TORCHVISION[name])
        return [kind(into, train=train, download=True) for train in (True, False)]

    folder = cache_home() / "downloads" / name
    draft = folder.with_suffix(".unfinished")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                fetch(draft)
            except (OSError, RuntimeError, HTTPException) as error:
                raise InputError(
                    f"data: {name!r} could not be downloaded to {folder} ({error}). "
                    "Without a network, give the path of a local copy."
                ) from None
            draft.rename(folder)
        return fetch(folder)


def read_npz_images(file: Path) -> dict[str, NDArray[Any]]:
    """Each array of images by its name, with or without labels."""
    found = _find_arrays(file)[0].items()
    return {
        key: _as_bytes_if_whole(_channels_last(array))
        for (role, _), (key, array) in found
        if role == "images" and array.ndim in (3, 4) and array.size
    }


def read_npz(file: Path, wanted: Wanted) -> Dataset:
    """Arrays named like `x` and `y`, `x_train` and `y_train`, or `val_images` and `val_labels`."""
    found, keys = _find_arrays(file)
    arrays = {
        part: (found["images", part][1], found["labels", part][1])
        for part in Part
        if ("images", part) in found and ("labels", part) in found
    }
    if Part.TRAIN not in arrays:
        raise InputError(
            f"data: {file} has the arrays {keys[:20]}, but needs training images and labels. "
            "Name them x and y, or x_train, y_train, x_test and y_test."
        )
    return _assemble(file, arrays, wanted)


def _find_arrays(file: Path) -> tuple[dict[tuple[str, Part], tuple[str, NDArray[Any]]], list[str]]:
    """The name and values of each split's "images" and "labels"; and the names of all arrays."""
    if not zipfile.is_zipfile(file):
        raise InputError(
            f"data: {file} should be a .npz file, a Parquet file or a folder. "
            "Save arrays with numpy.savez(path, x=images, y=labels)."
        )
    found: dict[tuple[str, Part], tuple[str, NDArray[Any]]] = {}
    with np.load(file) as archive:
        for key in archive.files:
            words = set(re.findall(r"[a-z]+", key.lower()))
            role = "labels" if words & _LABEL_WORDS else "images" if words & _IMAGE_WORDS else ""
            if not role or "names" in words:
                continue
            array = _read_array(file, archive, key)
            if array.ndim < (2 if role == "images" else 1):
                continue
            slot = role, part_named(key) or Part.TRAIN
            if found.setdefault(slot, (key, array))[0] != key:
                raise InputError(
                    f"data: both {found[slot][0]!r} and {key!r} in {file} may be the {role} of the "
                    f"{slot[1].name.lower()} split. Join them, or leave one out."
                )
        return found, archive.files


def _read_array(file: Path, archive: Any, key: str) -> NDArray[Any]:
    try:
        return np.asarray(archive[key])
    except ValueError:
        raise InputError(
            f"data: {key!r} in {file} holds Python objects, which are unsafe to load. "
            "Save it as an array of numbers or strings."
        ) from None
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"data: {file} is damaged ({error}). Replace it.") from None


def _assemble(origin: object, arrays: Arrays, wanted: Wanted) -> Dataset:
    sources = [_labels(origin, part, *pair) for part, pair in arrays.items()]
    sources = labelled(sources, origin)
    check_spelling(sources)
    stacks = [_as_bytes_if_whole(_channels_last(arrays[source.part][0])) for source in sources]
    if len({stack.shape[1:] for stack in stacks}) > 1:
        shapes = [stack.shape[1:] for stack in stacks]
        raise InputError(f"data: the splits of {origin} have image shapes {shapes}. Use one.")

    levels, keys = dict(wanted.levels), []
    for number, (source, stack) in enumerate(zip(sources, stacks, strict=True)):
        if stack.dtype != np.uint8:
            spreads = np.array([spread(image) for image in stack[:: 1 + len(stack) // _SAMPLE]])
            spreads[0, [0, 3]] = spread(stack)[::3]
            scale = levels.setdefault(kind_of(stack), fit(spreads))
            check_visible(spreads, scale, source.name)
            stacks[number] = np.array([to_bytes(image, levels) for image in stack])
            # A scale that is fitted moves as the data grows, and the keys must not.
            stack = stacks[number] if list(scale) in ([0, 1], [0, 255]) else stack
        keys.append(content_keys(image.tobytes() for image in stack))
    inputs = np.concatenate(stacks)
    if (size := wanted.size) and size != inputs.shape[1:3]:
        planes = np.moveaxis(inputs, 3, 1)
        resized = [[resize(Image.fromarray(plane), size) for plane in image] for image in planes]
        inputs = np.moveaxis(np.array(resized), 1, 3)
    values, parts = flatten(sources)
    numbers, classes = number_labels(values)
    return Dataset(inputs, numbers, parts, classes, np.concatenate(keys), levels)


def _labels(origin: object, part: Part, images: NDArray[Any], labels: NDArray[Any]) -> Source:
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else _from_one_hot(origin, labels)
    is_numbers = images.dtype.kind in "buif" and all(images.shape[1:])
    if labels.shape != images.shape[:1] or images.ndim not in (3, 4) or not is_numbers:
        raise InputError(
            f"data: {origin} has {images.dtype} images of shape {images.shape} and labels of shape "
            f"{labels.shape}. Save [N, H, W] or [N, H, W, C] numbers, and N labels."
        )
    name = f"the {part.name.lower()} split of {origin}"
    values = list(map(cell_text, labels.tolist()))
    return Source(name, part, values, lambda row: f"image {row} in {name}")


def _from_one_hot(source: object, labels: NDArray[Any]) -> NDArray[Any]:
    if ((labels != 0).sum(1) != 1).any():
        raise InputError(
            f"data: {source} has labels of shape {labels.shape} that are not one-hot. "
            "Give each image exactly one class."
        )
    return np.asarray(labels.argmax(1))


def _channels_last(images: NDArray[Any]) -> NDArray[Any]:
    if images.ndim == 3:
        return images[..., None]
    _, first, middle, last = images.shape
    channels_first = last > 4 and first < last and (first <= 4 or middle == last)
    return np.moveaxis(images, 1, 3) if channels_first else images


def _as_bytes_if_whole(images: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers up to 255 need no scale, unless they are just 0 and 1."""
    if images.dtype == np.uint8 or not (images.min() >= 0 and 1 < images.max() <= 255):
        return images
    whole = images.astype(np.uint8)
    return whole if np.array_equal(whole, images) else images
