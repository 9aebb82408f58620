"""Metrics and weights for uneven classes."""

import numpy as np
import pytest
import torch
from sklearn import metrics

from rung_trainables.training.scores import score


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_scores_are_scikit_learns_even_with_ties(classes, seed):
    random = np.random.default_rng(seed)
    labels = np.append(range(classes), random.geometric(0.6, 60) % classes)
    rows = random.normal(size=(20, classes))[random.integers(20, size=len(labels))]
    logits = torch.tensor(rows + np.eye(classes)[labels] * (random.random((len(labels), 1)) < 0.5))
    odds, predicted = logits.softmax(1).numpy(), logits.argmax(1)
    expected = {
        "val_loss": metrics.log_loss(labels, odds),
        "val_accuracy": metrics.accuracy_score(labels, predicted),
        "val_balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "val_macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        "val_roc_auc": metrics.roc_auc_score(
            labels, odds[:, 1] if classes == 2 else odds, multi_class="ovr"
        ),
    }
    assert score("val", logits, torch.tensor(labels), None) == pytest.approx(expected)


def test_balanced_weights_keep_a_rare_class_from_being_ignored(build, tmp_path):
    labels = (np.arange(2000) % 20 == 0).astype(int)
    pixels = np.random.default_rng(0).normal(120, 30, (2000, 2, 2)) + 20 * labels[:, None, None]
    np.savez(tmp_path / "uneven.npz", x=pixels.clip(0, 255), y=labels)
    recalls = []
    for weighting in (None, "balanced"):
        parameters = {"model": "linear", "lr": 0.02, "class_weights": weighting}
        trainable = build(
            "image", data=str(tmp_path / "uneven.npz"), test_fraction=0.3, **parameters
        )
        for _ in range(4):
            trainable.step()
        recalls.append(trainable.test()["test_balanced_accuracy"])
    assert recalls[0] < 0.6 < 0.7 < recalls[1]
