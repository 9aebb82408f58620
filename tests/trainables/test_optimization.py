"""Optimisers against torch's own, and the schedules."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from rung_trainables.settings import Settings, TextSettings
from rung_trainables.training.optimizers import _orthogonalize
from rung_trainables.training.schedules import learning_rates
from rung_trainables.training.step import TrainStep


def settings(**parameters) -> Settings:
    return TextSettings.parse({"data": "unused", "lr": 0.1, "epochs": 4} | parameters)


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("adam", torch.optim.Adam, {"weight_decay": 0.1}),
        ("adamw", torch.optim.AdamW, {"weight_decay": 0.1}),
        ("sgd", torch.optim.SGD, {"momentum": 0}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ],
)
def test_steps_match_a_plain_torch_loop(name, reference, options):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(16, 3))
    plain.unused = nn.Parameter(torch.ones(2))
    ours = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    step = TrainStep(ours, settings(optimizer=name, **options), torch.zeros(1))
    optimizer = reference(plain.parameters(), lr=1, **options)
    for lr in (0.1, 0.05, 0.02):
        inputs, labels = torch.randn(8, 3, 4, 4), torch.randint(3, (8,))
        step(inputs, labels, torch.tensor(lr))
        optimizer.param_groups[0]["lr"] = lr
        optimizer.zero_grad()
        nn.functional.cross_entropy(plain(inputs), labels).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_evens_out_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(_orthogonalize(100 * torch.randn(shape), torch.float32))
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, [1, 1, 1, 1]),
        ({"schedule": "step", "decay_every": 2, "lr_decay": 0.5}, [1, 1, 0.5, 0.5]),
        ({"schedule": "exponential", "decay_every": 2, "lr_decay": 0.25}, [1, 0.5, 0.25, 0.125]),
        ({"schedule": "piecewise", "milestones": [1, 3]}, [1, 0.1, 0.1, 0.01]),
        ({"schedule": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, [1, 0.8536, 0.5, 0.1464]),
        ({"schedule": "linear", "warmup_epochs": 2}, [0.05, 0.55, 1, 0.5]),
        ({"schedule": "plateau", "decay_every": 2}, [1, 1, 1, 0.1]),
    ],
)
def test_rates_at_the_start_of_each_epoch(parameters, expected):
    losses = [1.0, 1.1, 1.0]
    rates = [learning_rates(settings(**parameters), losses[:epoch], 10)[0] for epoch in range(4)]
    assert np.array(rates) / 0.1 == pytest.approx(expected, abs=1e-4)


def test_one_cycle_rises_to_lr_and_falls_to_nearly_nothing():
    one_cycle = settings(schedule="one_cycle", epochs=10)
    rates = np.concatenate([learning_rates(one_cycle, [0.0] * epoch, 10) for epoch in range(10)])
    assert rates[30] == pytest.approx(0.1)
    assert (np.diff(rates[:30]) > 0).all() and (np.diff(rates[30:]) < 0).all()
    assert 0 < rates[-1] < 1e-3
