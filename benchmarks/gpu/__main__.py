"""Runs stages of the GPU checks, each in under 8 minutes, and writes OUT/STAGE.json for each.

    python -m benchmarks.gpu STAGE ... [--data CIFAR10] [--out OUT] [--rehearse]

Run it from the repository; Rung need not be installed. A step that fails or runs out of time is
recorded as such, with the figures that it had by then, and the next step runs.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks import figures
from benchmarks.gpu.stages import STAGES, Step, generate_images

ROOT = Path(__file__).parents[2]
STAGE_SECONDS = 460
GRACE_SECONDS = 10
_DESCRIBE = """
import json, os, platform, torch
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
print(json.dumps({"gpu": gpu, "torch": torch.__version__, "python": platform.python_version(),
                  "cores": len(os.sched_getaffinity(0))}))
"""


def run_step(step: Step, seconds: float, scratch: Path) -> dict[str, Any]:
    lines, log, began = scratch / f"{step.name}.jsonl", scratch / "log", time.monotonic()
    paths = [ROOT, ROOT / "search", ROOT / "trainables", os.environ.get("PYTHONPATH")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    env |= {figures.VARIABLE: str(lines), "RUNG_HOME": str(scratch), "PYTHONUNBUFFERED": "1"}
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        env.pop(name, None)
    lines.touch()
    with log.open("w") as output:
        process = subprocess.Popen(
            [ROOT / "tests/offline", sys.executable, "-m", *step.words],
            cwd=ROOT,
            env=env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        is_late = not _ends_within(process, seconds)
    finally:  # The step has a session of its own, so Ctrl-C does not reach it.
        for number in (signal.SIGINT, signal.SIGKILL) if process.poll() is None else ():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            _ends_within(process, GRACE_SECONDS / 2)
    return {
        "step": step.name,
        "result": "out of time" if is_late else "failed" if process.returncode else "passed",
        "seconds": round(time.monotonic() - began, 1),
        "figures": [json.loads(line) for line in lines.read_text().splitlines()],
        "output": log.read_text(errors="replace")[-6000:],
    }


def _ends_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(seconds, 0))
    return process.returncode is not None


def run_stage(name: str, args: argparse.Namespace, machine: dict[str, Any]) -> bool:
    """A step may take all the time that the steps after it do not need."""
    deadline, results = time.monotonic() + STAGE_SECONDS, []
    with tempfile.TemporaryDirectory() as scratch:
        is_generated = name == "kernels" or not args.data
        data = generate_images(Path(scratch), args.rehearse) if is_generated else args.data
        steps = STAGES[name](str(data.resolve()), args.rehearse)
        for index, step in enumerate(steps):
            kept_back = sum(later.seconds + GRACE_SECONDS for later in steps[index + 1 :])
            result = run_step(step, deadline - time.monotonic() - kept_back, Path(scratch))
            results.append(result)
            print(f"{name}, {step.name}: {result['result']} in {result['seconds']} s")
            is_passed = result["result"] == "passed"
            print(*result["figures"], "" if is_passed else result["output"], sep="\n", flush=True)
            about = {"rehearsal": args.rehearse, "data": "generated" if is_generated else str(data)}
            summary = {"stage": name, **machine, **about, "steps": results}
            (args.out / f"{name}.json").write_text(json.dumps(summary, indent=1))
    return all(result["result"] == "passed" for result in results)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", nargs="+", choices=STAGES)
    parser.add_argument("--data", type=Path, help="CIFAR-10 as Parquet; default: generated images")
    parser.add_argument("--out", type=Path, default=Path("gpu-figures"))
    parser.add_argument("--rehearse", action="store_true", help="shortened, and needs no GPU")
    args = parser.parse_args()
    machine = json.loads(subprocess.check_output([sys.executable, "-c", _DESCRIBE]))
    if not (machine["gpu"] or args.rehearse):
        parser.error(f"torch {machine['torch']} cannot use CUDA here; --rehearse runs on the CPU")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    args.out.mkdir(parents=True, exist_ok=True)
    return int(not all([run_stage(name, args, machine) for name in args.stages]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
