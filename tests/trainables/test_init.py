"""`rung init` tells data from a project's folder."""

from pathlib import Path

import pytest
from PIL import Image
from ruamel.yaml import YAML

import rung

TEMPLATE = ["search.yaml", "trainable.py", "rung.schema.json"]


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch, reviews):
    monkeypatch.chdir(tmp_path)
    for number in range(8):
        (folder := Path("photos", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number).save(folder / f"{number}.png")
    Path("é.csv").write_bytes(reviews.read_bytes())


@pytest.mark.parametrize(("data", "kind"), [("./photos", "image"), ("é.csv", "text")])
def test_data_gets_a_valid_spec_in_the_working_directory(data, kind):
    assert rung.init(data) == [Path("search.yaml"), Path("rung.schema.json")]
    spec = YAML(typ="safe").load(Path("search.yaml"))
    assert (spec["trainable"], spec["parameters"]["data"]) == (kind, data)
    assert rung.check("search.yaml", {"parameters.pretrained": None}).trials == 32
    with pytest.raises(rung.InputError, match=r"search\.yaml exists already"):
        rung.init(data)
    Path("search.yaml").unlink()
    assert rung.init(data) == [Path("search.yaml")]


@pytest.mark.parametrize("folder", [".", "new/one", "empty", "photos"])
def test_a_projects_folder_gets_the_template(folder):
    Path("empty").mkdir()
    Path("photos/train.py").touch()
    assert rung.init(folder) == [Path(folder, name) for name in TEMPLATE]


@pytest.mark.parametrize(
    ("data", "message"), [("gone.csv", "nothing at"), ("photos/a", "Lay it out as cat/1.jpg")]
)
def test_unusable_data_is_refused_and_nothing_is_written(data, message):
    with pytest.raises(rung.InputError, match=message):
        rung.init(data)
    assert sorted(path.name for path in Path().iterdir()) == ["photos", "é.csv"]
