"""Runs studies A to D from `examples/`, each with its follow-ups and a search to beat it.

    python -m benchmarks.studies --data PATH [STUDY ...]

The studies run side by side, so their seconds are no measure of speed. Each search is kept in
RUNG_HOME like any other, and `rung report NAME` shows it. Every choice is made on validation data;
the test split is evaluated only by the follow-ups.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

import rung
from benchmarks import figures

EXAMPLES = Path(__file__).parents[1] / "examples"


@dataclass(frozen=True)
class Bench:
    """`share` of every trial's epochs are trained; `parameters` replace those of each spec."""

    parameters: dict[str, Any]
    share: float = 1
    seeds: int = 3

    def epochs(self, published: int) -> int:
        return math.ceil(published * self.share)

    def spec(self, example: str) -> dict[str, Any]:
        """The example, with its epochs and the schedules that count them shortened alike."""
        spec: dict[str, Any] = YAML(typ="safe").load(EXAMPLES / f"{example}.yaml")
        stopping = spec.get("early_stopping")
        sections = [spec, spec["parameters"], *spec.get("variants", {}).values()]
        for section in sections + ([stopping] if isinstance(stopping, dict) else []):
            for key in section.keys() & {"epochs", "decay_every", "grace"}:
                section[key] = self.epochs(section[key])
            if "milestones" in section:
                section["milestones"] = [self.epochs(epoch) for epoch in section["milestones"]]
        spec["parameters"] |= self.parameters
        return spec | {"name": example}

    def run(self, example: str) -> rung.Search:
        search = rung.run(self.spec(example), progress=False)
        searched = [parameter.name for parameter in search.spec.space.searched]
        lines = [f"{example}: {search.status().epochs} epochs, best on validation first"]
        for trial in search.trials(top=None if search.spec.method == "grid" else 3):
            values = {name: trial.params[name] for name in searched if name in trial.params}
            score = "no score" if trial.score is None else f"{trial.score:.2%}"
            figures.keep(search=example, variant=trial.variant, params=values, score=trial.score)
            lines.append(
                f"  {trial.variant or values}: {score} at epoch {trial.best_epoch} of "
                f"{trial.epochs}, training {trial.metrics.get('train_accuracy', math.nan):.2%}, "
                f"{trial.state}"
            )
        print("\n".join(lines), flush=True)
        return search


def show(title: str, outcome: rung.Outcome) -> None:
    figures.keep(model=title, test_accuracy=outcome.test["test_accuracy"].mean)
    lines = [f"{title}: test {_percent(outcome.test['test_accuracy'])}"]
    for finalist in outcome.finalists:
        if finalist.validation:
            lines.append(f"  {finalist.label}: validation {_percent(finalist.validation)}")
    lines += [f"  {member.label}: weight {member.weight:.2f}" for member in outcome.members]
    if outcome.members:
        lines.append(f"  best member: test {_percent(outcome.best_member_test['test_accuracy'])}")
    recalls = (row[place] / max(sum(row), 1) for place, row in enumerate(outcome.confusion))
    lines.append("  " + ", ".join(map("{} {:.1%}".format, outcome.classes, recalls)))
    print("\n".join(lines), flush=True)


def _percent(estimate: rung.Estimate) -> str:
    spread = f" ± {100 * estimate.margin:.2f} ({estimate.count} seeds)" if estimate.margin else ""
    return f"{estimate.mean:.2%}{spread}"


def _number(search: rung.Search, variant: str) -> int:
    return next(trial.number for trial in search.trials() if trial.variant == variant)


def study_a(bench: Bench) -> None:
    search = bench.run("study-a")
    show("study-a, the winner", rung.retrain(search, seeds=bench.seeds, progress=False))


def study_b(bench: Bench) -> None:
    search = bench.run("study-b")
    first = rung.retrain(search, trial=_number(search, "baseline"), progress=False)
    show("study-b, the baseline", first)
    more = rung.continue_training(
        first.id, {"batch_size": 128}, epochs=bench.epochs(50), progress=False
    )
    show("study-b, continued at batch 128", more)


def study_c(bench: Bench) -> None:
    search = bench.run("study-c")
    members = [_number(search, name) for name in ("epochs-200", "double-dense", "double-two-stage")]
    baseline = partial(rung.retrain, trial=_number(search, "baseline"), seeds=bench.seeds)
    show("study-c, the baseline", baseline(search, progress=False))
    ensemble = partial(rung.ensemble, search, trials=members, progress=False)
    show("study-c, the ensemble", ensemble())
    show("study-c, the ensemble on all the data", ensemble(all_data=True))


def study_d(bench: Bench) -> None:
    search = bench.run("study-d")
    show("study-d, the winner", rung.retrain(search, seeds=bench.seeds, progress=False))


def beat(example: str, bench: Bench) -> None:
    search = bench.run(example)
    show(f"{example}, the winner", rung.retrain(search, all_data=True, progress=False))


STUDIES: dict[str, Callable[[Bench], None]] = {
    **{"a": study_a, "b": study_b, "c": study_c, "d": study_d},
    **{f"{letter}-search": partial(beat, f"study-{letter}-search") for letter in "abcd"},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", nargs="*", help=f"default: {' '.join(STUDIES)}")
    parser.add_argument("--data", default="cifar10", help="a folder of Parquet files")
    parser.add_argument("--share", type=float, default=1, help="of the epochs, to shorten it")
    parser.add_argument("--train-size", type=int, help="with as many to test, to shorten it")
    parser.add_argument("--seeds", type=int, default=3, help="for the retrainings of A, C and D")
    parser.add_argument("--at-once", type=int, default=4, help="studies")
    args = parser.parse_args()
    if not set(args.studies) <= set(STUDIES):
        parser.error(f"studies are: {', '.join(STUDIES)}")
    if not 0 < args.share <= 1:
        parser.error("--share is above 0 and at most 1")

    data = str(Path(args.data).resolve()) if Path(args.data).exists() else args.data
    sizes = dict.fromkeys(("train_size", "test_size"), args.train_size) if args.train_size else {}
    bench = Bench({"data": data} | sizes, args.share, args.seeds)
    with ThreadPoolExecutor(args.at_once) as threads:
        running = [threads.submit(STUDIES[name], bench) for name in args.studies or STUDIES]
    for study in running:
        study.result()


if __name__ == "__main__":
    main()
