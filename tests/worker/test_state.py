from fractions import Fraction

import numpy as np
import pytest
import torch

from rung.worker import continuing
from rung.worker.continuing import with_new_settings
from rung.worker.protocol import Fault, LegFault
from rung.worker.state import Snapshot, load_state


def test_a_snapshot_is_untouched_by_further_training(tmp_path):
    weights = torch.zeros(2)
    snapshot = Snapshot({"weights": weights}, with_generators=False)
    weights += 1
    snapshot.save(tmp_path)
    assert load_state(tmp_path)["weights"].tolist() == [0, 0]


@pytest.mark.parametrize(
    "array", [np.eye(2)[:, ::-1], np.array(["a", "bc"]), np.array(3, "u2"), np.zeros((0, 2), bool)]
)
def test_an_array_is_saved_in_a_form_that_loads_safely(tmp_path, array):
    Snapshot({"a": [array]}, with_generators=False).save(tmp_path)
    (loaded,) = load_state(tmp_path)["a"]
    assert (loaded.dtype, loaded.shape, loaded.tolist()) == (
        array.dtype,
        array.shape,
        array.tolist(),
    )


def test_a_state_that_would_not_load_safely_ends_the_search_and_is_named(tmp_path):
    with pytest.raises(LegFault, match="Fraction") as caught:
        Snapshot({"a": [Fraction(1)]}, with_generators=False).save(tmp_path)
    assert caught.value.fault is Fault.FATAL


@pytest.mark.parametrize("damage", [lambda b: b[:-500], lambda b: b[:2000] + b"!" + b[2001:]])
def test_a_damaged_checkpoint_is_noticed(tmp_path, damage):
    Snapshot(torch.zeros(1000), with_generators=False).save(tmp_path)
    (tmp_path / "state.pt").write_bytes(damage((tmp_path / "state.pt").read_bytes()))
    with pytest.raises(LegFault, match=r"state\.pt cannot be read"):
        load_state(tmp_path, verify=True)


def trained(lr):
    weight = torch.ones(1, requires_grad=True)
    optimizer = torch.optim.Adam([weight], lr=lr)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda _: 1)
    weight.sum().backward()
    return weight, optimizer, schedule


def test_continuing_keeps_weights_and_moments_whatever_their_keys_but_takes_new_settings():
    def state(lr, weights):
        _, optimizer, schedule = trained(lr)
        for _ in range(weights):
            optimizer.step()
        parts = {"o": optimizer.state_dict(), "s": schedule.state_dict(), "lr": lr}
        return parts | {"weights": weights, "last_epoch": weights}

    merged = with_new_settings(state(0.1, 5), state(0.001, 0), {"optim": {"lr": 0.001}})
    assert (merged["weights"], merged["last_epoch"], merged["o"]["state"][0]["step"]) == (5, 5, 5)
    assert (
        merged["lr"] == merged["o"]["param_groups"][0]["lr"] == merged["s"]["base_lrs"][0] == 0.001
    )


def test_code_that_restores_its_own_optimiser_trains_at_the_new_rate(monkeypatch):
    kinds = [torch.optim.Optimizer, *vars(torch.optim.lr_scheduler).values()]
    for kind in kinds:
        if isinstance(kind, type) and hasattr(kind, "load_state_dict"):
            monkeypatch.setattr(kind, "load_state_dict", kind.load_state_dict)
    (_, old, old_schedule), (weight, new, schedule) = trained(0.1), trained(0.001)
    old.step()
    continuing.keep_new_settings()
    new.load_state_dict(old.state_dict())
    schedule.load_state_dict(old_schedule.state_dict())
    new.step()
    schedule.step()
    assert (new.param_groups[0]["lr"], new.state[weight]["step"]) == (0.001, 2)
