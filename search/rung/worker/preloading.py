"""Imports libraries into a node's template, so that no trial has to. Never the user's own code."""

import ast
import gc
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rung.spec.model import BUILT_IN
from rung.store.imports import modules_of, parse
from rung.worker import code, gpu
from rung.worker.node_files import NodeFiles, ProgramFiles

_SAFE = {"numpy", "pandas", "PIL", "rung_trainables", "scipy", "sklearn", "torch", "torchvision"}
_SAFE_ON_A_CPU = {"lightning", "matplotlib", "mlflow", "optuna", "ray", "timm", "transformers"}
"""Any other library is first tried in a process of its own."""
_NEVER = {
    "__main__",
    "__future__",
    "antigravity",
    "this",
    "gevent",
    "eventlet",
    "horovod",
    "mpi4py",
}
_SETS_VARIABLES = re.compile(rb"environ\[[^]]*\] *=[^=]|environ\.(setdefault|update)|putenv|dotenv")


class Preloader:
    """Follows the imports at the top of the code, and then those that trials were seen to make."""

    def __init__(self, files: NodeFiles) -> None:
        self._files, self._lessons = files, files.scratch / "imported"
        has_gpu = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()
        self._safe = _SAFE | sys.stdlib_module_names | (set() if has_gpu else _SAFE_ON_A_CPU)
        self._refused = set(_NEVER)
        self._known = set(sys.modules)
        self._is_order_free = True
        self._settings: list[str] = []

    def start(self) -> None:
        for files in self._files.programs:
            self._is_order_free &= not _SETS_VARIABLES.search(files.text)
            self._refused |= {n.parts[-1].removesuffix(".py") for n in _own_names(files)}
        for files in self._files.programs:
            if built_in := BUILT_IN.get(files.program.trainable or ""):
                self._run([f"import {built_in.partition(':')[0]}"])
            elif len(self._files.programs) == 1:
                self._run(_opening_statements(files))
            if files.program.trainable and self._is_order_free and b"state_dict" in files.text:
                self._run(["import torch"])  # For its checkpoints.

    def new_modules(self) -> list[str]:
        """In a trial's process: those that it has imported beyond its template's, each once."""
        if len(sys.modules) == len(self._known):
            return []
        new = [name for name in list(sys.modules) if name not in self._known]
        self._known.update(new)
        return new

    def teach(self, modules: list[str]) -> None:
        """In a trial's process: has the template import these too."""
        if names := [name for name in modules if name.partition(".")[0] not in self._refused]:
            with suppress(OSError), self._lessons.open("a") as file:
                file.write("\n".join(names) + "\n")

    def learn(self) -> None:
        if not self._lessons.exists():
            return
        taken = self._lessons.replace(self._lessons.with_suffix(".taken"))
        names = dict.fromkeys(taken.read_text().split())
        packages = {name.partition(".")[0] for name in names}
        for known in _SAFE & packages if self._is_order_free else ():
            self._run([f"import {known}"])
        self._run(
            f"import {name}"
            for name in names
            # A variable that the code sets may have to come before a library's first import.
            if name not in self._known
            and (self._is_order_free or name.partition(".")[0] in sys.modules)
        )
        self._known.update(names)

    def _run(self, statements: Iterable[str]) -> None:
        """Each is an import, or sets a variable of the environment for the imports after it."""
        chosen = [(text, _package(text)) for text in [*self._settings, *statements]]
        chosen = [(text, name) for text, name in chosen if not name or self._is_library(name)]
        self._settings = [text for text, name in chosen if not name]
        while doubtful := [*{name for _, name in chosen if name} - self._safe - self._refused]:
            allowed = [pair for pair in chosen if pair[1] not in self._refused]
            if culprit := _first_unforkable(allowed, doubtful[:250]):
                self._refused.add(culprit)
            else:
                self._safe |= set(doubtful[:250])
        names = (text.split("'")[1] for text in self._settings)
        before = {name: os.environ.get(name) for name in names}
        gc.disable()  # Importing torch makes a million lasting objects, in no need of a search.
        for text in (text for text, name in chosen if name not in self._refused):
            _execute(text)
        gc.freeze()
        gc.enable()
        for name, value in before.items():  # Each trial sets them itself, in its own time.
            os.environ.pop(name) if value is None else os.environ.update({name: value})
        self._known.update(sys.modules)
        self._safe |= {name for name in sys.modules if "." not in name}

    def _is_library(self, name: str) -> bool:
        if name in self._refused:
            return False
        with suppress(ImportError, ValueError):
            found = importlib.util.find_spec(name)
            return found is not None and not code.is_own(found.origin or "")
        return False


def _own_names(files: ProgramFiles) -> Iterator[Path]:
    """The user's modules and packages, which hide a library of the same name."""
    for entry in files.program.entry_files(files.kept) or [files.kept]:
        for folder in code.search_path(entry, files.kept, files.program.workdir):
            yield from folder.glob("*.py")
            yield from (file.parent for file in folder.glob("*/__init__.py"))


def _opening_statements(files: ProgramFiles) -> list[str]:
    """The code's imports in order, up to the first statement that could change their effect."""
    statements: list[str] = []
    program, seen = files.program, set()

    def follow(file: Path, folders: list[Path]) -> bool:
        seen.add(file)
        for node in parse(file).body:
            for name in modules_of(node):
                paths = (folder / name.replace(".", "/") for folder in folders)
                own = (f for p in paths for f in (p / "__init__.py", p.parent / f"{p.name}.py"))
                if not all(follow(f, folders) for f in own if f.is_file() and f not in seen):
                    return False
            text = "" if isinstance(node, ast.FunctionDef | ast.ClassDef) else ast.unparse(node)
            if isinstance(node, ast.Import):
                statements.extend(f"import {alias.name}" for alias in node.names)
            elif modules_of(node) or re.fullmatch(r"os\.environ\['\w+'\] = '[^'\\]*'", text):
                statements.append(text)
            elif _SETS_VARIABLES.search(text.encode()):
                return False
        return True

    for entry in program.entry_files(files.kept)[:1]:
        follow(entry, code.search_path(entry, files.kept, program.workdir))
    return statements


def _package(statement: str) -> str | None:
    match = re.match(r"(?:import|from) (\w+)", statement)
    return match[1] if match else None


def _execute(statement: str) -> None:
    with suppress(Exception, SystemExit):  # The trial meets the same error, and reports it.
        exec(statement, {"os": os})


def _first_unforkable(statements: list[tuple[str, str | None]], doubtful: list[str]) -> str | None:
    """The library whose import starts a thread or CUDA, which a fork would lack, or crashes."""
    if (pid := os.fork()) == 0:
        gc.disable()
        for text, name in statements:
            _execute(text)
            if name in doubtful and (threading.active_count() > 1 or gpu.has_started_cuda()):
                os._exit(1 + doubtful.index(name))
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return doubtful[code - 1 if 0 < code <= len(doubtful) else 0] if code else None
