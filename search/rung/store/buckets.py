"""Folders at addresses such as `s3://bucket/name`, through pyarrow's file systems."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeGuard

from rung.errors import RungError
from rung.store.secrets import Redactor

_TRANSFERS_AT_ONCE = 8


def is_address(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and re.match(r"(s3|gs)://", value) is not None


class Bucket:
    """Names are relative to the address. Every fault is a RungError that names it."""

    def __init__(self, address: str) -> None:
        from pyarrow import fs

        self._address, self._fs = address, fs
        with self._explaining():
            self._system, path = fs.FileSystem.from_uri(address)
        self._root = path.rstrip("/")
        self.name = posixpath.basename(self._root)

    def folders(self) -> list[str]:
        return sorted(
            info.base_name for info in self._list("", recursive=False) if not info.is_file
        )

    def files(self, under: str = "") -> list[str]:
        """An address that is one file gives the empty name."""
        with self._explaining():
            if self._system.get_file_info(self._path(under)).is_file:
                return [under]
        found = (info.path for info in self._list(under, recursive=True) if info.is_file)
        return [path.removeprefix(f"{self._root}/") for path in found]

    def read(self, name: str) -> bytes | None:
        with self._explaining(), suppress(FileNotFoundError):
            return bytes(self._system.open_input_file(self._path(name)).read())
        return None

    def upload(self, folder: Path, names: Iterable[str], under: str = "") -> None:
        def send(name: str) -> None:
            target = self._path(under, name)
            if self._system.type_name == "local":
                self._system.create_dir(posixpath.dirname(target))
            self._fs.copy_files(str(folder / name), target, destination_filesystem=self._system)

        self._each(send, names)

    def download(self, names: Iterable[str], folder: Path, under: str = "") -> None:
        def fetch(name: str) -> None:
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise ValueError(f"the name {name!r} leads out of its folder")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            source = self._path(under, name)
            self._fs.copy_files(source, str(folder / name), source_filesystem=self._system)

        self._each(fetch, names)

    def remove(self, names: Iterable[str], under: str = "") -> None:
        def delete(name: str) -> None:
            with suppress(FileNotFoundError):
                self._system.delete_file(self._path(under, name))

        self._each(delete, names)

    def _list(self, under: str, recursive: bool) -> list[Any]:
        selector = self._fs.FileSelector(self._path(under), True, recursive)
        with self._explaining():
            return list(self._system.get_file_info(selector))

    def _each(self, act: Callable[[str], None], names: Iterable[str]) -> None:
        with self._explaining(), ThreadPoolExecutor(_TRANSFERS_AT_ONCE) as pool:
            list(pool.map(act, names))

    def _path(self, *names: str) -> str:
        return "/".join(filter(None, [self._root, *names]))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise RungError(Redactor({})(f"{self._address} failed: {error}")) from None
