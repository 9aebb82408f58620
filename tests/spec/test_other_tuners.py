"""W&B's sweep files and distributions, and Tune's `param_space`, read as specs."""

import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rung
from rung.errors import InputError
from rung.planner.model.cube import Cube
from rung.planner.planner import Planner
from rung.spec.loading import build_spec
from rung.store.program import Program
from rung.worker.adapters.script_text import sweep_command

SWEEP = {"program": "train.py", "method": "random", "metric": {"name": "loss"}}


def sweep(**keys):
    return build_spec(SWEEP | {"parameters": {"x": {"min": 0.0, "max": 1.0}}} | keys)


def drawn(node, count=2000):
    cube = Cube(sweep(parameters={"x": node}).space)
    return [cube.config(np.array([(i + 0.5) / count]))["x"] for i in range(count)]


E_RANGE = {"min": -4, "max": -1}
LAWS = [
    ({"distribution": "uniform", "min": 1, "max": 3}, stats.uniform(1, 2)),
    ({"distribution": "log_uniform", **E_RANGE}, stats.loguniform(math.exp(-4), math.exp(-1))),
    ({"distribution": "inv_log_uniform", **E_RANGE}, stats.loguniform(math.e, math.exp(4))),
    ({"distribution": "log_uniform_values", "min": 1, "max": 90}, stats.loguniform(1, 90)),
    ({"distribution": "inv_log_uniform_values", "min": 1, "max": 9}, stats.loguniform(1, 9)),
    ({"distribution": "normal"}, stats.norm()),
    ({"distribution": "normal", "mu": 9, "sigma": 2}, stats.norm(9, 2)),
    ({"distribution": "log_normal", "mu": 1}, stats.lognorm(1, scale=math.e)),
    ({"distribution": "beta", "a": 2, "b": 5}, stats.beta(2, 5)),
]


@pytest.mark.parametrize(("node", "law"), LAWS)
def test_each_distribution_and_its_rounded_form(node, law):
    values = drawn(node)
    assert type(values[0]) is float and stats.kstest(values, law.cdf).statistic < 0.001
    if not node["distribution"].startswith("inv"):
        rounded = drawn(node | {"distribution": f"q_{node['distribution']}", "q": 0.25})
        assert rounded == [round(value / 0.25) * 0.25 for value in values]


def test_whole_numbers_and_likelier_choices():
    sizes = drawn({"distribution": "q_log_uniform_values", "min": 1, "max": 30, "q": 8})
    assert set(sizes) == {0, 8, 16, 24, 32} and type(sizes[0]) is int
    assert Counter(drawn({"distribution": "int_uniform", "min": 1, "max": 2})) == {1: 1000, 2: 1000}
    likelier = {"values": ["a", "b", "c"], "probabilities": [0.1, 0.9, 0]}
    assert Counter(drawn(likelier)) == {"a": 200, "b": 1800}


@pytest.mark.parametrize("keys", [{}, {"method": "bayes"}, {"method": "bayes", "sampler": "tpe"}])
def test_every_planner_proposes_values_of_the_space(keys):
    parameters = {f"p{i}": node for i, (node, _) in enumerate(LAWS)}
    parameters["q"] = {"distribution": "q_log_uniform_values", "min": 8, "max": 99, "q": 8}
    planner = Planner(spec := sweep(parameters=parameters, **keys))
    for _ in range(8):
        assert spec.space.locate(planner.next().params).keys() == parameters.keys()


def test_a_sweeps_keys_and_that_its_spec_reads_back(monkeypatch):
    monkeypatch.setenv("DATA", "/d")
    spec = sweep(
        run_cap=5,
        project="p",
        description="d",
        early_terminate={"type": "hyperband", "max_iter": 27, "s": 2},
        command=["${env}", "${interpreter}", "${program}", 3, "-d=${envvar:DATA}", "${args_json}"],
    )
    assert (spec.trials, spec.early_stopping.grace, spec.early_stopping.reduction) == (5, 3, 3)
    assert spec.command == ["python", "train.py", "3", "-d=${envvar:DATA}", "${args_json}"]
    assert (spec.env, spec.metric[0].goal) == ({"DATA": "${DATA}"}, "minimize")
    assert build_spec(spec.model_dump()).model_dump() == spec.model_dump()
    assert sweep().early_stopping is None


