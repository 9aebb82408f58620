"""Seeded, stratified splits that are the same for every trial."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rung_trainables.data.dataset import Indices, Part
from rung_trainables.errors import InputError
from rung_trainables.settings import Settings

HeldOut = Mapping[str, Sequence[int]]  # the keys of the "val" and of the "test" rows

# Not `split_seed`: a search over that parameter must not train on another trial's test rows.
_TEST_SEED = 7919


@dataclass(frozen=True, eq=False)
class Splits:
    """Ascending row numbers. With `all_data`, `val` is empty and its rows are in `train`."""

    train: Indices
    val: Indices
    test: Indices
    keys: HeldOut
    """Of the rows that are never trained on, those beyond `test_size` included."""

    def held_out(self, name: str) -> Indices:
        """The rows of "val" or "test"."""
        if name not in ("val", "test"):
            raise InputError(f"split: {name!r} should be 'val' or 'test'.")
        if name == "val" and not len(self.val):
            raise InputError("split: 'val' was trained on, because all_data is set. Use 'test'.")
        return self.val if name == "val" else self.test


def split(
    labels: Indices,
    parts: Indices,
    keys: Indices,
    settings: Settings,
    earlier: HeldOut | None = None,
    *,
    classes: Sequence[str] = (),
    trained: Indices | None = None,
) -> Splits:
    """Keeps the data's own splits and holds out the missing ones from its training rows.

    Rows with one key never straddle splits: where the data's own splits share a key, it stays
    in the test split, or else in the validation split.

    The rows that an `earlier` run held out are held out again. Drawing afresh from data that has
    grown would hold out rows that the run was trained on. The keys that a checkpoint was `trained`
    on are never held out, wherever the data now puts them.
    """
    if earlier and trained is None:
        check_unchanged(keys, earlier, settings)
    if earlier and not (earlier["val"] or settings.all_data):
        raise InputError("all_data: the checkpoint trained on the validation rows. Keep it true.")
    is_seen = np.isin(keys, [] if trained is None else trained)
    rest, val, test = (np.flatnonzero(np.where(is_seen, Part.TRAIN, parts) == p) for p in Part)
    drawn = [name for name, rows in (("test", test), ("val", val)) if not len(rows)]

    def without(rows: Indices, taken: Indices) -> Indices:
        return rows[~np.isin(keys[rows], keys[taken])]

    def distinct(rows: Indices) -> Indices:
        return np.sort(rows[np.unique(keys[rows], return_index=True)[1]])

    def hold_out(name: str, rows: Indices, fraction: float, seed: int) -> Indices:
        if earlier and earlier[name]:
            return rows[np.isin(keys[rows], earlier[name])]
        leaders = distinct(rows[~is_seen[rows]])
        spare = 2 if name == "test" and not len(val) else 1
        chosen = stratified(leaders, labels, max(1, round(fraction * len(leaders))), seed, spare)
        return rows[np.isin(keys[rows], keys[chosen])]

    if not len(test):
        test = hold_out("test", without(rest, val), settings.test_fraction, _TEST_SEED)
    rest, val = without(rest, test), without(val, test)
    if not len(val):
        val = hold_out("val", rest, settings.val_fraction, settings.split_seed)
    train = without(rest, val)
    if min(len(train), len(val), len(test)) == 0 or len(np.unique(labels[rest])) < 2:
        raise InputError(
            f"data: {settings.data!r} leaves {len(train)} training, {len(val)} validation and "
            f"{len(test)} test rows, with {len(np.unique(labels[rest]))} classes to train on. "
            "It needs rows in each split and two classes: add data, or lower val_fraction."
        )
    if not earlier and trained is None:
        counts = np.bincount(labels[distinct(np.flatnonzero(parts == Part.TRAIN))])
        _check_enough(counts, 1 + len(drawn), classes)

    held_out = {"val": [] if settings.all_data else keys[val].tolist(), "test": keys[test].tolist()}
    if settings.test_size:
        test = stratified(test, labels, settings.test_size, _TEST_SEED)
    if settings.all_data:
        return Splits(np.union1d(train, val), val[:0], test, held_out)
    if settings.train_size:
        train = stratified(train, labels, settings.train_size, settings.split_seed)
    return Splits(train, val, test, held_out)


def check_unchanged(keys: Indices, earlier: HeldOut, settings: Settings) -> None:
    """Rows that were edited or saved anew have other keys, and may have been trained on."""
    is_found = _found(keys, earlier)
    if is_found.mean() < 0.5:
        raise InputError(
            f"data: {settings.data!r} has only {is_found.sum()} of the {len(is_found)} rows that "
            "were held out before. The others were removed, edited or saved anew, so rows that "
            "were trained on can no longer be told apart. Restore the data, or start a new search."
        )


def is_other_data(keys: Indices, earlier: HeldOut, settings: Settings) -> bool:
    """Neither more nor a part of the earlier data. Unrelated tables do share a few short texts."""
    is_found = _found(keys, earlier)
    return bool(is_found.sum() < min(len(is_found), settings.val_fraction * len(keys)) / 10)


def _found(keys: Indices, earlier: HeldOut) -> NDArray[np.bool_]:
    return np.isin([*earlier["val"], *earlier["test"]], keys)


def _check_enough(counts: Indices, least: int, classes: Sequence[str]) -> None:
    if len(rare := np.flatnonzero((counts > 0) & (counts < least))):
        named = (f"{classes[n][:60] if classes else int(n)!r} has {counts[n]}" for n in rare[:10])
        raise InputError(
            f"data: each class needs {least} different rows, to have one in each split, but "
            f"{', '.join(named)}{f' ({len(rare)} such classes)' if len(rare) > 10 else ''}. "
            "Add rows, or merge or remove those classes."
        )


def stratified(rows: Indices, labels: Indices, count: int, seed: int, spare: int = 0) -> Indices:
    """About `count` of the rows: each class's share, but at least one and all but `spare`."""
    count = min(count, len(rows))
    # Unlike Generator's, RandomState's stream is frozen, so nodes agree across NumPy versions.
    shuffled = np.random.RandomState(seed % 2**32).permutation(rows)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    is_taken = np.zeros(len(rows), bool)
    is_taken[(2 * np.arange(count) + 1) * len(rows) // max(2 * count, 1)] = True
    for of_class in np.split(is_taken, np.flatnonzero(np.diff(labels[by_class])) + 1):
        of_class[:1] |= not of_class.any()
        of_class[np.flatnonzero(of_class)[max(len(of_class) - spare, 0) :]] = False
    return np.sort(by_class[is_taken])
