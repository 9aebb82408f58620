"""Records of made-up searches, with curves of known shape."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from rung.params import merged
from rung.results.search import Search
from rung.results.statistics import Estimate
from rung.results.types import Finalist, Member, Outcome
from rung.spec.model import Spec
from rung.spec.space import Choice
from rung.store.folder import SearchFolder
from rung.store.mirror_state import MirrorState
from rung.store.record import Header, Record, SearchState
from rung.trial import Report, State, Trial

START = 1_800_000_000.0
ACCURACY = {"name": "val_accuracy", "goal": "maximize"}
CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]

Epochs = Sequence[dict[str, float]]


def spec_of(parameters: dict, **fields) -> Spec:
    defaults = {"name": "demo", "trainable": "image", "metric": ACCURACY}
    return Spec.model_validate({**defaults, "parameters": parameters, **fields})


def write(path: Path, spec: Spec, trials: Iterable[tuple[Trial, Epochs]], **header) -> Search:
    """Scores each curve as the driver does. A trial left `running` is given its natural end."""
    folder = SearchFolder(path)
    path.mkdir(parents=True)
    fields = {"kind": "search", "state": "finished", "programs": [], **header}
    record = Record.create(
        folder.record, Header(path.name, created=START, spec=spec.model_dump(), **fields)
    )
    MirrorState(folder.mirror_state).prepare()
    entries, epochs, clock = [], [], START
    for entry, curve in trials:
        entry.started, entry.seconds, latest = clock, 1.5 * len(curve), {}
        reports = (
            Report(m.get("epoch", n), clock + 1.5 * n, m, None) for n, m in enumerate(curve, 1)
        )
        for report in spec.goal.rescored(list(reports)):
            clock, latest = report.time, latest | report.metrics
            entry.add(report)
            entry.metrics = latest if entry.best_epoch == report.epoch else entry.metrics
            epochs.append((entry.number, report))
        if entry.state == State.RUNNING and fields["state"] != "running":
            entry.state = State.DIVERGED if spec.goal.diverged(latest) else State.COMPLETED
        entries.append(entry)
    record.save(entries, epochs)
    record.close()
    if fields["state"] == "running":
        return Search(folder, clock, SearchState.RUNNING)
    return Search(folder)


def learning(
    top: float, epochs: int = 20, pace: float = 3, turn: int | None = None, seed: int = 0
) -> list[dict[str, float]]:
    """Accuracy that nears `top`. With `turn`, the validation loss climbs from that epoch."""
    noise, curve = random.Random(seed), []
    for epoch in range(1, epochs + 1):
        accuracy = top - (top - 0.1) * math.exp(-epoch / pace)
        past = max(0, epoch - turn) if turn else 0
        loss = -math.log(accuracy) + 0.3
        curve.append(
            {
                "train_loss": 0.95 * loss * 0.92**past,
                "train_accuracy": 1 - (0.98 - accuracy) * 0.9**past,
                "val_loss": loss + 0.05 * past + noise.gauss(0, 0.004),
                "val_accuracy": accuracy - 0.001 * past + noise.gauss(0, 0.002),
            }
        )
    return curve


def grid(path: Path, spec: Spec, curve_of: Callable[[dict, str | None, int], Epochs]) -> Search:
    """Every cell, variant and seed of the spec."""
    trials = []
    for variant, changes in spec.changes.items():
        for cell in spec.space.cells():
            for seed in range(spec.repeats):
                params = merged(cell, changes) | ({"seed": seed} if spec.repeats > 1 else {})
                entry = Trial(len(trials), params, variant)
                trials.append((entry, curve_of(params, variant, entry.number)))
    return write(path, spec, trials)


def draw(spec: Spec, rng: random.Random) -> dict:
    def pick(parameter):
        domain = parameter.domain
        if isinstance(domain, Choice):
            return rng.randrange(len(domain.values))
        if domain.log:
            return math.exp(rng.uniform(math.log(domain.low), math.log(domain.high)))
        return rng.uniform(domain.low, domain.high)

    return spec.space.draw(pick)


def dropout_grid(path: Path) -> Search:
    """lr 0.01 never learns, 0.0001 is slow, and at 0.001 dropout 0.3 overfits from epoch 12."""

    def curve(params, variant, number):
        dropout = params["dropout"]
        if params["lr"] == 0.01:
            return learning(0.19 - dropout / 10, 30, seed=number)
        if params["lr"] == 0.0001:
            return learning(0.74 - dropout / 10, 30, pace=14, seed=number)
        top = {0.3: 0.7, 0.5: 0.72, 0.7: 0.66}[dropout]
        return learning(top, 30, turn=12 if dropout == 0.3 else None, seed=number)

    space = {"lr": {"values": [0.01, 0.001, 0.0001]}, "dropout": {"values": [0.3, 0.5, 0.7]}}
    return grid(path, spec_of(space, method="grid", epochs=30), curve)


def ablation(path: Path, repeats: int = 3) -> Search:
    tops = {"baseline": 0.8, "wider": 0.84, "longer": 0.8395, "no batch norm": 0.77}
    variants = {
        "wider": {"widths": [64, 128]},
        "longer": {"epochs": 40},
        "no batch norm": {"batch_norm": False},
    }
    spec = spec_of({"widths": {"value": [32, 64]}}, variants=variants, repeats=repeats, epochs=25)
    return grid(path, spec, lambda p, name, n: learning(tops[name], p.get("epochs", 25), seed=n))


def sampled(path: Path, trials: int = 60, epochs: int = 12, idle: int = 0, **fields) -> Search:
    """lr decides the score, width helps a little and costs latency, and the rest do nothing."""
    space = {
        "lr": {"min": 1e-5, "max": 1.0, "log": True},
        "width": {"min": 16, "max": 256},
        "optimizer": {"values": ["adam", "sgd"]},
        "momentum": {"min": 0.5, "max": 0.99, "when": {"optimizer": "sgd"}},
        "augment": {"crop": {"values": [None, True, [2, 4]]}},
        **{f"idle{index}": {"min": 0.0, "max": 1.0} for index in range(idle)},
    }
    spec, rng = spec_of(space, trials=trials, epochs=epochs, **fields), random.Random(0)

    def trial(number):
        params = draw(spec, rng)
        top = 0.85 - 0.06 * (math.log10(params["lr"]) + 2.7) ** 2 + params["width"] / 2500
        curve = learning(top, epochs, pace=2, seed=number)
        curve[0]["latency_ms"] = params["width"] / 30 + rng.random()
        if params["lr"] > 0.5:
            curve = [*curve[:2], {"val_loss": math.nan, "val_accuracy": math.nan}]
        return Trial(number, params), curve

    return write(path, spec, map(trial, range(trials)))


def halved(
    path: Path, accuracy: Callable[[dict, int], float], trials: int, seed=0, **fields
) -> Search:
    """A search of a, b, c and d, in which only the best third so far pass epochs 1, 3 and 9."""
    spec = spec_of({name: {"min": 0.0, "max": 1.0} for name in "abcd"}, epochs=27, **fields)
    rng, rungs = random.Random(seed), {1: [], 3: [], 9: []}

    def trial(number):
        params, curve = draw(spec, rng), []
        for epoch in range(1, 28):
            score = accuracy(params, epoch) + rng.gauss(0, 0.003)
            curve.append({"val_accuracy": score, "b": params["b"]})
            if (seen := rungs.get(epoch)) is not None:
                seen.append(score)
                if sum(other > score for other in seen) >= len(seen) / 3:
                    return Trial(number, params, state=State.STOPPED), curve
        return Trial(number, params), curve

    return write(path, spec, map(trial, range(trials)))


def confusion(accuracies: Sequence[float]) -> list[list[int]]:
    """1,000 examples of each class, whose mistakes go to the next two."""
    size = len(accuracies)
    rows = [[0] * size for _ in accuracies]
    for true, accuracy in enumerate(accuracies):
        wrong = 1000 - round(1000 * accuracy)
        rows[true][true] = 1000 - wrong
        rows[true][(true + 1) % size] += wrong - wrong // 4
        rows[true][(true + 2) % size] += wrong // 4
    return rows


def final(path: Path, kind: str, accuracies: Sequence[float], classes=CIFAR, **params) -> Search:
    """A retraining of two finalists on three seeds, a continuation, or an ensemble of two."""
    labels = ["trial 7"] if kind == "continue" else ["trial 7", "trial 3"]
    seeds, params = range(3 if kind == "retrain" else 1), {"lr": 0.001, **params}
    trials, finalists = [], []
    for place, label in enumerate(labels):
        numbers = [len(trials) + seed for seed in seeds]
        curves = [learning(0.9 - place / 1000, seed=number) for number in numbers]
        own = {**params, "lr": params["lr"] * (1 + place)}
        trials += [
            (Trial(number, {**own, "seed": number}, label), curve)
            for number, curve in zip(numbers, curves, strict=True)
        ]
        scores = [max(epoch["val_accuracy"] for epoch in curve) for curve in curves]
        finalists.append(Finalist(label, numbers, Estimate.of(scores)))
    mean = sum(accuracies) / len(accuracies)
    found = {
        "test": {"test_accuracy": Estimate(mean, 0.004 if len(seeds) > 1 else None, len(seeds))},
        "classes": list(classes),
        "confusion": confusion(accuracies),
    }
    if kind == "ensemble":
        members = [Member(labels[0], 0, 0.7, 0.9), Member(labels[1], 1, 0.3, 0.89)]
        rival = {"test_accuracy": Estimate(mean - 0.02, None, 1)}
        found |= {"members": members, "best_member_test": rival}
    else:
        noise = True if kind == "retrain" else None
        found |= {"params": params, "finalists": finalists, "within_noise": noise}
    outcome = asdict(Outcome(path.name, kind, **found))
    return write(path, spec_of({}), trials, kind=kind, outcome=outcome, sources=["demo-1"])


def final_models(path: Path) -> list[Search]:
    before = [0.91, 0.96, 0.85, 0.797, 0.9, 0.828, 0.93, 0.92, 0.94, 0.936]
    after = [0.9, 0.96, 0.86, 0.77, 0.91, 0.84, 0.92, 0.93, 0.95, 0.93]
    return [
        final(path / "demo-retrain", "retrain", before, batch_size=200),
        final(path / "demo-continue", "continue", after, batch_size=128),
        final(path / "demo-ensemble", "ensemble", [share + 0.02 for share in before]),
    ]
