"""The incremental ranking and the Pareto front, against their plain definitions."""

from operator import le

from hypothesis import given
from hypothesis import strategies as st

from planner.strategies import quick
from rung.planner.schedulers.standings import Standings
from rung.results.pareto import pareto_front
from rung.trial import Score

small = st.integers(0, 3).map(float)


def dominates(left, right):
    return left != right and all(map(le, left, right))


@quick
@given(st.integers(1, 3).flatmap(lambda size: st.lists(st.tuples(*[small] * size))))
def test_the_front_is_what_nothing_dominates(points):
    expected = [i for i, p in enumerate(points) if not any(dominates(q, p) for q in points)]
    assert pareto_front(points) == expected


@quick
@given(st.lists(st.tuples(st.integers(0, 7), st.none() | st.tuples(small, small, small))))
def test_standings_count_who_beats_whom_whatever_the_order_of_changes(changes):
    standings, scores = Standings(2), {}
    for number, values in changes:
        scores[number] = values and Score(values[0] // 3, values[1:])
        standings.enter(number, scores[number])

    def beats(a, b):
        if scores[a].violation != scores[b].violation:
            return scores[a].violation < scores[b].violation
        return dominates(scores[a].losses, scores[b].losses) or (scores[a] == scores[b] and a < b)

    entered = [number for number, score in scores.items() if score]
    assert dict(zip(standings.numbers, standings.beaten_by, strict=True)) == {
        number: sum(beats(other, number) for other in entered) for number in entered
    }
