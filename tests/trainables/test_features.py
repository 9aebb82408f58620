"""The cache of a frozen network's output, and the classifier that is fitted to it."""

import multiprocessing
import os

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from rung_trainables.models.backbones import Backbone, Head
from rung_trainables.pretrained import features
from rung_trainables.pretrained.cut import find_cut
from rung_trainables.pretrained.discriminant import fit_discriminant
from rung_trainables.pretrained.features import Computing, Features

VALUES = np.random.default_rng(0).random((200, 5, 3), np.float32)


@pytest.fixture(autouse=True)
def _own_cache(_worker, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def store(key="key", compute=VALUES.__getitem__, lengths=None):
    return Features(key, len(VALUES), lambda: Computing(compute, lengths), lengths)


def test_ragged_rows_come_back_padded_with_zeros():
    lengths, rows = np.arange(200) % 5 + 1, np.array([7, 0, 196])
    expected = (VALUES * (np.arange(5) < lengths[:, None])[..., None])[rows, :3]
    assert np.array_equal(store(lengths=lengths)[rows], expected)
    assert np.array_equal(store(compute=None, lengths=lengths)[rows], expected)


def test_workers_share_out_the_rows_and_outlive_one_that_dies(tmp_path):
    context = multiprocessing.get_context("fork")
    meeting = context.Barrier(3)

    def work(dies):
        waits = [meeting]

        def compute(rows):
            if waits:  # All three get here only if they hold different batches.
                waits.pop().wait(60)
            if dies:
                os._exit(0)
            with (tmp_path / "computed").open("a") as file:
                print(*rows, file=file)
            return VALUES[rows]

        store(compute=compute).fill(np.arange(200))

    workers = [context.Process(target=work, args=[dies]) for dies in (True, False, False)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert sorted(map(int, (tmp_path / "computed").read_text().split())) == list(range(200))
    assert np.array_equal(store(compute=None)[np.arange(200)], VALUES)


def test_the_least_recently_used_make_room_and_stay_readable_while_open(monkeypatch):
    monkeypatch.setattr(features, "MAX_BYTES", 2.5 * VALUES.nbytes)
    rows, old = np.arange(200), store("old")
    old.fill(rows)
    os.utime(features._path("old"), (0, 0))
    for key in ("recent", "new"):
        store(key).fill(rows)
    assert [features._path(key).exists() for key in ("old", "recent", "new")] == [0, 1, 1]
    assert np.array_equal(old[rows], VALUES)
    assert not features.has_room("large", 3 * VALUES.nbytes)


@pytest.mark.parametrize("bypass", [0, 1])
def test_a_network_is_cut_only_where_one_tensor_crosses(bypass):
    class Network(Backbone):
        def forward(self, rows):
            stem = self.network[0](rows.flatten(1))
            return self.network[2](self.network[1](stem)) + bypass * stem

        def stand_in(self, hidden):
            return torch.zeros(1, 2, 2)

    layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3)).requires_grad_(False)
    layers[2].requires_grad_()
    cut = find_cut(Network(layers, [["0.weight", "0.bias"]]), torch.rand(2, 2, 2))
    assert (cut and cut.first) == (None if bypass else "network.2")


def test_the_fitted_head_is_calibrated_and_no_worse_than_logistic_regression():
    random = np.random.default_rng(0)
    labels = np.arange(4200) % 4
    mixing = random.normal(size=(8, 128))
    rows = random.normal(size=(4, 128))[labels] / 5 + random.normal(size=(4200, 128))
    rows = torch.tensor(rows + random.normal(size=(4200, 8)) @ mixing + 3, dtype=torch.float32)
    fitted = fit_discriminant(rows[:200], torch.tensor(labels[:200]), torch.ones(4))
    odds = Head(fitted._asdict(), nn.Linear(128, 4))(rows[200:]).softmax(1).detach().numpy()
    accuracy = (odds.argmax(1) == labels[200:]).mean()
    for strength in (0.01, 1):
        reference = LogisticRegression(C=strength, max_iter=999).fit(rows[:200], labels[:200])
        assert accuracy >= reference.score(rows[200:], labels[200:]) - 0.01
    assert odds.max(1).mean() == pytest.approx(accuracy, abs=0.05)


@pytest.mark.parametrize("rows", [torch.ones(2, 3), torch.zeros(6, 3), torch.eye(2)])
def test_the_fit_is_finite_on_next_to_no_data(rows):
    fitted = fit_discriminant(rows, torch.arange(len(rows)) % 2, torch.ones(3))
    assert all(part.isfinite().all() for part in fitted)
