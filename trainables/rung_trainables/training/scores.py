"""What is measured on a held-out split, and how much each class counts."""

from __future__ import annotations

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rung_trainables.data.dataset import Indices
from rung_trainables.settings import SCORES


def class_weights(labels: Indices, classes: int, weighting: str | None) -> Tensor | None:
    """If "balanced", all classes count the same in total, and the mean row counts 1."""
    if weighting != "balanced":
        return None
    counts = np.bincount(labels, minlength=classes)
    return torch.tensor(
        len(labels) / np.count_nonzero(counts) / counts.clip(1), dtype=torch.float32
    )


def score(split: str, logits: Tensor, labels: Tensor, weights: Tensor | None) -> dict[str, float]:
    """The means over classes are scikit-learn's: F1 also counts those that are only predicted.

    A model that has diverged scores NaN throughout, though `argmax` would still pick classes.
    """
    loss = F.cross_entropy(logits, labels, weights).item()
    if not math.isfinite(loss):
        return {f"{split}_{name}": math.nan for name in SCORES}
    classes, predicted, truth = logits.shape[1], logits.argmax(1).numpy(), labels.numpy()
    actual, claimed, right = (
        np.bincount(rows, minlength=classes)
        for rows in (truth, predicted, truth[truth == predicted])
    )
    present, named = actual > 0, actual + claimed > 0
    scores = {
        "loss": loss,
        "accuracy": right.sum() / len(truth),
        "balanced_accuracy": (right[present] / actual[present]).mean(),
        "macro_f1": (2 * right[named] / (actual + claimed)[named]).mean(),
        "roc_auc": _roc_auc(logits.double().log_softmax(1).numpy(), truth),
    }
    return {f"{split}_{name}": float(value) for name, value in scores.items()}


def _roc_auc(log_odds: NDArray[np.float64], labels: Indices) -> float:
    """Each class against the rest, averaged. Ties count half. It needs two classes."""
    present = np.unique(labels)
    if len(present) < 2:
        return math.nan
    areas = []
    for label in present:
        own, rest = log_odds[labels == label, label], np.sort(log_odds[labels != label, label])
        beaten = rest.searchsorted(own, "left") + rest.searchsorted(own, "right")
        areas.append(beaten.mean() / 2 / len(rest))
    return float(np.mean(areas))
