"""Installs a spec's `pip` packages in a thin layer over the node's own environment.

Ray's `runtime_env` would first copy the whole virtual environment, gigabytes of PyTorch included.
"""

import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shlex
import site
import socket
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Sequence
from pathlib import Path

from rung.errors import RungError
from rung.store.files import walk
from rung.worker.cache import cached

_BELOW = "rung-node.pth"
_NOT_SOURCE = re.compile(r"/(\.[^/]+|build|__pycache__|[^/]+\.egg-info)/")


class Packages:
    """`requirements` are what pip takes. Paths start at `workdir`, and `${NAME}` is filled in."""

    def __init__(self, requirements: Sequence[str], workdir: Path) -> None:
        lines = map(os.path.expandvars, requirements)
        words = [w for line in lines for w in (shlex.split(line) if line[:1] == "-" else [line])]
        name = f"pip-{_digest(words, workdir)}"
        self.folder = cached(name, lambda folder: _install(words, workdir, folder))
        self._library = _library(self.folder)
        self._refuse_replacing_what_is_loaded()

    def activate(self) -> None:
        """Puts the layer first, for this process and for the scripts that it starts."""
        if (library := str(self._library)) not in sys.path:
            sys.path.insert(0, library)
            for hook in sorted(self._library.glob("*.pth")):
                if hook.name != _BELOW:
                    site.addpackage(library, hook.name, set(sys.path))
            for name, entry in {"PATH": str(self.folder / "bin"), "PYTHONPATH": library}.items():
                os.environ[name] = os.pathsep.join(filter(None, [entry, os.environ.get(name)]))

    def _refuse_replacing_what_is_loaded(self) -> None:
        for package in importlib.metadata.distributions(path=[str(self._library)]):
            files = [file for file in package.files or () if file.suffix == ".py"]
            tops = {f.parts[0].removesuffix(".py") for f in files if _is_top_module(f.parts)}
            if package.name not in ("pip", "setuptools") and tops & sys.modules.keys():
                raise RungError(
                    f"pip: these packages need {package.name} {package.version}, but a worker "
                    "runs on the node's own version of it; install them on the nodes instead"
                )


def _is_top_module(parts: tuple[str, ...]) -> bool:
    return len(parts) == 1 or parts[1:] == ("__init__.py",)


def _digest(words: list[str], workdir: Path) -> str:
    """Changes with the interpreter, the requirements and the local files that they name."""
    digest = hashlib.sha256(repr([sys.prefix, sys.version, words]).encode())
    for word in words:
        is_path = word.startswith((".", "/")) or word.endswith((".txt", ".whl"))
        for file in sorted(walk(workdir / word)) if is_path else ():
            if not _NOT_SOURCE.search(f"/{file.relative_to(workdir / word)}"):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


def _library(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def _install(words: list[str], workdir: Path, folder: Path) -> None:
    """pip sees the node's packages as installed, and never changes them."""
    venv.create(folder, symlinks=True, with_pip=importlib.util.find_spec("pip") is None)
    below = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
    lines = [f"import site; site.addsitedir({path!r})\n" for path in below]
    (_library(folder) / _BELOW).write_text("".join(lines))
    command = [f"{folder}/bin/python", "-P", "-m", "pip", "install", "--no-input", "--quiet"]
    done = subprocess.run(
        [*command, "--disable-pip-version-check", *words],
        cwd=workdir,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise RungError(f"pip failed on node {socket.gethostname()}:\n{done.stderr[-2000:]}")
