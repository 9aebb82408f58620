"""Images that come as arrays: `.npz` files and the named data sets."""

from __future__ import annotations

import re
import shutil
import zipfile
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
from rung_trainables.data.dataset import Dataset, Part, content_keys, number_labels, part_named
from rung_trainables.data.decode import Pixels, Size, resize
from rung_trainables.errors import InputError

_TORCHVISION = {
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
}
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}

Arrays = Mapping[Part, tuple[NDArray[Any], NDArray[Any]]]  # images and labels


def read_named(name: str, size: Size | None) -> Dataset:
    """A named data set. The libraries are slow to import, and a warm cache needs neither."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return _assemble(name, {Part.TRAIN: (digits.images, digits.target)}, size)

    train, test = _download(name)
    arrays = {
        part: (np.asarray(source.data), np.asarray(source.targets))
        for part, source in ((Part.TRAIN, train), (Part.TEST, test))
    }
    dataset = _assemble(name, arrays, size)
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


def read_npz(file: Path, size: Size | None) -> Dataset:
    """Arrays named like `x` and `y`, `x_train` and `y_train`, or `val_images` and `val_labels`."""
    if not zipfile.is_zipfile(file):
        raise InputError(
            f"data: {file} should be a .npz file, a Parquet file or a folder. "
            "Save arrays with numpy.savez(path, x=images, y=labels)."
        )
    images, labels = {}, {}
    with np.load(file) as archive:
        keys = archive.files
        for key in keys:
            words = set(re.findall(r"[a-z]+", key.lower()))
            part = part_named(key) or Part.TRAIN
            try:
                if words & _LABEL_WORDS and "names" not in words:
                    labels[part] = archive[key]
                elif words & _IMAGE_WORDS and archive[key].ndim > 1:
                    images[part] = archive[key]
            except ValueError:
                raise InputError(
                    f"data: {key!r} in {file} holds Python objects, which are unsafe to load. "
                    "Save it as an array of numbers or strings."
                ) from None
    if Part.TRAIN not in images.keys() & labels.keys():
        raise InputError(
            f"data: {file} has the arrays {keys[:20]}, but needs training images and labels. "
            "Name them x and y, or x_train, y_train, x_test and y_test."
        )
    arrays = {
        part: (images[part], labels[part]) for part in Part if part in images and part in labels
    }
    return _assemble(file, arrays, size)


def _assemble(source: object, arrays: Arrays, size: Size | None) -> Dataset:
    stacks, values, parts = [], [], []
    for part, (images, labels) in arrays.items():
        if labels.ndim == 2:
            labels = labels[:, 0] if labels.shape[1] == 1 else _from_one_hot(source, labels)
        if labels.shape != images.shape[:1] or images.ndim not in (3, 4):
            raise InputError(
                f"data: {source} has images of shape {images.shape} and labels of shape "
                f"{labels.shape}. Save [N, H, W] or [N, H, W, C] images, and N labels."
            )
        if labels.dtype.kind == "f" and np.isnan(labels).any():
            raise InputError(f"data: {source} has images without a label (NaN). Remove them.")
        stacks.append(_channels_last(images))
        values += labels.astype(str).tolist()
        parts += [part] * len(labels)
    if len({stack.shape[1:] for stack in stacks}) > 1:
        shapes = [stack.shape[1:] for stack in stacks]
        raise InputError(f"data: the splits of {source} have image shapes {shapes}. Use one.")

    inputs = _to_bytes(source, np.concatenate(stacks))
    keys = content_keys(image.tobytes() for image in inputs)
    if size and size != inputs.shape[1:3]:
        planes = np.moveaxis(inputs, 3, 1)
        resized = [[resize(Image.fromarray(plane), size) for plane in image] for image in planes]
        inputs = np.moveaxis(np.array(resized), 1, 3)
    numbers, classes = number_labels(values)
    return Dataset(inputs, numbers, np.array(parts), classes, keys)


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
    channels_first = images.shape[1] <= 4 < images.shape[3]
    return np.moveaxis(images, 1, 3) if channels_first else images


def _to_bytes(source: object, images: NDArray[Any]) -> Pixels:
    if images.dtype == np.uint8:
        return images
    low, high = images.min(), images.max()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"data: {source} has pixel values from {low} to {high}, but they should lie in "
            "0 to 1 or 0 to 255. Save the images as they were before normalising."
        )
    return np.asarray(np.rint(images * (255.0 if high <= 1 else 1.0)), np.uint8)
