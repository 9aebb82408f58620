"""Has Lightning, Hugging Face's `Trainer` and `wandb` report to Rung, inside a trial alone.

A script's own interpreter imports this too, so it stays light.
"""

import importlib
from functools import cache
from types import ModuleType

import wrapt

EXPORTED = "model"
"""The folder, in a retraining's checkpoint, that holds the exported model."""
_PATCHES = {
    "lightning.pytorch.trainer.trainer": "lightning",
    "pytorch_lightning.trainer.trainer": "lightning",
    "transformers.trainer": "hugging_face",
}


@cache
def install(replaces_wandb: bool) -> None:
    for name in _PATCHES:
        wrapt.register_post_import_hook(_patch, name)
    if replaces_wandb:
        importlib.import_module(f"{__name__}.wandb").replace()


def _patch(module: ModuleType) -> None:
    importlib.import_module(f"{__name__}.{_PATCHES[module.__name__]}").patch(module)