@given(
    st.dictionaries(st.sampled_from("abc"), st.booleans() | st.none() | st.text() | st.integers())
)
def test_macros_expand_as_wandbs_own_agent_does(tmp_path_factory, config):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    theirs = create_sweep_command_args({"args": {k: {"value": v} for k, v in config.items()}})
    for name in theirs.keys() - {"args_dict"}:
        program = Program(None, [f"${{{name}}}"], {}, None, ".", names=list(config))
        assert (
            sweep_command(program, config, {"seed": 0}, tmp_path_factory.getbasetemp())
            == theirs[name]
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"controller": {"type": "local"}}, "controller: is not supported"),
        ({"early_terminate": {"type": "envelope"}}, "only `type: hyperband`"),
        ({"early_terminate": {"type": "hyperband"}}, "needs `min_iter`"),
        ({"command": ["${program}", "${arg}"]}, "is no macro"),
        ({"metric": None}, "metric: is missing"),
        ({"parameters": {"x": {"distribution": "normal", "sigma": 0}}}, "0 is not above 0"),
        ({"parameters": {"x": {"distribution": "unifrom", "min": 0, "max": 1}}}, "`uniform`"),
        ({"parameters": {"x": {"values": [1, 2], "probabilities": [1]}}}, "for each of"),
    ],
)
def test_what_a_sweep_cannot_have_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        sweep(**keys)


def test_check_prints_the_real_range_of_exponents(tmp_path, caplog):
    (tmp_path / "train.py").write_text("lr")
    lr = {"lr": {"distribution": "log_uniform", "min": 0.0001, "max": 0.1}}
    (file := tmp_path / "sweep.yaml").write_text(json.dumps(SWEEP | {"parameters": lr}))
    assert rung.check(file).space == {"lr": "1.0001 to 1.10517, log scale"}
    assert "takes exponents, so this is 1 to 1.105" in caplog.text
    with pytest.raises(InputError, match="write log_uniform_values"):
        build_spec(
            {"trainable": "a.py:b", "metric": {"name": "a", "goal": "minimize"}, "parameters": lr}
        )


def test_a_param_space_keeps_tunes_meaning():
    from ray import tune

    def spec(space, **keys):
        return build_spec(
            {"trainable": "a.py:b", "metric": "loss", "mode": "min", "param_space": space, **keys}
        )

    mixed = spec(
        {
            "lr": tune.loguniform(1e-4, 1e-1),
            "net": {"depth": tune.randint(1, 4), "min": 2, "sizes": [1, 2]},
            "batch": tune.qrandint(16, 64, 16),
            "noise": tune.qrandn(0, 1, 0.5),
            "drop": tune.quniform(0, 1, 0.25),
            "act": tune.choice(["a", "b"]),
            "clip": {"min": 0, "max": 1},
            "kind": tune.grid_search([1, 2, 3]),
        },
        num_samples=2,
    )
    assert {p.name: str(p) for p in mixed.space.parameters} == {
        "lr": "0.0001 to 0.1, log scale",
        "net.depth": "integers 1 to 3, step 1",
        "net.min": "2",
        "net.sizes": "[1, 2]",
        "batch": "integers 16 to 64, step 16",
        "noise": "-4 to 4, step 0.5, normal(0, 1)",
        "drop": "0 to 1, step 0.25",
        "act": '"a" | "b"',
        "clip": '{"max": 1, "min": 0}',
        "kind": "1 | 2 | 3",
    }
    assert (mixed.trials, mixed.start_with) == (6, [{"kind": n} for n in (1, 2, 3)])
    grid = spec({"a": tune.grid_search([1, 2])}, num_samples=3)
    assert (grid.method, grid.budget, grid.repeats) == ("grid", 2, 3)
    for space in (tune.sample_from(lambda _: 1), [tune.uniform(0, 1)], tune.choice([tune.randn()])):
        with pytest.raises(InputError, match=r"param_space.a: .* not supported"):
            spec({"a": space})
