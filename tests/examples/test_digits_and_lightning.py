"""The built-in trainable from data to model, and the example with code of its own."""

from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_digits_finds_a_good_model_that_runs_on_raw_pixels(project):
    said = project.rung("run", EXAMPLES / "digits.yaml", "trials=6", "concurrency=1")
    assert "ASHA saved" in said
    assert "rung retrain" in said
    assert project.json("best", "digits")["score"] > 0.95
    digits = load_digits()
    (project.path / "new").mkdir()
    for number in range(10):
        Image.fromarray(digits.images[number].astype("uint8")).save(
            project.path / f"new/{number}.png"
        )
    rows = project.json("predict", "digits", "new")
    assert sum(row["input"] == f"new/{row['label']}.png" for row in rows) >= 9

    outcome = project.json("retrain", "digits", "--all-data")
    assert outcome["test"]["test_accuracy"]["mean"] > 0.9
    accuracy = project.python(f"""
        import sys, mlflow
        from sklearn.datasets import load_digits
        sys.modules["rung"] = sys.modules["rung_trainables"] = None
        digits = load_digits()
        model = mlflow.pyfunc.load_model({outcome["model_uri"]!r})
        larger_and_in_colour = digits.images.repeat(2, 1)[..., None].repeat(3, 3)
        guesses = model.predict(larger_and_in_colour.astype("uint8")).argmax(1)
        classes = model.metadata.metadata["classes"]
        print(sum(classes[g] == str(y) for g, y in zip(guesses, digits.target)) / len(guesses))
    """)
    assert float(accuracy) > 0.9


def test_lightning_reports_through_tunes_own_callback(project):
    project.rung("run", EXAMPLES / "lightning/search.yaml", "trials=3", "epochs=2", "concurrency=1")
    assert {trial["error"] for trial in project.trials("lightning")} == {None}
    best = project.json("best", "lightning")
    assert (Path(best["checkpoint"]) / "checkpoint").exists()
