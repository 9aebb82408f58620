"""The examples with code of their own, and the built-in trainable from data to model."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_digits_finds_a_good_model_that_runs_on_raw_pixels(project):
    said = project.rung("run", EXAMPLES / "digits.yaml", "trials=6", "concurrency=1")
    assert "ASHA saved" in said
    assert "rung retrain" in said
    assert project.json("best", "digits")["score"] > 0.95
    outcome = project.json("retrain", "digits", "--all-data")
    assert outcome["test"]["test_accuracy"]["mean"] > 0.9
    accuracy = project.python(f"""
        import sys, mlflow
        from sklearn.datasets import load_digits
        sys.modules["rung"] = sys.modules["rung_trainables"] = None
        digits = load_digits()
        model = mlflow.pyfunc.load_model({outcome["model_uri"]!r})
        guesses = model.predict(digits.images[..., None].astype("uint8")).argmax(1)
        print((guesses == digits.target).mean())
    """)
    assert float(accuracy) > 0.9


def test_own_model_on_an_image_folder(project):
    from PIL import Image

    for number in range(40):
        folder = project.path / "photos" / ["dark", "light"][number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB", (8 + number, 12), (40 + 150 * (number % 2) + number,) * 3)
        image.convert(["RGB", "L", "P"][number % 3]).save(folder / f"{number}.PNG")
    model = """
        from torch import nn

        class Net(nn.Sequential):
            def __init__(self, num_classes, in_channels, hidden):
                super().__init__(
                    nn.Conv2d(in_channels, hidden, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
                    nn.Linear(hidden, num_classes),
                )
    """
    project.write("net.py", model)
    parameters = {"data": "./photos", "model": "net.py:Net", "lr": 0.1, "batch_size": 8}
    parameters["model_args"] = {"hidden": {"values": [2, 4]}}
    metric = {"name": "val_accuracy", "goal": "maximize"}
    project.spec(trainable="image", metric=metric, method="grid", parameters=parameters)
    project.rung("run", "s.yaml")
    assert project.json("best", "s")["score"] == 1


def test_lightning_reports_through_tunes_own_callback(project):
    project.rung("run", EXAMPLES / "lightning/search.yaml", "trials=3", "epochs=2", "concurrency=1")
    assert {trial["error"] for trial in project.trials("lightning")} == {None}
    best = project.json("best", "lightning")
    assert (Path(best["checkpoint"]) / "checkpoint").exists()
