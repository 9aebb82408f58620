"""Exported models stand alone and agree with `predict`."""

import base64
import io
import subprocess
import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import rung_trainables
from rung.tracking.loader import WeightedModels
from rung_trainables import image, text
from rung_trainables.models.pixels import AnyImage

OWN = """
class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(64, 10))
"""
LOAD_ALONE = """
import pickle, sys
for name in "rung_trainables own_net pydantic pyarrow pandas sklearn filelock".split():
    sys.modules[name] = None
import numpy as np, torch
for pickled, raw, expected in pickle.load(open(sys.argv[1], "rb")):
    batch = raw if isinstance(raw, list) else torch.from_numpy(raw)
    np.testing.assert_allclose(pickle.loads(pickled)(batch).numpy(), expected, atol=1e-5)
"""


def test_exports_load_without_this_package_and_match_predict(build, own_model, tmp_path):
    small = {"train_size": 64, "dropout": 0.2, "val_fraction": 0.01}
    trainables = [
        build("image", batch_norm=True, residual=True, depth=4, **small),
        build("image", recipe="fast", **small),
        build("image", model="resnet18", **small),
        build("image", model=own_model(OWN), **small),
        build("text", vocab_size=50, **small),
    ]
    modules = (rung_trainables, sys.modules["own_net"])
    cases = []
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        for trainable in trainables:
            trainable.step()
            exported, example = trainable.export()
            rows = trainable.splits.val
            if isinstance(example, list):
                raw = [trainable.corpus.texts[row] for row in rows]
            else:
                raw = trainable.feed.dataset.inputs[rows]
                example = torch.from_numpy(example)
            assert exported(example).sum(1) == pytest.approx([1, 1])
            pickled = cloudpickle.dumps(exported)
            weights = sum(tensor.nbytes for tensor in exported.state_dict().values())
            assert len(pickled) < weights + 100_000  # less than the data would add
            cases.append((pickled, raw, trainable.predict("val")[0]))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)

    (tmp_path / "cases").write_bytes(cloudpickle.dumps(cases))
    command = [sys.executable, "-c", LOAD_ALONE, tmp_path / "cases"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_exporting_leaves_the_trainable_able_to_learn(build):
    trainable = build("image", train_size=256)
    exported, example = trainable.export()
    before = exported(torch.from_numpy(example))
    assert trainable.step()["train_loss"] > trainable.step()["train_loss"]
    assert torch.equal(exported(torch.from_numpy(example)), before)


def test_unknown_and_empty_texts_get_probabilities(build):
    exported, _ = build("text").export()
    assert exported(["", "zebra \U0001f993", "so " * 5000]).sum(1) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    ("pixel", "channels", "expected"),
    [
        ([10], 3, [10, 10, 10]),
        ([10, 20, 30, 255], 3, [10, 20, 30]),
        ([10, 20, 30, 0], 3, [255, 255, 255]),
        ([10, 20, 30], 4, [10, 20, 30, 255]),
        ([100, 100, 100], 1, [100]),
    ],
)
def test_images_of_another_shape_are_converted(pixel, channels, expected):
    images = torch.tensor(pixel, dtype=torch.uint8).expand(2, 9, 13, -1)
    converted = AnyImage(4, 5, channels)(images)
    np.testing.assert_allclose(converted, np.broadcast_to(expected, (2, 4, 5, channels)), rtol=1e-5)


def test_channels_first_images_are_refused():
    with pytest.raises(ValueError, match=r"channels last, not \(2, 3, 8, 8\)"):
        AnyImage(8, 8, 3)(torch.zeros(2, 3, 8, 8))


@pytest.mark.parametrize(
    "parameters", [{"batch_norm": True}, {"recipe": "fast"}, {"model": "linear"}, None]
)
def test_a_checkpoint_alone_gives_the_exported_model(build, parameters):
    trainable = build("text" if parameters is None else "image", train_size=64, **parameters or {})
    trainable.step()
    exported, example = trainable.export()
    config = trainable.settings.model_dump(exclude_unset=True) | {"data": "gone"}
    restored = (text if parameters is None else image).from_checkpoint(
        config, trainable.state_dict()
    )
    torch.testing.assert_close(restored(example), exported(example))


def test_a_logged_model_takes_images_in_every_form(build):
    exported, _ = build("image").export()
    model = WeightedModels([(exported, 0.25), (exported, 0.75)], [], "image")
    pixels = np.random.default_rng(0).integers(256, size=(2, 8, 8), dtype=np.uint8)
    pixels[:, 0] = 0  # So the BMP files end in zeros, which NumPy's strings drop.
    files = []
    for plane in pixels:
        Image.fromarray(plane).save(file := io.BytesIO(), "bmp")
        files.append(file.getvalue())
    texts = [base64.b64encode(file).decode() for file in files]
    paletted = [Image.fromarray(255 - plane) for plane in pixels]
    for each in paletted:
        each.putpalette(np.arange(256, dtype=np.uint8)[::-1].repeat(3).tobytes())
    forms = [
        *(pixels, pixels[..., None], pixels.astype(int), list(pixels), pixels.tolist()),
        *(files, texts, np.array(texts), pd.Series(files), pd.DataFrame({"photo": texts})),
        {"photo": np.array(texts)},
        [{"photo": np.array(encoded)} for encoded in texts],
        paletted,
    ]
    expected = exported(torch.tensor(pixels)).numpy()
    for form in forms:
        np.testing.assert_allclose(model.predict(form), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(files[0]), expected[:1], atol=1e-5)
    assert model.predict([pixels[0], pixels[1, :5]]).shape == (2, 10)
    with pytest.raises(ValueError, match="one column of images"):
        model.predict(pd.DataFrame({"id": ["a", "b"], "photo": texts}))
    with pytest.raises(ValueError, match="one image's"):
        model.predict(pixels[0, :, :, None].repeat(3, 2))
