"""Code written for Ray Tune, as in PyTorch's tuning tutorial, runs unchanged."""

import torch

CODE = """
    import os, tempfile
    from functools import partial

    import torch
    from ray import tune
    from ray.tune import Checkpoint

    def fit(config, steps):
        net = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(net.parameters(), lr=config["lr"])
        done = 0
        if checkpoint := tune.get_checkpoint():
            with checkpoint.as_directory() as folder:
                state = torch.load(os.path.join(folder, "checkpoint.pt"))
            net.load_state_dict(state["net"])
            done = state["done"]
        x = torch.linspace(-1, 1, 16)[:, None]
        for epoch in range(done, 1000):
            for _ in range(steps):
                optimizer.zero_grad()
                loss = (net(x) - 3 * x).square().mean()
                loss.backward()
                optimizer.step()
            with tempfile.TemporaryDirectory() as folder:
                state = {"net": net.state_dict(), "done": epoch + 1}
                torch.save(state, os.path.join(folder, "checkpoint.pt"))
                metrics = {"score": -loss.item(), "done": epoch + 1}
                tune.report(metrics, checkpoint=Checkpoint.from_directory(folder))

    train = partial(fit, steps=2)
"""


def test_it_is_stopped_by_asha_and_can_be_continued(project):
    lr = {"min": 1e-3, "max": 1e-1, "log": True}
    project.spec(CODE, method="random", trials=10, epochs=9, parameters={"lr": lr})
    project.rung("run", "s.yaml")
    project.assert_mirrored()
    assert {trial["state"] for trial in project.trials()} == {"stopped"}  # It would go on.
    best = project.json("best", "s")
    file = project.mlflow().download_artifacts(best["run_id"], "checkpoint/checkpoint.pt")
    assert torch.load(file)["done"] == best["best_epoch"] == 9

    outcome = project.json("continue", "s", "--epochs", 2, "lr=0.05")
    (continued,) = project.trials(outcome["id"])
    assert continued["metrics"]["done"] == 11
    assert continued["score"] > best["score"]
    tags = project.mlflow().get_run(continued["run_id"]).data.tags
    assert tags["rung.source.run_id"] == best["run_id"]
