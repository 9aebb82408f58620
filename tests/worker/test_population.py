"""Population-based training, with fewer workers than members."""

import pytest

import rung.api.retraining
from rung.report.page import render
from rung.results.search import Search

CODE = """
import math, os
class train:
    def __init__(self, config):
        self.config, self.rate, self.rates = config, config["rate"], []
    def step(self):
        self.rates.append(self.rate)
        if len(self.rates) == 8 and os.path.exists("crash"):
            os.remove("crash")
            os.kill(os.getpid(), 9)
        gains = (math.exp(-abs(math.log10(r) + n / 8)) for n, r in enumerate(self.rates))
        return {"score": sum(gains), "rate": self.rate, "size": self.config["size"]}
    def state_dict(self):
        return {"rate": self.rate, "rates": self.rates}
    def load_state_dict(self, state):
        self.rate, self.rates = state["rate"], state["rates"]
"""
SPEC = {"method": "pbt", "trials": 4, "epochs": 18, "interval": 3, "concurrency": 2}
SPEC["parameters"] = {"rate": {"min": 1e-3, "max": 1.0, "log": True}, "size": {"min": 1, "max": 9}}


def test_the_winners_schedule_made_its_state_and_retraining_replays_it(lab, monkeypatch):
    import torch

    lab.write("crash", "")
    trials = lab.search(CODE, **SPEC)
    assert [(trial.state, trial.epochs) for trial in trials] == [("completed", 18)] * 4
    assert sum(len(trial.changes) for trial in trials) == 5
    assert len(list(lab.folder.path.glob("checkpoints/*/*"))) == 4
    search = Search(lab.folder)
    for trial in (t for t in search.trials() if t.schedule):
        rates = torch.load(f"{trial.checkpoint}/state.pt")["rates"]
        steps = [[s for s in trial.schedule if s["epoch"] <= n][-1] for n in range(len(rates))]
        assert rates == [step["params"]["rate"] for step in steps]
        assert len({step["params"]["size"] for step in steps}) == 1
        assert lab.curve(trial.number, "params.rate") == lab.curve(trial.number, "rate")
    assert "from epoch" in render(search, [])

    changed = next(trial for trial in search.trials() if trial.schedule)
    monkeypatch.setattr(rung.api.retraining, "_finish", lambda folder, *_: lab.resume(folder))
    rung.retrain(search, trial=changed.number)
    assert dict(lab.curve())[changed.best_epoch] == pytest.approx(changed.score)


def test_code_without_a_state_is_told_so(lab):
    lab.search("def train(config):\n  while True: yield {'score': 1}", **SPEC)
    assert lab.state == "failed" and "gave none to resume from" in lab.message
