"""Brings 16-bit and float pixels to 0..255, on one scale for a whole data set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rung_trainables.errors import InputError

Levels = Mapping[str, Sequence[float]]  # for each of KINDS in the data, its black and its white
Spreads = NDArray[np.float64]  # what `spread` gives for each image

KINDS = ("integer", "float")
_USUAL_WHITES = (1, 255, 65535)
_SAMPLE = 2**16  # values of one image
_MARGIN = 3  # Outliers may widen the scale by this many times the span of the other values.


def kind_of(values: NDArray[Any]) -> str:
    """One of KINDS."""
    return KINDS[values.dtype.kind == "f"]


def usual_white(highest: float) -> float:
    """White in the usual range that holds this value."""
    return next((white for white in _USUAL_WHITES if highest <= white), highest)


def spread(values: NDArray[Any]) -> list[float]:
    """The lowest value, the ends of the bulk, and the highest value.

    The bulk leaves out both extremes, which may be dead pixels or stand for "no data".
    """
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values.ravel()
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    sample = finite[:: (finite.size // _SAMPLE) | 1]
    inner = sample[(sample > low) & (sample < high)]
    bulk = np.quantile(inner, [0.001, 0.999]).tolist() if inner.size else [low, high]
    return [low, *bulk, high]


def fit(spreads: Spreads, is_rare: bool = False) -> list[float]:
    """Black and white: those of a usual range if the images fill it, or else their own extremes.

    Images of a kind that `is_rare` in their data set are too few to say more than their range.
    """
    low, high = float(spreads[:, 0].min()), float(spreads[:, 3].max())
    if low >= 0 and (is_rare or low == high):
        return [0, usual_white(high)]
    first, last = float(np.quantile(spreads[:, 1], 0.01)), float(np.quantile(spreads[:, 2], 0.99))
    if margin := _MARGIN * (last - first):
        low, high = max(low, first - margin), min(high, last + margin)
    white = usual_white(high)
    if low >= 0 and high - low >= white / 4:
        return [0, white]
    return [low, high if high > low else low + 1]


def check_visible(spreads: Spreads, scale: Sequence[float], source: str) -> None:
    """Refuses images of which most would turn flat, black or white on this scale."""
    first, last = (spreads[:, 1:3].T - scale[0]) / (scale[1] - scale[0]) * 255
    is_flat = (first < last) & (last - first < 2)
    is_lost = is_flat | (first + last < -255) | (first + last > 3 * 255)
    if is_lost.mean() > 0.5:
        _, low, high, _ = spreads[is_lost.argmax()]
        raise InputError(
            f"data: the bit depth of {source} would be lost in 8 bits. One image has values from "
            f"{low:g} to {high:g}, but the training images span {scale[0]:g} to {scale[1]:g}. "
            "Save all images on one scale, in which each has contrast, and start a new search."
        )


def to_bytes(values: NDArray[Any], levels: Levels) -> NDArray[np.uint8]:
    """One image on the data set's scale or, if that has none, in its own usual range."""
    if values.dtype == np.uint8:
        return values
    kind = kind_of(values)
    counts = (scale for scale in levels.values() if scale[1] > 255)  # may come in either kind
    if (scale := levels.get(kind) or next(counts, None)) is None:
        highest = spread(values)[3]
        # Floats may overshoot their range, and a dark image of integers is not a mask.
        is_fraction = values.dtype.kind in "fb"
        scale = 0, usual_white(highest / 2 if is_fraction else max(highest, 255))
    scaled = values.astype(np.result_type(values, np.float32))
    np.clip(scaled, *scale, out=scaled)
    scaled -= scale[0]
    scaled *= 255 / (scale[1] - scale[0])
    return np.rint(np.nan_to_num(scaled, copy=False), out=scaled).astype(np.uint8)
