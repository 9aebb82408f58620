"""Specs as people save them, their limits and their schema, through the command line."""

import json

import jsonschema
import pytest

from rung.spec.yaml_text import parse_yaml

HEAD = "trainable: code_.py:train\nmetric: {name: m, goal: maximize}\n"
CLEAN = HEAD + "parameters:\n  lr: {min: 1e-3, max: 5E-1, log: true}\n  é: {values: [on, off]}\n"
LAUGHS = "\n".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
BIG_GRID = "".join(f"  p{n}: {{min: 1, max: 100}}\n" for n in range(9))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  \n\n").encode(),
        f"---\n# a comment\n{CLEAN}...".encode(),
    ],
    ids=["clean", "byte-order mark", "UTF-16", "CRLF", "blanks", "document marks"],
)
def test_a_file_however_saved_is_the_same_spec(project, saved):
    project.write("code_.py", "")
    (project.path / "s.yaml").write_bytes(saved)
    plan = project.json("check", "s.yaml")
    assert plan["goal"] == ["maximize m"]
    assert plan["space"] == {"lr": "0.001 to 0.5, log scale", "é": '"on" | "off"'}


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 300_000, "200,000 bytes"),
        ("a: " + "[" * 5000, "32 levels"),
        (f"a0: &a0 x\n{LAUGHS}", "100,000 values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 11}]", "1,000,000 characters"),
        ("a: &a [*a]", "100,000 values"),
        (f"{HEAD}method: grid\nparameters:\n{BIG_GRID}", "100,000; use bayes"),
    ],
    ids=["size", "nesting", "aliases", "text", "endless", "grid"],
)
def test_beyond_a_limit_is_refused_and_nothing_is_recorded(project, text, limit):
    project.write("s.yaml", text)
    assert f"the limit of {limit}" in project.rung("run", "s.yaml", code=2)
    assert not (project.path / ".rung").exists()


def test_a_doubtful_spec_is_warned_of_and_a_misread_one_starts_nothing(project):
    project.write("code_.py", "lr")
    project.write("s.yaml", HEAD + "epochs: 9\nparameters: {lr: {values: [0, 1]}}")
    said = project.rung("check", "s.yaml", "early_stopping.grace=9")
    assert "warning: override: early_stopping.grace: grace 9 with epochs 9 leaves no rung" in said
    ranged = "parameters.lr.values=[0, {min: 1, max: 2}]"
    assert "with `when`" in project.rung("run", "s.yaml", ranged, code=2)
    assert not (project.path / ".rung").exists()


def test_the_schema_accepts_the_examples_and_refuses_a_slip(project, pytestconfig):
    project.rung("init")
    schema = json.loads(project.rung("schema"))
    assert schema == json.loads((project.path / "rung.schema.json").read_text())
    assert "$schema=rung.schema.json" in project.lines("search.yaml")[0]
    examples = list((pytestconfig.rootpath / "examples").rglob("*.yaml"))
    assert examples
    for file in [project.path / "search.yaml", *examples]:
        jsonschema.validate(parse_yaml(file.read_bytes(), file.name), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(parse_yaml(f"{CLEAN}trails: 3".encode(), "slip"), schema)
