"""Specs as people type and save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rung
from rung.errors import InputError
from rung.spec.loading import build_spec, load_spec

HEAD = "trainable: t.py:f\nmetric: {name: m, goal: maximize}\n"
CLEAN = HEAD + "parameters:\n  lr: {min: 1e-3, max: 5E-1, log: true}\n  é: {values: [on, off]}\n"


@pytest.fixture
def load(tmp_path):
    def load(content, **overrides):
        (tmp_path / "s.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_spec(tmp_path / "s.yaml", overrides)

    return load


def test_numbers_are_numbers_and_words_are_words(load):
    spec = load(CLEAN + "  day: 2026-01-31\n  no: no\n  code: '010'\n")
    assert spec.parameters == {
        "lr": {"min": 0.001, "max": 0.5, "log": True},
        "é": {"values": ["on", "off"]},
        "day": "2026-01-31",
        "no": "no",
        "code": "010",
    }


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (
            "trials: 2\ntrials: 3\nparameters: {}",
            's.yaml:4: found duplicate key "trials"; keep one',
        ),
        ("trails: 2\nparameters: {}", "s.yaml:3: trails: unknown key; did you mean `trials`?"),
        ("run_cap: 2\nparameters: {}", "Rung calls it `trials`"),
        ("parameters:\n  a: {min: 0, max: 1, log: true}", "s.yaml:4: parameters.a.min: a log"),
        ("parameters:\n  a: [1, 2]", "{values: [1, 2]} to choose among its items, or {value: [1"),
        ("parameters:\n  a: {min: 2, max: 1}", "swap them"),
        ("parameters:\n  a: {low: 1, high: 2}", "Rung calls it `min`"),
        ("parameters:\n  a: {value: 1, when: {b: 1}}", "is not a parameter"),
        ("parameters:\n\ta: 1", "indent with spaces"),
        ("parameters:\xa0{a: 1}", "no-break spaces"),
        ("method: grid\nparameters:\n  a: {min: 0.0, max: 1.0}", "add `step`"),
        ("method: random\nlearn_from: a\nparameters: {}", "learns from nothing"),
        ("timeout: soon\nparameters: {}", "is not a duration"),
        ("constraints: [fast]\nparameters: {}", "is not a constraint"),
        ("start_with: [{a: 3}]\nparameters:\n  a: {min: 0, max: 2}", "widen the space"),
    ],
)
def test_an_error_gives_file_line_field_and_remedy(load, tail, message):
    with pytest.raises(InputError) as raised:
        load(HEAD + tail)
    assert message in str(raised.value)


def test_defaults_follow_the_method(load):
    assert load(CLEAN).method == "bayes"
    assert load(CLEAN).early_stopping.mode == "promote"
    assert load(HEAD + "method: grid\nparameters: {a: {min: 1, max: 3}}").early_stopping is None
    assert load(CLEAN, trial_timeout="1h30m").trial_timeout == 5400


WORDS = st.sampled_from(["min", "max", "step", "log", "value", "values", "when", "a", "a.b", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)


@given(
    st.sampled_from(sorted(rung.schema()["properties"])),
    VALUES,
    st.dictionaries(WORDS, VALUES, max_size=3),
)
def test_any_mapping_is_a_spec_that_survives_recording_or_a_clear_error(key, value, parameters):
    base = {"trainable": "t.py:f", "metric": {"name": "m", "goal": "maximize"}}
    for data in ({**base, "parameters": parameters}, {**base, "parameters": {}, key: value}):
        try:
            spec = build_spec(data)
        except InputError:
            continue
        recorded = json.dumps(spec.model_dump())
        assert build_spec(json.loads(recorded)).model_dump() == json.loads(recorded)
