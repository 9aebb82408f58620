"""Retrainings, continuations and ensembles: their names, and what each concluded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rung.report import wording
from rung.report.pairs import parse
from rung.report.reading import Reading
from rung.results.statistics import Estimate
from rung.results.types import Outcome
from rung.store.record import Kind

NOUNS = {
    "search": "Search",
    "retrain": "Retraining",
    "continue": "Continuation",
    "ensemble": "Ensemble",
}


@dataclass(frozen=True)
class Derived:
    title: str
    reading: Reading

    @property
    def kind(self) -> Kind:
        return self.reading.search.kind

    @property
    def outcome(self) -> Outcome | None:
        return self.reading.outcome


def titled(readings: Sequence[Reading]) -> list[Derived]:
    """Each named by its kind, and numbered where there are several of a kind."""
    totals, seen = Counter(reading.search.kind for reading in readings), Counter[str]()
    runs = []
    for reading in readings:
        kind = reading.search.kind
        seen[kind] += 1
        runs.append(Derived(NOUNS[kind] + (f" {seen[kind]}" if totals[kind] > 1 else ""), reading))
    return runs


def on_test(name: str) -> str:
    return name if parse(name)[0] == "test" else f"test {name}"


def tested(run: Derived) -> tuple[str, Estimate] | None:
    """The test metric that answers to the objective, or else the first."""
    name = _main_test_metric(run)
    return (on_test(name), run.outcome.test[name]) if run.outcome and name is not None else None


def _main_test_metric(run: Derived) -> str | None:
    names = run.outcome.test if run.outcome else {}
    stem = parse(run.reading.metric.name)[1]
    return next((name for name in names if parse(name)[1] == stem), next(iter(names), None))


def conclusion(run: Derived) -> str:
    outcome = run.outcome
    if outcome is None:
        return f"It has no result: its state is {run.reading.status.state}."
    results = []
    if outcome.members:
        subject = f"The ensemble of {wording.count(len(outcome.members), 'model')}"
    else:
        chosen = outcome.finalists[0] if outcome.finalists else None
        verb = "Trained further" if run.kind == "continue" else "Retrained"
        subject = f"{verb}, {chosen.label if chosen else 'the model'}"
        if chosen and chosen.validation:
            metric = run.reading.metric.name
            results.append(f"{metric} {wording.estimate(chosen.validation, metric)}")
    if (name := _main_test_metric(run)) is not None:
        results.append(f"{on_test(name)} {wording.estimate(outcome.test[name], name)}")
        if rival := outcome.best_member_test.get(name):
            results[-1] += f", against {wording.estimate(rival, name)} for its best member"
    return f"{subject} reached {' and '.join(results)}." if results else f"{subject} has no score."
