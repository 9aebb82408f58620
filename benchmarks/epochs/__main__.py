"""Times whole searches on CIFAR-10: Rung beside two stock Ray Tune scripts, one after another.

    python -m benchmarks.epochs --data PATH

Baseline one feeds a DataLoader with torchvision's transforms. Baseline two keeps the data on the
GPU, trains in mixed precision and reuses its actors. Each gets its best packing; Rung chooses its
own. All start from decoded images, the same split and no MLflow database.

Without a GPU, shorten it: --train-size 2000 --epochs 4 --contenders rung one
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import figures
from benchmarks.epochs.packing import CORES, Packing, prober
from benchmarks.epochs.workloads import WORKLOADS, describe_data
from rung_trainables.data.images import load_images
from rung_trainables.data.splits import split
from rung_trainables.settings import ImageSettings

ROOT = Path(__file__).parents[2]
CONTENDERS = {"rung": "Rung", "two": "Baseline two", "one": "Baseline one"}
Job = dict[str, Any]


def prepare(data: dict[str, Any], folder: Path) -> int:
    """Fills Rung's cache, writes the same split for the baselines, and counts its training rows."""
    settings = ImageSettings.parse(data)
    dataset = load_images(settings)
    splits = split(dataset.labels, dataset.parts, dataset.keys, settings)
    for name, rows in (("train", splits.train), ("val", splits.val)):
        np.save(folder / f"{name}-images.npy", dataset.inputs[rows])
        np.save(folder / f"{name}-labels.npy", dataset.labels[rows])
    return len(splits.train)


def timed(words: list[str], folder: Path) -> tuple[float, str]:
    """How long `python -m WORDS` takes in the folder, and what it prints."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": paths, "RUNG_HOME": str(folder)}
    env |= {"RAY_USAGE_STATS_ENABLED": "0", "MLFLOW_DISABLE_TELEMETRY": "true"}
    env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Ray listens on loopback only.
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        env.pop(name, None)
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", *words], cwd=folder, env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{words[0]} failed:\n{done.stderr[-4000:]}")
    return time.monotonic() - began, done.stdout


def run_rung(job: Job, data: dict[str, Any], folder: Path) -> dict[str, Any]:
    spec = WORKLOADS[job["workload"]].spec(data)
    spec |= {name: job[name] for name in ("epochs", "trials", "seed")}
    (folder / "search.yaml").write_text(json.dumps(spec))
    seconds, printed = timed(["rung", "run", "search.yaml", "--json"], folder)
    status = json.loads(printed)
    if status["mirror_behind"] or status["trials"].get("failed"):
        raise SystemExit(f"Rung left work undone: {status}")
    return {"seconds": seconds, "accuracy": status["score"], "epochs": status["epochs"]}


def run_stock(job: Job, packing: Packing, folder: Path) -> dict[str, Any]:
    (folder / "job.json").write_text(json.dumps(job | packing._asdict()))
    seconds, _ = timed(["benchmarks.epochs.stock", "job.json"], folder)
    found: dict[str, Any] = json.loads((folder / "result.json").read_text())
    return {"seconds": seconds, **found, **packing._asdict()}


def describe(result: dict[str, Any], rung_seconds: float | None) -> str:
    packing = "default"
    if "at_once" in result:
        packing = f"{result['at_once']} trials, {result['loader_workers']} loader workers each"
    ratio = f"{result['seconds'] / rung_seconds:.1f}x" if rung_seconds else ""
    return (
        f"| {WORKLOADS[result['workload']].title} | {CONTENDERS[result['contender']]} | {packing} "
        f"| {result['epochs']} | {result['accuracy']:.2%} | {result['seconds']:.1f} | {ratio} |"
    )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default="cifar10", help="a folder of Parquet files")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--train-size", type=int, help="with a ninth as many for validation")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--trials", type=int, help="of the ASHA search")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--packing",
        nargs=4,
        action="append",
        default=[],
        metavar=("WORKLOAD", "BASELINE", "TRIALS", "LOADER_WORKERS"),
        help="use this packing in place of probing for the best",
    )
    parser.add_argument("--probe-only", action="store_true", help="stop after the packing probes")
    return parser.parse_args()


def compare(args: argparse.Namespace, scratch: Path) -> None:
    data = describe_data(args.data, args.train_size)
    rows = prepare(data, scratch)
    jobs = {
        (name, contender): {
            "workload": name,
            "baseline": contender,
            "data": str(scratch),
            "epochs": args.epochs or WORKLOADS[name].epochs,
            "trials": (WORKLOADS[name].samples and args.trials) or WORKLOADS[name].trials,
            "seed": args.seed,
        }
        for name in args.workloads
        for contender in sorted(args.contenders, key=list(CONTENDERS).index)
    }
    packings = {(name, which): Packing(*map(int, sizes)) for name, which, *sizes in args.packing}
    with prober() as probes:
        for key, job in jobs.items():
            if key[1] != "rung" and key not in packings:
                packings[key] = probes.best(job, rows)
    if args.probe_only:
        return

    print("| Search | Contender | Packing | Epochs | Best accuracy | Seconds | Against Rung |")
    print("|---|---|---|---|---|---|---|", flush=True)
    rung_seconds: dict[str, float] = {}
    for (name, contender), job in jobs.items():
        folder = scratch / f"{name}-{contender}"
        folder.mkdir()
        if contender == "rung":
            result = run_rung(job, data, folder)
            rung_seconds[name] = result["seconds"]
        else:
            result = run_stock(job, packings[name, contender], folder)
        result |= {"workload": name, "contender": contender}
        print(describe(result, rung_seconds.get(name)), flush=True)
        figures.keep(**result)


if __name__ == "__main__":
    arguments = parse()
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{device}, {CORES} cores, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        compare(arguments, Path(temporary))
