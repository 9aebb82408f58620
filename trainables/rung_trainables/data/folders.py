"""Images in one folder for each class, with or without split folders above or below those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rung_trainables.data.dataset import Dataset, Part, is_part_name, part_named
from rung_trainables.data.decode import SIZE_SAMPLE, Wanted, decode
from rung_trainables.data.image_file import Encoded
from rung_trainables.data.labels import Source, check_spelling, flatten, labelled, number_labels
from rung_trainables.errors import InputError

Folders = tuple[str, ...]  # those between the root and a file


def read_folders(root: Path, files: Sequence[Path], wanted: Wanted, scratch: Path) -> Dataset:
    """Images outside any class folder, such as an unlabelled test set, are left out."""
    sources, kept = sort_files(root, files)
    values, parts = flatten(sources)
    images = [Encoded(str(file), file) for file in kept]
    training = [image for image, part in zip(images, parts, strict=True) if part == Part.TRAIN]
    size = wanted.size_for(training[:: max(1, len(training) // SIZE_SAMPLE)])
    return decode(lambda: [images], number_labels(values), parts, size, wanted.levels, scratch)


def sort_files(root: Path, files: Sequence[Path]) -> tuple[list[Source], list[Path]]:
    """The labels of each split folder, and the files that they belong to."""
    paths = {file: file.relative_to(root).parts[:-1] for file in files}
    paths = {file: path for file, path in paths.items() if path}
    if all(len(path) > 1 and is_part_name(path[1]) for path in paths.values()) and not any(
        part_named(path[0]) is Part.TEST for path in paths.values()
    ):  # cat/train/1.jpg
        paths = {file: (path[1], path[0]) for file, path in paths.items()}
    has_splits = _has_splits(root, set(paths.values()))
    groups: dict[str, dict[Path, str]] = defaultdict(dict)
    for file, path in paths.items():
        if not has_splits:
            groups[""][file] = path[0]
        elif part_named(path[0]) is not None and len(path) > 1:
            groups[path[0]][file] = path[1]

    def source(folder: str) -> Source:
        places, part = list(groups[folder]), part_named(folder) or Part.TRAIN
        names = list(groups[folder].values())
        return Source(str(root / folder), part, names, lambda row: str(places[row]))

    by_name = {str(root / folder): list(group) for folder, group in groups.items()}
    sources = list(map(source, groups))
    classes = sorted({name for s in sources if s.part is Part.TRAIN for name in s.values})
    if len(classes) < 2 or all(part_named(name) is not None for name in classes):
        raise InputError(
            f"data: {root} should hold Parquet files or a folder of images for each class, but its "
            f"folders of images are {classes}. Lay it out as cat/1.jpg or train/cat/1.jpg."
        )
    sources = labelled(sources, root, are_names=True)
    check_spelling(sources)
    return sources, [file for kept in sources for file in by_name[kept.name]]


def _has_splits(root: Path, paths: set[Folders]) -> bool:
    """Whether the top folders are splits. `train` may also be a class, beside `bus` and `car`."""
    tops = {path[0]: part_named(path[0]) for path in sorted(paths)}
    training = {path[:2] for path in paths if len(path) > 1 and tops[path[0]] is Part.TRAIN}
    has_held_out = any(tops.values())
    if not (training and (has_held_out or any(is_part_name(top) for top, _ in training))):
        return False
    classes = {name for _, name in training}
    for path in sorted(paths):
        if tops[path[0]] is None and (not has_held_out or classes & set(path[1:2])):
            raise InputError(
                f"data: {root / path[0]} lies beside {min(training)[0]}/, which holds a folder for "
                "each class, and is no split. Name it val or test, or move it away. If both are "
                "classes, take the images out of their subfolders."
            )
    return True
