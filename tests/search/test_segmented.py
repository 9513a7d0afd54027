"""An updated index answers like a fresh index of the remaining rows."""

import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_array_equal
from scipy import sparse

from vicinal._search import EqualityConstraint, RowFilter, build_index, resolve_metric
from vicinal._search.row_numbers import RowNumbers
from vicinal._search.segmented import SegmentedIndex, add_rows, remove_rows


def assert_neighbors_equal(actual, expected):
    for actual_field, expected_field in zip(actual, expected, strict=True):
        assert_array_equal(actual_field, expected_field)


class UpdateMachine(RuleBasedStateMachine):
    @initialize(
        seed=st.integers(0, 99),
        level_count=st.sampled_from([3, 6, 1000]),  # with 3 or 6, the base index merges duplicates
        metric=st.sampled_from(["euclidean", "seuclidean", "cosine", "canberra"]),
    )
    def build_base(self, seed, level_count, metric):
        self.rng, self.level_count = np.random.default_rng(seed), level_count
        self.points = self.draw_rows(400)
        self.metric = resolve_metric(self.points, metric)
        self.index = build_index(self.points, metric)

    def draw_rows(self, count):
        return self.rng.integers(0, self.level_count, (count, 3)).astype(float)

    @rule(count=st.sampled_from([1, 2, 4, 30]))
    def add_random_rows(self, count):
        added = self.draw_rows(count)
        self.index, self.points = add_rows(self.index, added), np.vstack([self.points, added])

    @rule(count=st.sampled_from([0, 1, 3, 15]), pool_size=st.sampled_from([15, 1000]))
    def remove_random_rows(self, count, pool_size):
        positions = self.rng.choice(np.arange(len(self.points))[-pool_size:], count, replace=False)
        self.index = remove_rows(self.index, positions)
        self.points = np.delete(self.points, positions, axis=0)

    @invariant()
    def check_queries(self):
        fresh, row_count = build_index(self.points, self.metric), len(self.points)
        queries = np.vstack([self.points[-3:], self.draw_rows(3)])
        row_filter = RowFilter(
            self.rng.random(row_count) < 0.7,
            self.rng.integers(0, 3, (row_count, 1)).astype(float),
            (EqualityConstraint(0, self.rng.integers(0, 4, 6).astype(float)),),
            np.array([row_count - 3, row_count - 2, row_count - 1, -1, 0, 200]),
        )
        radii = fresh.query_knn(queries, 9).distances[8::9]
        for options in {}, {"row_filter": row_filter}:
            for method, limit in (
                ("query_knn", 7),
                ("query_knn", row_count),
                ("query_radius", radii),
            ):
                assert_neighbors_equal(
                    getattr(self.index, method)(queries, limit, **options),
                    getattr(fresh, method)(queries, limit, **options),
                )

    @invariant()
    def check_groups(self):
        assert_array_equal(self.index.points, self.points)
        if (groups := self.index.group_indices) is not None:
            unique_index = self.index.unique_index
            assert_array_equal(unique_index.points[groups], self.points)
            assert_array_equal(np.unique(groups), np.arange(unique_index.size))
            expected = build_index(unique_index.points, self.metric).query_knn(self.points[-2:], 5)
            assert_neighbors_equal(unique_index.query_knn(self.points[-2:], 5), expected)


TestUpdates = UpdateMachine.TestCase
TestUpdates.settings = settings(
    max_examples=20, stateful_step_count=10, deadline=None, derandomize=True, database=None
)

POINTS = np.random.default_rng(0).normal(size=(640, 3))


def test_small_updates_reuse_the_base_index_and_large_ones_replace_it():
    base = build_index(POINTS)
    updated = remove_rows(add_rows(base, POINTS[:10] + 1), range(10))
    assert updated.base.index is base
    assert not isinstance(add_rows(updated, POINTS[:1] + 2), SegmentedIndex)


def test_an_update_changes_neither_its_predecessor_nor_follows_the_callers_array():
    added = np.full((1, 3), 50.0)
    first = add_rows(build_index(POINTS), added)
    added[:] = 0
    second = remove_rows(first, [640])
    assert first.query_knn([[50.0, 50.0, 50.0]], 1).distances == [0]
    assert second.query_knn([[50.0, 50.0, 50.0]], 1).distances > 50


def test_a_pickle_holds_no_removed_row():
    data = pickle.dumps(remove_rows(build_index(POINTS), [5]))
    assert POINTS[6].tobytes() in data
    assert POINTS[5].tobytes() not in data
    assert pickle.loads(data).query_knn(POINTS[6:7], 1).rows == [5]


def test_added_rows_take_the_format_of_the_base():
    updated = remove_rows(add_rows(build_index(sparse.csr_array(POINTS)), POINTS[:2] + 1), [0])
    fresh = build_index(sparse.csr_array(np.vstack([POINTS[1:], POINTS[:2] + 1])))
    assert_neighbors_equal(updated.query_knn(POINTS[:9] + 1, 4), fresh.query_knn(POINTS[:9] + 1, 4))


def test_invalid_updates_are_refused():
    index = build_index(POINTS)
    with pytest.raises(ValueError, match="have 2 columns, but the index has 3"):
        add_rows(index, np.ones((1, 2)))
    with pytest.raises(ValueError, match="NaN in row 0"):
        add_rows(add_rows(index, POINTS[:2]), [[0, np.nan, 0]])
    with pytest.raises(ValueError, match="Cannot remove all 640 rows"):
        remove_rows(index, range(640))
    with pytest.raises(ValueError, match="precomputed"):
        remove_rows(build_index(np.zeros((3, 3)), "precomputed"), [0])


def test_row_numbers_are_stable_and_never_reused():
    numbers = RowNumbers.from_count(4)
    numbers = numbers.delete(numbers.find_positions([3, 1, 3])).append(2)
    assert_array_equal(numbers.numbers, [0, 2, 4, 5])
    assert_array_equal(numbers.find_positions(4), [2])
    assert not len(numbers.find_positions([]))


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        ([1], "was removed"),
        ([3], "no row 3"),
        ([-1], "no row -1"),
        ([0.5], "0.5"),
        ([True], "mask"),
    ],
)
def test_unknown_row_numbers_are_refused(requested, message):
    with pytest.raises(ValueError, match=message):
        RowNumbers.from_count(3).delete([1]).find_positions(requested)
