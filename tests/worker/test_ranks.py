"""One trial on several workers, with gloo."""

import pytest

TWO = {"resources": {"workers": 2}}
STEP = """
import os, torch, torch.distributed as dist
def step(x, epoch):
    if not dist.is_initialized():
        dist.init_process_group("gloo")
    rank = dist.get_rank()
    if epoch == 3 and os.path.exists(f"crash{rank}"):
        os.remove(f"crash{rank}")
        os.kill(os.getpid(), 9)
    if os.path.exists(f"raise{rank}"):
        raise ValueError(f"rank {rank} is at fault")
    dist.all_reduce(total := torch.tensor(x * (rank + 1.0)))
    return {"score": total.item() + epoch + 100 * rank}
"""
FORMS = {
    "class": """
class train:
    def __init__(self, config):
        self.x, self.epoch = config["x"], 0
    def step(self):
        self.epoch += 1
        return step(self.x, self.epoch)
    def state_dict(self):
        return {"epoch": self.epoch}
    def load_state_dict(self, state):
        self.epoch = state["epoch"]
""",
    "generator": """
def train(config):
    yield from (step(config["x"], epoch) for epoch in range(1, 5))
""",
    "script": """
import sys
for epoch in range(1, 5):
    print(step(int(sys.argv[1].partition("=")[2]), epoch))
""",
}


@pytest.mark.parametrize(("form", "lost"), [("class", 1), ("generator", 0), ("script", 1)])
def test_a_group_is_paused_promoted_and_retried_as_one(lab, form, lost):
    lab.write(f"crash{lost}", "")
    space = {"method": "grid", "parameters": {"x": {"values": [1, 2, 3, 4]}}}
    trials = lab.search(
        STEP + FORMS[form], **TWO, **space, epochs=4, early_stopping={"reduction": 2}
    )
    assert not (lab.path / f"crash{lost}").exists()
    assert {trial.state for trial in trials} == {"completed", "stopped"}
    for trial in trials:
        epochs = range(1, trial.epochs + 1)
        assert lab.curve(trial.number) == [(e, 3 * trial.params["x"] + e) for e in epochs]


def test_the_error_is_that_of_the_rank_at_fault(lab):
    lab.write("raise1", "")
    [trial] = lab.search(STEP + FORMS["class"], **TWO, parameters={"x": 1})
    assert trial.state == "failed" and "rank 1 is at fault" in trial.error


def test_a_built_in_learns_on_two_workers_what_it_does_on_one(lab, tmp_path):
    from rung.worker.seeding import seed_all
    from rung_trainables.image import ImageTrainable

    config = {"data": "digits", "dense": 16, "batch_size": 65, "dropout": 0, "lr": 0.02}
    config["optimizer"] = "sgd"
    metric = {"name": "val_loss", "goal": "minimize"}
    lab.search("", trainable="image", **TWO, metric=metric, epochs=2, parameters=config)
    seed_all(0)
    alone = ImageTrainable(config | {"epochs": 2, "seed": 0})
    for report in lab.record.curve(0):
        expected = alone.step()
        for name in ("train_loss", "train_accuracy", "val_loss"):
            assert report.metrics[name] == pytest.approx(expected[name], rel=0.01)
    assert lab.record.trials()[0].epochs == 2
