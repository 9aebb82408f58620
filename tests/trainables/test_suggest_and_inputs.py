"""Specs written for a data set, and files read for an exported model."""

import base64
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from ruamel.yaml import YAML

from rung_trainables.inputs import read_inputs
from rung_trainables.settings import ignored_parameters, reported_metrics
from rung_trainables.suggest import suggest_spec

PIXELS = np.random.default_rng(0).integers(256, size=(40, 40, 60, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Uneven classes of JPEGs that lie on their side, as arrays and as Parquet too."""
    root, exif = tmp_path_factory.mktemp("data"), Image.Exif()
    exif[0x0112] = 6
    for number, pixels in enumerate(PIXELS):
        (folder := root / "my: photos" / "ab"[number < 5]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number:02}.jpg", exif=exif)
    files = [{"bytes": file.read_bytes()} for file in sorted(root.glob("*/*/*"))]
    table = {"id": range(40), "picture": files, "animal": ["a", "b"] * 20}
    pq.write_table(pa.table(table), root / "photos.parquet")
    np.savez(root / "photos.npz", x=PIXELS, y=np.arange(40) % 2)
    np.savez(root / "bands.npz", x=PIXELS[..., :2], y=np.arange(40) % 2)
    return root


def suggested(path):
    spec = YAML(typ="safe").load(suggest_spec(path.name, path.parent))
    config = {k: v["max"] if isinstance(v, dict) else v for k, v in spec["parameters"].items()}
    assert spec["metric"]["name"] in reported_metrics(spec["trainable"], config)
    assert not ignored_parameters(spec["trainable"], config)
    assert config["data"] == path.name
    return config | {"trainable": spec["trainable"]}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("my: photos", {"pretrained": "timm/resnet18.a1_in1k", "class_weights": "balanced"}),
        ("photos.parquet", {"image_column": "picture", "label_column": "animal"}),
        ("photos.npz", {"unfreeze": 0, "class_weights": None}),
        ("bands.npz", {"pretrained": None}),
    ],
)
def test_specs_for_images(photos, name, expected):
    config = suggested(photos / name)
    assert (config["trainable"], {key: config.get(key) for key in expected}) == ("image", expected)


@pytest.mark.parametrize(
    ("count", "text", "unfreeze", "model"),
    [(50, "so very dull", 0, "all-MiniLM"), (3000, "très très drôle", 2, "multilingual")],
)
def test_specs_for_texts_find_their_columns(tmp_path, count, text, unfreeze, model):
    rows = (
        f"{n};/story/{n}/at/some/length;{text} {n};{n % 7};{2 * n // count}" for n in range(count)
    )
    (tmp_path / "t.csv").write_text("\n".join(["id;link;Head #1;weekday;is_funny", *rows]), "utf-8")
    config = suggested(tmp_path / "t.csv")
    assert (config["text_column"], config["label_column"]) == ("Head #1", "is_funny")
    assert config["unfreeze"] == unfreeze and model in config["pretrained"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "text,day,mood\n" + "a b,1,x\nc d,2,y\n" * 2, "2 columns .* 'day', 'mood'"),
        ("t.csv", "a,b\n1,2\n", "no column of texts or images"),
        ("t.csv", "", "no column of texts or images"),
        ("t.xlsx", "PK", "should be a folder"),
    ],
)
def test_data_that_suggests_no_spec(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        suggest_spec(tmp_path / name)


def test_an_image_gives_its_training_result_in_every_form(build, photos):
    trainable = build("image", data=str(photos / "my: photos"), image_size=[12, 8])
    exported, _ = trainable.export()
    expected = exported(torch.tensor(trainable.feed.dataset.inputs))
    names, paths = read_inputs("image", [photos / "my: photos"])
    assert names == [str(file) for file in sorted(photos.glob("*/*/*"))]
    texts = [base64.encodebytes(path.read_bytes()).decode() for path in paths]
    cells = read_inputs("image", [photos / "photos.parquet"], "picture")[1]
    for form in (paths, cells, texts, [f"data:image/jpeg;base64,{text}" for text in texts]):
        torch.testing.assert_close(exported(form), expected)
    arrays = read_inputs("image", [photos / "photos.npz"])[1]
    torch.testing.assert_close(exported(arrays), exported(torch.tensor(PIXELS)))

    Image.fromarray(PIXELS[0]).save(postscript := io.BytesIO(), "eps")
    for bad in (str(paths[0]), postscript.getvalue(), None):
        with pytest.raises(ValueError, match=r"(?i)image 80 is"):
            exported([*cells, *cells, bad])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.csv", 'id,Headline\n1,"a, b"\n2,\n3,c\n', {2: "a, b", 3: "", 4: "c"}),
        ("t.csv", "text\na, b\nc; d\n", {2: "a, b", 3: "c; d"}),
        ("t.jsonl", '{"headline": "a", "label": null}', {1: "a"}),
        ("t.txt", "a, b\n\nc\n", {1: "a, b", 3: "c"}),
    ],
)
def test_texts_to_predict_need_no_labels(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    names, texts = read_inputs("text", [tmp_path / name], "headline")
    assert names == [f"line {line} of {tmp_path / name}" for line in expected]
    assert texts == list(expected.values())


def test_nothing_to_predict_is_an_error(tmp_path):
    for path, message in ((tmp_path, "holds no images"), (tmp_path / "gone", "nothing at")):
        with pytest.raises(ValueError, match=message):
            read_inputs("image", [path])
    for name, message in (("t.csv", "no column 'title'. Put that"), ("t.jpg", "is no table")):
        (tmp_path / name).write_text("a,b\n1,2\n")
        with pytest.raises(ValueError, match=message):
            read_inputs("text", [tmp_path / name], "title")
