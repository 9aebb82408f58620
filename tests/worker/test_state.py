from fractions import Fraction

import pytest
import torch

from rung.errors import RungError
from rung.worker.state import Snapshot, load_state, with_new_settings


def test_a_snapshot_is_untouched_by_further_training():
    weights = torch.zeros(2)
    snapshot = Snapshot({"weights": weights}, with_generators=False)
    weights += 1
    assert load_state(snapshot.files(verify=True))["weights"].tolist() == [0, 0]


def test_a_state_that_would_not_load_safely_is_named():
    with pytest.raises(RungError, match="Fraction"):
        Snapshot({"a": Fraction(1)}, with_generators=False).files(verify=True)


def test_continuing_keeps_the_moments_but_takes_the_new_rate():
    weight = torch.ones(1, requires_grad=True)
    old, new = (torch.optim.Adam([weight], lr=lr) for lr in (0.1, 0.001))
    weight.sum().backward()
    old.step()
    new.load_state_dict(with_new_settings({"o": old.state_dict()}, {"o": new.state_dict()})["o"])
    assert new.param_groups[0]["lr"] == 0.001
    assert new.state[weight]["step"] == 1
