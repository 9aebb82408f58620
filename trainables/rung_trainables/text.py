"""The `text` trainable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn

from rung_trainables.data.dataset import Dataset, Indices, content_keys
from rung_trainables.data.files import digest
from rung_trainables.data.ragged import Ragged
from rung_trainables.data.splits import split
from rung_trainables.data.texts import Corpus, load_texts
from rung_trainables.models.backbones import NO_TOKEN
from rung_trainables.models.exported import Exported
from rung_trainables.models.own import build_own, check_output
from rung_trainables.models.words import FIRST_WORD, Encoder, build_average, tokenize
from rung_trainables.pretrained.loading import load_tokenizer
from rung_trainables.pretrained.tuning import FineTuning, Task, restore_tuned
from rung_trainables.pretrained.weights import Weights, find_weights
from rung_trainables.settings import TextSettings
from rung_trainables.training.classifier import Classifier, exported
from rung_trainables.training.feed import Feed

Words = tuple[str, ...]


class TextTrainable(Classifier):
    """Classifies texts. `TextSettings` lists the parameters."""

    settings: TextSettings

    def __init__(self, config: Mapping[str, Any], settled: Mapping[str, Any] | None = None) -> None:
        settings = TextSettings.parse(config)
        self.corpus = corpus = load_texts(settings)
        splits = split(
            corpus.labels, corpus.parts, _keys(corpus), settings, settled, classes=corpus.classes
        )
        if settings.pretrained:
            task = _task(corpus, find_weights("text", settings.pretrained), settings.max_tokens)
            super().__init__(settings, task.dataset, splits, FineTuning(settings, task, splits))
            return
        ranked, longest = _survey(corpus, splits.train.tobytes())
        self.words, self.length = ranked[: settings.vocab_size], min(longest, settings.max_tokens)
        dataset = _encode(corpus, self.words, self.length)

        classes = len(corpus.classes)
        if settings.model == "average":
            model = build_average(settings, classes)
        else:
            facts = {"num_classes": classes, "vocab_size": FIRST_WORD + settings.vocab_size}
            model = build_own(settings, facts)
            sample = torch.from_numpy(dataset.inputs[splits.train[:2]])
            check_output(model, sample, classes, settings)
        super().__init__(settings, dataset, splits, model)

    def state_dict(self) -> dict[str, Any]:
        """Adds the vocabulary, without which the embeddings mean nothing."""
        if self.tuning:
            return super().state_dict()
        return super().state_dict() | {"words": " ".join(self.words), "length": self.length}

    def export(self) -> tuple[nn.Module, list[str]]:
        """A CPU module from a list of strings to class probabilities, and a made-up input."""
        encoder: nn.Module
        if self.tuning:
            encoder = load_tokenizer(self.tuning.task.weights, self.settings.max_tokens)
        else:
            encoder = Encoder(self.words, self.length)
        module = exported("text", self.settings, encoder, self._exported_model(), [])
        return module, ["An example text.", "And a second one."]

    def _load_model(self, state: Mapping[str, Any]) -> None:
        super()._load_model(state)
        if self.tuning:
            return
        saved = tuple(state["words"].split()), min(state["length"], self.settings.max_tokens)
        if saved != (self.words, self.length):  # it was trained on other rows
            self.words, self.length = saved
            self.feed = Feed(_encode(self.corpus, *saved), self.device, self.settings.stream)


def from_checkpoint(config: Mapping[str, Any], state: Mapping[str, Any]) -> Exported:
    """What `export` would give for a trial's state, without reading its data."""
    settings = TextSettings.parse(config)
    if settings.pretrained:
        weights = find_weights("text", settings.pretrained)
        model = restore_tuned(settings, weights, None, state)
        return exported("text", settings, load_tokenizer(weights, settings.max_tokens), model, [])
    model = build_average(settings, len(state["classes"]))
    model.load_state_dict(state["model"])
    return exported("text", settings, Encoder(state["words"].split(), state["length"]), model, [])


@lru_cache(maxsize=1)
def _tokens(corpus: Corpus) -> list[Words]:
    shared: dict[str, str] = {}  # one string for each word, not for each occurrence
    return [tuple(shared.setdefault(t, t) for t in tokenize(text)) for text in corpus.texts]


@lru_cache(maxsize=1)
def _keys(corpus: Corpus) -> Indices:
    """Equal for rows whose texts differ at most in case and spacing."""
    return content_keys(" ".join(tokens).encode(errors="replace") for tokens in _tokens(corpus))


@lru_cache(maxsize=2)
def _survey(corpus: Corpus, train_rows: bytes) -> tuple[Words, int]:
    """The training rows' words, commonest first, and the length of the longest of those rows."""
    tokens = _tokens(corpus)
    texts = [tokens[row] for row in np.frombuffer(train_rows, np.int64)]
    counts = Counter(token for text in texts for token in text)
    return tuple(word for word, _ in counts.most_common()), max(1, *map(len, texts))


@lru_cache(maxsize=4)
def _encode(corpus: Corpus, words: Words, length: int) -> Dataset:
    inputs = Encoder(words, length).encode(_tokens(corpus))
    return Dataset(inputs, corpus.labels, corpus.parts, corpus.classes, _keys(corpus))


@lru_cache(maxsize=4)
def _task(corpus: Corpus, weights: Weights, max_tokens: int) -> Task:
    """The data set's own inputs are empty: the model is fed tokens or cached features."""

    @cache
    def inputs() -> Ragged:
        rows = list(map(load_tokenizer(weights, max_tokens).encode, corpus.texts))
        return Ragged(np.concatenate(rows), np.array(list(map(len, rows))), NO_TOKEN)

    texts = content_keys(text.encode(errors="replace") for text in corpus.texts)
    nothing = np.empty((len(texts), 0))
    dataset = Dataset(nothing, corpus.labels, corpus.parts, corpus.classes, _keys(corpus))
    return Task(weights, None, digest((texts.tobytes(), max_tokens)), dataset, inputs)
