"""Logical GPUs on a machine without CUDA."""

import pytest
import torch

from harness import MAXIMIZE

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")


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
