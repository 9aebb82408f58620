"""From strings to token numbers, and the network that averages their embeddings."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from rung_trainables.models.dense import build_dense
from rung_trainables.settings import TextSettings

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2

# Chinese and Japanese are written without spaces, so each of their characters is a token. The
# other ranges are combining marks and Indic vowel signs, which `\w` leaves out of a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]+|[\u0300-\u036f\u0900-\u0dff]|\b'\b)+|\S")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def tokenize(text: str) -> list[str]:
    """Lower-case words and single symbols."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_QUOTES))


def check_texts(texts: Sequence[object], first: int) -> None:
    """`first` is the place of these among all that an exported model was given."""
    for place, text in enumerate(texts, first):
        if not isinstance(text, str):
            raise ValueError(f"Text {place} is {text!r}, not a string. Fill or drop it.")


class Encoder(nn.Module):
    """From a list of strings to [N, length] token numbers, cut or padded at the end."""

    def __init__(self, words: Sequence[str], length: int) -> None:
        super().__init__()
        self.numbers = {word: number for number, word in enumerate(words, FIRST_WORD)}
        self.length = length

    def encode(self, texts: Sequence[Sequence[str]]) -> NDArray[np.int64]:
        """Numbers texts that are already tokenised."""
        numbers = np.full((len(texts), self.length), PADDING, np.int64)
        for row, tokens in enumerate(texts):
            kept = [self.numbers.get(token, UNKNOWN) for token in tokens[: self.length]]
            numbers[row, : len(kept)] = kept
        return numbers

    def forward(self, texts: Sequence[str], first: int = 0) -> Tensor:
        check_texts(texts, first)
        return torch.from_numpy(self.encode([tokenize(text) for text in texts]))


class AverageEmbedding(nn.Module):
    """The mean embedding of a text's tokens, leaving out the padding."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(rows, width).uniform_(-0.05, 0.05))

    def forward(self, tokens: Tensor) -> Tensor:
        present = (tokens != PADDING)[..., None]
        return (F.embedding(tokens, self.weight) * present).sum(1) / present.sum(1).clamp_min(1)


def build_average(settings: TextSettings, classes: int) -> nn.Module:
    """Two classes get one output beside a constant zero, which makes the softmax a sigmoid."""
    binary = classes == 2
    sizes = [settings.embedding_dim, *settings.dense, 1 if binary else classes]
    return nn.Sequential(
        AverageEmbedding(FIRST_WORD + settings.vocab_size, settings.embedding_dim),
        build_dense(sizes, settings.dropout),
        nn.ZeroPad1d((1, 0)) if binary else nn.Identity(),
    )
