"""From the `data` parameter to decoded images, through the reader that suits it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rung_trainables.data.arrays import read_named, read_npz
from rung_trainables.data.cache import cached
from rung_trainables.data.dataset import Dataset
from rung_trainables.data.decode import Wanted
from rung_trainables.data.files import fingerprint, list_files
from rung_trainables.data.folders import read_folders
from rung_trainables.data.image_file import IMAGE_ENDINGS, Size
from rung_trainables.data.levels import usual_white
from rung_trainables.settings import ImageSettings

_UNREADABLE_ENDINGS = (".dcm", ".heic", ".heif", ".jxl")


def load_images(
    settings: ImageSettings, settled: Mapping[str, Any] | None = None, largest: Size | None = None
) -> Dataset:
    """[N, H, W, C] uint8 images, at the default size and on the scale that a search `settled`.

    For a pretrained network, `largest` is its input's size.
    """
    wanted = usual = Wanted(None if largest else settings.size, largest=largest)
    dataset = _load(settings, usual)
    if not settled:
        return dataset
    # A search that settled no levels is from a version that knew only the usual ranges.
    ranges = {kind: [0, usual_white(white)] for kind, (_, white) in dataset.levels.items()}
    levels = {**dataset.levels, **settled.get("levels", ranges)}
    if levels != dataset.levels:
        wanted = replace(wanted, levels=levels)
    size = tuple(settled.get("size", ()))
    if not (largest or settings.size) and size and size != dataset.inputs.shape[1:3]:
        wanted = replace(wanted, size=size)
    return dataset if wanted == usual else _load(settings, wanted)


def list_images(root: Path) -> list[Path]:
    """Images in a format that cannot be read are listed too, unless a converted copy is there."""
    files = list_files(root, {".parquet", *IMAGE_ENDINGS, *_UNREADABLE_ENDINGS})
    unreadable = {file for file in files if file.suffix.lower() in _UNREADABLE_ENDINGS}
    stems = {file.with_suffix("") for file in set(files) - unreadable} if unreadable else set()
    return [file for file in files if not (file in unreadable and file.with_suffix("") in stems)]


def _load(settings: ImageSettings, wanted: Wanted) -> Dataset:
    if (root := settings.data_path()) is None:
        return cached((settings.data, wanted), "named", lambda _: read_named(settings.data, wanted))

    files = list_images(root)
    tables = [file for file in files if file.suffix.lower() == ".parquet"]
    columns = (settings.image_column, settings.label_column)

    def read(scratch: Path) -> Dataset:
        if tables:
            from rung_trainables.data.parquet import read_parquet  # a warm cache needs no pyarrow

            return read_parquet(root, tables, columns, wanted, scratch)
        if root.is_dir():
            return read_folders(root, files, wanted, scratch)
        return read_npz(root, wanted)

    return cached((str(root), wanted, columns), fingerprint(files), read)
