"""The user's own module, named as `file.py:Net` or `package.module:Net`."""

from __future__ import annotations

import copy
import importlib
import inspect
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import torch
from torch import Tensor, nn

from rung_trainables.errors import InputError, did_you_mean
from rung_trainables.settings import Settings
from rung_trainables.training.feed import training_device


def build_own(settings: Settings, facts: Mapping[str, Any]) -> nn.Module:
    """Calls the class or function with `model_args`, and those `facts` that its signature names."""
    build = _find(settings.model)
    signature = inspect.signature(build)
    offered = dict(facts)
    if "dropout" in settings.model_fields_set:
        offered["dropout"] = settings.dropout
    arguments = {name: value for name, value in offered.items() if name in signature.parameters}
    arguments |= settings.model_args
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"model_args: {settings.model_args} does not suit {settings.model}: {error}. "
            f"It takes: {', '.join(signature.parameters) or 'nothing'}."
        ) from None
    model = build(**arguments)
    if not isinstance(model, nn.Module):
        raise InputError(
            f"model: {settings.model!r} gave a {type(model).__name__}, not a torch.nn.Module. "
            "Name a module's class, or a function that returns a module."
        )
    return model


@torch.no_grad()
def check_output(model: nn.Module, inputs: Tensor, classes: int, settings: Settings) -> None:
    """Runs the model once, where it will train. That also gives lazy layers their shapes."""
    device = training_device()
    output = model.to(device).eval()(inputs.to(device))
    found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    if found != [len(inputs), classes]:
        raise InputError(
            f"model: {settings.model!r} returns {found} for {len(inputs)} inputs, but should "
            f"return one logit for each of {classes} classes. Give it a num_classes argument."
        )


@torch.no_grad()
def runs_on_cpu(model: nn.Module, inputs: Tensor) -> bool:
    """A model with CUDA kernels of its own, or one that calls `.cuda()`, does not."""
    try:
        copy.deepcopy(model).cpu()(inputs)
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True


class OnDevice(nn.Module):
    """Takes and gives CPU tensors, for a model that stays on its device."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.model, self.device = model, device

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.model(inputs.to(self.device))
        return outputs.cpu()


def _find(reference: str) -> Any:
    source, _, name = reference.partition(":")
    if source.endswith(".py"):
        path = PurePath(source)
        if path.is_absolute() or ".." in path.parts:
            raise InputError(
                f"model: {reference!r} should be a relative path inside the spec's folder, whose "
                "code is sent to the workers. Move the file there."
            )
        source = ".".join(path.with_suffix("").parts)
    try:
        module = importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"model: {reference!r} was not found. Paths start at the spec's folder."
        ) from None
    if not hasattr(module, name):
        remedy = did_you_mean(name, vars(module)) or "Name a class or function defined there."
        raise InputError(f"model: {reference!r} is not defined in {module.__file__}. {remedy}")
    return getattr(module, name)
