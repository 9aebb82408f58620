"""Seeded, stratified splits that are the same for every trial."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from rung_trainables.data.dataset import Indices, Part
from rung_trainables.errors import InputError
from rung_trainables.settings import Settings

# Not `split_seed`: a search over that parameter must not train on another trial's test rows.
_TEST_SEED = 7919


@dataclass(frozen=True, eq=False)
class Splits:
    """Ascending row numbers. With `all_data`, `val` is empty and its rows are in `train`."""

    train: Indices
    val: Indices
    test: Indices

    @property
    def validation_id(self) -> int:
        """Equal for two runs that held out the same validation rows."""
        return zlib.crc32(self.val.tobytes())

    def held_out(self, name: str) -> Indices:
        """The rows of "val" or "test"."""
        if name not in ("val", "test"):
            raise InputError(f"split: {name!r} should be 'val' or 'test'.")
        if name == "val" and not len(self.val):
            raise InputError("split: 'val' was trained on, because all_data is set. Use 'test'.")
        return self.val if name == "val" else self.test


def split(
    labels: Indices, parts: Indices, settings: Settings, groups: Indices | None = None
) -> Splits:
    """Keeps the data's own splits and holds out the missing ones from its training rows.

    Rows of one group never straddle splits: where the data's own splits share a group, it stays
    in the test split, or else in the validation split.
    """
    if groups is None:
        groups = np.arange(len(labels))
    rest, val, test = (np.flatnonzero(parts == part) for part in Part)

    def without(rows: Indices, taken: Indices) -> Indices:
        return rows[~np.isin(groups[rows], groups[taken])]

    def hold_out(rows: Indices, fraction: float, seed: int) -> Indices:
        leaders = rows[np.unique(groups[rows], return_index=True)[1]]
        chosen = _stratified(leaders, labels, max(1, round(fraction * len(leaders))), seed)
        return rows[np.isin(groups[rows], groups[chosen])]

    if not len(test):
        test = hold_out(without(rest, val), settings.test_fraction, _TEST_SEED)
    rest, val = without(rest, test), without(val, test)
    if not len(val):
        val = hold_out(rest, settings.val_fraction, settings.split_seed)
    train = without(rest, val)
    if min(len(train), len(val), len(test)) == 0 or len(np.unique(labels[rest])) < 2:
        raise InputError(
            f"data: {settings.data!r} leaves {len(train)} training, {len(val)} validation and "
            f"{len(test)} test rows, with {len(np.unique(labels[rest]))} classes to train on. "
            "It needs rows in each split and two classes: add data, or lower val_fraction."
        )

    if settings.test_size:
        test = _stratified(test, labels, settings.test_size, _TEST_SEED)
    if settings.all_data:
        return Splits(np.union1d(train, val), val[:0], test)
    if settings.train_size:
        train = _stratified(train, labels, settings.train_size, settings.split_seed)
    return Splits(train, val, test)


def _stratified(rows: Indices, labels: Indices, count: int, seed: int) -> Indices:
    """Up to `count` of the rows, with each class within one row of its share."""
    if count >= len(rows):
        return rows
    # Unlike Generator's, RandomState's stream is frozen, so nodes agree across NumPy versions.
    shuffled = np.random.RandomState(seed % 2**32).permutation(rows)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    evenly_spaced = (2 * np.arange(count) + 1) * len(rows) // (2 * count)
    return np.sort(by_class[evenly_spaced])
