"""A trainable's state as checkpoint files, and back.

`state.pt` is what the trainable gave; `rng.pt` holds the random generators. Both load with
`weights_only=True`. torch is imported on first use, since many trainables have no state.
"""

import copy
import random
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rung.worker.protocol import Fault, LegFault
from rung.worker.reporter import LARGE_BYTES

STATE = "state.pt"
RNG = "rng.pt"
_ARRAY = "numpy.ndarray"
"""The one key of a dict that stands for an array, which `weights_only` would refuse."""
_PLAIN = (type(None), bool, int, float, str, bytes, dict, OrderedDict, list, tuple)


class Snapshot:
    """A copy of the state on the CPU, which training can no longer change."""

    def __init__(self, state: Any, *, with_generators: bool) -> None:
        import numpy
        import torch

        self._numpy, self._torch = numpy, torch
        self._size, self._is_plain = 0, True
        self._devices: set[Any] = set()
        self._parts = {STATE: self._copy(state)}
        for device in self._devices:
            torch.accelerator.synchronize(device)
        if with_generators:
            name, keys, *rest = numpy.random.get_state(legacy=True)
            self._parts[RNG] = {
                "python": random.getstate(),
                "numpy": (name, numpy.asarray(keys).tolist(), *rest),
                "torch": torch.get_rng_state(),
                "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
            }

    def save(self, folder: Path) -> Callable[[], None] | None:
        """A `Saver`."""
        if self._size > LARGE_BYTES:
            return lambda: self._write(folder)
        self._write(folder)
        return None

    def _copy(self, value: Any) -> Any:
        numpy, torch = self._numpy, self._torch
        if isinstance(value, torch.Tensor):
            self._size += value.numel() * value.element_size()
            self._devices |= set() if value.is_cpu else {value.device}
            self._is_plain &= type(value) in (torch.Tensor, torch.nn.Parameter)
            return value.detach().to("cpu", non_blocking=True, copy=True)
        if isinstance(value, numpy.generic):
            return value.item()
        if type(value) is numpy.ndarray and value.dtype.kind in "biufcUS":
            self._size += value.nbytes
            data = torch.from_numpy(numpy.frombuffer(bytearray(value.tobytes()), numpy.uint8))
            return {_ARRAY: (data, value.dtype.str, value.shape)}
        self._is_plain &= type(value) in _PLAIN
        if isinstance(value, dict):
            self._is_plain &= all(type(key) in (str, int) for key in value)
            return _mapped(value, self._copy)
        return _mapped(value, self._copy) if type(value) in (list, tuple) else copy.deepcopy(value)

    def _write(self, folder: Path) -> None:
        for name, part in self._parts.items():
            try:
                self._torch.save(part, folder / name)
            except RuntimeError:  # torch hides the cause, so see whether the disk is to blame.
                with (folder / name).open("ab", buffering=0) as file:
                    file.write(bytes(1 << 16)), file.write(b"0")
                raise
        find_unsafe = self._torch.serialization.get_unsafe_globals_in_checkpoint
        if not self._is_plain and (unsafe := find_unsafe(folder / STATE)):
            raise LegFault(
                Fault.FATAL,
                f"the state holds {', '.join(unsafe)}, so it would not load with "
                "weights_only=True; use only tensors, arrays, numbers, text, lists and dicts",
            )


def load_state(folder: Path, name: str = STATE, *, verify: bool = False) -> Any:
    import torch

    try:
        if verify:
            with zipfile.ZipFile(folder / name) as archive:
                if archive.testzip():
                    raise ValueError("its checksum is wrong")
        return _with_arrays(torch.load(folder / name, weights_only=True, mmap=True))
    except Exception as error:
        reason = str(error).partition("\n")[0][:200]
        message = f"the checkpoint {folder / name} cannot be read ({reason})"
        raise LegFault(Fault.DAMAGED_CHECKPOINT, message) from None


def restore_generators(folder: Path) -> None:
    import numpy
    import torch

    saved = load_state(folder, RNG)
    random.setstate(saved["python"])
    numpy.random.set_state(saved["numpy"])
    torch.set_rng_state(saved["torch"])
    if saved["cuda"]:
        torch.cuda.set_rng_state_all(saved["cuda"][: torch.cuda.device_count()])


def _with_arrays(value: Any) -> Any:
    if isinstance(value, dict) and list(value) == [_ARRAY]:
        data, kind, shape = value[_ARRAY]
        return data.numpy().view(kind).reshape(shape).copy()
    is_nested = isinstance(value, dict) or type(value) in (list, tuple)
    return _mapped(value, _with_arrays) if is_nested else value


def _mapped(container: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(container, dict):
        return type(container)(map(change, container))
    shell = copy.copy(container)  # A module's state_dict carries versions as an attribute.
    for key, inner in container.items():
        shell[key] = change(inner)
    return shell
