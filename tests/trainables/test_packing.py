"""Trials that share a real card, through `rung run`."""

import pytest

pytestmark = pytest.mark.gpu

GREEDY = """
    import pathlib, time, torch

    def train(config):
        print(config["number"], file=open("starts", "a"), flush=True)
        size = int(0.6 * torch.cuda.get_device_properties().total_memory)
        try:
            held = torch.empty(size, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError:
            pathlib.Path("was-full").touch()
            raise
        while not pathlib.Path("was-full").exists():
            time.sleep(0.1)
        time.sleep(1)
        yield {"score": config["number"]}
"""


def test_a_trial_that_runs_out_of_memory_is_retried_with_more_of_the_card(project):
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    grid = {"method": "grid", "parameters": {"number": {"values": [1, 2]}}}
    project.spec(GREEDY, **grid, epochs=1, concurrency=2, retries=0, timeout=60)
    project.rung("run", "s.yaml")
    assert [trial["state"] for trial in project.trials()] == ["completed", "completed"]
    assert len(project.lines("starts")) == 3
