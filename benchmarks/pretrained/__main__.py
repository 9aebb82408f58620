"""Searches for a classifier of a few hundred photos, on top of a pretrained ResNet-18.

    python -m benchmarks.pretrained speed --data PATH
    python -m benchmarks.pretrained accuracy --data PATH --sets 0 1 2 3

`speed` times whole commands, Rung's beside two stock Ray Tune scripts, with the head alone and with
the top block. All have the weights on disk, the same split, space and budget, and no other cache.
`accuracy` sets the winner of Rung's search beside LogisticRegressionCV on the very same features.
Winners are tested after the clock has stopped.
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub.constants import HF_HUB_CACHE
from ruamel.yaml import YAML
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import figures
from benchmarks.epochs.__main__ import CONTENDERS, ROOT, timed
from benchmarks.pretrained.photos import cut
from rung_trainables.data.folders import sort_files
from rung_trainables.data.images import list_images, load_images
from rung_trainables.data.splits import split
from rung_trainables.image import ImageTrainable
from rung_trainables.pretrained.weights import find_weights
from rung_trainables.settings import ImageSettings

EXAMPLE = YAML(typ="safe").load(ROOT / "examples/pretrained/photos.yaml")
Job = dict[str, Any]


def run_rung(job: Job, folder: Path) -> tuple[dict[str, Any], ImageTrainable]:
    """The figures, and the winner."""
    parameters = EXAMPLE["parameters"] | {name: job[name] for name in ("data", "unfreeze")}
    spec = EXAMPLE | {name: job[name] for name in ("trials", "epochs", "seed")}
    (folder / "search.yaml").write_text(json.dumps(spec | {"parameters": parameters}))
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    seconds, printed = timed(["rung", "run", "search.yaml", "--json"], folder)
    status = json.loads(printed)
    if status["mirror_behind"] or status["trials"].get("failed"):
        raise SystemExit(f"Rung left work undone: {status}")
    best = json.loads(timed(["rung", "best", "search", "--json"], folder)[1])
    winner = ImageTrainable(best["params"])
    winner.load_state_dict(torch.load(Path(best["checkpoint"], "state.pt")))
    accuracy = winner.test()["test_accuracy"]
    return {"seconds": seconds, "accuracy": accuracy, "epochs": status["epochs"]}, winner


def run_stock(job: Job, folder: Path) -> dict[str, Any]:
    settings, root = ImageSettings.parse({"data": job["data"]}), Path(job["data"])
    dataset, files = load_images(settings), sort_files(root, list_images(root))[1]
    val = split(dataset.labels, dataset.parts, dataset.keys, settings).val
    job = job | {
        "val_files": [files[row].name for row in val],
        "pretrained": EXAMPLE["parameters"]["pretrained"],
        "space": {k: v for k, v in EXAMPLE["parameters"].items() if isinstance(v, dict)},
    }
    (folder / "job.json").write_text(json.dumps(job))
    command = ["benchmarks.pretrained.stock", "job.json"]
    seconds, _ = timed([*command, "search"], folder)
    return {"seconds": seconds, **json.loads(timed([*command, "test"], folder)[1])}


def speed(args: argparse.Namespace, sets: list[tuple[str, Job]], scratch: Path) -> None:
    print("| Photos | `unfreeze` | Contender | Epochs | Test accuracy | Seconds | Against Rung |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for title, given in sets:
        for unfreeze in args.unfreeze:
            rung_seconds = None
            for contender in sorted(args.contenders, key=list(CONTENDERS).index):
                job = given | {"unfreeze": unfreeze, "baseline": contender}
                folder = Path(tempfile.mkdtemp(dir=scratch))
                result = run_rung(job, folder)[0] if contender == "rung" else run_stock(job, folder)
                rung_seconds = result["seconds"] if contender == "rung" else rung_seconds
                ratio = f"{result['seconds'] / rung_seconds:.1f}x" if rung_seconds else ""
                print(
                    f"| {title} | {unfreeze} | {CONTENDERS[contender]} | {result['epochs']} "
                    f"| {result['accuracy']:.1%} | {result['seconds']:.1f} | {ratio} |",
                    flush=True,
                )
                figures.keep(photos=title, unfreeze=unfreeze, contender=contender, **result)


def accuracy(args: argparse.Namespace, sets: list[tuple[str, Job]], scratch: Path) -> None:
    """scikit-learn needs no validation rows, so it is also given those to train on."""
    print("| Photos | Seconds | Rung | scikit-learn | With validation rows | And standardised |")
    print("|---|---|---|---|---|---|", flush=True)
    table = []
    for title, job in sets:
        result, winner = run_rung(job | {"unfreeze": 0}, Path(tempfile.mkdtemp(dir=scratch)))
        features: Any = winner.feed.rows
        labels, splits = winner.feed.dataset.labels, winner.splits
        both = np.union1d(splits.train, splits.val)
        scores = [result["accuracy"]]
        for rows, steps in ((splits.train, []), (both, []), (both, [StandardScaler()])):
            model = make_pipeline(*steps, LogisticRegressionCV(max_iter=1000))
            model.fit(features[rows], labels[rows])
            scores.append(model.score(features[splits.test], labels[splits.test]))
        table.append(scores)
        seconds = result["seconds"]
        print(f"| {title} | {seconds:.0f} |", *(f"{score:.1%} |" for score in scores), flush=True)
        figures.keep(photos=title, seconds=seconds, rung=scores[0], scikit_learn=scores[1:])
    print("| Mean | |", *(f"{score:.1%} |" for score in np.mean(table, axis=0)))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["speed", "accuracy"])
    parser.add_argument("--data", nargs="+", default=["cifar10"], help="to cut the photos from")
    parser.add_argument("--sets", nargs="+", type=int, default=[0], help="each seeds one cut")
    parser.add_argument("--test-size", type=int, default=500)
    parser.add_argument("--unfreeze", nargs="+", type=int, choices=[0, 1], default=[0, 1])
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--trials", type=int, default=EXAMPLE["trials"])
    parser.add_argument("--epochs", type=int, default=EXAMPLE["epochs"])
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main(args: argparse.Namespace, scratch: Path) -> None:
    find_weights("image", EXAMPLE["parameters"]["pretrained"])
    budget = {name: getattr(args, name) for name in ("trials", "epochs", "seed")}
    sets = []
    for source in args.data:
        for number in args.sets:
            folder = scratch / f"photos-{len(sets)}"
            sets.append(
                (cut(source, number, args.test_size, folder), budget | {"data": str(folder)})
            )
    os.environ.update(HF_HUB_CACHE=HF_HUB_CACHE, HF_HUB_OFFLINE="1")
    {"speed": speed, "accuracy": accuracy}[args.measure](args, sets, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(parse(), Path(temporary))
