"""A trainable's state as checkpoint files, and back.

`state.pt` is what the trainable gave; `rng.pt` holds the random generators. Both load with
`weights_only=True`. torch is imported on first use, since many trainables have no state.
"""

import copy
import io
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from rung.errors import RungError
from rung.store.files import Files

STATE = "state.pt"
RNG = "rng.pt"


class Snapshot:
    """A copy of the state on the CPU, which training can no longer change."""

    def __init__(self, state: Any, *, with_generators: bool) -> None:
        import torch

        self.size = 0
        self._devices: set[Any] = set()
        self._parts = {STATE: self._copy(state, torch)}
        for device in self._devices:
            torch.accelerator.synchronize(device)
        if with_generators:
            name, keys, *rest = np.random.get_state(legacy=True)
            self._parts[RNG] = {
                "python": random.getstate(),
                "numpy": (name, np.asarray(keys).tolist(), *rest),
                "torch": torch.get_rng_state(),
                "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
            }

    def _copy(self, value: Any, torch: Any) -> Any:
        if isinstance(value, torch.Tensor):
            self.size += value.numel() * value.element_size()
            self._devices |= set() if value.is_cpu else {value.device}
            return value.detach().to("cpu", non_blocking=True, copy=True)
        if isinstance(value, dict):
            shell = copy.copy(value)  # A module's state_dict carries versions as an attribute.
            for key, inner in value.items():
                shell[key] = self._copy(inner, torch)
            return shell
        if type(value) in (list, tuple):
            return type(value)(self._copy(inner, torch) for inner in value)
        return value.item() if isinstance(value, np.generic) else copy.deepcopy(value)

    def files(self, *, verify: bool) -> Files:
        import torch

        files = {}
        for name, part in self._parts.items():
            torch.save(part, buffer := io.BytesIO())
            files[name] = buffer.getvalue()
        find_unsafe = torch.serialization.get_unsafe_globals_in_checkpoint
        if verify and (unsafe := find_unsafe(io.BytesIO(files[STATE]))):
            raise RungError(
                f"the state holds {', '.join(unsafe)}, so it would not load with "
                "weights_only=True; use only tensors, numbers, text, lists and dicts"
            )
        return files


def load_state(files: Files, name: str = STATE) -> Any:
    import torch

    return torch.load(io.BytesIO(files[name]), weights_only=True)


def restore_generators(files: Files) -> None:
    import torch

    saved = load_state(files, RNG)
    random.setstate(saved["python"])
    np.random.set_state(saved["numpy"])
    torch.set_rng_state(saved["torch"])
    torch.cuda.set_rng_state_all(saved["cuda"][: torch.cuda.device_count()])


def with_new_settings(old: Any, new: Any) -> Any:
    """The `old` state, but with the optimiser settings and lr schedules of the `new` one.

    Loading `old` as it is would silently bring back the learning rate that the user changed.
    """
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        if "last_epoch" in new:
            return new
        if "param_groups" in new:
            return {**old, "param_groups": new["param_groups"]}
        shell: Any = copy.copy(old)
        for key in old.keys() & new.keys():
            shell[key] = with_new_settings(old[key], new[key])
        return shell
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [with_new_settings(*pair) for pair in zip(old, new, strict=True)]
    return old
