"""Builds networks from their files. Only this module imports timm and transformers, on demand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from torch import nn

from rung_trainables.errors import InputError
from rung_trainables.models.backbones import Backbone, ImageBackbone, TextBackbone, Tokenizer
from rung_trainables.pretrained.weights import Weights

REQUIREMENTS = {"image": ["timm", "torchvision"], "text": ["tokenizers", "transformers"]}

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TIMM_HEAD = re.compile(r"(head|fc|classifier|fc_norm|attn_pool)\b")


@lru_cache(maxsize=2)
def load_backbone(weights: Weights, size: tuple[int, int] | None) -> Backbone:
    """Frozen and on the CPU. It is shared between trials, so copy it before changing it."""
    with _loading(weights):
        backbone = _image_backbone(weights, size) if size else _text_backbone(weights)
        backbone.requires_grad_(False).eval()
        backbone(backbone.stand_in(torch.ones(1, 2, 1)))
    return backbone


@lru_cache(maxsize=2)
def load_tokenizer(weights: Weights, max_tokens: int) -> Tokenizer:
    """It cuts texts at `max_tokens`, or at the model's own limit."""
    with _loading(weights):
        from transformers import AutoTokenizer

        tokenizer: Any = AutoTokenizer.from_pretrained(weights.folder, **_LOCAL)
        # RoBERTa's kind keeps two positions for padding.
        positions = weights.config.get("max_position_embeddings", 0) - 2
        limits = (max_tokens, tokenizer.model_max_length, positions)
        return Tokenizer(tokenizer.backend_tokenizer, min(n for n in limits if n > 0))


@contextmanager
def _loading(weights: Weights) -> Iterator[None]:
    """Leaves the random generator as it was, since only a process's first trial loads a model."""
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except MemoryError:
        raise
    except Exception as error:  # Each library and file format has errors of its own.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        sized = ", or check image_size" if weights.kind == "image" else ""
        raise InputError(
            f"pretrained: {weights.name!r} could not be loaded from {weights.folder} ({cause}). "
            f"Fetch it again, upgrade {REQUIREMENTS[weights.kind][0]}{sized}."
        ) from None


def _image_backbone(weights: Weights, size: tuple[int, int]) -> Backbone:
    import timm

    is_fixed = weights.config.get("pretrained_cfg", weights.config).get("fixed_input_size")
    resized: dict[str, Any] = {"img_size": size} if is_fixed and size != weights.image_size else {}
    network: Any = timm.create_model(
        f"local-dir:{weights.folder}", pretrained=True, num_classes=0, **resized
    )
    groups = timm.models.group_parameters(network, network.group_matcher(coarse=False))
    stem, *blocks = (groups[number] for number in sorted(groups))
    if len(blocks) > 1 and all(map(_TIMM_HEAD.match, blocks[-1])):  # what is left of the old head
        blocks[-2:] = [blocks[-2] + blocks[-1]]
    return ImageBackbone(network, [stem, *blocks], size)


def _text_backbone(weights: Weights) -> Backbone:
    import transformers

    transformers.logging.set_verbosity_error()  # It lists the unused weights of the old head.
    transformers.logging.disable_progress_bar()
    network: Any
    # Naming the attention keeps a config from naming a kernel that would be downloaded.
    network, report = transformers.AutoModel.from_pretrained(
        weights.folder,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        **_LOCAL,
    )
    if missing := [key for key in report["missing_keys"] if not re.match("pooler|decoder", key)]:
        raise ValueError(f"its file has no weights for {min(missing)}")
    if network._supports_sdpa and torch.cuda.is_available():  # On a CPU it trains more slowly.
        network.set_attn_implementation("sdpa")
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    network.config.use_cache = False

    lists = (item for item in network.named_modules() if isinstance(item[1], nn.ModuleList))
    path, layers = next(lists, ("", []))
    names = [name for name, _ in network.named_parameters()]
    blocks = [[n for n in names if n.startswith(f"{path}.{i}.")] for i in range(len(layers))]
    stem = [name for name in names if not name.startswith(f"{path}.")]
    return TextBackbone(network, [stem, *blocks])
