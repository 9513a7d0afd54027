"""Splits respect classes, groups and time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vicinal._model_selection.split import Splitter

CODES = st.lists(st.integers(0, 6), min_size=2, max_size=60).map(np.array)
VARIED_CODES = CODES.filter(lambda values: np.ptp(values) > 0)
QUICK = settings(max_examples=40, derandomize=True, deadline=None)


@QUICK
@given(CODES, st.integers(2, 10))
def test_folds_test_every_row_once_and_are_stratified(classes, count):
    splits = Splitter(len(classes), classes=classes).make_folds(count)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(classes)))
    for train, test in splits:
        assert len(train) and sorted([*train, *test]) == list(range(len(classes)))
    class_counts = [np.bincount(classes[test], minlength=7) for _, test in splits]
    assert np.ptp(class_counts, axis=0).max() <= 1


@QUICK
@given(VARIED_CODES)
def test_no_group_is_on_both_sides(groups):
    splitter = Splitter(len(groups), groups=groups)
    for train, test in [*splitter.make_folds(5), splitter.make_holdout(0.3)]:
        assert len(train) and len(test) and not set(groups[train]) & set(groups[test])


@QUICK
@given(VARIED_CODES)
def test_test_rows_are_later_than_training_rows(times):
    splitter = Splitter(len(times), times=times)
    splits = splitter.make_folds(3)
    for train, test in [*splits, splitter.make_holdout(0.2)]:
        assert times[train].max() < times[test].min()
    tested = np.concatenate([test for _, test in splits])
    assert len(set(tested)) == len(tested)
    assert times.argmax() in tested


def test_holdout_is_stratified_and_seeded():
    classes = np.repeat(["a", "b", "c"], [900, 90, 10])
    test = Splitter(1000, classes=classes).make_holdout(0.2).test
    assert np.unique(classes[test], return_counts=True)[1].tolist() == [180, 18, 2]
    assert (Splitter(1000, classes=classes).make_holdout(0.2).test == test).all()
    assert (Splitter(1000, classes=classes, seed=1).make_holdout(0.2).test != test).any()


def test_undated_rows_are_never_tested():
    train, test = Splitter(6, times=np.array([np.nan, 4, 1, 2, np.nan, 3])).make_holdout(0.25)
    assert (train.tolist(), test.tolist()) == ([0, 2, 3, 4, 5], [1])


def test_time_and_groups_both_hold():
    train, test = Splitter(6, times=np.arange(6), groups=np.array([0, 0, 1, 1, 1, 2])).make_holdout(
        0.34
    )
    assert (train.tolist(), test.tolist()) == ([0, 1], [4, 5])


def test_panel_data_tests_later_rows_of_other_groups():
    weeks, stores = np.divmod(np.arange(30 * 52), 30)
    splits = Splitter(len(weeks), times=weeks, groups=stores).make_folds(3)
    for train, test in splits:
        assert weeks[train].max() < weeks[test].min()
        assert len(set(stores[train])) == 20 and not set(stores[train]) & set(stores[test])
    assert len({store for _, test in splits for store in stores[test]}) == 30


@pytest.mark.parametrize(
    ("fraction", "constraints", "message"),
    [
        (20, {}, "between 0 and 1"),
        (0.5, {"groups": np.zeros(4)}, "at least 2 groups"),
        (0.5, {"times": np.zeros(4)}, "2 different times"),
    ],
)
def test_impossible_split_names_the_cause(fraction, constraints, message):
    with pytest.raises(ValueError, match=message):
        Splitter(4, **constraints).make_holdout(fraction)
