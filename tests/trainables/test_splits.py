"""Splits are disjoint, stratified and keep repeats together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rung_trainables.data.splits import split
from rung_trainables.settings import TextSettings

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def splits_of(labels, parts=None, keys=None, earlier=None, **parameters):
    keys = np.arange(len(labels)) if keys is None else keys
    parts = np.zeros_like(labels) if parts is None else parts
    return split(labels, parts, keys, TextSettings.parse({"data": "table"} | parameters), earlier)


@quick
@given(
    st.lists(st.integers(5, 80), min_size=2, max_size=6), st.floats(0.05, 0.5), st.integers(0, 9)
)
def test_splits_cover_all_rows_once_and_are_stratified(sizes, fraction, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes)), sizes))
    splits = splits_of(labels, val_fraction=fraction, split_seed=seed)
    assert sorted([*splits.train, *splits.val, *splits.test]) == list(range(len(labels)))
    pool = np.bincount(labels[[*splits.train, *splits.val]])
    held = np.bincount(labels[splits.val], minlength=len(sizes))
    assert np.abs(held - pool * fraction).max() < 1.5


@quick
@given(st.integers(0, 1000), st.sampled_from([(), (1,), (2,), (1, 2)]))
def test_no_group_straddles_splits_even_where_the_data_has_it_do_so(seed, own_splits):
    random = np.random.default_rng(seed)
    labels, groups = random.integers(3, size=200), random.integers(120, size=200)
    splits = splits_of(labels, random.choice([0, 0, 0, *own_splits], 200), groups)
    sets = [set(groups[rows]) for rows in (splits.train, splits.val, splits.test)]
    assert sum(map(len, sets)) == len(set.union(*sets)) == len(set(groups))


@quick
@given(st.integers(0, 1000), st.sampled_from([(), (1,), (2,), (1, 2)]), st.booleans())
def test_splitting_like_an_earlier_run_repeats_it_and_survives_new_rows(seed, own_splits, subset):
    random = np.random.default_rng(seed)
    labels, keys = random.integers(3, size=300), random.integers(200, size=300)
    parts = np.append(random.choice([0, 0, 0, *own_splits], 200), [0] * 100)
    sizes = {"test_size": 5, "train_size": 20} if subset else {}
    first = splits_of(labels[:200], parts[:200], keys[:200], **sizes)
    again = splits_of(labels[:200], parts[:200], keys[:200], first.keys, **sizes)
    np.testing.assert_equal(vars(again), vars(first))

    grown = splits_of(labels, parts, keys, first.keys, split_seed=1, **sizes)
    assert {k: set(v) for k, v in grown.keys.items()} == {k: set(v) for k, v in first.keys.items()}
    assert not set(keys[grown.train]) & {*first.keys["val"], *first.keys["test"]}


def test_data_that_lost_most_held_out_rows_is_refused():
    labels, keys = np.arange(1000) % 2, np.arange(1000)
    earlier = splits_of(labels).keys
    assert len(splits_of(labels[:700], earlier=earlier).val) > 50
    with pytest.raises(ValueError, match=r"only \d+ of the 190 rows .* start a new search"):
        splits_of(labels, keys=np.where(keys < 300, keys, -keys), earlier=earlier)


@quick
@given(st.lists(st.integers(3, 60), min_size=2, max_size=8), st.floats(0.01, 0.9), st.booleans())
def test_every_class_is_in_every_split(sizes, fraction, subsets):
    labels = np.repeat(range(len(sizes)), sizes)
    parameters = {"train_size": 4, "test_size": 3} if subsets else {}
    splits = splits_of(labels, val_fraction=fraction, test_fraction=fraction, **parameters)
    for rows in (splits.train, splits.val, splits.test):
        assert set(labels[rows]) == set(range(len(sizes)))


def test_a_class_too_small_for_three_splits_is_named(build, tmp_path):
    rows = [f"w{n},{'ab'[n % 2]}" for n in range(40)] + ["x,rare", "y,rare", "Y,rare"]
    (tmp_path / "t.csv").write_text("\n".join(["text,label", *rows]))
    with pytest.raises(ValueError, match=r"needs 3 different rows.* 'rare' has 2"):
        build("text", data=str(tmp_path / "t.csv"))


def test_own_splits_are_kept_and_subsets_are_balanced():
    labels, parts = np.arange(300) % 2, np.repeat([0, 1, 2], 100)
    splits = splits_of(labels, parts, train_size=20, test_size=10)
    assert splits.val.tolist() == list(range(100, 200))
    assert np.bincount(labels[splits.train]).tolist() == [10, 10]
    assert np.bincount(labels[splits.test]).tolist() == [5, 5]
    assert splits.train.max() < 100 and splits.test.min() >= 200


@pytest.mark.parametrize("labels", [[0], [0, 1], [0] * 50])
def test_too_little_data_is_refused(labels):
    with pytest.raises(ValueError, match="needs rows in each split and two classes"):
        splits_of(np.array(labels))
