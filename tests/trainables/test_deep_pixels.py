"""Pixels of over 8 bits keep their contrast, on one scale for the data set and its model."""

import json
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from rung_trainables.data.images import load_images
from rung_trainables.image import ImageTrainable
from rung_trainables.settings import ImageSettings

LABELS = np.arange(24) % 2
# The classes differ in brightness alone, which a scale for each image would lose.
PLAIN = np.random.default_rng(0).integers(120, size=(24, 8, 8)) + 135 * LABELS[:, None, None]
PLAIN[0, 0, 0], PLAIN[1, 0, 0] = 0, 255
FORMS = {
    "16 bits": (PLAIN * 257).astype(np.uint16),
    "12 bits": (PLAIN * 16).astype(np.uint16),
    "thermal counts": (PLAIN + 7700).astype(np.uint16),
    "signed": (PLAIN * 8 - 1000).astype(np.int32),
    "floats": (PLAIN / 255).astype(np.float32),
    "overshot floats": (PLAIN / 250).astype(np.float32),
    "small floats": (PLAIN / 1e6).astype(np.float32),
    "standardised": (PLAIN / 60 - 2).astype(np.float32),
}


def write(root, stack):
    for number, pixels in enumerate(stack):
        file = root / "ab"[number % 2] / f"{number:02}.tif"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file)
    return root


def load(data, settled=None):
    return load_images(ImageSettings.parse({"data": str(data)}), settled)


def by_class(stack):
    return np.concatenate([stack[::2], stack[1::2]])


@pytest.mark.parametrize("form", FORMS)
def test_every_depth_gives_the_plain_pictures_also_to_the_exported_model(build, tmp_path, form):
    np.savez(tmp_path / "data.npz", x=FORMS[form], y=LABELS)
    assert np.array_equal(load(tmp_path / "data.npz").inputs[..., 0], PLAIN)
    folder = write(tmp_path / "files", FORMS[form])
    assert np.array_equal(load(folder).inputs[..., 0], by_class(PLAIN))

    exported, _ = build("image", data=str(folder), model="linear").export()
    expected = exported(torch.from_numpy(PLAIN[:3].astype(np.uint8)))
    files = [next(folder.glob(f"*/{number:02}.tif")).read_bytes() for number in range(3)]
    for given in (files, torch.from_numpy(FORMS[form][:3])):
        torch.testing.assert_close(exported(given), expected)


@pytest.mark.parametrize("trained_on", [PLAIN, FORMS["floats"]])
def test_a_model_of_usual_images_takes_each_usual_range(build, tmp_path, trained_on):
    np.savez(tmp_path / "data.npz", x=trained_on, y=LABELS)
    exported, _ = build("image", data=str(tmp_path / "data.npz"), model="linear").export()
    expected = exported(torch.from_numpy(PLAIN.astype(np.uint8)))
    for given in (PLAIN, PLAIN / 254.9, FORMS["16 bits"]):
        torch.testing.assert_close(exported(torch.from_numpy(given)), expected)


def test_16_bit_colour_keeps_its_low_bytes(tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    colour = np.stack([PLAIN, 255 - PLAIN, PLAIN.transpose(0, 2, 1)], 3)
    for number, pixels in enumerate((colour + 7700).astype(">u2")):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
        body = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)))
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        (folder / f"{number:02}.png").write_bytes(
            b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b"")
        )
    assert np.array_equal(load(tmp_path).inputs, by_class(colour))


@pytest.mark.parametrize("outlier", [65535, -9999, np.nan, np.inf])
def test_dead_pixels_do_not_flatten_the_rest(tmp_path, outlier):
    stack = (PLAIN + 7700).astype(np.float32)
    stack[:, 3, :4] = outlier
    read = load(write(tmp_path, stack)).inputs[:, 4:].ravel()
    assert np.corrcoef(read, by_class(PLAIN)[:, 4:].ravel())[0, 1] > 0.999


def test_depths_may_be_mixed(tmp_path):
    kinds = [PLAIN.astype(np.uint8), FORMS["12 bits"], FORMS["floats"]]
    read = load(write(tmp_path, [kinds[n // 2 % 3][n] for n in range(24)])).inputs[..., 0]
    assert np.abs(read - by_class(PLAIN)).max() <= 2


def test_images_that_no_one_scale_can_show_are_refused(tmp_path):
    drifting = (PLAIN + 2500 * np.arange(24)[:, None, None]).astype(np.uint16)
    with pytest.raises(ValueError, match=r"bit depth of the integer images .* would be lost"):
        load(write(tmp_path / "files", drifting))
    np.savez(tmp_path / "two.npz", x=PLAIN / 255, y=LABELS, x_test=PLAIN + 0.5, y_test=LABELS)
    with pytest.raises(ValueError, match="bit depth of the test split"):
        load(tmp_path / "two.npz")


def test_a_search_keeps_its_scale_as_the_data_grows(tmp_path):
    file, stack = tmp_path / "data.npz", FORMS["12 bits"]
    np.savez(file, x=stack, y=LABELS)
    settled = json.loads(json.dumps(ImageTrainable({"data": str(file)}).settled()))
    np.savez(file, x=[*stack, *stack * 2], y=[*LABELS, *LABELS])
    later = ImageTrainable({"data": str(file)}, settled)
    assert np.array_equal(later.feed.dataset.inputs[:24, ..., 0], PLAIN)
    assert later.splits.keys == {name: settled[name] for name in ("val", "test")}


def test_a_search_that_settled_no_scale_keeps_the_full_16_bits(tmp_path):
    read = load(write(tmp_path, FORMS["12 bits"]), {"val": [1], "test": [2]}).inputs[..., 0]
    assert np.abs(read - by_class(PLAIN) * 16 / 256).max() <= 1
