"""The top of the page: what was found, in a sentence and a few figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rung.params import flatten
from rung.report import wording
from rung.report.derived import Derived, conclusion, tested
from rung.report.findings import finalists_lead
from rung.report.reading import Config, Reading
from rung.store.record import SearchState


@dataclass(frozen=True)
class Tile:
    caption: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Answer:
    headline: str
    tiles: list[Tile]
    settings: list[tuple[str, str]] = field(default_factory=list)
    detail: str = ""
    """The error behind a search with no winner."""
    caveat: str = ""
    """Why this may not be the last word."""
    remark: str = ""
    """What fresh seeds made of the finalists."""


def answer(reading: Reading, derived: Sequence[Derived]) -> Answer:
    """`derived` includes the search itself, if it is a retraining, continuation or ensemble."""
    winner, caveat = reading.winner, _caveat(reading)
    tiles = [*_scores(reading), *_tests(reading, derived), *_cost(reading)]
    if reading.outcome:
        chosen = flatten(reading.outcome.params or {})
        settings = [(name, wording.setting(value)) for name, value in chosen.items()]
        return Answer(conclusion(derived[0]), tiles, settings, caveat=caveat)
    if winner is None:
        reason, _, detail = reading.why_no_winner.partition("\n\n")
        return Answer(f"There is no winner: {reason}.", tiles, detail=detail, caveat=caveat)
    settings = [(axis.name, axis.texts[0]) for axis in reading.axes if axis.texts[0]]
    return Answer(_headline(reading, winner), tiles, settings, "", caveat, _remark(derived))


def _remark(derived: Sequence[Derived]) -> str:
    for run in reversed(derived):
        if run.outcome and (lead := finalists_lead(run.outcome)):
            return f"{conclusion(run)} {lead}"
    return ""


def _headline(reading: Reading, winner: Config) -> str:
    score = f"{reading.metric.name} {reading.score(winner)}"
    if len(reading.configs) == 1:
        return f"The only config reached {score}."
    so_far = " so far" if reading.status.state == SearchState.RUNNING else ""
    name = f"“{reading.name(winner)}”" if winner.leader.variant else reading.name(winner)
    sentence = f"The best of {len(reading.configs):,} configs{so_far} is {name}, with {score}"
    if change := reading.changes.get(winner.place):
        where = " in that cell" if reading.parameters else ""
        doubt = ", within noise" if change.within_noise else ""
        sentence += f" ({wording.signed(change.mean)} on the baseline{where}{doubt})"
    if len(reading.front) > 1:
        return f"{sentence}. It is one of {len(reading.front):,} on the Pareto front."
    return f"{sentence}."


def _scores(reading: Reading) -> Iterator[Tile]:
    winner = reading.winner
    if winner is None or reading.search.kind == "ensemble":
        return
    best, last = map(wording.epoch, (winner.leader.best_epoch, winner.leader.epochs))
    note = f"at epoch {best} of {last}"
    if winner.estimate and (seeds := winner.estimate.count) > 1:
        has_spread = winner.estimate.margin
        note = f"mean of {seeds} seeds, 95% interval" if has_spread else f"on all {seeds} seeds"
    yield Tile(reading.metric.name, reading.score(winner), note)
    goal = reading.spec.goal
    for name in dict.fromkeys(goal.names[1:]):
        if name != reading.metric.name:
            bounds = [str(bound) for bound in goal.constraints if bound.name == name]
            note = f"meets {' and '.join(bounds)}" if bounds else "also an objective"
            yield Tile(name, wording.number(winner.measured(name)), note)


def _tests(reading: Reading, derived: Sequence[Derived]) -> Iterator[Tile]:
    """The latest test result of each kind; picking the highest would be tuning on the test."""
    for run in {run.kind: run for run in derived if run.outcome and run.outcome.test}.values():
        if result := tested(run):
            name, value = result
            seeds = f", {value.count} seeds" if value.count > 1 else ""
            chosen = [f" of {f.label}" for f in run.outcome.finalists[:1]] if run.outcome else []
            note = "".join([run.title.lower(), *chosen, seeds])
            yield Tile(name, wording.estimate(value, name), note)


def _cost(reading: Reading) -> Iterator[Tile]:
    status = reading.status
    states = sorted(status.trials.items(), key=lambda item: -item[1])
    note = ", ".join(f"{amount:,} {state.replace('_', ' ')}" for state, amount in states)
    yield Tile("trials", f"{len(reading.trials):,}", note)
    note = f"{wording.duration(sum(trial.seconds for trial in reading.trials))} of training"
    if status.epochs_saved > 0:
        share = status.epochs_saved / (status.epochs + status.epochs_saved)
        note += f"; early stopping saved {share:.0%} of the epochs"
    yield Tile("epochs", f"{status.epochs:,}", note)


def _caveat(reading: Reading) -> str:
    status = reading.status
    if status.state == SearchState.FINISHED:
        return ""
    opening = {
        SearchState.RUNNING: f"Still running, with {len(reading.trials):,} of "
        f"{wording.count(status.planned, 'trial')} begun",
        SearchState.STOPPED: "Stopped before its end",
        SearchState.FAILED: "Failed",
        SearchState.DIED: "Unfinished",
    }[SearchState(status.state)]
    return f"{opening}: {status.message.splitlines()[0]}" if status.message else f"{opening}."
