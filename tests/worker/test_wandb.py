"""Code that calls `wandb`, under a sweep's configuration."""

import json

import pytest

from rung.trial import State

SWEEP = {"written_for": "wandb", "method": "grid"}
BODY = """
import json, sys, wandb
from wandb.sdk.lib import RunDisabled
def main():
    with wandb.init(project="p", config={"lr": 9, "width": 3, "epochs": 7}) as run:
        wandb.config.update({"lr": 8})
        wandb.watch(None)
        json.dump([sys.argv[1:], dict(run.config), wandb.__version__], open("seen.json", "w"))
        for epoch in range(wandb.config.epochs):
            for batch in range(2):
                wandb.log({"loss": 10 * epoch + batch, "image": wandb.Image(None)})
            print("score=100")
            run.log({"score": wandb.config.lr * epoch, "epoch": epoch})
            wandb.log({"val": {"size": epoch}})
        run.summary["test"] = 5
    wandb.finish()
if __name__ == "__main__":
    main()
"""
PARAMETERS = {
    "lr": {"value": 2},
    "epochs": {"values": [3]},
    "a.b": {"value": False},
    "net": {"parameters": {"depth": {"distribution": "constant", "value": 4}}},
}


@pytest.mark.parametrize(
    "program",
    [
        {"program": "code_.py", "command": None},
        {"command": ["bash", "run.sh", "${args}"]},
        {"trainable": "code_.py:main"},
    ],
    ids=["forked", "spawned", "function"],
)
def test_logs_are_the_curve_and_the_config_is_the_trials(lab, program):
    import sys

    lab.write("run.sh", f'{sys.executable} code_.py "$@" > /dev/null')
    [trial] = lab.search(BODY, **SWEEP, **program, parameters=PARAMETERS)
    assert (trial.state, trial.error) == (State.COMPLETED, None)
    assert lab.curve() == [(1, 0), (2, 2), (3, 4)]
    assert lab.curve(name="loss") == [(1, 1), (2, 11), (3, 21)]
    assert lab.curve(name="val.size") == [(1, 0), (2, 1), (3, 2)]
    assert trial.metrics["test"] == 5
    words, config, version = json.loads((lab.path / "seen.json").read_text())
    assert config == {"lr": 2, "width": 3, "epochs": 3, "a.b": False, "net": {"depth": 4}}
    flags = ["--lr=2", "--epochs=3", "--a.b=False", "--net={'depth': 4}"]
    assert (words, version) == ([] if "trainable" in program else flags, "0.99.0")


def test_hyperband_counts_logs_and_a_parameter_called_epochs_cuts_nothing(lab):
    trials = lab.search(
        """
        import wandb
        config = wandb.init().config
        for step in range(9):
            wandb.log({"score": config.x})
        """,
        **SWEEP,
        early_terminate={"type": "hyperband", "min_iter": 3},
        parameters={"x": {"values": [1, 2, 3, 4, 5, 6]}, "epochs": {"value": 2}},
    )
    assert {trial.epochs for trial in trials} == {3, 9}
    assert max(trials, key=lambda trial: trial.params["x"]).state is State.COMPLETED


def test_a_metric_that_is_never_logged_is_named_beside_those_that_are(lab):
    [trial] = lab.search("import wandb\nwandb.log({'acc': 1})\n", **SWEEP)
    assert trial.error == "the script never logged `score`. It logged: acc"
