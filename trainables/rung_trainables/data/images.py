"""From the `data` parameter to decoded images, through the reader that suits it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rung_trainables.data.arrays import read_named, read_npz
from rung_trainables.data.cache import cached
from rung_trainables.data.dataset import Dataset
from rung_trainables.data.decode import IMAGE_ENDINGS
from rung_trainables.data.files import fingerprint, list_files
from rung_trainables.data.folders import read_folders
from rung_trainables.settings import ImageSettings


def load_images(settings: ImageSettings, settled_size: Sequence[int] = ()) -> Dataset:
    """[N, H, W, C] uint8 images. `settled_size` is the default size of an earlier version."""
    dataset = _load(settings, settings.image_size or ())
    if settings.image_size or tuple(settled_size) in ((), dataset.inputs.shape[1:3]):
        return dataset
    return _load(settings, settled_size)


def _load(settings: ImageSettings, sides: Sequence[int]) -> Dataset:
    size = (sides[0], sides[-1]) if sides else None
    if (root := settings.data_path()) is None:
        return cached((settings.data, size), "named", lambda _: read_named(settings.data, size))

    files = list_files(root, {".parquet", *IMAGE_ENDINGS})
    tables = [file for file in files if file.suffix.lower() == ".parquet"]
    columns = (settings.image_column, settings.label_column)

    def read(scratch: Path) -> Dataset:
        if tables:
            from rung_trainables.data.parquet import read_parquet  # a warm cache needs no pyarrow

            return read_parquet(root, tables, columns, size, scratch)
        if root.is_dir():
            return read_folders(root, files, size, scratch)
        return read_npz(root, size)

    return cached((str(root), size, columns), fingerprint(files), read)
