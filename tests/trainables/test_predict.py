"""`predict` and the served model, on records that hold a real built-in's checkpoint and export."""

import base64
import io
import json
import shutil
from dataclasses import asdict

import cloudpickle
import mlflow
import numpy as np
import pytest
import torch
from mlflow.pyfunc.scoring_server import invocations
from PIL import Image

import rung
from rung.cli.main import main
from rung.results.types import Outcome
from rung.store.files import write_files
from rung.store.home import Home
from rung.store.mirror_state import PARENT
from rung.store.program import Program
from tracking.written import Written


@pytest.fixture
def trained(build, tmp_path, monkeypatch, empty_mlflow):
    """A search of one trial, and its trainable. Three JPEGs lie in `new`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name in ("RUNG_HOME", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    shutil.copy(empty_mlflow, tmp_path)
    (home := Home(tmp_path)).prepare()
    trainable = build("image", model="linear", lr=0.03)
    trainable.step()
    (tmp_path / "new").mkdir()
    for number, pixels in enumerate(trainable.feed.dataset.inputs[:3, ..., 0]):
        Image.fromarray(pixels).save(f"new/{number}.jpg", quality=100)
    written = Written(home, trainable="image")
    written.record.update(programs=[vars(Program("image", None, {}, None, "."))])
    written.train(0.9, params={"data": "gone", "model": "linear"})
    torch.save(trainable.state_dict(), written.folder.checkpoint(0, 1) / "state.pt")
    written.finish()
    return written, trainable


def retrain(source, trainable, register):
    """Logs the trainable after one more epoch."""
    trainable.step()
    header = {"sources": [source.id], "register": register}
    made = Written(Home.of(source.folder), "s", "retrain", header, parameters={})
    made.train(0.9)
    model, example = trainable.export()
    manifest = {"weights": {"0.pkl": 1}, "requirements": ["numpy"], "classes": trainable.classes}
    manifest["input_shape"] = model.input_shape
    files = {"manifest.json": json.dumps(manifest).encode(), "0.pkl": cloudpickle.dumps(model)}
    write_files(made.folder.model, files)
    np.savez(made.folder.model / "example.npz", input=example, output=model(example))
    made.record.update(outcome=asdict(Outcome(made.id, "retrain")))
    made.finish()
    return made, expected(trainable)


def expected(trainable):
    pixels = [np.asarray(Image.open(f"new/{number}.jpg")) for number in range(3)]
    return trainable.export()[0](pixels).numpy()


def assert_uses(model, title, probabilities):
    rows = rung.predict(model, "new")
    assert [(row.input, row.label, row.model) for row in rows] == [
        (f"new/{number}.jpg", str(row.argmax()), title) for number, row in enumerate(probabilities)
    ]
    found = [list(row.probabilities.values()) for row in rows]
    np.testing.assert_allclose(found, probabilities, atol=1e-5)


def test_each_way_to_name_a_model_finds_the_right_one(trained):
    search, trainable = trained
    winner = expected(trainable)
    assert_uses("s", f"trial 0 of {search.id}", winner)
    first, older = retrain(search, trainable, "s")
    _, newer = retrain(search, trainable, "s")
    third, newest = retrain(search, trainable, None)
    search.client.set_registered_model_alias("s", "champion", 1)
    assert_uses(search.id, third.id, newest)
    assert_uses(first.id, first.id, older)
    assert_uses("s", "models:/s/2", newer)
    for name in ("s/1", "s@champion", "models:/s/1"):
        assert_uses(name, "models:/s/1", older)
    [logged] = third.run(PARENT).outputs.model_outputs
    for uri in (third.search.outcome().model_uri, f"models:/{logged.model_id}"):
        assert_uses(uri, uri, newest)
    for name, message in (("s/3", "s has 1, 2, @champion"), ("t", "no registered model `t`")):
        with pytest.raises(rung.InputError, match=message):
            rung.predict(name, "new")


def test_a_served_model_takes_a_jpeg(trained, tmp_path):
    made, probabilities = retrain(*trained, "reader")
    source = made.client.get_model_version_download_uri("reader", "1")
    model = mlflow.pyfunc.load_model(source)
    jpegs = [base64.b64encode(f.read_bytes()).decode() for f in sorted(tmp_path.glob("new/*"))]
    pixels = [np.asarray(Image.open(io.BytesIO(base64.b64decode(j)))).tolist() for j in jpegs]
    records = [{"image": jpeg} for jpeg in jpegs]
    for body in (
        *({"inputs": form} for form in (jpegs, pixels, records, {"image": jpegs})),
        *({key: records} for key in ("instances", "dataframe_records")),
    ):
        schema = model.metadata.get_input_schema()
        answer = invocations(json.dumps(body), "application/json", model, schema).response
        np.testing.assert_allclose(json.loads(answer)["predictions"], probabilities, atol=1e-5)


def test_the_table_and_the_faults(trained, tmp_path, capsys):
    assert main(["predict", "s", "new/0.jpg"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[::2] == ["0", "new/0.jpg"]
    (tmp_path / "new/3.jpg").write_text("nothing")
    Written(Home(tmp_path), "own").train(0.5)
    for words, message in (
        (["s", "new"], "rung: new/3.jpg is not a readable image"),
        (["s", "gone.jpg"], "nothing at gone.jpg"),
        (["own", "new"], "make one with `rung retrain own-"),
    ):
        assert main(["predict", *words]) == 2
        assert message in capsys.readouterr().err
