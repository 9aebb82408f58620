"""How a search's best score grew with the epochs and the time that it spent."""

from typing import NamedTuple

from rung.results.search import Search
from rung.results.timing import running_clock
from rung.trial import Score, State


class Best(NamedTuple):
    epochs: float
    """Trained by all trials together."""
    seconds: float
    """Since the first trial began, without the time that the search stood still."""
    score: float
    trial: int


def best_so_far(search: Search) -> list[Best]:
    """Each new best, then the search's last report with the winner's score.

    Only configs that can win in the end count. One with several seeds counts once all have ended.
    """
    header, candidates = search.record.header(), search.candidates()
    curves = {t.number: search.record.curve(t.number) for c in candidates for t in c.trials}
    offers: dict[tuple[int, float], tuple[Score, int, int]] = {}
    for place, candidate in enumerate(candidates):
        leader = candidate.leader.number
        if not (candidate.can_win and candidate.score):
            continue
        if not search.is_over_seeds:
            feasible = [(r, r.score) for r in curves[leader] if r.score and not r.score.violation]
            offers |= {(leader, r.epoch): (score, place, leader) for r, score in feasible}
        elif place == 0 or all(trial.state is State.COMPLETED for trial in candidate.trials):
            ends = [(curves[t.number][-1], t.number) for t in candidate.trials if curves[t.number]]
            last, number = max(ends, key=lambda end: end[0].time)
            offers[number, last.epoch] = (candidate.score, place, leader)

    reports = sorted((r.time, number, r.epoch) for number, curve in curves.items() for r in curve)
    starts = [trial.started for trial in search.recorded() if trial.started]
    start = running_clock(header.breaks, min(starts, default=header.created))
    found: list[Best] = []
    best, epochs, reached = None, 0.0, dict.fromkeys(curves, 0.0)
    for index, (moment, number, epoch) in enumerate(reports, 1):
        epochs, reached[number] = epochs + epoch - reached[number], epoch
        offer = offers.get((number, epoch))
        is_record = offer is not None and (best is None or offer < best)
        best = offer if is_record else best
        if best and (is_record or index == len(reports)):
            seconds = max(running_clock(header.breaks, moment) - start, 0)
            found.append(Best(round(epochs, 6), seconds, search.spec.goal.value(best[0]), best[2]))
    return found
