"""What holds for every form of code. Each trains the same curve, and saves its epoch."""

import textwrap

import pytest
import torch

SHARED = """
    import os, pathlib, sys, tempfile

    def epoch_of(x, epoch):
        print(x, epoch, file=open("trained", "a"), flush=True)
        return x - abs(epoch - 3) / 100
"""
FORMS = {
    "class": """
        class train:
            def __init__(self, config): self.x, self.epoch = config["x"], 0
            def step(self):
                self.epoch += 1
                return {"score": epoch_of(self.x, self.epoch)}
            def state_dict(self): return {"epoch": self.epoch}
            def load_state_dict(self, state): self.epoch = state["epoch"]
    """,
    "generator": """
        def train(config):
            for epoch in range(1, config["epochs"] + 1):
                yield {"score": epoch_of(config["x"], epoch)}, {"epoch": epoch}
    """,
    "tune function": """
        from ray import tune

        def train(config):
            done = 0
            if checkpoint := tune.get_checkpoint():
                done = int(pathlib.Path(checkpoint.path, "epoch").read_text())
            for epoch in range(done, config["epochs"]):
                with tempfile.TemporaryDirectory() as folder:
                    pathlib.Path(folder, "epoch").write_text(str(epoch + 1))
                    metrics = {"score": epoch_of(config["x"], epoch + 1), "epoch": epoch}
                    tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))
    """,
    "tune class": """
        from ray import tune

        class train(tune.Trainable):
            def setup(self, config): self.epoch = 0
            def step(self):
                assert self.iteration == self.epoch
                self.epoch += 1
                return {"score": epoch_of(self.config["x"], self.epoch)}
            def save_checkpoint(self, folder):
                pathlib.Path(folder, "epoch").write_text(str(self.epoch))
            def load_checkpoint(self, folder):
                self.epoch = int(pathlib.Path(folder, "epoch").read_text())
    """,
    "script": """
        for epoch in range(1, 5):
            score = epoch_of(float(sys.argv[1][4:]), epoch)
            pathlib.Path(os.environ["RUNG_CHECKPOINT_DIR"], "epoch").write_text(str(epoch))
            print(f"score={score}")
            __import__("time").sleep(0.4)
    """,
}
RESUMING = {"class", "tune function", "tune class"}
SEARCH = {
    "method": "grid",
    "epochs": 4,
    "early_stopping": {"reduction": 2},
    "parameters": {"x": {"values": [0.1, 0.2, 0.3, 0.4]}},
    "seed": 1,
}


def saved_epoch(folder):
    file = folder / "epoch"
    return int(file.read_text()) if file.exists() else torch.load(folder / "state.pt")["epoch"]


def search(lab, form, **keys):
    saves_tensors = "import torch\n" * (form in ("class", "generator"))
    trials = lab.search(
        saves_tensors + textwrap.dedent(SHARED) + textwrap.dedent(FORMS[form]), **SEARCH, **keys
    )
    assert lab.state == "finished", lab.message
    for trial in trials:
        x, epochs = trial.params["x"], range(1, trial.epochs + 1)
        assert lab.curve(trial.number) == [(e, x - abs(e - 3) / 100) for e in epochs]
        assert saved_epoch(lab.checkpoint(trial)) == trial.best_epoch == min(trial.epochs, 3)
        assert trial.state == ("completed" if trial.epochs == 4 else "stopped"), trial.error
    assert max(trials, key=lambda trial: trial.params["x"]).epochs == 4
    assert min(trial.epochs for trial in trials) == 1
    assert len(list(lab.folder.path.glob("checkpoints/*/*"))) == len(trials)
    return trials


@pytest.mark.parametrize("form", FORMS)
def test_it_is_paused_and_promoted_without_training_an_epoch_twice(lab, form):
    search(lab, form)
    assert len(set(lab.lines("trained"))) == len(lab.lines("trained"))


@pytest.mark.parametrize("form", ["generator", "tune function", "script"])
def test_without_room_to_park_it_resumes_if_it_can_and_else_is_trained_again(lab, form):
    repeated = sum(trial.repeated for trial in search(lab, form, max_parked=0))
    assert repeated == len(lab.lines("trained")) - len(set(lab.lines("trained")))
    assert (repeated == 0) == (form in RESUMING)
