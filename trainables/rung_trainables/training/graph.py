"""Records a training step as a CUDA graph, and checks the graph against the eager step."""

from __future__ import annotations

import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from rung_trainables.errors import RestartError

Step = Callable[..., None]
Groups = Sequence[Sequence[Tensor]]

# The share of one step's change by which the two runs may differ: GPU sums are not ordered.
_TOLERANCE = 0.05


class NotCapturedError(Exception):
    """The step has to run eagerly. The message says why."""


def is_supported(device: torch.device) -> bool:
    """Whether steps on this device can be recorded."""
    return device.type == "cuda"


def capture(step: Step, batch: Sequence[Tensor], state: Groups) -> Step:
    """Returns a stand-in for `step` that takes batches of the same shapes as `batch`.

    `state` is every tensor that the step changes, in groups of like scale that are compared apart.
    It and CUDA's random generator are left as they were found, also on `NotCapturedError`. The
    copies that this takes are in the host's memory, so that they take none of the card's.
    """
    inputs, before = [tensor.clone() for tensor in batch], _on_host(state)
    host_random = _host_random_state()
    expected = _run_and_undo(lambda: step(*inputs), state, before)  # also warms up cuDNN and cuBLAS
    if _host_random_state() != host_random:
        raise NotCapturedError("the model draws random numbers on the CPU")

    graph = _record(lambda: step(*inputs))
    replayed = _run_and_undo(graph.replay, state, before)
    for start, eager, graphed in zip(before, expected, replayed, strict=True):
        if _distance(eager, graphed) > _TOLERANCE * _distance(eager, start):
            raise NotCapturedError("the graph's result differs from the eager step's")

    def replay(*batch: Tensor) -> None:
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()

    return replay


def _record(run: Callable[[], None]) -> torch.cuda.CUDAGraph:
    graph, fault = torch.cuda.CUDAGraph(), None
    # cuBLAS keeps a workspace for each stream. Dropping them on both sides of the capture makes
    # this graph own the one it uses, and free it when it goes.
    torch._C._cuda_clearCublasWorkspaces()
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"), _no_host_sync():
            try:
                run()
            except RuntimeError as error:  # Running out of memory too: the eager step did fit.
                fault = _first_line(error)
    except RuntimeError as error:
        # Only ending the capture can have failed. torch's allocators then still take it to be
        # under way, and Python has no call that resets all of them.
        message = f"CUDA aborted the capture of a graph: {fault or _first_line(error)}"
        raise RestartError(message, {"cuda_graph": False}) from None
    torch._C._cuda_clearCublasWorkspaces()
    if fault is not None:
        raise NotCapturedError(fault)
    return graph


def _run_and_undo(run: Callable[[], None], state: Groups, before: Groups) -> Groups:
    """Returns the state as one step left it."""
    cuda_random = torch.cuda.get_rng_state()
    run()
    torch.cuda.set_rng_state(cuda_random)
    after = _on_host(state)
    for group, saved in zip(state, before, strict=True):
        for live, old in zip(group, saved, strict=True):
            live.detach().copy_(old)
    return after


def _on_host(state: Groups) -> Groups:
    return [[tensor.detach().to("cpu", copy=True) for tensor in group] for group in state]


def _distance(left: Sequence[Tensor], right: Sequence[Tensor]) -> float:
    squares = ((a.float() - b.float()).square().sum() for a, b in zip(left, right, strict=True))
    return float(sum(squares)) ** 0.5


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _host_random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


@contextmanager
def _no_host_sync() -> Iterator[None]:
    """Makes `.item()` and its like raise before they reach CUDA, so the capture ends cleanly."""
    previous = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous)
