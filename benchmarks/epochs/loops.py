"""The baselines' training loops. They use nothing of Rung's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from benchmarks.epochs.workloads import WORKLOADS, build_network

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)
Batch = tuple[Tensor, Tensor]


class Loop:
    """One trial. `config` has its parameters, `workload`, `data` and `loader_workers`."""

    tuned: bool

    def __init__(self, config: dict[str, Any]) -> None:
        self.workload = WORKLOADS[config["workload"]]
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = build_network(config["workload"], config["dropout"]).to(self.device)
        if self.tuned:
            torch.backends.cudnn.benchmark = True
            self.model.to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.Adam(
            self.model.parameters(),
            config["lr"],
            weight_decay=config.get("weight_decay", 0),
            fused=self.tuned or None,
        )

    def batches(self, split: str) -> Iterable[Batch]:
        raise NotImplementedError

    def learn(self, images: Tensor, labels: Tensor) -> Tensor:
        """Takes a step. Returns the sums of loss and of right answers, still on the device."""
        loss, sums = self._forward(images, labels)
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        return sums

    def epoch(self) -> dict[str, float]:
        self.model.train()
        train = [(self.learn(*batch), len(batch[1])) for batch in self.batches("train")]
        self.model.eval()
        with torch.no_grad():
            val = [(self._forward(*batch)[1], len(batch[1])) for batch in self.batches("val")]
        metrics: dict[str, float] = {}
        for split, results in (("train", train), ("val", val)):
            sums, sizes = zip(*results, strict=True)
            loss, accuracy = (torch.stack(sums).sum(0) / sum(sizes)).tolist()
            metrics |= {f"{split}_loss": loss, f"{split}_accuracy": accuracy}
        return metrics

    def _forward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        images = images.to(self.device, non_blocking=True)
        labels = labels.to(self.device, non_blocking=True)
        with torch.autocast(self.device, torch.bfloat16, self.tuned and self.device == "cuda"):
            logits = self.model(images)
            loss = F.cross_entropy(logits, labels)
        return loss, torch.stack([loss.detach() * len(labels), (logits.argmax(1) == labels).sum()])


class Pictures(Dataset[tuple[Tensor, int]]):
    """Holds and serves images as `torchvision.datasets.CIFAR10` does."""

    def __init__(self, data: str, split: str, augmented: bool) -> None:
        from torchvision import transforms as T

        self.images, labels = _read(data, split)
        self.labels = labels.tolist()
        random = [T.RandomCrop(32, 4, padding_mode="reflect"), T.RandomHorizontalFlip()]
        plain = [T.ToTensor(), T.Normalize(MEAN, STD)]
        self.transform = T.Compose(random + plain if augmented else plain)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[row])), self.labels[row]


class Usual(Loop):
    """Baseline one: a `DataLoader` with torchvision's transforms, in float32."""

    tuned = False

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.loaders = {
            split: DataLoader(
                Pictures(config["data"], split, self.workload.augmented and split == "train"),
                self.workload.batch_size,
                shuffle=split == "train",
                drop_last=split == "train",
                num_workers=config["loader_workers"],
                persistent_workers=config["loader_workers"] > 0,
                pin_memory=self.device == "cuda",
                multiprocessing_context="fork" if config["loader_workers"] else None,
            )
            for split in ("train", "val")
        }

    def batches(self, split: str) -> Iterable[Batch]:
        return self.loaders[split]


class Expert(Loop):
    """Baseline two: data kept on the device, an epoch augmented at once, no wait inside an epoch,
    bfloat16, channels-last, cuDNN's autotuner and fused Adam."""

    tuned = True

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.data = config["data"]

    def batches(self, split: str) -> Iterator[Batch]:
        images, labels = _resident(self.data, split, self.device)
        size = self.workload.batch_size if split == "train" else 1000
        if split == "train":
            order = torch.randperm(len(labels), device=self.device)[: len(labels) // size * size]
            images, labels = images[order], labels[order]
            if self.workload.augmented:
                images = _crop_and_flip(images)
        return zip(images.permute(0, 3, 1, 2).split(size), labels.split(size), strict=True)


def _read(data: str, split: str) -> tuple[Any, Any]:
    return np.load(Path(data, f"{split}-images.npy")), np.load(Path(data, f"{split}-labels.npy"))


@cache
def _resident(data: str, split: str, device: str) -> Batch:
    """Standardised [N, H, W, C] images, kept for the next trial of a reused actor."""
    images, labels = (torch.from_numpy(array).to(device) for array in _read(data, split))
    mean, std = torch.tensor([MEAN, STD], device=device)
    standardised = (images / 255 - mean) / std
    return standardised.bfloat16() if device == "cuda" else standardised, labels


def _crop_and_flip(images: Tensor) -> Tensor:
    count, device = len(images), images.device
    places = torch.arange(32, device=device) + torch.randint(-4, 5, (2, count, 1), device=device)
    rows, columns = 31 - (31 - places.abs()).abs()
    columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    each = torch.arange(count, device=device).view(-1, 1, 1)
    return images[each, rows[:, :, None], columns[:, None, :]]


LOOPS: dict[str, type[Loop]] = {"one": Usual, "two": Expert}
