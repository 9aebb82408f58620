"""Looks at a data set, and writes the spec of a good first search for it. Imports no torch."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from rung_trainables.data.arrays import read_npz
from rung_trainables.data.dataset import LABEL_COLUMNS, Part, match_column
from rung_trainables.data.decode import Wanted
from rung_trainables.data.files import list_files, parts_of
from rung_trainables.data.folders import sort_files
from rung_trainables.data.images import list_images
from rung_trainables.data.labels import flatten, number_labels
from rung_trainables.data.parquet import IMAGE_COLUMNS, find_labels
from rung_trainables.data.tables import TABLE_ENDINGS, TEXT_COLUMNS, Sample, sample_table
from rung_trainables.data.texts import load_texts
from rung_trainables.errors import InputError
from rung_trainables.pretrained.weights import EXAMPLES
from rung_trainables.settings import TextSettings

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_LABEL_WORDS = ("label", "class", "target", "categor", "sentiment", "intent", "topic", "is_")
_OF_PROJECTS = ("*.py", "pyproject.toml", "search.yaml")
_UNEVEN = 3  # times the rows of the smallest class
_ENOUGH_TO_UNFREEZE = 2000  # texts

_SPEC = """\
# {count:,} {kind}s in {classes} classes, of which the smallest has {fewest:,}.
trainable: {kind}
metric: {{name: {metric}, goal: maximize}}
{length}
parameters:
{parameters}
"""
_HEAD_ALONE = (
    "trials: 32\nepochs: 9",
    """\
unfreeze: 0  # Only the head trains. 1, 2 or all also train blocks, which takes far longer.
lr: {min: 1e-4, max: 3e-2, log: true}
dropout: {min: 0.0, max: 0.5}
weight_decay: {min: 1e-6, max: 1e-2, log: true}""",
)
_TOP_BLOCKS = (
    "trials: 6\nepochs: 2",
    """\
unfreeze: 2  # The top blocks train too. With 0 a search is far quicker, and less accurate.
lr: {min: 1e-3, max: 1e-2, log: true}
schedule: linear
warmup_epochs: 0.1""",
)
_FROM_SCRATCH = (
    "trials: 32\nepochs: 27",
    """\
batch_norm: true  # No pretrained network takes images with this number of channels.
schedule: cosine
lr: {min: 3e-4, max: 3e-2, log: true}
dropout: {min: 0.0, max: 0.5}""",
)


def is_data(path: Path) -> bool:
    """Whether this names data to write a spec for, and not a project's folder, old or new."""
    if not path.is_dir():
        return path.exists() or path.suffix.lower() in (".npz", *TABLE_ENDINGS)
    if Path.cwd().is_relative_to(path.resolve()) or any(any(path.glob(p)) for p in _OF_PROJECTS):
        return False
    return bool(list_images(path) or list_files(path, TABLE_ENDINGS))


