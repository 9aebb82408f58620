"""Times the main job as a user types it, and checks the model that it registers.

    python -m benchmarks.main_job --data PATH [--train-size N] [KEY=VALUE ...]

It searches `examples/cifar10-fast.yaml`, retrains the winner on all the data, and then loads the
registered model and scores it on the test split itself. Decoding the data once is left out.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import figures
from benchmarks.epochs.workloads import describe_data
from rung_trainables.data.images import load_images
from rung_trainables.data.splits import split
from rung_trainables.settings import ImageSettings

SPEC = Path(__file__).parents[1] / "examples/cifar10-fast.yaml"
CHECKED_IMAGES = 500
AGREEMENT = 0.001
"""The loaded model runs on the CPU, so a few close calls may fall the other way."""


def rung(*words: str) -> tuple[dict[str, Any], float]:
    began = time.monotonic()
    printed = subprocess.check_output([sys.executable, "-m", "rung", *words, "--json"])
    return json.loads(printed), time.monotonic() - began


def loaded_accuracy(uri: str, images: Any, labels: Any) -> float:
    import mlflow

    home = Path(os.environ.get("RUNG_HOME", ".")).resolve()
    mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db"))
    model, starts = mlflow.pyfunc.load_model(uri), range(0, len(images), CHECKED_IMAGES)
    guesses = [g for at in starts for g in model.predict(images[at:][:CHECKED_IMAGES]).argmax(1)]
    return float((labels == guesses).mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default="cifar10", help="must have a test split of its own")
    parser.add_argument(
        "--train-size", type=int, help="to shorten it, retraining and test included"
    )
    parser.add_argument("overrides", nargs="*", help="for the spec, as `rung run` takes them")
    args = parser.parse_args()
    data = describe_data(args.data, args.train_size)
    data |= {"test_size": args.train_size // 2} if args.train_size else {}
    dataset = load_images(settings := ImageSettings.parse(data))
    rows = split(dataset.labels, dataset.parts, dataset.keys, settings).test

    given = [f"parameters.{name}={value}" for name, value in data.items()]
    status, searching = rung("run", str(SPEC), *given, *args.overrides)
    extent = [] if args.train_size else ["--all-data"]
    outcome, retraining = rung("retrain", status["id"], *extent, "--register", "cifar10-fast")
    shown = outcome["test"]["test_accuracy"]["mean"]
    found = {"search_seconds": searching, "retrain_seconds": retraining, "test_accuracy": shown}
    found |= {"search_epochs": status["epochs"], "val_accuracy": status["score"]}
    figures.keep(**found)
    loaded = loaded_accuracy(outcome["model_uri"], dataset.inputs[rows], dataset.labels[rows])
    figures.keep(loaded_test_accuracy=loaded)
    print(json.dumps(found | {"loaded_test_accuracy": loaded}))
    if abs(loaded - shown) > AGREEMENT:
        raise SystemExit(f"The loaded model scores {loaded}, but {shown} was shown")


if __name__ == "__main__":
    main()
