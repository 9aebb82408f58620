"""What the commands say of the planner, and a search with one of Optuna's samplers."""

import re

from planner.bench import UNIT, make_spec
from rung.planner.planner import Planner

CODE = """
    class train:
        def __init__(self, config):
            self.x, self.epoch = config["x"], 0

        def step(self):
            self.epoch += 1
            return {"score": self.x - 0.001 / self.epoch}

        def state_dict(self):
            return {"epoch": self.epoch}

        def load_state_dict(self, state):
            self.epoch = state["epoch"]
"""


def test_a_search_with_tpe_costs_what_was_said_and_names_its_trusted_epoch(project):
    project.spec(CODE, sampler="tpe", trials=16, epochs=8, parameters={"x": UNIT})
    cost = re.search(r"(\d+) to (\d+) epochs", project.rung("check", "s.yaml"))
    assert "trust its scores from epoch 1" in project.rung("run", "s.yaml")
    trials = project.trials()
    assert int(cost[1]) <= sum(trial["epochs"] for trial in trials) <= int(cost[2]) < 16 * 8
    first = Planner(make_spec({"x": UNIT}, sampler="tpe")).next()
    assert trials[0]["params"] == first.params != Planner(make_spec({"x": UNIT})).next().params
