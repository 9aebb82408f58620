"""Whatever is typed gives a value or a clear error: never a traceback."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rung
from rung.api.request import anchored
from rung.errors import InputError
from rung.spec.goal import Constraint
from rung.spec.idle_settings import idle_settings
from rung.spec.loading import build_spec, parse_overrides
from rung.spec.misreadings import misreadings

BASE = {
    "trainable": "t.py:f",
    "metric": {"name": "m", "goal": "maximize"},
    "parameters": {"a": {"min": 1, "max": 9}, "b": {"values": ["x", "y"]}},
}


def typed(*pieces, most=8):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


KEYS = st.builds(
    lambda first, rest: ".".join([first, *rest]),
    st.sampled_from([*sorted(rung.schema()["properties"]), *["parameters"] * 20, "variants", ""]),
    st.lists(
        st.sampled_from(
            ["a", "b", "0", "min", "max", "step", "log", "values", "value", "when", "name", "grace"]
        ),
        max_size=3,
    ),
)
SCALARS = st.sampled_from(
    [
        "0",
        "1",
        "-1",
        "1e-3",
        "1e999",
        "1e-320",
        "1e299",
        ".nan",
        ".inf",
        "0x1f",
        "1_0",
        "true",
        "null",
        "x",
        "é",
        "''",
        "m<1",
        "2h",
        "[]",
        "{}",
        "t.py:f",
    ]
)
NESTED = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(
            st.sampled_from(
                ["min", "max", "step", "log", "values", "value", "when", "a", "b", "1"]
            ),
            inner,
            max_size=3,
        ).map(lambda pairs: "{" + ", ".join(f"{k}: {v}" for k, v in pairs.items()) + "}")
    ),
    max_leaves=6,
)
NOISE = typed(
    *"[]{},:-?#&*!|>'\"%@`=~\\ \t\n\0\xa0\udcff",
    *("a", "1", "0x", "<<: ", "&a ", "*a ", "---", "\\U", "ffffffff", "%YAML 1.3\n", "./"),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "set", "omap", "pairs", "binary", "map")),
)


@settings(max_examples=300)
@given(st.lists(st.builds("{}={}".format, KEYS, NESTED | NOISE), min_size=1, max_size=2))
@example(["parameters." + "a." * 5000 + "a=1"])
@example(["parameters.a=0x" + "f" * 5000])
@example(["parameters.a={min: 0, max: 1e299, step: 1e-320}"])
@example(["parameters.a=!!bool 2"])
@example(['parameters.a="\\Uffffffff"'])
def test_any_overrides(words):
    try:
        spec = build_spec(BASE, anchored(parse_overrides(words)))
    except InputError:
        return
    assert all(doubt.message for doubt in (*misreadings(spec), *idle_settings(spec, 9)))
    recorded = json.loads(json.dumps(spec.model_dump()))
    assert build_spec(recorded).budget == spec.budget >= 1


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("a=1e-3", 0.001),
        ("a={values: [1, x]}", {"values": [1, "x"]}),
        ("a=b=c", "b=c"),
        ("a=#fff", "#fff"),
        ("a=run #2", "run #2"),
        ("a='x #2'", "x #2"),
        ("a=null", None),
        ("name=010", "010"),
        ("env.A=", ""),
    ],
)
def test_an_override_keeps_all_that_was_typed(word, value):
    assert parse_overrides([word]) == {word.partition("=")[0]: value}


@pytest.mark.parametrize("word", ["trials", "=3", "a..b=1", "parameters.lr=", "a=\udcff"])
def test_an_override_without_a_key_or_a_value_is_refused(word):
    with pytest.raises(InputError):
        parse_overrides([word])


@settings(max_examples=300)
@given(typed("m", "a b", "é", " ", "<", ">", "=", "!", "-", "+", ".", "1", "0", "e", "\n", most=7))
def test_any_constraint(text):
    with suppress(InputError):
        (constraint,) = build_spec({**BASE, "constraints": text}).goal.constraints
        assert constraint.name in text
        assert constraint.violation(0.5) >= 0


@given(
    st.sampled_from(["m", "val/top-1", "mAP@0.5", "é 2"]),
    st.sampled_from(["<", "<=", ">", ">="]),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["", " "]),
)
def test_a_constraint_reads_back(name, operator, bound, gap):
    assert Constraint.parse(gap.join([name, operator, repr(bound)])) == Constraint(
        name, operator, bound
    )
