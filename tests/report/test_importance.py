"""Searches whose true importance is known: in the end, `a` always matters most."""

import math
import random

import numpy as np
import pytest

from report import records
from report.pages import Page
from rung.report.importance import RELIABLE, importances
from rung.report.page import render
from rung.report.reading import Reading
from rung.trial import Trial

CURVES = {
    "a throughout": lambda p, e: (0.9 - (p["a"] - 0.6) ** 2 - p["b"] / 15) * (1 - math.exp(-e / 4)),
    "a adds the same at every epoch": lambda p, e: p["a"] / 2 + p["b"] / 10 + 0.4 - 0.4 / e,
    "b only speeds the start": lambda p, e: (
        (0.9 - 0.3 * p["a"]) * (1 - math.exp(-e / (1 + 4 * p["b"])))
    ),
    "a shows only later": lambda p, e: 0.3 * p["b"] / e + (1 - 1 / e) * (0.3 + 0.3 * p["a"]),
}


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("seed", range(2))
def test_under_early_stopping(tmp_path, name, seed):
    leading, _ = importances(Reading(records.halved(tmp_path / "s", CURVES[name], 120, seed)))
    axis, share = leading.shares[0]
    assert axis.name == "a"
    assert share > 0.6


def test_the_page_says_what_was_compared(tmp_path):
    search = records.halved(tmp_path / "s", CURVES["a shows only later"], 120)
    late, early = Page(render(search, [])).text("parameters").split(". ")[:2]
    assert "configs that got there, a mattered most" in late
    assert early.startswith("After epoch 1, among the 120 configs that got there, b mattered most")


def unstopped(path, score, count, space=None, seed=0):
    spec = records.spec_of(space or {name: {"min": 0.0, "max": 1.0} for name in "abcd"})
    rng = random.Random(seed)
    configs = [records.draw(spec, rng) for _ in range(count)]
    trials = [(Trial(n, p), [{"val_accuracy": score(p)}]) for n, p in enumerate(configs)]
    (found,) = importances(Reading(records.write(path, spec, trials)))
    return {axis.name: share for axis, share in found.shares}, found.explained


@pytest.mark.parametrize(
    ("score", "shares"),
    [
        (lambda p: 3 * p["a"] + 2 * p["b"] + p["c"], [9 / 14, 4 / 14, 1 / 14, 0]),
        (lambda p: (p["a"] - 0.5) * (p["c"] - 0.5), [0.5, 0, 0.5, 0]),
    ],
    ids=["a sum", "only together"],
)
def test_shares_are_those_of_the_variance(tmp_path, score, shares):
    found, explained = unstopped(tmp_path / "s", score, 150)
    assert [found[name] for name in "abcd"] == pytest.approx(shares, abs=0.07)
    assert explained > 0.8


def test_a_choice_and_a_parameter_that_applies_only_with_it(tmp_path):
    space = {
        "kind": {"values": ["p", "q", "r"]},
        "idle": {"min": 0.0, "max": 1.0, "when": {"kind": "q"}},
        "x": {"min": 0.0, "max": 1.0},
    }
    found, _ = unstopped(tmp_path / "s", lambda p: (p["kind"] == "q") + p["x"] / 2, 60, space)
    assert found["kind"] > found["x"] > 0.05 > found["idle"]


def test_noise_is_rarely_called_reliable(tmp_path):
    noise = np.random.default_rng(0)
    explained = [
        unstopped(tmp_path / str(seed), lambda p: noise.random(), 12 + seed, seed=seed)[1]
        for seed in range(20)
    ]
    assert sum(share >= RELIABLE for share in explained) <= 2
