"""Pretrained networks as functions from a batch to one feature vector a row, and their head."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from rung_trainables.models.pixels import AnyImage
from rung_trainables.models.words import check_texts

NO_TOKEN = -1
_CHARACTERS_PER_TOKEN = 100  # at most; the rest of a long text is not even tokenised


class Backbone(nn.Module):
    """`blocks` holds the names of the parameters: the stem's, then each block's, bottom first."""

    def __init__(self, network: nn.Module, blocks: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self.network = network
        self.blocks = [[f"network.{name}" for name in block] for block in blocks]

    def stand_in(self, hidden: Tensor) -> Tensor:
        """A cheap input, from which the network computes all that it needs beside `hidden`."""
        raise NotImplementedError


class ImageBackbone(Backbone):
    """A timm model. It takes [N, H, W, C] bytes, and brings them to its own size and scale."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, network: Any, blocks: Sequence[Sequence[str]], size: tuple[int, int]
    ) -> None:
        super().__init__(network.to(memory_format=torch.channels_last), blocks)
        config = network.pretrained_cfg
        mode = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
        self.fit = AnyImage(*size, config["input_size"][0], mode)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(config[name], dtype=torch.float32))

    def forward(self, images: Tensor) -> Tensor:
        pixels = ((self.fit(images).clamp(0, 255) - self.mean) / self.std).permute(0, 3, 1, 2)
        features: Tensor = self.network(pixels.contiguous(memory_format=torch.channels_last))
        return features.flatten(1)

    def stand_in(self, hidden: Tensor) -> Tensor:
        return hidden.new_zeros(1, *self.fit.size, 1)


class TextBackbone(Backbone):
    """A Hugging Face encoder, averaged over the tokens. It takes numbers padded with NO_TOKEN."""

    def forward(self, tokens: Tensor) -> Tensor:
        present = tokens != NO_TOKEN
        hidden: Tensor = self.network(tokens.clamp_min(0), attention_mask=present.long())[0]
        return (hidden * present[..., None]).sum(1) / present.sum(1, keepdim=True)

    def stand_in(self, hidden: Tensor) -> Tensor:
        """Cached rows are padded with zeros."""
        return torch.where(hidden.any(2), 0, NO_TOKEN)


class Tokenizer(nn.Module):
    """From a list of strings to what `TextBackbone` takes, by a `tokenizers.Tokenizer`."""

    def __init__(self, tokenizer: Any, length: int) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.length = max(length, tokenizer.num_special_tokens_to_add(False) + 1)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.length)

    def encode(self, text: str) -> NDArray[np.int64]:
        """At least one token."""
        start = text.strip()[: _CHARACTERS_PER_TOKEN * self.length]
        valid = start.encode(errors="replace").decode()
        return np.array(self.tokenizer.encode(valid).ids or [0], np.int64)

    def forward(self, texts: Sequence[str], first: int = 0) -> Tensor:
        check_texts(texts, first)
        rows = [torch.from_numpy(self.encode(text)) for text in texts]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=NO_TOKEN)


class Head(nn.Module):
    """A fitted linear classifier, plus a `correction` that trains and starts at zero."""

    centre: Tensor
    radius: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, fitted: dict[str, Tensor], correction: nn.Module) -> None:
        super().__init__()
        for name, value in fitted.items():
            self.register_buffer(name, value.clone())
        self.correction = correction
        for param in list(correction.parameters())[-2:]:
            nn.init.zeros_(param)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            rows = (F.normalize(features.float()) - self.centre) / self.radius
            logits: Tensor = F.linear(rows, self.weight, self.bias) + self.correction(rows)
        return logits


class Tuned(nn.Module):
    """The head, above a backbone that takes raw inputs or, through `resume`, cached ones.

    Without a backbone it takes features. `rates` gives the share of the learning rate for each of
    the backbone's parameters that trains.
    """

    def __init__(
        self,
        head: Head,
        backbone: Backbone | None = None,
        resume: Callable[[Backbone, Tensor], Tensor] | None = None,
        rates: dict[str, float] | None = None,
    ) -> None:
        super().__init__()
        self.head, self.backbone, self.resume, self.rates = head, backbone, resume, rates or {}

    def train(self, mode: bool = True) -> Self:
        """The backbone keeps its batch-norm statistics, and computes as it did for the cache."""
        super().train(mode)
        if self.backbone:
            self.backbone.eval()
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if self.backbone:
            inputs = self.resume(self.backbone, inputs) if self.resume else self.backbone(inputs)
        logits: Tensor = self.head(inputs)
        return logits
