"""From labels as they are written to classes, without mistaking a placeholder for a class."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rung_trainables.data.dataset import Indices, Part
from rung_trainables.errors import InputError

log = logging.getLogger(__name__)

BLANKS = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"}
_MARKS = re.compile(r"\?+|-+|tb[ad]|#(value!|ref!|name\?|div/0!)")
_NEVER_A_CLASS = {"unlabeled", "unlabelled", "unsorted", "unsup", "no label", "no_label"}
_NO_CLASS_IF_UNTRAINED = {
    "unknown", "unk", "none", "hidden", "missing", "images", "imgs", "img", "data", "all",
    "test", "val", "test_images", "val_images",
}  # fmt: skip
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,100})(?:[.,]00?|(?:\.0+)?[eE]\+?0+)?")
_TELLING_ROWS = 20  # A held-out split of this size shows which classes it is meant to have.

Key = int | str  # equal for two ways of writing one label


class Source(NamedTuple):
    """The labels of one file, array or split folder."""

    name: str
    part: Part
    values: Sequence[str]
    place: Callable[[int], str]
    """Says where a row is."""


def cell_text(value: object) -> str:
    """A cell as text, which is empty if the cell is."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return "" if value is None or value != value else str(value).strip()  # NaN is not itself


def labelled(sources: Sequence[Source], root: object, are_names: bool = False) -> list[Source]:
    """Leaves out held-out splits that have no labels, and refuses any other label that is no class.

    Values that `are_names` were chosen as class names, so `NA` or `-1` is a class among them.
    """
    found = [{text: _key(text) for text in dict.fromkeys(s.values)} for s in sources]
    trained: set[Key] = set()
    held_out: Counter[Key] = Counter()
    for source, keys in zip(sources, found, strict=True):
        if source.part is Part.TRAIN:
            trained |= set(keys.values())
        elif len(keys) > 1:
            held_out.update(keys[text] for text in source.values)
    if not trained:
        raise InputError(f"data: {root} has no training rows. Add a file or folder named train.")
    stand_in = None if are_names else _negative_stand_in(trained, held_out)

    def is_missing(text: str, key: Key) -> bool:
        is_mark = text.strip() in BLANKS or (_MARKS.fullmatch(str(key)) and "+" not in trained)
        return key in _NEVER_A_CLASS or key == stand_in or bool(is_mark and not are_names)

    def is_filler(key: Key) -> bool:
        is_suspect = key < 0 if isinstance(key, int) else key in _NO_CLASS_IF_UNTRAINED
        return is_suspect and key not in trained

    kept = []
    for source, keys in zip(sources, found, strict=True):
        missing = [text for text, key in keys.items() if is_missing(text, key)]
        if source.part is not Part.TRAIN and all(t in missing or is_filler(keys[t]) for t in keys):
            log.warning("%s has no labels, and is left out.", source.name)
            continue
        if missing:
            raise no_label(source, missing)
        if source.part is not Part.TRAIN:
            _check_trained(source, [text for text, key in keys.items() if key not in trained])
        kept.append(source)
    for part in (Part.VAL, Part.TEST):
        _check_varied([source for source in kept if source.part is part])
    return kept


def no_label(source: Source, missing: Sequence[str]) -> InputError:
    """The error for the rows that have one of these values."""
    rows = [row for row, text in enumerate(source.values) if text in missing]
    label = source.values[rows[0]]
    return InputError(
        f"data: {source.place(rows[0])} has no label ({len(rows)} in all). "
        + (f"If {label!r} is a class, rename it. " if label else "")
        + "Give it a label, or remove it."
    )


def check_spelling(sources: Sequence[Source]) -> None:
    """Among images, `A` beside `a` or `1` beside `01` may well be two classes."""
    for source in sources:
        seen: dict[Key, str] = {}
        for text in dict.fromkeys(source.values):
            name = unicodedata.normalize("NFC", _name(text))
            if (other := seen.setdefault(_key(text), name)) != name:
                raise InputError(
                    f"data: {source.name} has the classes {other!r} and {name!r}, which may be one "
                    "or two. Merge them, or give them names that differ in more than their form."
                )


def number_labels(values: Iterable[object]) -> tuple[Indices, tuple[str, ...]]:
    """Class numbers and names, in sorted order. `1` and `1.0` are one class, as are `No`, `no`."""
    written = [str(value) for value in values]
    keys = {text: _key(text) for text in sorted(set(written))}
    plainest_last = sorted(keys, key=lambda text: (not text.endswith("."), text.isascii()))
    names = {keys[text]: _name(text) for text in plainest_last}
    order = sorted(names, key=lambda k: (0, k) if isinstance(k, int) else (1, names[k].casefold()))
    numbers = {key: number for number, key in enumerate(order)}
    labels = np.array([numbers[keys[text]] for text in written], np.int64)
    return labels, tuple(names[key] for key in order)


def flatten(sources: Sequence[Source]) -> tuple[list[str], Indices]:
    """The label and the part of each row."""
    parts = np.repeat([source.part for source in sources], [len(s.values) for s in sources])
    return [text for source in sources for text in source.values], parts


def _name(label: str) -> str:
    match = _WHOLE_NUMBER.fullmatch(label.strip())
    return match[1] if match else label.strip()


def _key(label: str) -> Key:
    label = " ".join(unicodedata.normalize("NFKC", label).replace("\u2212", "-").split())
    label = label.removesuffix(".") or label
    match = _WHOLE_NUMBER.fullmatch(label)
    return int(match[1]) if match else label.casefold()


def _negative_stand_in(trained: set[Key], held_out: Counter[Key]) -> int | None:
    """The -1 of 0, 1, 2 and -1; but not that of a scale such as -1, 0, 1, if all splits use it."""
    numbers = [key for key in trained if isinstance(key, int)]
    negative = [number for number in numbers if number < 0]
    if len(negative) != 1 or len(trained) < 3:
        return None
    is_scale = len(numbers) == len(trained) and max(numbers) == -negative[0]
    is_train_only = held_out.total() >= _TELLING_ROWS and negative[0] not in held_out
    return None if is_scale and not is_train_only else negative[0]


def _check_trained(source: Source, untrained: Sequence[str]) -> None:
    if untrained:
        raise InputError(
            f"data: {source.name} has classes that the training data lacks: "
            f"{', '.join(repr(name[:60]) for name in untrained[:10])}. See "
            f"{source.place(source.values.index(untrained[0]))}. "
            "Name the classes alike in all splits, or remove those rows."
        )


def _check_varied(sources: Sequence[Source]) -> None:
    values = [text for source in sources for text in source.values]
    if len(values) >= _TELLING_ROWS and len(set(map(_key, set(values)))) == 1:
        raise InputError(
            f"data: all {len(values)} rows of {sources[0].name} have the label {values[0]!r}, like "
            "a placeholder. Label them, or remove that split to have one held out."
        )
