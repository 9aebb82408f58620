import math

import pytest

from rung.store.program import Program
from rung.worker.script_text import command_line, parse_metrics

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
        ("loss=inf", {"loss": math.inf}),
        ("version=1.2.3 model=3b", {}),
    ],
)
def test_printed_metrics(line, metrics):
    assert parse_metrics(line, None) == metrics
