"""The built-in networks, the example specs that describe them, and the user's own."""

from itertools import product
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML
from torch import nn

from rung_trainables.models.cnn import Residual, build_cnn
from rung_trainables.models.words import tokenize
from rung_trainables.settings import ImageSettings, check

EXAMPLES = Path(__file__).parents[2] / "examples"
SPECS = [
    path for name in ("digits", "cifar10*", "study-*") for path in EXAMPLES.glob(f"{name}.yaml")
]


def at_end(parameter, end):
    """The parameter with each range and choice at its first (0) or last (-1) value."""
    if not isinstance(parameter, dict):
        return parameter
    if "value" in parameter:
        return parameter["value"]
    if "values" in parameter or "min" in parameter:
        return (parameter.get("values") or [parameter["min"], parameter["max"]])[end]
    return {name: at_end(inner, end) for name, inner in parameter.items()}


def cifar_network(study):
    parameters = YAML(typ="safe").load(EXAMPLES / f"study-{study}.yaml")["parameters"]
    return build_cnn(ImageSettings.parse(at_end(parameters, 0)), (32, 32, 3), classes=10)


def count(tensors):
    return sum(tensor.numel() for tensor in tensors if tensor.is_floating_point())


def test_published_parameter_counts():
    assert count(cifar_network("b").parameters()) == 815_018
    assert count(cifar_network("c").parameters()) == 551_722
    assert count(cifar_network("c").state_dict().values()) == 552_874


@pytest.mark.parametrize("path", sorted(SPECS), ids=lambda path: path.stem)
def test_every_variant_of_an_example_is_valid(path):
    spec = YAML(typ="safe").load(path)
    for end, changes in product((0, -1), [{}, *spec.get("variants", {}).values()]):
        check(spec["trainable"], at_end(spec["parameters"], end) | changes)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 3)),
    parameters=st.fixed_dictionaries(
        {
            "widths": st.lists(st.integers(1, 4), min_size=1, max_size=5),
            "depth": st.integers(1, 9),
            "kernel_size": st.sampled_from([1, 3, 5]),
            "pools": st.none() | st.integers(0, 6),
            "dense": st.lists(st.integers(1, 4), max_size=2),
            **dict.fromkeys(("residual", "batch_norm", "global_pool"), st.booleans()),
        }
    ),
)
def test_any_cnn_fits_any_image_and_has_the_depth_asked_for(shape, parameters):
    network = build_cnn(ImageSettings.parse({"data": "unused"} | parameters), shape, classes=3)
    assert network(torch.ones(2, shape[2], *shape[:2])).shape == (2, 3)
    convolutions = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.bias is not None]
    assert len(convolutions) == parameters["depth"]
    assert any(isinstance(m, Residual) for m in network.modules()) == parameters["residual"]


def test_skip_connections_let_a_deep_network_learn(build):
    deep = {"depth": 24, "lr": 0.003, "batch_size": 32}
    assert build("image", **deep).step()["val_accuracy"] < 0.2
    assert build("image", residual=True, **deep).step()["val_accuracy"] > 0.5


@pytest.mark.parametrize(
    "parameters",
    [
        {"model": "linear", "lr": 0.03},
        {"recipe": "fast", "widths": [16, 32], "test_views": 1, "augment": {"crop": 0}},
    ],
)
def test_other_models_learn(build, parameters):
    trainable = build("image", epochs=3, **parameters)
    assert [trainable.step() for _ in range(3)][-1]["val_accuracy"] > 0.9


def test_mirrored_views_make_predictions_blind_to_mirroring(build):
    exported, example = build("image", test_views=2).export()
    images = torch.from_numpy(example)
    torch.testing.assert_close(exported(images), exported(images.flip(2)))


def test_own_model_gets_its_arguments_and_may_use_view(build, own_model):
    model = own_model("""
class Net(nn.Module):
    def __init__(self, num_classes, in_channels, filters, dropout=0.9):
        super().__init__()
        self.convs = nn.Sequential(nn.Conv2d(in_channels, 4, 3), nn.Conv2d(4, filters, 3))
        self.out = nn.Sequential(nn.Dropout(dropout), nn.LazyLinear(num_classes))
    def forward(self, x):
        return self.out(self.convs(x).view(len(x), -1))
""")
    trainable = build("image", model=model, model_args={"filters": 6}, dropout=0.1, lr=0.02)
    network = trainable.model.network
    assert (network.convs[1].out_channels, network.out[0].p) == (6, 0.1)
    assert trainable.step()["val_accuracy"] > 0.8


def test_own_text_model(build, own_model):
    model = own_model("def Net(vocab_size, num_classes): return nn.EmbeddingBag(vocab_size, 2)")
    trainable = build("text", model=model, lr=0.3, vocab_size=9)
    assert [trainable.step() for _ in range(3)][-1]["val_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("Net = nn.Flatten", "own_net.py:Net", r"returns \[2, 64\] .* 10 classes"),
        ("Net = nn.Flatten", "own_net.py:Nett", "Did you mean 'Net'"),
        ("Net = nn.Flatten", "nets/own.py:Net", "was not found"),
        ("Net = nn.Flatten", "../own_net.py:Net", "inside the spec's folder"),
        ("def Net(width): ...", "own_net:Net", "model_args: .* 'width'"),
        ("def Net(): ...", "own_net.py:Net", "not a torch.nn.Module"),
    ],
)
def test_own_model_errors(build, own_model, source, reference, message):
    own_model(source)
    with pytest.raises(ValueError, match=message):
        build("image", model=reference)


def test_tokens():
    assert tokenize(" Don\u2019t 'STOP', cafe\u0301! 猫です हिंदी") == [
        "don't", "'", "stop", "'", ",", "café", "!", "猫", "で", "す", "हिंदी"
    ]  # fmt: skip
