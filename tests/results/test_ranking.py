import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rung.results.ensembling import fit_weights, log_loss
from rung.results.ranking import rank
from rung.results.statistics import Estimate
from rung.trial import Score, State, Trial

SCORES = st.none() | st.builds(Score, st.sampled_from([0, 0, 1]), st.tuples(st.integers(0, 3)))


@given(st.lists(st.tuples(st.sampled_from(State), SCORES), min_size=1), st.randoms())
def test_the_winner_is_the_earliest_of_the_best_that_can_win(rows, random):
    entries = [Trial(n, {}, state=state, score=score) for n, (state, score) in enumerate(rows)]
    able = [e for e in entries if e.state.can_win and e.score and not e.score.violation]
    leader = rank(random.sample(entries, len(entries)), over_seeds=False)[0]
    assert leader.can_win == bool(able)
    if able:
        assert leader.leader is min(able, key=lambda entry: entry.score)


@pytest.mark.parametrize("seed", range(20))
def test_intervals_and_noise_agree_with_scipy(seed):
    draw = np.random.default_rng(seed)
    a, b = draw.normal(0, 1, 4).tolist(), draw.normal(2, 2, 6).tolist()
    ours = Estimate.of(a)
    assert ours.mean + ours.margin == pytest.approx(
        stats.ttest_1samp(a, 0).confidence_interval()[1]
    )
    is_noise = stats.ttest_ind(a, b, equal_var=False).pvalue >= 0.05
    assert ours.within_noise_of(Estimate.of(b)) == is_noise


@pytest.mark.parametrize("seed", range(10))
def test_an_ensemble_fits_at_least_as_well_as_any_member(seed):
    draw = np.random.default_rng(seed)
    members, labels = draw.dirichlet(np.ones(3), (4, 50)), draw.integers(0, 3, 50)
    weights = fit_weights(members, labels)
    assert weights.sum() == pytest.approx(1)
    together = log_loss(np.tensordot(weights, members, 1), labels)
    assert together <= min(log_loss(member, labels) for member in members) + 1e-3
