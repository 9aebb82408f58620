"""Replays a training step as a CUDA graph, once the graph has matched the eager step."""

from __future__ import annotations

import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

Step = Callable[..., None]

# The share of one step's change by which the two runs may differ: GPU sums are not ordered.
_TOLERANCE = 0.05


class NotCapturedError(Exception):
    """The step has to run eagerly. The message says why."""


def capture(step: Step, batch: Sequence[Tensor], state: Sequence[Sequence[Tensor]]) -> Step:
    """Returns a stand-in for `step` that takes batches of the same shapes as `batch`.

    `state` is every tensor that the step changes, in groups of like scale that are compared apart.
    It and CUDA's random generator are left as they were found, also on `NotCapturedError`.
    """
    inputs = [tensor.clone() for tensor in batch]
    host_random = _host_random_state()
    expected = _trial_run(lambda: step(*inputs), state)  # also warms up cuDNN and cuBLAS
    if _host_random_state() != host_random:
        raise NotCapturedError("the model draws random numbers on the CPU")

    graph = torch.cuda.CUDAGraph()
    try:
        with _recording(graph):
            step(*inputs)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise NotCapturedError(str(error).partition("\n")[0]) from None

    for eager, replayed in zip(expected, _trial_run(graph.replay, state), strict=True):
        if (eager - replayed).norm() > _TOLERANCE * eager.norm():
            raise NotCapturedError("the graph's result differs from the eager step's")

    def replay(*batch: Tensor) -> None:
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()

    return replay


def _trial_run(run: Callable[[], None], state: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Runs one step and undoes it. Returns how much it changed each group of the state."""
    groups = [[tensor.detach() for tensor in group] for group in state]
    saved = [[tensor.clone() for tensor in group] for group in groups]
    cuda_random = torch.cuda.get_rng_state()
    run()
    torch.cuda.set_rng_state(cuda_random)
    changes = []
    for group, before in zip(groups, saved, strict=True):
        changes.append(_flatten(group) - _flatten(before))
        torch._foreach_copy_(group, before)
    return changes


def _flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors]).float()


def _host_random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    # cuBLAS keeps a workspace for each stream. Dropping them on both sides of the capture makes
    # this graph own the one it uses, and free it when it goes.
    torch._C._cuda_clearCublasWorkspaces()
    try:
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, capture_error_mode="thread_local"),
            _no_host_sync(),
        ):
            yield
    except RuntimeError:
        # A capture that CUDA aborts leaves its stream current and the generator unusable.
        generator.graphsafe_set_state(generator.clone_state())
        raise
    finally:
        torch._C._cuda_clearCublasWorkspaces()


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
