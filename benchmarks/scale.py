"""How busy one driver keeps many workers, on the simulated backend.

    python -m benchmarks.scale [--workers N] [--methods random bayes]

Epochs take 10 simulated seconds. The engine, the planner and the record on disk are the real ones,
and the time that they take is added to the clock, one event after another.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

from rung.backends.simulated import Epoch, SimulatedBackend
from rung.engine.backend import Worker
from rung.engine.engine import Engine
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.store.folder import SearchFolder
from rung.store.record import Header, Record
from rung.worker.protocol import Leg

EPOCH_SECONDS = 10
NAMES = [f"x{n}" for n in range(4)]
_noise = random.Random(0)


def _spec(method: str, trials: int) -> Spec:
    parameters = {name: {"min": 0.0, "max": 1.0} for name in NAMES}
    keys = {"trainable": "a.py:b", "metric": {"name": "loss", "goal": "minimize"}, "epochs": 27}
    return Spec.model_validate(
        keys | {"method": method, "trials": trials, "parameters": parameters}
    )


def _epoch(leg: Leg, epoch: int) -> Epoch:
    loss = sum((leg.config[name] - 0.3) ** 2 for name in NAMES) + 1 / epoch
    length = EPOCH_SECONDS * _noise.uniform(0.9, 1.1)
    return Epoch({"loss": loss + _noise.gauss(0, 0.02)}, length)


def busy_share(
    workers: int, method: str, seconds: float, folder: SearchFolder
) -> tuple[float, float]:
    """The share of time spent training once all have started, and the driver's share of a core."""
    spec, spans = _spec(method, 10**5), []

    def code(leg: Leg, epoch: int) -> Epoch:
        spans.append((backend.now, (done := _epoch(leg, epoch)).seconds))
        return done

    backend = SimulatedBackend(folder, [Worker(str(n)) for n in range(workers)], code)
    record = Record.create(folder.record, Header("", "search", 0, spec.model_dump(), []))
    backend.engine = Engine(folder, record, spec, Planner(spec), backend, lambda: backend.now)
    backend.step()
    start, spent = backend.now, 0.0
    while backend.now < start + seconds:
        began, count = time.perf_counter(), len(spans)
        backend.step()
        cost = time.perf_counter() - began
        spans[count:] = [(at + cost, length - cost) for at, length in spans[count:]]
        backend.now, spent = backend.now + cost, spent + cost
    end = backend.now
    trained = sum(max(min(began + length, end) - max(began, start), 0) for began, length in spans)
    return trained / workers / (end - start), spent / (end - start)


def proposal_seconds(folder: SearchFolder, trials: int = 1000) -> list[float]:
    """How long the planner takes for each of the last hundred of that many proposals."""
    spec, times = _spec("bayes", trials), []
    planner = Planner(spec)
    choose = planner.next

    def timed(*given: Any) -> object:
        count, began = len(planner.trials), time.perf_counter()
        chosen = choose(*given)
        times.extend([time.perf_counter() - began] * (len(planner.trials) - count))
        return chosen

    planner.next = timed
    backend = SimulatedBackend(folder, [Worker(str(n)) for n in range(4)], _epoch)
    record = Record.create(folder.record, Header("", "search", 0, spec.model_dump(), []))
    backend.engine = Engine(folder, record, spec, planner, backend, lambda: backend.now)
    while len(times) < trials and backend.step():
        pass
    return times[-100:]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=1024)
    parser.add_argument("--methods", nargs="*", default=["bayes"])
    parser.add_argument("--seconds", type=float, default=270, help="simulated")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        times = proposal_seconds(SearchFolder(Path(scratch)))
    print(
        f"proposals 901 to 1,000: mean {mean(times) * 1e3:.1f} ms, most {max(times) * 1e3:.1f} ms"
    )
    for method in args.methods:
        with tempfile.TemporaryDirectory() as scratch:
            busy, load = busy_share(args.workers, method, args.seconds, SearchFolder(Path(scratch)))
        print(
            f"{method}: {args.workers} workers {busy:.1%} busy, the driver {load:.0%}", flush=True
        )


if __name__ == "__main__":
    main()
