"""A ranking of configs as a sum of smooth effects, one for each parameter and each pair.

It is a Bayesian linear model whose prior size for each effect is learnt (automatic relevance
determination), so that parameters which do nothing drop out.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from rung.report.axes import Axis

MOST_PAIRED = 8
"""With more parameters than this, there are too many pairs to learn."""
_WAVES = np.arange(1, 7)
_ROUNDS = 10


def _ranks(values: np.ndarray) -> np.ndarray:
    """With mean 0 and, unless all are tied, variance 1. Ties share a rank."""
    ordered = np.sort(values)
    ranked = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return (ranked - ranked.mean()) / (ranked.std() or 1)


def effects(
    axes: Sequence[Axis], places: list[int], losses: np.ndarray
) -> tuple[np.ndarray, float]:
    """The variance of each axis's effect, with half of each pair's; and the share explained."""
    terms: dict[tuple[int, ...], np.ndarray] = {(i,): _basis(a, places) for i, a in enumerate(axes)}
    for a, b in itertools.combinations(range(len(axes)), 2) if len(axes) <= MOST_PAIRED else ():
        terms[a, b] = (terms[a,][:, :3, None] * terms[b,][:, None, :3]).reshape(len(places), -1)
    x, y = np.hstack(list(terms.values())), _ranks(losses)
    term_of = np.repeat(np.arange(len(terms)), [basis.shape[1] for basis in terms.values()])
    folds = np.arange(len(y)) % max(2, min(10, 400 // len(y)))
    with threadpool_limits(1):  # The matrices are small, and trials may be using the cores.
        weights, _ = _fit(x, term_of, y)
        error = 0.0
        for fold in set(folds):
            seen = folds != fold
            slopes, offset = _fit(x[seen], term_of, y[seen])
            error += ((x[~seen] @ slopes + offset - y[~seen]) ** 2).sum()
    sizes = np.zeros(len(axes))
    for term, (owners, basis) in enumerate(terms.items()):
        sizes[list(owners)] += (basis @ weights[term_of == term]).var() / len(owners)
    return sizes, max(0.0, float(1 - error / len(y)))


def _basis(axis: Axis, places: list[int]) -> np.ndarray:
    """Waves along a numeric axis, or a column for each value. 0 where it does not apply."""
    along = np.array(axis.places)[places]
    if axis.is_numeric:
        basis = np.cos(np.pi * np.outer(along, _WAVES)) / _WAVES
    else:
        basis = 1.0 * (along[:, None] == np.unique(along))
    is_used = (along >= 0)[:, None]
    return (basis - (basis * is_used).sum(0) / max(is_used.sum(), 1)) * is_used


def _fit(x: np.ndarray, term_of: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights and an offset, by MacKay's updates of each term's prior variance and the noise."""
    prior, noise = np.full(term_of[-1] + 1, 1 / (term_of[-1] + 1)), 0.3
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv((x * prior[term_of]) @ x.T + 1 + noise * np.eye(len(y)))
        dual = inverse @ y
        weights = prior[term_of] * (x.T @ dual)
        determined = prior * np.bincount(term_of, ((inverse @ x) * x).sum(0))
        prior = np.bincount(term_of, weights**2) / (determined + 0.1)
        noise = max(noise * (dual @ dual) / np.trace(inverse), 1e-3)
    return weights, float(dual.sum())
