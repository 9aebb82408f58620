"""Runs any network in two halves: up to its first block that trains, and from there on.

A network's `forward` does more than chain its blocks: it builds masks and position codes too. So
the upper half runs that same `forward` on a stand-in input, skips the frozen blocks, and swaps in
the cached tensor where the first block that trains begins.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rung_trainables.models.backbones import NO_TOKEN, Backbone


class _Reached(Exception):
    """Ends a forward pass at the cut, with the tensor that crosses it."""


@dataclass(frozen=True)
class Cut:
    """`skipped` gives, for each frozen module, the length of the tuple it returns, or 0."""

    first: str
    skipped: tuple[tuple[str, int], ...]

    def below(self, backbone: Backbone, inputs: Tensor) -> Tensor:
        """The input of the first module that trains."""

        def stop(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            raise _Reached(_hidden(*args, **kwargs))

        with backbone.get_submodule(self.first).register_forward_pre_hook(stop, with_kwargs=True):
            try:
                backbone(inputs)
            except _Reached as reached:
                hidden: Tensor = reached.args[0]
        return hidden

    def above(self, backbone: Backbone, hidden: Tensor) -> Tensor:
        """The backbone's output, from that of `below`."""

        def swap(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if args:
                return (hidden, *args[1:]), kwargs
            return args, kwargs | {next(iter(kwargs)): hidden}

        with ExitStack() as undo:
            for name, length in self.skipped:
                module = backbone.get_submodule(name)
                vars(module)["forward"] = partial(_pass_on, length)
                undo.callback(vars(module).pop, "forward")
            first = backbone.get_submodule(self.first)
            undo.enter_context(first.register_forward_pre_hook(swap, with_kwargs=True))
            features: Tensor = backbone(backbone.stand_in(hidden))
        return features


def find_cut(backbone: Backbone, sample: Tensor) -> Cut | None:
    """Cuts below the parameters that require gradients, if the halves compute what the whole does.

    They do not where a second tensor crosses the cut, as in a DenseNet.
    """
    params = dict(backbone.named_parameters())
    training = {name for name, param in params.items() if param.requires_grad}
    called: list[str] = []
    lengths: dict[str, int] = {}

    def note(name: str, _: nn.Module, __: Any, output: Any) -> None:
        called.append(name)
        lengths[name] = len(output) if isinstance(output, tuple) else 0

    upper = dict(_outermost(backbone, training))
    lower = dict(_outermost(backbone, params.keys() - training - set(backbone.blocks[0])))
    with ExitStack() as hooks, torch.no_grad():
        for name, module in (upper | lower).items():
            hooks.enter_context(module.register_forward_hook(partial(note, name)))
        expected = backbone(sample)
    with suppress(Exception):  # Whatever a network raises when it is run in halves.
        first = next(name for name in called if name in upper)
        cut = Cut(
            first, tuple((n, lengths[n]) for n in dict.fromkeys(called[: called.index(first)]))
        )
        with torch.enable_grad():
            hidden = cut.below(backbone, sample)
        if sample.ndim == 2:  # tokens
            hidden = hidden * (sample != NO_TOKEN)[..., None]
        if not hidden.requires_grad and len(hidden) == len(sample):
            with torch.no_grad():
                found = cut.above(backbone, hidden.contiguous())
            # Rows are compared by how they differ from each other, which may be slightly.
            scale = (expected - expected.mean(0)).norm()
            if found.shape == expected.shape and (found - expected).norm() < 1e-3 * scale:
                return cut
    return None


def _outermost(
    module: nn.Module, names: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, nn.Module]]:
    """The largest modules that can be called, and whose parameters all have these names."""
    for name, child in module.named_children():
        own = [key for key, _ in child.named_parameters(f"{prefix}{name}")]
        is_whole = own and all(key in names for key in own)
        if is_whole and type(child).forward is not nn.Module.forward:
            yield f"{prefix}{name}", child
        else:
            yield from _outermost(child, names, f"{prefix}{name}.")


def _hidden(*args: Any, **kwargs: Any) -> Any:
    return next(iter([*args, *kwargs.values()]))


def _pass_on(length: int, /, *args: Any, **kwargs: Any) -> Any:
    hidden = _hidden(*args, **kwargs)
    return (hidden, *[None] * (length - 1)) if length else hidden
