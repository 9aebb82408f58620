import random

import pytest
from scipy.stats import ttest_rel

from report.records import spec_of
from rung.results.paired import against_baseline, difference
from rung.results.ranking import rank
from rung.trial import Score, State, Trial

SPEC = spec_of({"x": {"values": [1, 2]}}, variants={"deep": {"depth": 2}}, repeats=3)


def seeds(scores, state=State.COMPLETED, first=0, variant=None, **params):
    return [
        Trial(first + seed, {**params, "seed": seed}, variant, state, score=Score(0, (-score,)))
        for seed, score in enumerate(scores)
    ]


def test_it_is_the_paired_t_test():
    rng, verdicts = random.Random(0), set()
    for _ in range(50):
        luck = [rng.gauss(0, 1) for _ in range(rng.randint(2, 6))]
        gap = rng.gauss(0, 0.3)
        a, b = ([x + shift + rng.gauss(0, 0.1) for x in luck] for shift in (gap, 0))
        found, test = difference(SPEC, seeds(a), seeds(b)[::-1]), ttest_rel(a, b)
        interval = (found.mean - found.margin, found.mean + found.margin)
        assert interval == pytest.approx(tuple(test.confidence_interval()))
        side = "better" if test.statistic > 0 else "worse"
        assert found.verdict == (side if test.pvalue < 0.05 else "within noise")
        verdicts.add(found.verdict)
    assert len(verdicts) == 3


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (seeds([0.75]), seeds([0.5])),
        (seeds([0.75] * 3), seeds([0.5] * 3)),
        (seeds([0.75]), seeds([0.5, 0.1, 0.2])),
        (seeds([0.7, 0.8], State.RUNNING), seeds([0.4, 0.6])),
    ],
    ids=["one seed", "the seed is ignored", "one seed in common", "unfinished"],
)
def test_no_verdict_without_a_measure_of_noise(ours, theirs):
    found = difference(SPEC, ours, theirs)
    assert (found.mean, found.margin, found.verdict) == (0.25, None, "noise unknown")


def test_a_variant_meets_the_baseline_of_its_own_cell():
    trials = [
        *seeds([0.9, 0.8, 0.7], first=0, variant="baseline", x=1),
        *seeds([0.5, 0.4, 0.3], first=3, variant="baseline", x=2),
        *seeds([0.89, 0.82, 0.69], first=6, variant="deep", x=1, depth=2),
        *seeds([0.52, 0.421, 0.319], first=9, variant="deep", x=2, depth=2),
    ]
    found = against_baseline(SPEC, rank(trials, over_seeds=True))
    assert {n: d.verdict for n, d in found.items()} == {6: "within noise", 9: "better"}
    assert found[9].mean == pytest.approx(0.02)
