"""What only a GPU runs: graphs, mixed precision, the resident copy and streaming."""

import copy
import gc
import subprocess
import sys

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.gpu

AUGMENT = {"crop": 1, "flip": True, "rotate": 10, "color_jitter": 0.1, "cutout": 2}
NET = """
import random
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.drop, self.calls = nn.Linear(64, 10), nn.Dropout(0.1), 0
    def forward(self, x):
        self.calls += 1
        {line}
        return self.layer(self.drop(x.flatten(1)))
"""


def losses(trainable, epochs=2):
    return [trainable.step()["train_loss"] for _ in range(epochs)]


def is_graphed(trainable):
    return trainable.train_step.is_graphed


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("image", {"dropout": 0.3, "batch_norm": True, "augment": AUGMENT, "schedule": "cosine"}),
        ("image", {"optimizer": "sgd", "residual": True, "clip_norm": 1, "schedule": "linear"}),
        ("image", {"optimizer": "adamw", "weight_decay": 0.1, "mixed_precision": False}),
        ("image", {"recipe": "fast", "batch_size": 200}),
        ("image", {"model": "resnet18", "optimizer": "sgd", "lr": 0.001}),
        ("image", {"recipe": "fast", "batch_size": 200, "image_size": 32, "shrink": 0.5}),
        ("text", {"dropout": 0.25, "lr": 0.01, "batch_size": 400}),
    ],
)
def test_graph_trains_as_eager_does(build, kind, parameters):
    eager = losses(build(kind, cuda_graph=False, **parameters))
    graphed = build(kind, **parameters)
    assert losses(graphed) == pytest.approx(eager, rel=0.03)
    assert is_graphed(graphed)


def test_resuming_captures_again_without_disturbing_the_run(build):
    whole = build("image", dropout=0.3, batch_norm=True)
    whole.step()
    state, generator = copy.deepcopy(whole.state_dict()), torch.cuda.get_rng_state()
    expected = losses(whole)
    resumed = build("image", dropout=0.3, batch_norm=True)
    resumed.load_state_dict(state)
    torch.cuda.set_rng_state(generator)
    assert losses(resumed) == pytest.approx(expected, rel=0.01)


def test_streaming_gives_the_same_result(build):
    resident = losses(build("image", augment=AUGMENT))
    streamed = build("image", augment=AUGMENT, stream=True)
    assert streamed.feed.resident is None
    assert losses(streamed) == pytest.approx(resident, rel=0.01)


def test_batches_are_made_and_learnt_without_waiting_for_the_device(build):
    trainable = build("image", augment=AUGMENT)
    trainable.step()
    lr = torch.tensor(1e-3, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        for inputs, labels in trainable._batches(steps=5):
            trainable.train_step(inputs, labels, lr)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_export_agrees_with_the_gpu(build):
    trainable = build("image", batch_norm=True)
    trainable.step()
    raw = torch.from_numpy(trainable.feed.dataset.inputs[trainable.splits.val])
    np.testing.assert_allclose(trainable.export()[0](raw), trainable.predict("val")[0], atol=2e-3)


def test_dropped_trainables_give_their_memory_back_without_the_collector(build):
    def used_after_a_trial():
        build("image", widths=[256, 256], batch_norm=True).step()
        return torch.cuda.memory_allocated(), torch.cuda.memory_reserved()

    gc.collect()
    gc.disable()
    try:
        used = [used_after_a_trial() for _ in range(6)]
    finally:
        gc.enable()
    assert used[-1][0] == used[1][0]
    assert used[-1][1] <= 1.1 * used[1][1]


@pytest.mark.parametrize(
    "line",
    [
        "x = x * (1 + 0 * x.sum().item())",
        "x = x * (1 + 0 * random.random())",
        "x = x * (1 if self.calls % 2 else 3)",
    ],
)
def test_a_model_that_cannot_be_captured_runs_eagerly_and_says_so(build, own_model, caplog, line):
    trainable = build("image", model=own_model(NET.format(line=line)), cuda_graph=True)
    first, second = losses(trainable)
    assert second < first
    assert not is_graphed(trainable)
    assert "Training eagerly" in caplog.text

    following = build("image", dropout=0.5)
    following.step()
    assert is_graphed(following)


def test_a_later_trial_replays_the_graph_of_an_earlier_one_with_its_own_settings(build):
    settings = {"batch_norm": True, "dropout": 0.5, "weight_decay": 0.01, "label_smoothing": 0.3}
    expected = losses(build("image", cuda_graph=False, **settings))
    earlier = build("image", 1, batch_norm=True, **dict.fromkeys(list(settings)[1:], 1e-5))
    earlier.step()
    earlier.close()
    later = build("image", **settings)
    assert later.train_step is earlier.train_step
    assert losses(later) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("parameters", [{"batch_norm": True}, {"recipe": "fast"}])
def test_float16_trains_as_bfloat16_does(build, monkeypatch, parameters):
    expected = losses(build("image", **parameters))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    trainable = build("image", **parameters)
    assert losses(trainable) == pytest.approx(expected, rel=0.1)
    assert (trainable.train_step.dtype, is_graphed(trainable)) == (torch.float16, True)


def test_a_model_that_needs_cuda_trains_and_is_exported(build, own_model):
    line = "x = x + torch.zeros(1).cuda()"
    trainable = build("image", model=own_model(NET.format(line=line)), lr=0.01)
    assert trainable.step()["val_accuracy"] > 0.7
    model, example = trainable.export()
    assert model(torch.from_numpy(example)).numpy().shape == (2, 10)


def test_a_capture_that_cuda_aborts_asks_for_a_new_process(own_model, tmp_path):
    config = {"data": "digits", "cuda_graph": True}
    config["model"] = own_model(NET.format(line="torch.cuda.synchronize()"))
    code = f"from rung_trainables.image import ImageTrainable; ImageTrainable({config}).step()"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"RestartError" in done.stderr or b"Training eagerly" in done.stderr
