"""A user's module on the built-in loop, through `rung run`, on a CPU and on a GPU."""

import pytest

MODELS = """
    from torch import nn

    class Net(nn.Sequential):
        def __init__(self, num_classes, hidden):
            layers = nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, num_classes)
            super().__init__(nn.Flatten(), *layers)

    class Branching(Net):
        def forward(self, x):
            return super().forward(x if x.abs().max().item() < 1e6 else -x)
"""


@pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_eager_and_streamed_runs_match_the_plain_one(project, gpu):
    project.env["CUDA_VISIBLE_DEVICES"] = "0" if gpu else ""
    project.write("net.py", MODELS)
    project.spec(
        trainable="image",
        metric={"name": "val_loss", "goal": "minimize"},
        parameters={"data": "digits", "lr": 0.01, "model": "net.py:Net", "model_args.hidden": 32},
        variants={
            "branching": {"model": "net.py:Branching", "cuda_graph": True},
            "streamed": {"stream": True},
            "narrow": {"model_args.hidden": 2},
            "misspelt": {"model": "net.py:Nett"},
        },
    )
    project.rung("run", "s.yaml")
    trials = {trial["variant"]: trial for trial in project.trials()}
    assert trials["baseline"]["metrics"]["val_accuracy"] > 0.85
    for variant in ("branching", "streamed"):
        assert trials[variant]["change"] == pytest.approx(0, abs=0.01 if gpu else 0)
    assert trials["narrow"]["change"] > 0.5
    assert trials["misspelt"]["error"].endswith("Did you mean 'Net'?")
    log = project.rung("logs", "s", "--trial", trials["branching"]["number"])
    assert ("Training eagerly" in log) == gpu
