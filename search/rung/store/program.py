"""The user's code and data: found from the spec's folder, and kept with the search."""

import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pathspec

from rung.errors import InputError
from rung.params import flatten
from rung.spec.model import Spec
from rung.spec.space import Choice
from rung.store.imports import imported_packages

MAX_OTHER_BYTES = 50_000_000
MAX_OTHER_FILES = 2_000
"""Bounds on what is kept besides Python files. Data that a parameter names is not counted."""

_CODE = (".py", ".sh", ".pkl")
_NEVER_KEPT = pathspec.GitIgnoreSpec.from_lines(
    [".*", "__pycache__/", "mlflow.db*", "mlruns/", "mlartifacts/", "node_modules/", "ray_results/"]
)


@dataclass
class Program:
    """What a worker runs, and where it came from."""

    trainable: str | None
    command: list[str] | None
    script: dict[str, Any]
    root: str | None
    """The folder that the kept code is a copy of; None if that is on another machine."""
    workdir: str
    """The spec's folder, relative to the root. They differ when the code lies above the spec."""
    data: dict[str, str] = field(default_factory=dict)
    """For each parameter value that names a file or a folder, where that lies."""
    implied: list[str] = field(default_factory=list)
    """Which of `epochs` and `seed` are not parameters, so that a script is not given them."""
    names: list[str] = field(default_factory=list)
    """The top of the spec's `parameters` as written, where a name may have dots."""

    def entry_files(self, root: Path) -> list[Path]:
        """The files of code that the spec names, in the project or in a copy of it."""
        return _code_files(self.trainable, self.command, root / self.workdir)


def find_program(spec: Spec, folder: Path, *, is_pickled: bool = False) -> Program:
    """Checks that the spec's code exists, and finds the data that its parameters name."""
    trainable = spec.trainable
    module, _, name = (trainable or "").rpartition(":")
    if module.endswith(_CODE):
        trainable = f"{os.path.relpath(folder / module, folder)}:{name}"
    files = _code_files(trainable, spec.command, folder)
    if files and not (is_pickled or files[0].is_file()):
        field = "trainable" if trainable else "command"
        raise InputError(f"{field}: there is no file {files[0]}; paths start at {folder}")
    root = Path(os.path.commonpath([folder, *(top_package(file).parent for file in files)]))
    declared = {p.name for p in spec.space.parameters} | ({"seed"} if spec.repeats > 1 else set())
    declared |= {name for changes in spec.variants.values() for name in changes}
    values = [
        v for p in spec.space.parameters if isinstance(p.domain, Choice) for v in p.domain.values
    ]
    return Program(
        trainable=trainable,
        command=spec.command,
        script=spec.script.model_dump(),
        root=str(root),
        workdir=folder.relative_to(root).as_posix(),
        data=find_data([values, spec.variants], folder),
        implied=[name for name in ("epochs", "seed") if name not in declared],
        names=list(spec.parameters),
    )


def top_package(file: Path) -> Path:
    """The outermost package that a file is part of or, if there is none, the file."""
    top = file
    while top.parent.name.isidentifier() and (top.parent / "__init__.py").is_file():
        top = top.parent
    return top


def find_data(values: Any, folder: Path) -> dict[str, str]:
    found = {}
    for text in _texts(values):
        path = Path(os.path.normpath(folder / os.path.expanduser(text)))  # noqa: PTH111
        if not folder.is_relative_to(path) and os.path.exists(path):  # noqa: PTH110
            found[text] = str(path)
    return found


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in flatten(value).values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def keep_code(program: Program, target: Path) -> None:
    """Copies the program's root to `target`, nearest files first.

    What is not copied (ignored files, data, whatever exceeds the bounds) is linked, so that code
    which looks beside `__file__` still finds it on this machine.
    """
    root = Path(str(program.root))
    data = {Path(path) for path in program.data.values()}
    files = program.entry_files(root)
    needed = [root / program.workdir, *files]  # These are kept even if git ignores them.
    scopes = [root / program.workdir, *(file.parent for file in files), *map(top_package, files)]
    scopes += _imported_siblings(root, scopes)
    room, slots = MAX_OTHER_BYTES, MAX_OTHER_FILES
    queue = deque([(root, _inherited_rules(root))])
    target.mkdir(parents=True)
    while queue:
        folder, rules = queue.popleft()
        rules = [*rules, *_rules_in(folder)]
        for path in sorted(folder.iterdir()):
            copy, is_folder = target / path.relative_to(root), path.is_dir()
            is_needed = any(entry.is_relative_to(path) for entry in needed)
            is_aside = not any(path.is_relative_to(s) or s.is_relative_to(path) for s in scopes)
            if not is_needed and (is_aside or _NEVER_KEPT.match_file(path.name + "/" * is_folder)):
                continue
            is_wanted = is_needed or (os.access(path, os.R_OK) and not _ignored(path, rules))
            if is_wanted and is_folder and (is_needed or _may_hold_code(path, data, slots)):
                copy.mkdir()
                queue.append((path, rules))
            elif is_wanted and path.is_file() and (is_needed or path.suffix == ".py"):
                shutil.copy2(path, copy)
            elif is_wanted and path.is_file() and slots and path.stat().st_size <= room:
                shutil.copy2(path, copy)
                room, slots = room - path.stat().st_size, slots - 1
            elif slots or is_folder:
                copy.symlink_to(path)


def _imported_siblings(root: Path, scopes: list[Path]) -> list[Path]:
    """The packages and modules in `root`, outside `scopes`, that the code there imports."""
    found: list[Path] = []
    unread = [] if root in scopes else list(dict.fromkeys(scopes))
    while unread:
        place = unread.pop()
        sources = [place] if place.is_file() else islice(place.rglob("*.py"), MAX_OTHER_FILES)
        for name in {name for file in sources for name in imported_packages(file)}:
            places = (root / name, root / f"{name}.py", root / "src" / name)
            new = [path for path in places if path.exists() and path not in (*found, *scopes)]
            found, unread = found + new, unread + new
    return found


def _code_files(trainable: str | None, command: list[str] | None, folder: Path) -> list[Path]:
    names = [(trainable or "").rpartition(":")[0], *(command or [])]
    relative = [name for name in names if name.endswith(_CODE) and name[0] not in "/-{"]
    return [Path(os.path.normpath(folder / name)) for name in relative]


def _may_hold_code(folder: Path, data: Iterable[Path], slots: int) -> bool:
    if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
        return False
    if folder.is_symlink() and any(p.resolve() == folder.resolve() for p in folder.parents):
        return False
    return (slots > 0 and folder not in data) or any(folder.glob("*.py"))


Rules = list[tuple[Path, pathspec.GitIgnoreSpec]]


def _rules_in(folder: Path) -> Rules:
    file = folder / ".gitignore"
    lines = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else []
    return [(folder, pathspec.GitIgnoreSpec.from_lines(lines))] if lines else []


def _inherited_rules(root: Path) -> Rules:
    """The rules of the repository around `root`, unless they ignore all of `root`."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules = [rule for folder in above for rule in _rules_in(folder)]
    return [] if _ignored(root, rules) else rules


def _ignored(path: Path, rules: Rules) -> bool:
    for base, patterns in reversed(rules):
        name = path.relative_to(base).as_posix() + "/" * path.is_dir()
        if (verdict := patterns.check_file(name).include) is not None:
            return verdict
    return False
