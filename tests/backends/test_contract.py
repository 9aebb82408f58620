"""One search gives one result on every backend: the same legs, verdicts and checkpoints."""

import pytest

from engine.simulation import SPEC, Simulation
from rung.worker.protocol import Offer

CODE = """
    def train(config):
        for epoch in range(1, config["epochs"] + 1):
            yield {"loss": config["x"] + abs(epoch - 7) / 10}
"""


def outcome(trials):
    return [(t.params, t.state, t.epochs, t.score, t.repeated, t.on_worker) for t in trials]


@pytest.mark.parametrize("max_parked", [64, 1])
def test_processes_give_what_the_simulation_does(lab, tmp_path, max_parked):
    simulated = Simulation(tmp_path / ".sim", offer=Offer.NOTHING, nodes="a", max_parked=max_parked)
    real = lab.search(CODE, **SPEC | {"trainable": "code_.py:train"}, max_parked=max_parked)
    assert outcome(real) == outcome(simulated.run().trials)
