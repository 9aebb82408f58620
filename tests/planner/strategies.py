"""Random spaces and searches for the property tests."""

import math
import random
from typing import Any

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from planner.bench import UNIT, Objective, make_spec
from rung.params import Params, identity
from rung.spec.model import Spec
from rung.trial import Score

quick = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

FINITE = [
    {"values": ["adam", "sgd"]},
    {"values": [None, True, 1, [1, 2], {"a": 1}]},
    {"values": [64, 0.5, 8]},
    {"min": 2, "max": 9, "step": 3},
    {"min": 1, "max": 4, "log": True},
    {"min": 0.1, "max": 0.35, "step": 0.1},
    {"value": 7},
]
CONTINUOUS = [UNIT, {"min": 1e-6, "max": 0.1, "log": True}, {"min": -5.0, "max": 5.0}]


@st.composite
def spaces(draw: st.DrawFn, finite: bool = False) -> dict[str, Any]:
    """Up to three parameters, some nested, and some applying only for one value of an earlier."""
    domains = draw(
        st.lists(st.sampled_from(FINITE + CONTINUOUS * (not finite)), min_size=1, max_size=3)
    )
    parameters: dict[str, Any] = {}
    conditions: list[dict[str, Any]] = []
    for name, domain in zip("abc", domains, strict=False):
        node = dict(domain)
        if conditions and draw(st.booleans()):
            node["when"] = draw(st.sampled_from(conditions))
        is_nested = draw(st.booleans())
        parameters[name] = {"inner": node} if is_nested else node
        if domain in FINITE:
            first = domain.get("values", [domain.get("min", domain.get("value"))])[0]
            conditions.append({f"{name}.inner" if is_nested else name: [first]})
    return parameters


@st.composite
def specs(draw: st.DrawFn) -> Spec:
    method = draw(st.sampled_from(["bayes", "bayes", "random", "grid"]))
    repeats = draw(st.sampled_from([1, 1, 1, 2]))
    stopping = ["asha", {"grace": 2, "reduction": 2}, {"mode": "stop"}, "none", "asha"]
    return make_spec(
        draw(spaces(finite=method == "grid")),
        method=method,
        metric=[{"name": name, "goal": "minimize"} for name in "pq"[: draw(st.integers(1, 2))]],
        trials=draw(st.sampled_from([24, 14, 1])),
        epochs=draw(st.sampled_from([9, 5, 1])),
        early_stopping="none" if repeats > 1 else draw(st.sampled_from(stopping)),
        repeats=repeats,
        plateau=draw(st.sampled_from([None, None, 10])),
        seed=draw(st.integers(0, 9)),
    )


def rough(spec: Spec) -> Objective:
    """Arbitrary but repeatable results, with ties, divergence and missed constraints."""

    def objective(params: Params, epoch: int) -> float | Score:
        luck = random.Random(f"{identity(params)} {epoch}")
        if luck.random() < 0.04:
            return math.nan
        losses = tuple(round(luck.random() / epoch, 1) for _ in spec.metric)
        return Score(luck.choice([0, 0, 0, 0.5]), losses)

    return objective
