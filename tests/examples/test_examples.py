"""Every example, through `rung run`: each variant for a few epochs, on a few small images."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

EXAMPLES = Path(__file__).parents[2] / "examples"
BUILT_IN = {
    path.stem: spec
    for path in sorted(EXAMPLES.glob("*.yaml"))
    if (spec := YAML(typ="safe").load(path)).get("trainable") in ("image", "text")
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_example_runs_shortened(project, name):
    spec = BUILT_IN[name]
    rows = (f"{'oh sure' if n % 2 else 'plain news'} number {n},{n % 2}" for n in range(60))
    project.write("headlines.csv", "\n".join(["headline,is_sarcastic", *rows]))
    data = "digits" if spec["trainable"] == "image" else "./headlines.csv"
    variants = spec.get("variants", {})
    lengths = {v: changes["epochs"] for v, changes in variants.items() if "epochs" in changes}
    shorter = [f"variants.{v}.epochs={3 + epochs // 100}" for v, epochs in lengths.items()]
    shorter += ["epochs=2", "parameters.train_size=32", "parameters.val_fraction=0.02"]
    if spec["method"] != "grid":
        shorter += ["trials=2", "early_stopping=asha"]

    project.rung(
        "run", EXAMPLES / f"{name}.yaml", f"parameters.data={data}", "concurrency=1", *shorter
    )
    trials = project.trials(name)
    assert {trial["state"] for trial in trials} <= {"completed", "stopped", "diverged"}
    assert {trial["variant"] for trial in trials} >= set(variants)
