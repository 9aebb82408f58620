"""Batched augmentation against one-image references."""

import math

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rung_trainables.augment import augment, cut_out, jitter, rotate, shift
from rung_trainables.settings import Augment


def random_images(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(1, 256, shape, dtype=np.uint8))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 7), st.integers(1, 7), st.integers(-9, 9), st.integers(-9, 9))
def test_shift_is_a_crop_of_the_reflected_image(height, width, down, right):
    images = random_images(2, height, width, 3)
    shifted = shift(images, torch.tensor([[down, 0], [right, 0]]))
    padded = np.pad(images[0], [(9, 9), (9, 9), (0, 0)], mode="reflect")
    assert np.array_equal(shifted[0], padded[9 + down :][:height, 9 + right :][:, :width])
    assert torch.equal(shifted[1], images[1])


def test_crops_reach_every_offset_and_no_further():
    images = torch.arange(81, dtype=torch.uint8).view(1, 9, 9, 1).expand(500, -1, -1, -1)
    cropped = augment(images, Augment(crop=2), torch.empty(0), torch.Generator().manual_seed(0))
    assert cropped[:, 4, 4].unique().tolist() == images[0, 2:7, 2:7].flatten().tolist()


def test_a_quarter_turn_is_exact():
    images = random_images(1, 6, 6, 3)
    assert torch.equal(rotate(images, torch.tensor([math.pi / 2])), images.rot90(1, (1, 2)))


def test_jitter_scales_brightness_and_removes_saturation():
    images = random_images(3, 4, 4, 3) // 2
    same, brighter, grey = jitter(images, torch.tensor([[1.0, 2, 1], [1, 1, 1], [1, 1, 0]]))
    assert torch.equal(same, images[0])
    assert torch.equal(brighter, images[1] * 2)
    assert torch.equal(grey[..., 0], grey[..., 2])


def test_cutout_blanks_one_whole_square():
    blanked = cut_out(random_images(2, 6, 8, 1), torch.tensor([[0, 0.99], [0, 0.99]]), 3) == 0
    assert blanked[0, :3, :3].all() and blanked[1, -3:, -3:].all()
    assert blanked.sum() == 18


def test_alternating_flips_show_both_sides_in_two_epochs(build):
    trainable = build("image", augment={"flip": "alternate"}, train_size=64)
    seen = []
    for _ in range(2):
        seen += [image.numpy().tobytes() for image in next(trainable._batches(steps=1))[0]]
        trainable.step()
    originals = trainable.feed.dataset.inputs[trainable.splits.train]
    assert sorted(seen) == sorted(image.tobytes() for image in [*originals, *originals[:, :, ::-1]])
