"""Logical GPUs on a machine without CUDA, and trials that fail as they would on a card."""

import pytest
import torch

from harness import MAXIMIZE

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")

FAULTS = """
    import os
    from rung_trainables.errors import RestartError

    def train(config):
        fault = config["fault"]
        print(fault, os.getpid(), file=open("starts", "a"), flush=True)
        if fault == "assert":
            os.context_is_dead = True
        if hasattr(os, "context_is_dead"):
            raise RuntimeError("CUDA error: device-side assert triggered")
        if fault == "memory" and open("starts").read().count("memory") == 1:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
        if fault == "capture" and config.get("cuda_graph", True):
            raise RestartError("aborted", {"cuda_graph": False})
        yield {"score": 1}
"""


@pytest.fixture
def project(project):
    project.env |= {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "0"}
    return project


def test_a_gpu_that_torch_cannot_use_ends_the_search_before_any_epoch(project):
    metric = MAXIMIZE | {"name": "val_accuracy"}
    project.spec(trainable="image", metric=metric, parameters={"data": "digits"})
    said = project.rung("run", "s.yaml", code=1)
    assert "cannot use CUDA" in said and torch.__version__ in said
    assert project.json("status", "s")["epochs"] == 0


def test_a_fault_on_the_card_costs_no_other_trial_and_is_retried_if_that_can_help(project):
    faults = ["assert", "memory", "capture", "none"]
    project.spec(
        FAULTS,
        method="grid",
        start_with=[{"fault": "assert"}],
        parameters={"fault": {"values": faults}},
        resources={"gpu": 0.5},
        retries=0,
    )
    project.rung("run", "s.yaml")
    states = {trial["params"]["fault"]: trial["state"] for trial in project.trials()}
    assert states == dict.fromkeys(faults, "completed") | {"assert": "failed"}
    assert len(project.lines("starts")) == 6
