"""A CUDA graph for the CPU, which goes wrong as a real one does.

It records the kernels with the very tensors and Python numbers that they were given, does no work
while recording, and runs no Python when replayed.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rung_trainables.training import graph, graph_cache


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels, self.before = [], {}

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        if kernel is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("called a synchronizing CUDA operation")
        for tensor in tensors((args, kwargs)):
            storage = tensor.untyped_storage()
            self.before.setdefault(storage.data_ptr(), (storage, storage.clone()))
        result = kernel(*args, **kwargs or {})
        self.kernels.append((kernel, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for kernel, args, kwargs, recorded in self.kernels:
            fresh = kernel(*args, **kwargs)
            for target, source in zip(tensors(recorded), tensors(fresh), strict=True):
                if target.data_ptr() != source.data_ptr():
                    target.data.copy_(source)


class Card:
    """Makes the built-in trainables take the CPU for a card. `fault` fails the next capture."""

    def __init__(self, monkeypatch):
        self.captures, self.fault, self.reserved = 0, None, 0
        get, put, host = torch.get_rng_state, torch.set_rng_state, torch.zeros(1)
        self._random = get, put
        calls = {"CUDAGraph": Graph, "graph": self._capture, "mem_get_info": lambda: (80, 80)}
        calls |= {"get_rng_state": get, "set_rng_state": put}
        calls |= {"get_sync_debug_mode": int, "set_sync_debug_mode": lambda mode: None}
        calls |= {"memory_reserved": lambda: self.reserved}
        for name, double in calls.items():
            monkeypatch.setattr(torch.cuda, name, double)
        monkeypatch.setattr(torch, "get_rng_state", lambda: host)
        monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", int, raising=False)
        monkeypatch.setattr(graph, "is_supported", lambda device: True)
        monkeypatch.setattr(graph_cache, "_idle", {})
        self._monkeypatch = monkeypatch

    @contextmanager
    def _capture(self, recording, **options):
        self.captures += 1
        get, put = self._random
        random, fault, self.fault = get(), self.fault, None
        with self._monkeypatch.context() as patch, recording:
            if fault == "memory":
                patch.setattr(torch.autograd, "backward", _run_out_of_memory)
            yield
        put(random)
        for storage, before in recording.before.values():
            storage.copy_(before)
        if fault == "abort":
            raise torch.AcceleratorError("CUDA error: operation failed due to a previous error")


def _run_out_of_memory(loss):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
