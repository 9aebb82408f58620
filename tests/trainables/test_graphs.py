"""The logic of graphs and of float16, on a double of CUDA. `test_cuda.py` needs a real card."""

import pytest
import torch

from cuda_doubles import Card
from rung_trainables.errors import RestartError
from rung_trainables.training import precision

SMALL = {"train_size": 256}
FAST = {"recipe": "fast", "batch_size": 64, "widths": [8, 16]}
LATE_BRANCH = """
class Net(nn.Linear):
    def __init__(self):
        super().__init__(64, 10)
        self.calls = 0
    def forward(self, x):
        self.calls += self.training
        return super().forward(x.flatten(1)) * {factor}
"""


@pytest.fixture
def card(monkeypatch):
    return Card(monkeypatch)


def losses(trainable, name="val_loss"):
    return [trainable.step()[name] for _ in range(2)]


@pytest.mark.parametrize(
    ("kind", "shape", "settings"),
    [
        ("image", {"batch_norm": True}, ["dropout", "block_dropout", "weight_decay", "lr"]),
        ("image", {"optimizer": "sgd", "clip_norm": 1}, ["weight_decay", "label_smoothing"]),
        ("image", FAST, ["lr", "momentum", "weight_decay", "head_lr", "bias_lr"]),
        ("text", {"optimizer": "adamw"}, ["dropout", "weight_decay", "lr"]),
    ],
)
def test_one_graph_serves_each_trial_of_a_shape(card, build, kind, shape, settings):
    for seed, value in enumerate([0.01, 0.1, 0.03]):
        parameters = SMALL | shape | dict.fromkeys(settings, value)
        expected = losses(build(kind, seed, cuda_graph=False, **parameters))
        graphed = build(kind, seed, **parameters)
        assert losses(graphed) == expected
        graphed.close()
    assert card.captures == 1


@pytest.mark.parametrize(
    "change",
    [
        {"momentum": 0.5},
        {"nesterov": True},
        {"clip_norm": 0.1},
        {"batch_size": 32},
        {"dropout": 0.5},
        {"weight_decay": 0.5},
        {"label_smoothing": 0.5},
        {"residual": True},
        {"optimizer": "adam"},
    ],
)
def test_what_a_graph_cannot_change_gets_a_graph_of_its_own(card, build, change):
    parameters = SMALL | {"optimizer": "sgd"}
    earlier = build("image", **parameters)
    earlier.step()
    earlier.close()
    expected = losses(build("image", cuda_graph=False, **parameters | change))
    assert losses(build("image", **parameters | change)) == expected
    assert card.captures == 2


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd", "muon"])
def test_settings_held_in_tensors_train_as_plain_numbers_do(build, monkeypatch, optimizer):
    parameters = SMALL | {"optimizer": optimizer, "weight_decay": 0.05, "label_smoothing": 0.1}
    expected = losses(build("image", **parameters))
    Card(monkeypatch)
    assert losses(build("image", **parameters)) == pytest.approx(expected, rel=1e-3)


def test_kept_graphs_make_way_when_they_fill_their_part_of_the_card(card, build):
    card.reserved = 40
    for width in (4, 5, 4):
        trainable = build("image", widths=[width], **SMALL)
        trainable.step()
        trainable.close()
    assert card.captures == 3


def test_a_users_model_is_not_captured_unless_they_ask(card, build, own_model):
    model = own_model(LATE_BRANCH.format(factor="(1 if self.calls < 5 else 5)"))
    expected = losses(build("image", model=model, cuda_graph=False))
    assert losses(build("image", model=model)) == expected
    assert card.captures == 0
    assert losses(build("image", model=model, cuda_graph=True)) != expected


@pytest.mark.parametrize(
    ("factor", "fault", "reason"),
    [
        ("1", "memory", "out of memory"),
        ("(1 + 0 * x.sum().item())", None, "synchronizing"),
        ("(1 + 0 * __import__('random').random())", None, "random numbers"),
    ],
)
def test_a_step_that_cannot_be_captured_trains_eagerly(
    card, build, own_model, caplog, factor, fault, reason
):
    model = own_model(LATE_BRANCH.format(factor=factor))
    expected = losses(build("image", model=model, **SMALL))
    card.fault = fault
    assert losses(build("image", model=model, cuda_graph=True, **SMALL)) == expected
    assert reason in caplog.text


def test_a_graph_that_differs_from_the_eager_step_is_not_used(card, build, own_model, caplog):
    model = own_model(LATE_BRANCH.format(factor="self.calls"))
    build("image", model=model, cuda_graph=True, **SMALL).step()
    assert "differs from the eager step" in caplog.text


def test_an_aborted_capture_asks_for_a_new_process_without_graphs(card, build):
    card.fault = "abort"
    with pytest.raises(RestartError) as raised:
        build("image").step()
    assert raised.value.changes == {"cuda_graph": False}


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [((9, 0), torch.bfloat16), ((7, 5), torch.float16), ((6, 1), torch.float32)],
)
def test_each_card_gets_the_half_precision_that_it_is_fast_at(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: capability >= (8, 0))
    assert precision._fastest_on_card() == dtype


@pytest.mark.parametrize("parameters", [{"lr": 0.01}, {"optimizer": "sgd", "lr": 0.1}, FAST])
def test_float16_skips_steps_that_overflow_and_then_learns(card, build, monkeypatch, parameters):
    in_float32 = losses(build("image", **parameters), "train_loss")
    monkeypatch.setattr(precision, "_fastest_dtype", lambda batch: torch.float16)
    trainable = build("image", **parameters)
    trainable.train_step.loss_scale.factor.fill_(2.0**24)
    first, second = losses(trainable, "train_loss")
    assert second < first
    assert second == pytest.approx(in_float32[1], abs=0.35)
    assert 1 < trainable.state_dict()["loss_scale"][0] < 2.0**24


def test_a_users_model_never_gets_float16(build, own_model, monkeypatch):
    monkeypatch.setattr(precision, "_fastest_dtype", lambda batch: torch.float16)
    trainable = build("image", model=own_model(LATE_BRANCH.format(factor=1)))
    assert trainable.train_step.dtype == torch.float32
