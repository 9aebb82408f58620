import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rung.store.program import Program
from rung.worker.adapters.script_text import command_line, parse_metrics, split_redraws

CONFIG = {"lr": -0.5, "on": True, "off": False, "net": {"sizes": [1, 2]}, "s": "a b", "seed": 0}


@pytest.mark.parametrize(
    ("style", "words"),
    [
        ("equals", ["--lr=-0.5", "--on=true", "--off=false", "--net.sizes=[1, 2]", "--s=a b"]),
        ("argparse", ["--lr=-0.5", "--on", "--net.sizes", "1", "2", "--s", "a b"]),
        ("hydra", ["lr=-0.5", "on=true", "off=false", "net.sizes=[1,2]", "s='a b'"]),
    ],
)
def test_argument_styles(style, words):
    program = Program(None, ["x", "{seed}"], {"arguments": style}, None, ".", implied=["seed"])
    assert command_line(program, CONFIG, {"seed": 7}) == ["x", "7", *words]


@pytest.mark.parametrize(
    ("line", "metrics"),
    [
        ("epoch=1, val/acc=0.5, loss=1e-3.", {"epoch": 1, "val/acc": 0.5, "loss": 0.001}),
        ("\x1b[32mloss = tensor(0.25)\x1b[0m", {"loss": 0.25}),
        ('INFO {"loss": 2, "note": "x"}', {"loss": 2}),
        ("{'eval_loss': '0.69', 'epoch': 0.25}", {"eval_loss": 0.69, "epoch": 0.25}),
        ("Epoch [3/10] loss=2", {"epoch": 3, "loss": 2}),
        ("best epoch 3, per epoch: 12s, loss=2", {"loss": 2}),
        ("loss=inf", {"loss": math.inf}),
        ("version=1.2.3 model=3b", {}),
    ],
)
def test_printed_metrics(line, metrics):
    assert parse_metrics(line, None, {}) == metrics


PIECES = [
    "=",
    "{",
    "}",
    "[",
    "]",
    "'",
    '"',
    ":",
    "1",
    ".",
    "e",
    "-",
    " ",
    "\r",
    "epoch",
    "nan",
    "/",
    "é",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, r"(?P<a>\S+)"]))
def test_any_line_gives_numbers_or_nothing(text, pattern):
    for line in (text, text * 3000):
        metrics = parse_metrics(split_redraws(line)[0], pattern, {})
        assert all(type(value) is float for value in metrics.values())