def suggest_spec(path: Path | str, folder: Path = Path()) -> str:
    """YAML for a folder of photos, a .npz or Parquet file, or a table of texts.

    `path` is written into it as it is given, and starts at `folder`, where the spec is to lie.
    """
    root = folder / Path(path).expanduser()
    if not root.exists():
        raise InputError(f"data: there is nothing at {root.resolve()}. Name a folder or a file.")
    given: dict[str, str] = {"data": str(path)}
    if root.suffix.lower() == ".npz":
        dataset = read_npz(root, Wanted())
        if dataset.inputs.shape[3] not in (1, 3, 4):
            return _spec("image", given, dataset.labels.tolist(), _FROM_SCRATCH)
        return _image_spec(given, dataset.labels.tolist())

    images, tables = list_images(root), list_files(root, TABLE_ENDINGS)
    parquet = [file for file in images if file.suffix.lower() == ".parquet"]
    if root.is_dir() and not parquet and (len(images) > len(tables) or not tables):
        return _image_spec(
            given, number_labels(flatten(sort_files(root, images)[0])[0])[0].tolist()
        )
    if tables[0].suffix.lower() not in TABLE_ENDINGS:
        raise InputError(
            f"data: {root} should be a folder with one of images for each class, a .npz file, or a "
            f"table as {', '.join(TABLE_ENDINGS)}."
        )
    parts = parts_of(root, parquet or tables)
    file = min(parts, key=lambda file: parts[file] is not Part.TRAIN)
    sample = sample_table(file)
    if image := _find(sample, IMAGE_COLUMNS, lambda cells: sum(map(_is_file, cells))):
        given |= {"image_column": image, "label_column": _label(sample, image, file)}
        sources, _ = find_labels(root, parquet, given["label_column"])
        return _image_spec(given, number_labels(flatten(sources)[0])[0].tolist())

    text = _find(sample, TEXT_COLUMNS, _wordiness)
    if text is None:
        raise InputError(f"data: {file} has no column of texts or images. Add one below a header.")
    given |= {"text_column": text, "label_column": _label(sample, text, file)}
    corpus = load_texts(TextSettings.parse(given | {"data": str(root)}))
    letters = [letter for text in corpus.texts[:1000] for letter in text[:200] if letter.isalpha()]
    is_english = sum(not letter.isascii() for letter in letters) <= len(letters) / 200
    given["pretrained"] = EXAMPLES["text"] if is_english else _MULTILINGUAL
    plan = _TOP_BLOCKS if len(corpus.texts) >= _ENOUGH_TO_UNFREEZE else _HEAD_ALONE
    return _spec("text", given, corpus.labels.tolist(), plan)


def _image_spec(given: dict[str, str], labels: list[int]) -> str:
    return _spec("image", given | {"pretrained": EXAMPLES["image"]}, labels, _HEAD_ALONE)


def _spec(kind: str, given: dict[str, str], labels: list[int], plan: tuple[str, str]) -> str:
    counts = sorted(Counter(labels).values())
    is_uneven = counts[-1] > _UNEVEN * counts[0]
    lines = [f"{name}: {_quoted(value)}" for name, value in given.items()]
    lines += ["class_weights: balanced  # The classes are uneven."] if is_uneven else []
    return _SPEC.format(
        kind=kind,
        count=len(labels),
        classes=len(counts),
        fewest=counts[0],
        metric="val_balanced_accuracy" if is_uneven else "val_accuracy",
        length=plan[0],
        parameters="\n".join(f"  {line}" for line in [*lines, *plan[1].split("\n")]),
    )


def _quoted(text: str) -> str:
    """A JSON string is a YAML string too, whatever it holds."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _find(
    sample: Sample,
    usual: Sequence[str],
    merit: Callable[[list[object]], float],
) -> str | None:
    """The column with a usual name, or else the one of most merit."""
    merits = {name: merit(cells) for name, cells in sample.items()}
    able = [name for name in sample if merits[name] > 0]
    return match_column(able, usual) or max(able, key=merits.__getitem__, default=None)


def _label(sample: Sample, inputs: str, file: Path) -> str:
    """The column with a usual name, or else the only one that looks like classes."""
    others = {name: cells for name, cells in sample.items() if name != inputs and name}
    if usual := match_column(list(others), LABEL_COLUMNS):
        return usual
    kinds = {name: len(set(map(str, cells))) / len(cells) for name, cells in others.items()}
    able = [name for name, cells in others.items() if 1 / len(cells) < kinds[name] <= 0.5]
    telling = [name for name in able if any(word in name.lower() for word in _LABEL_WORDS)]
    if len(found := telling or able) != 1:
        raise InputError(
            f"data: {file} has {len(found)} columns that may hold the classes, among "
            f"{', '.join(repr(name[:60]) for name in (found or list(sample))[:50])}. "
            "Rename the right one to label, or write a spec that names it as label_column."
        )
    return found[0]


def _is_file(cell: object) -> bool:
    content = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
    return isinstance(content, bytes) or (isinstance(cell, dict) and bool(content))


def _wordiness(cells: list[object]) -> float:
    """Counts the words of different texts, where links, ids and labels have few."""
    texts = {cell for cell in cells if isinstance(cell, str) and any(map(str.isalpha, cell))}
    return sum(len(text.split()) + sum(not c.isascii() for c in text) / 2 for text in texts)
