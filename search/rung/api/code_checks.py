"""What the text of the user's code shows to be wrong with a spec. None of the code is run."""

import importlib.util
import os
import re
import symtable
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from rung.api.request import Request
from rung.errors import did_you_mean
from rung.spec.fields import Doubt
from rung.spec.model import SAMPLERS

MOST_ENTRIES = 20_000
MOST_BYTES = 30_000_000
"""A project with more files, or more code, is not read through: no name is said to be unread."""

_CONFIGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")
_CODE = (".py", ".pyx", ".sh", ".r", ".jl", ".lua", *_CONFIGS)
_PASSED_ON = re.compile(r"[(,]\s*\*\*[\w.]*(conf|cfg|param)")
_UNSUPPORTED_IN_SWEEPS = re.compile(
    r"\buse_artifact\b|wandb\.(Api|restore)\b|wandb\.(integration\.)?keras\b|\bsync_tensorboard\b"
)
_SPEC_KEYS = re.compile(r"""["']?\b(metric|parameters|trainable|command)["']? ?:""")


def missing_sampler(request: Request, is_local: bool) -> Iterator[Doubt]:
    """A module that is not in the project need be installed only where the search runs."""
    reference = request.spec.sampler
    if reference is None or reference in SAMPLERS:
        return
    module, _, name = reference.rpartition(":")
    file = _file_of(module, request.folder)
    message = None
    if file.is_file():
        message = _lacks(file, name)
    elif module.endswith(".py"):
        message = f"there is no file {file}; paths start at {request.folder}"
    elif is_local and not request.spec.pip and not _is_found(module, request.folder):
        message = f"there is no module {module}; install it, or name a file as file.py:Name"
    if message:
        yield Doubt(("sampler",), message, is_refusal=True)


def other_tuners(request: Request) -> Iterator[Doubt]:
    """Code that is written for another tuner than the spec says, or needs what Rung lacks."""
    spec = request.spec
    module, _, name = (spec.trainable or "").rpartition(":")
    files = (_file_of(word, request.folder) for word in (module, *(spec.command or [])))
    text = "\n".join(_read(file) for file in files if os.path.isfile(file))  # noqa: PTH113
    found = re.search(rf"^def {name}\(\s*(\w*)", text, re.M) if name else None
    takes, key = found and found[1], ("trainable" if name else "command",)
    message = None
    if spec.written_for == "optuna" and text and not re.search(r"trial|suggest_", text):
        key, message = (
            ("parameters",),
            "is missing; add it, unless the function is an Optuna objective",
        )
    elif not spec.written_for and takes == "trial" and "trial.suggest_" in text:
        message = "is an Optuna objective; remove `parameters`, or add `written_for: optuna`"
    elif not spec.written_for and takes == "" and "wandb" in text:
        message = "is a function for a W&B agent; add `written_for: wandb`"
    elif spec.written_for == "wandb" and (used := _UNSUPPORTED_IN_SWEEPS.search(text)):
        message = f"uses {used[0]}, which is not supported; trials reach no W&B server"
        yield Doubt(key, message)
        return
    if message:
        yield Doubt(key, message, is_refusal=True)


def unmentioned(
    request: Request, names: Iterable[str], root: Path, data: Collection[str]
) -> set[str]:
    """Those of the dotted `names` whose last part is nowhere in the code under `root`.

    None, if the code is not all there to read, or passes its config on as `**config`.
    """
    spec = request.spec
    words = [(spec.trainable or "").rpartition(":")[0], *(spec.command or [])]
    entries = [file for word in words if os.path.isfile(file := _file_of(word, request.folder))]  # noqa: PTH113
    texts = [request.pickled.decode("latin-1")] if request.pickled else list(map(_read, entries))
    if not texts or any(map(_PASSED_ON.search, texts)):
        return set()
    missing = _absent(set(names), "\n".join([*texts, *(spec.command or [])]))
    others, room = (
        list(islice(_files_under(root, data), MOST_ENTRIES)) if missing else [],
        MOST_BYTES,
    )
    for file in others:
        if missing and file.suffix.lower() in _CODE and file != request.file and file.is_file():
            text = _read(file)
            if (room := room - len(text)) < 0:
                return set()
            if file.suffix not in _CONFIGS or len(set(_SPEC_KEYS.findall(text))) < 3:
                missing = _absent(missing, text)
    return missing if len(others) < MOST_ENTRIES else set()


def _absent(names: set[str], text: str) -> set[str]:
    """A name that ends in a number may be put together, as in `f"width{layer}"`."""
    text += "\n" + re.sub(r"\b-\b", "_", text)  # As in `--batch-size`.
    words = {*re.findall(r"\w+", text), *(word + "{" for word in re.findall(r"\b(\w+)[{%]", text))}

    def is_mentioned(name: str) -> bool:
        parts = re.findall(r"\w+", name.rpartition(".")[2].replace("-", "_"))
        return all(part in words or re.split(r"\d", part)[0] + "{" in words for part in parts)

    return {name for name in names if not is_mentioned(name)}


def _files_under(root: Path, data: Collection[str]) -> Iterator[Path]:
    folders = deque([root])
    while folders:
        folder = folders.popleft()
        if os.access(folder, os.R_OK | os.X_OK) and not (folder / "pyvenv.cfg").exists():
            for path in folder.iterdir():
                if not path.name.startswith(".") and path.name not in ("mlruns", "mlartifacts"):
                    yield path
                    is_data = str(path) in data and not any(path.glob("*.py"))
                    folders += [path] if path.is_dir() and not is_data else []


def _read(file: Path) -> str:
    if not os.access(file, os.R_OK):
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        return opened.read(MOST_BYTES // 10)


def _file_of(module: str, folder: Path) -> Path:
    is_file = module.lower().endswith(_CODE)
    return folder / (module if is_file else module.replace(".", "/").lstrip("/") + ".py")


def _is_found(module: str, folder: Path) -> bool:
    top = module.partition(".")[0]
    return top.isidentifier() and ((folder / top).is_dir() or bool(importlib.util.find_spec(top)))


def _lacks(file: Path, name: str) -> str | None:
    text = _read(file)
    try:
        symbols = symtable.symtable(text, str(file), "exec").get_symbols()
    except (SyntaxError, ValueError) as error:
        return f"{file} is not valid Python: {error}"
    defined = [s.get_name() for s in symbols if s.is_local() or s.is_declared_global()]
    if name in defined or "__getattr__" in defined or re.search(r"\bimport \*", text):
        return None
    return f"{file} defines no {name}; {did_you_mean(name, defined)}"
