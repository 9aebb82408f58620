"""Class probabilities: scoring them, and weighting several models' into one."""

import numpy as np

_FLOOR = 1e-12


def accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float((probabilities.argmax(1) == labels).mean())


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(labels)), labels].clip(_FLOOR)).mean())


def confusion(probabilities: np.ndarray, labels: np.ndarray) -> list[list[int]]:
    classes = probabilities.shape[1]
    cells = np.bincount(labels * classes + probabilities.argmax(1), minlength=classes**2)
    return cells.reshape(classes, classes).tolist()


def fit_weights(members: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mixture of `members` (member, example, class) with the least log loss.

    The problem is convex, and expectation-maximisation keeps the weights a distribution.
    """
    likelihoods = members[:, np.arange(len(labels)), labels].astype(np.float64).clip(_FLOOR)
    weights = np.full(len(members), 1 / len(members))
    for _ in range(500):
        weights *= (likelihoods / (weights @ likelihoods)).mean(1)
    weights[weights < min(1e-3, weights.max())] = 0
    return weights / weights.sum()
