"""The linear classifier that a head starts as: discriminant analysis, fitted in closed form.

A few dozen validation rows cannot tell a good head from a lucky one. Starting every trial from a
fit that is cross-validated on the training rows makes the choice among trials matter little.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_FOLDS = 5
_RIDGES = (0.1, 0.4, 1.5, 5.0)  # times the mean variance, times features per row
_SHARPNESS = torch.logspace(-3, 0.5, 36)


class Discriminant(NamedTuple):
    """Logits are `(unit-length features - centre) / radius @ weight.T + bias`."""

    centre: Tensor
    radius: Tensor
    weight: Tensor
    bias: Tensor


def fit_discriminant(features: Tensor, labels: Tensor, class_weights: Tensor) -> Discriminant:
    """Cross-validation chooses how far to shrink the covariance, and calibrates the logits."""
    rows = F.normalize(features.double())
    centre = rows.mean(0)
    radius = (rows - centre).square().sum(1).mean().sqrt().clamp_min(1e-6)
    rows = (rows - centre) / radius
    classes, weights = len(class_weights), class_weights.double()
    prior = (labels.bincount(minlength=classes) * weights).log().clamp_min(-30)

    folds = labels.argsort(stable=True).argsort() % _FOLDS
    scores = rows.new_zeros(len(_RIDGES), len(rows), classes)
    for fold in folds.unique():
        out = folds == fold
        for number, (weight, bias) in enumerate(_fits(rows[~out], labels[~out], classes)):
            scores[number, out] = F.linear(rows[out], weight, bias)
    losses = torch.tensor(
        [[F.cross_entropy(s * k + prior, labels, weights) for k in _SHARPNESS] for s in scores]
    )
    ridge, level = divmod(int(losses.argmin()), len(_SHARPNESS))
    weight, bias = (part * _SHARPNESS[level] for part in _fits(rows, labels, classes)[ridge])
    return Discriminant(centre.float(), radius.float(), weight.float(), (bias + prior).float())


def _fits(rows: Tensor, labels: Tensor, classes: int) -> list[tuple[Tensor, Tensor]]:
    """The weights and biases for each of `_RIDGES`."""
    count, width = rows.shape
    sums = rows.new_zeros(classes, width).index_add_(0, labels, rows)
    means = sums / labels.bincount(minlength=classes).clamp_min(1)[:, None]
    residuals = rows - means[labels]
    covariance = residuals.T @ residuals / count
    unit = covariance.trace().clamp_min(1e-3) / count
    fits = []
    for ridge in _RIDGES:
        shrunk = covariance + ridge * unit * torch.eye(width)
        weight = torch.cholesky_solve(means.T, torch.linalg.cholesky(shrunk)).T
        fits.append((weight, -(weight * means).sum(1) / 2))
    return fits
