"""Image folders, Parquet, arrays and their cache."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from rung_trainables.data import decode, image_file, images
from rung_trainables.settings import ImageSettings

RED = [200, 0, 0]


def load(data, **parameters):
    return images.load_images(ImageSettings.parse({"data": str(data)} | parameters))


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.new("RGB", (6, 4), tuple(RED))).save(path, **options)


def write_parquet(path, pixels, labels, names=None):
    files = [io.BytesIO() for _ in pixels]
    for file, image in zip(files, pixels, strict=True):
        Image.fromarray(image).save(file, "png")
    cells = [{"bytes": file.getvalue(), "path": None} for file in files]
    info = {"info": {"features": {"label": {"names": names}}}}
    metadata = {"huggingface": json.dumps(info)} if names else None
    pq.write_table(pa.table({"img": cells, "label": labels}, metadata=metadata), path)


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(256, size=(12, 5, 7, 3), dtype=np.uint8)


def test_a_folder_of_mixed_images_and_stray_files(tmp_path):
    save(tmp_path / "cat/1.PNG")
    save(tmp_path / "cat/2.png", Image.new("L", (60, 50), 90))
    save(tmp_path / "cat/3.gif", Image.new("RGB", (6, 4), tuple(RED)).quantize())
    save(tmp_path / "cat/4.png", Image.new("RGBA", (3, 2), (1, 2, 3, 0)))
    save(tmp_path / "dog/old/5.png", Image.fromarray(np.full((4, 6), 0x8000, np.uint16)))
    save(tmp_path / "cover.png")
    save(tmp_path / ".thumbnails/1.png")
    for stray in ("cat/notes.txt", "cat/._1.png", "dog/Thumbs.db"):
        (tmp_path / stray).write_text("no image")
    dataset = load(tmp_path)
    assert (dataset.classes, dataset.labels.tolist()) == (("cat", "dog"), [0, 0, 0, 0, 1])
    assert dataset.inputs.shape == (5, 4, 6, 3)
    assert dataset.inputs[:, 1, 1].tolist() == [RED, [90] * 3, RED, [255] * 3, [128] * 3]


def test_exif_rotation_is_applied_and_grey_data_has_one_channel(tmp_path):
    upright = np.arange(24, dtype=np.uint8).reshape(4, 6)
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    save(tmp_path / "a/1.png", Image.fromarray(np.rot90(upright)), exif=exif)
    save(tmp_path / "b/1.png", Image.fromarray(upright))
    assert np.array_equal(load(tmp_path).inputs, [upright[..., None]] * 2)


def test_split_folders(tmp_path):
    for name in ("Train/10/a", "Train/9/a", "valid/9/a", "test/10/a", "test/unlabelled", "x/y/z"):
        save(tmp_path / f"{name}.jpg")
    dataset = load(tmp_path, image_size=[8, 2])
    assert (dataset.classes, dataset.inputs.shape) == (("9", "10"), (4, 8, 2, 3))
    assert sorted(zip(dataset.parts, dataset.labels, strict=True)) == [
        (0, 0),
        (0, 1),
        (1, 0),
        (2, 1),
    ]


def test_split_folders_without_classes_are_not_taken_for_classes(tmp_path):
    save(tmp_path / "train/1.png")
    save(tmp_path / "test/1.png")
    with pytest.raises(ValueError, match="a folder of images for each class"):
        load(tmp_path)


def save_all(root, names):
    for name in names.split():
        save(root / f"{name}.png")


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("train/a/images/1 train/b/images/1 val/images/1 test/images/1", [0, 0]),
        ("train/a/1 train/b/1 test/unknown/1 val/A/1", [0, 0, 1]),
        ("seg_train/a/1 seg_train/b/1 seg_test/b/1 seg_pred/1", [2, 0, 0]),
        ("a/train/1 a/test/1 b/train/1", [2, 0, 0]),
    ],
)
def test_splits_are_found_and_unlabelled_ones_left_out(tmp_path, names, parts):
    save_all(tmp_path, names)
    dataset = load(tmp_path)
    assert ([name.lower() for name in dataset.classes], dataset.parts.tolist()) == (
        ["a", "b"],
        parts,
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (
            "train/a/1 train/b/1 val/a/1 val/c/1",
            "val has classes that the training data lacks: 'c'",
        ),
        ("train/a/1 train/b/1 test/0/1", "test has classes that the training data lacks: '0'"),
        ("a/1 b/1 unlabelled/1", "unlabelled/1.png has no label"),
        ("a/1 A/1 b/1", "'A' and 'a', which may be one or two"),
        ("1/1 01/1 2/1", "'01' and '1', which may be one or two"),
        ("train/steam/1 train/diesel/1 car/1", "car lies beside train/"),
        ("train/a/1 train/b/1 test/a/1 eval/a/1", "eval lies beside train/"),
    ],
)
def test_folders_that_would_be_misread_are_refused(tmp_path, names, message):
    save_all(tmp_path, names)
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


def test_any_folder_name_may_be_a_class_in_either_unicode_form(tmp_path):
    save_all(tmp_path, "train/-/1 train/NA/1 train/caf\u00e9/1 test/cafe\u0301/1")
    assert load(tmp_path).labels.tolist() == [1, 0, 2, 1]


def test_colour_modes_animations_and_previews_read_as_they_look(tmp_path):
    red, blue = Image.new("RGB", (16, 16), tuple(RED)), Image.new("RGB", (16, 16), "blue")
    save(tmp_path / "a/cmyk.jpg", red.convert("CMYK"), quality=100)
    save(tmp_path / "a/cmyk.tif", red.convert("CMYK"))
    save(tmp_path / "a/palette.png", red.quantize())
    save(tmp_path / "b/moving.gif", red, save_all=True, append_images=[blue])
    save(tmp_path / "b/preview.tif", red, save_all=True, append_images=[blue.resize((4, 4))])
    save(tmp_path / "b/large.jpg", red.resize((900, 700)))
    (tmp_path / "b/large.HEIC").write_text("the original of the JPEG")
    assert np.abs(load(tmp_path).inputs - np.array(RED)).max() <= 2

    save(tmp_path / "b/stack.tif", red, save_all=True, append_images=[blue])
    (tmp_path / "b/phone.heic").write_text("no decoder")
    with pytest.raises(ValueError, match=r"phone.heic is not a .*\n.*stack.tif .* stack of pages"):
        load(tmp_path)


def test_an_image_over_the_limit_is_refused_undecoded(tmp_path, monkeypatch):
    save_all(tmp_path, "a/1 b/1")
    save(tmp_path / "b/2.png", Image.new("1", (8000, 7000)))
    monkeypatch.setattr(image_file, "_on_white", lambda i: i if i.width < 99 else pytest.fail())
    with pytest.raises(ValueError, match=r"2.png is over the limit of 50,000,000 pixels"):
        load(tmp_path)


@pytest.mark.parametrize("per_process", [1, 500], ids=["forked", "in process"])
def test_broken_images_are_named_and_can_be_removed(tmp_path, monkeypatch, pixels, per_process):
    monkeypatch.setattr(decode, "_IMAGES_PER_PROCESS", per_process)
    for number, image in enumerate(pixels):
        save(tmp_path / f"{number // 6}/{number:02}.png", Image.fromarray(image))
    broken = tmp_path / "1/cut.png"
    broken.write_bytes((tmp_path / "0/00.png").read_bytes()[:80])
    (tmp_path / "0/page.jpg").write_text("<html>")
    with pytest.raises(ValueError, match=r"0/page.jpg is not a .*\n.*1/cut.png is not a readable"):
        load(tmp_path)
    broken.unlink()
    (tmp_path / "0/page.jpg").unlink()
    assert np.array_equal(load(tmp_path, image_size=[5, 7]).inputs, pixels)


def test_parquet_shards_keep_their_splits_order_and_class_names(tmp_path, monkeypatch, pixels):
    monkeypatch.setattr("rung_trainables.data.parquet._ROUND_BYTES", 500)
    for name, rows in {"train-0": slice(4), "train-1": slice(4, 8), "test-0": slice(8, 12)}.items():
        write_parquet(tmp_path / f"{name}.parquet", pixels[rows], [1, 0, 1, 1], ["zebra", "ant"])
    dataset = load(tmp_path)
    assert np.array_equal(dataset.inputs, pixels)
    assert (dataset.classes, dataset.labels.tolist()) == (("zebra", "ant"), [1, 0, 1, 1] * 3)
    assert dataset.parts.tolist() == [0] * 8 + [2] * 4


def test_an_unlabelled_parquet_test_split_is_left_out(tmp_path, pixels):
    write_parquet(tmp_path / "train.parquet", pixels[:2], [0, 1], ["a", "b"])
    write_parquet(tmp_path / "test.parquet", pixels[:2], [-1, -1], ["a", "b"])
    assert load(tmp_path).parts.tolist() == [0, 0]


def test_parquet_files_that_number_their_classes_differently_agree(tmp_path, pixels):
    write_parquet(tmp_path / "train.parquet", pixels[:2], [0, 1], ["zebra", "ant"])
    write_parquet(tmp_path / "test.parquet", pixels[:2], [0, 1], ["ant", "zebra"])
    write_parquet(tmp_path / "val.parquet", pixels[:2], [b"ant", b"ant"])
    assert load(tmp_path).labels.tolist() == [0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize("filler", [-1, float("nan"), None])
def test_a_parquet_split_of_placeholders_is_left_out(tmp_path, pixels, filler):
    write_parquet(tmp_path / "train.parquet", pixels[:2], [0, 1])
    write_parquet(tmp_path / "validation.parquet", pixels[:2], [filler] * 2)
    assert (load(tmp_path).classes, load(tmp_path).parts.tolist()) == (("0", "1"), [0, 0])


def test_parquet_errors(tmp_path, pixels):
    path = tmp_path / "images.parquet"
    write_parquet(path, pixels[:2], [[0, 1], [1]])
    with pytest.raises(ValueError, match="holds lists"):
        load(path)
    write_parquet(path, pixels[:2], ["cat", None])
    with pytest.raises(ValueError, match=r"row 2 of .* has no label"):
        load(path)
    with pytest.raises(ValueError, match=r"no column 'kind'.* one of: 'img', 'label'"):
        load(path, label_column="kind")
    path.write_text("cut short")
    with pytest.raises(ValueError, match="is not readable Parquet"):
        load(path)


@pytest.mark.parametrize(
    "arrays",
    [
        lambda x, y: {"x": x, "y": y},
        lambda x, y: {"X_train": x.transpose(0, 3, 1, 2) / 255, "Y_train": np.eye(3)[y]},
        lambda x, y: {"train_images": x.astype(int), "train_labels": y[:, None] * 1.0},
        lambda x, y: {"data": x, "target": np.array(list("abc"))[y], "target_names": ["?"]},
    ],
)
def test_npz_layouts_read_alike(tmp_path, pixels, arrays):
    np.savez(tmp_path / "data.npz", **arrays(pixels, np.arange(12) % 3))
    dataset = load(tmp_path / "data.npz")
    assert np.array_equal(dataset.inputs, pixels)
    assert dataset.labels.tolist() == [0, 1, 2] * 4
    assert load(tmp_path / "data.npz", image_size=4).inputs.shape == (12, 4, 4, 3)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones((2, 5, 5))}, r"arrays \['a'\].* Name them x and y"),
        ({"x": np.ones((2, 5, 5)), "y": [0]}, r"labels of shape \(1,\)"),
        ({"x": np.full((2, 5, 5), "a"), "y": [0, 1]}, "<U1 images"),
        ({"x": np.ones((2, 5, 5)), "y": [0, 1], "coarse_labels": [0, 0]}, "both 'y' and 'coarse_"),
        ({"x": np.ones((4, 5, 5)), "y": [0, 1, 2, -1]}, "image 3 .* If '-1' is a class"),
        ({"x": np.ones((2, 5, 5)), "y": ["a", "A"]}, "'a' and 'A', which may be one or two"),
        ({"x": np.ones((2, 5, 5)), "y": np.ones((2, 3))}, "not one-hot"),
        ({"x": np.ones((2, 5, 5)), "y": [0, np.nan]}, "image 1 .* has no label"),
        ({"x": np.ones((2, 5, 5)), "y": [None, 1]}, "unsafe to load"),
    ],
)
def test_npz_errors(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "data.npz")


def test_many_channels_may_come_first(tmp_path):
    np.savez(tmp_path / "bands.npz", x=np.zeros((2, 13, 32, 32), np.uint8), y=[0, 1])
    assert load(tmp_path / "bands.npz").inputs.shape == (2, 32, 32, 13)


def test_named_data_sets_come_from_torchvision(monkeypatch, pixels):
    def download(root, train, download):
        rows = pixels[:8] if train else pixels[8:]
        return SimpleNamespace(data=rows, targets=[0, 1] * (len(rows) // 2), classes=["b", "a"])

    monkeypatch.setattr("torchvision.datasets.CIFAR100", download)
    dataset = load("cifar100")
    assert np.array_equal(dataset.inputs, pixels)
    assert (dataset.classes, dataset.parts.tolist()) == (("b", "a"), [0] * 8 + [2] * 4)
    with pytest.raises(ValueError, match="Did you mean 'fashion-mnist'"):
        load("FashionMNIST")


def test_data_is_decoded_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    reads, read_folders = [], images.read_folders
    monkeypatch.setattr(images, "read_folders", lambda *a: reads.append(1) or read_folders(*a))
    data = tmp_path / "data"
    save(data / "a/1.png")
    save(data / "b/1.png")
    with ThreadPoolExecutor(4) as workers:
        first, *others = workers.map(load, [data] * 4)
    assert len(reads) == 1 and all(other is first for other in others)

    save(data / "b/1.png", Image.new("RGB", (60, 40), "blue"))
    assert load(data).inputs[1, 0, 0].tolist() == [0, 0, 255]
    assert first.inputs[1, 0, 0].tolist() == RED  # a running trial keeps the data it began with
    assert len(list((tmp_path / "cache").rglob("inputs.npy"))) == 1

    shutil.rmtree(tmp_path / "cache")
    assert load(data).inputs[1, 0, 0].tolist() == [0, 0, 255]
