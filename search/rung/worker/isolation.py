"""Process-wide state, put back between legs so that no trial depends on the one before."""

import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import psutil
import wrapt

Setting = tuple[Callable[[], Any], Callable[[Any], Any]]

_TORCH_FLAGS = (
    "backends.cudnn.enabled",
    "backends.cudnn.benchmark",
    "backends.cudnn.deterministic",
    "backends.cudnn.allow_tf32",
    "backends.mkldnn.enabled",
    "backends.fp32_precision",
    "backends.cuda.matmul.fp32_precision",
    "backends.cudnn.conv.fp32_precision",
)
_SHARED_HELPERS = ("resource_tracker", "forkserver", "compile_worker", "torch_shm_manager")


def _torch_settings(torch: ModuleType) -> list[Setting]:
    settings: list[Setting] = [
        (torch.get_default_dtype, torch.set_default_dtype),
        (
            torch.get_default_device,
            lambda d: torch.set_default_device(d if d.type != "cpu" else None),
        ),
        (torch.is_grad_enabled, torch.set_grad_enabled),
        (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        (torch.get_num_threads, torch.set_num_threads),
        (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    ]
    for flag in _TORCH_FLAGS:
        owner, _, name = flag.rpartition(".")
        holder = attrgetter(owner)(torch)
        settings.append((partial(getattr, holder, name), partial(setattr, holder, name)))
    return settings


def _set_environment(wanted: dict[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)


def _set_warning_filters(wanted: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(wanted)  # type: ignore[attr-defined]


_PYTHON_SETTINGS: list[Setting] = [
    (os.environ.copy, _set_environment),
    (lambda: str(Path.cwd()), os.chdir),
    (lambda: list(sys.path), partial(setattr, sys, "path")),
    (lambda: list(sys.argv), partial(setattr, sys, "argv")),
    (sys.getrecursionlimit, sys.setrecursionlimit),
    (lambda: list(warnings.filters), _set_warning_filters),
    (np.geterr, lambda wanted: np.seterr(**wanted)),
]


class Settings:
    """The settings at one moment. If torch is imported later, its settings as of that import."""

    def __init__(self) -> None:
        self._saved: list[tuple[Setting, Any]] = []
        self._save(_PYTHON_SETTINGS)
        wrapt.register_post_import_hook(lambda torch: self._save(_torch_settings(torch)), "torch")

    def _save(self, settings: list[Setting]) -> None:
        for setting in settings:
            with suppress(RuntimeError):  # torch refuses to read a flag set through another API.
                self._saved.append((setting, setting[0]()))

    def restore(self) -> None:
        for (read, write), value in self._saved:
            with suppress(RuntimeError, OSError):
                if read() == value:
                    continue
            write(list(value) if isinstance(value, list) else value)


class Seeder:
    """Seeds every generator, torch's too, even if the trial has yet to import it."""

    def __init__(self) -> None:
        self._seed = 0
        wrapt.register_post_import_hook(lambda torch: torch.manual_seed(self._seed), "torch")

    def seed(self, seed: int) -> None:
        self._seed = seed
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)


def end_children() -> bool:
    """Kills what a leg left running, and says whether there was anything."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Far quicker than a scan.
    except ChildProcessError:
        return False
    ended = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            command = "" if child.status() == psutil.STATUS_ZOMBIE else " ".join(child.cmdline())
            if not any(helper in command for helper in _SHARED_HELPERS):
                child.kill()
                ended.append(child)
    psutil.wait_procs(ended, timeout=5)
    return bool(ended)


@contextmanager
def output_to(descriptor: int) -> Iterator[None]:
    """Sends everything printed, by C code, child processes and crashes too, to `descriptor`."""
    streams, originals = (sys.stdout, sys.stderr), [os.dup(1), os.dup(2)]
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        for number, (stream, original) in enumerate(zip(streams, originals, strict=True), 1):
            with suppress(OSError, ValueError):
                stream.flush()
            os.dup2(original, number)
            os.close(original)
