"""The replay benchmark, on a small made-up table."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd


def test_the_command_compares_rung_with_a_peer(tmp_path):
    rates = np.random.default_rng(0).uniform(0.1, 1, 200)
    curves = [[abs(rate - 0.4) + 1 / epoch for epoch in range(1, 7)] for rate in rates]
    curves[0][2] = np.nan
    pd.DataFrame({"lr": rates, "val_loss": curves}).to_parquet(tmp_path / "toy.parquet")
    family = {
        "metric": "val_loss",
        "space": {"lr": {"low": 0.1, "high": 1, "log": True}},
        "tasks": {"toy": {"file": "toy.parquet"}},
    }
    (tmp_path / "spaces.json").write_text(json.dumps({"toys": family}))
    command = [sys.executable, "-m", "benchmarks.replay", tmp_path, "--seeds", "2", "--methods"]
    run = partial(subprocess.check_output, cwd=Path(__file__).parents[2], text=True)
    output = run([*command, "rung", "tpe-hyperband", "one-epoch"])
    assert "| Rung | 2 |" in output and "Times less training" in output
    assert "nan" not in output
    regret = json.loads(run([*command, "rung", "--json"]))["regret"]["rung"]["toys_toy"]
    assert 0 <= regret["16"] <= regret["8"] <= regret["4"] < 1
