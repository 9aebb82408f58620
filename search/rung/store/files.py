"""Folders as wholes: their size and fingerprint, making them last, and sending them."""

import errno
import hashlib
import os
import shutil
import socket
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

Files = Mapping[str, bytes]
"""Contents by relative path."""

_HASHED_BYTES = 1 << 30
_HASHED_FILES = 5000
_BLOCK = 1 << 20


def walk(path: Path) -> Iterator[Path]:
    """Every file at or under `path`."""
    if path.is_file():
        yield path
    for folder, _, names in os.walk(path, followlinks=True):
        yield from (file for name in sorted(names) if (file := Path(folder, name)).is_file())


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in walk(path))


def stamp(file: Path) -> tuple[int, int] | None:
    """A file's size and time, which tell cheaply that it is unchanged. None if it is absent."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns


def fingerprint(root: Path, paths: Iterable[Path]) -> tuple[int, str]:
    """The size of these files, and a digest of their names, sizes and contents.

    Beyond 1 GB or 5,000 files, the contents are sampled evenly.
    """
    sizes = {path: path.stat().st_size for path in sorted(paths) if path.is_file()}
    names = [(path.relative_to(root).as_posix(), size) for path, size in sizes.items()]
    digest, chosen = hashlib.sha256(repr(names).encode()), list(sizes)
    chosen = chosen[:: len(chosen) // _HASHED_FILES + 1]
    thinning = sum(map(sizes.__getitem__, chosen)) // _HASHED_BYTES + 1
    for path in chosen:
        with path.open("rb") as file:
            for start in range(0, sizes[path], _BLOCK * thinning):
                file.seek(start)
                digest.update(file.read(min(_BLOCK, sizes[path] // thinning + 1)))
    return sum(sizes.values()), digest.hexdigest()[:24]


def flush(folder: Path) -> None:
    """Returns once the folder's files are on the disk."""
    for path in walk(folder):
        with path.open("rb") as file:
            os.fsync(file.fileno())


def send_tree(to: socket.socket, root: Path, paths: Iterable[Path]) -> None:
    """Streams these paths, named from `root`, in pieces. It waits for the other end's receipt."""
    with to.makefile("wb") as stream, tarfile.open(None, "w|", stream, dereference=True) as archive:
        for path in paths:
            archive.add(path, path.relative_to(root), recursive=False)
    to.shutdown(socket.SHUT_WR)
    if to.recv(1) != b"+":
        raise ConnectionError("the files did not arrive")


def receive_tree(source: socket.socket, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    with source.makefile("rb") as stream:
        with tarfile.open(None, "r|", stream, bufsize=_BLOCK) as archive:
            archive.extractall(target, filter="data")
        stream.read()
    flush(target)
    source.sendall(b"+")


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def write_atomically(file: Path, text: str, mode: int = 0o666) -> None:
    draft = file.with_name(f"{file.name}.new")
    draft.touch(mode)
    with draft.open("w", encoding="utf-8") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)


def link_file(file: str | Path, copy: str | Path) -> None:
    """A second name for a file that never changes, which takes no room on the same disk."""
    Path(copy).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(os.path.realpath(file), copy)
    except OSError:  # Another disk, or one without links.
        shutil.copy2(file, copy)


def link_tree(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=link_file)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def describe_storage_fault(folder: Path, error: Exception) -> str:
    code, name = getattr(error, "errno", None), getattr(error, "sqlite_errorname", "")
    is_full = code in (errno.ENOSPC, errno.EDQUOT) or name.startswith(("SQLITE_FULL", "SQLITE_IO"))
    remedy = "free some disk space" if is_full else "put that right"
    return f"{folder} on {socket.gethostname()} cannot be written ({error}); {remedy}, then resume"
