"""Small seeded data, and trainables built the way a worker builds them."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

from rung_trainables.image import ImageTrainable
from rung_trainables.text import TextTrainable
from rung_trainables.training.classifier import Classifier


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _worker(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, cache_home: Path
) -> None:
    """One thread and a private cache. Only tests marked `gpu` see a GPU."""
    torch.set_num_threads(1)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home))
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def reviews(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """600 texts, each with one word that gives its label away and one that no other has."""
    draw = random.Random(0)
    telling = {"bad": ["awful", "dull"], "good": ["great", "fine"]}
    lines = ["text,label"]
    for number in range(600):
        label = draw.choice(list(telling))
        filler = draw.choices(["the", "film", "was", "so", "very"], k=draw.randint(0, 5))
        lines.append(f"{' '.join(filler)} {draw.choice(telling[label])} id{number},{label}")
    path = tmp_path_factory.mktemp("texts") / "reviews.csv"
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def build(reviews: Path) -> Callable[..., Classifier]:
    """`build("image" or "text", **parameters)` gives a small trainable."""

    def build(kind: str, seed: int = 0, **parameters: Any) -> Classifier:
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        config = {"epochs": 4, "seed": seed, "batch_size": 64}
        if kind == "text":
            return TextTrainable(config | {"data": str(reviews)} | parameters)
        return ImageTrainable(config | {"data": "digits", "widths": [8, 16]} | parameters)

    return build


@pytest.fixture
def own_model(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[[str], str]]:
    """Writes source that defines `Net` to a file on the path, and returns its `model` value."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(source: str) -> str:
        (tmp_path / "own_net.py").write_text(f"import torch\nfrom torch import nn\n{source}")
        return "own_net.py:Net"

    yield write
    sys.modules.pop("own_net", None)
