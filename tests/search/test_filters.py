"""Filtered queries against the unfiltered ranking with the ineligible rows removed."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from search_reference import (
    DISTRIBUTIONS,
    assert_identical,
    compute_great_circle_angles,
    select_entries,
)

from vicinal._search import (
    EqualityConstraint,
    GreatCircleConstraint,
    InequalityConstraint,
    RangeConstraint,
    RowFilter,
    build_index,
)
from vicinal._search.dense.bvh import BVH
from vicinal._search.dense.generator import ExhaustiveSearch
from vicinal._search.dense.scan import ScanSearch

GROUP, FOLD, TIME, LATITUDE = range(4)
PARTS = "mask", "equality", "inequality", "before", "window", "great circle", "excluded"
INDEXES = {
    "auto": lambda points: build_index(points),
    "tree": lambda points: build_index(points, algorithm="kd_tree"),
    "scan": lambda points: build_index(points, algorithm="brute"),
    "manhattan scan": lambda points: build_index(points, "manhattan", algorithm="brute"),
    "sparse": lambda points: build_index(sparse.csr_array(points)),
    "pairwise": lambda points: build_index(points, "canberra"),
}


def make_attributes(rng, count, selectivity):
    attributes = np.column_stack(
        [
            rng.geometric(selectivity, count),
            rng.integers(3, size=count),
            rng.integers(1000, size=count),
            rng.uniform(-1.5, 1.5, count),
            rng.uniform(-np.pi, np.pi, count),
        ]
    )
    attributes[rng.random(attributes.shape) < 0.02] = np.nan
    return attributes


def make_filter(rng, parts, n_queries, n_rows, selectivity):
    """Return a filter, and an independently computed (n_queries, n_rows) eligibility matrix."""
    rows, queries = (make_attributes(rng, count, selectivity) for count in (n_rows, n_queries))
    times, span = queries[:, TIME], round(500 * selectivity)
    mask, excluded_rows = rng.random(n_rows) < selectivity, rng.integers(-1, 20, n_queries)
    max_angle = np.arccos(1 - 2 * selectivity)
    angles = compute_great_circle_angles(queries[:, LATITUDE:], rows[:, LATITUDE:])
    constraints = {
        "equality": EqualityConstraint(GROUP, queries[:, GROUP]),
        "inequality": InequalityConstraint(FOLD, queries[:, FOLD]),
        "before": RangeConstraint(TIME, np.full(n_queries, -np.inf), np.nextafter(times, -np.inf)),
        "window": RangeConstraint(TIME, times - span, times + span),
        "great circle": GreatCircleConstraint(LATITUDE, queries[:, LATITUDE:], max_angle),
    }
    matches = {
        "mask": mask,
        "equality": rows[:, GROUP] == queries[:, GROUP, None],
        "inequality": rows[:, FOLD] != queries[:, FOLD, None],
        "before": rows[:, TIME] < times[:, None],
        "window": np.abs(rows[:, TIME] - times[:, None]) <= span,
        "great circle": angles <= max_angle,
        "excluded": np.arange(n_rows) != excluded_rows[:, None],
    }
    is_eligible = np.ones((n_queries, n_rows), bool)
    for part in parts:
        is_eligible &= matches[part]
    row_filter = RowFilter(
        mask if "mask" in parts else None,
        rows,
        tuple(constraints[part] for part in parts if part in constraints),
        excluded_rows if "excluded" in parts else None,
    )
    return row_filter, is_eligible


def assert_filtered_results(index, queries, k, row_filter, is_eligible):
    ranking = index.query_knn(queries, index.size)
    rows, distances = (array.reshape(-1, index.size) for array in ranking[1:])
    is_eligible = np.take_along_axis(is_eligible, rows, 1)
    expected = select_entries(ranking, is_eligible & (is_eligible.cumsum(axis=1) <= k))
    for _ in range(2):  # a repeated filter may take another route
        assert_identical(index.query_knn(queries, k, row_filter=row_filter), expected)
    radii = distances[:, index.size // 20]
    expected = select_entries(ranking, is_eligible & (distances <= radii[:, None]))
    assert_identical(index.query_radius(queries, radii, row_filter=row_filter), expected)


@pytest.mark.parametrize("kind", INDEXES)
@settings(max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32),
    distribution=st.sampled_from(["normal", "few values", "heavy tails", "duplicates"]),
    size=st.sampled_from([25, 700, 5000]),
    width=st.sampled_from([2, 5, 14]),
    k=st.sampled_from([1, 6, 30, 100]),
    parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=3, unique=True),
    selectivity=st.sampled_from([0.002, 0.03, 0.3, 0.9]),
    n_queries=st.sampled_from([1, 31]),
)
def test_filtered_results_are_the_nearest_eligible_rows(
    kind, seed, distribution, size, width, k, parts, selectivity, n_queries
):
    rng = np.random.default_rng(seed)
    points = DISTRIBUTIONS[distribution](rng, (size, width))
    queries = np.resize(points[:20], (n_queries, width)) + rng.integers(2, size=(n_queries, 1)) / 8
    row_filter, is_eligible = make_filter(rng, parts, n_queries, size, selectivity)
    assert_filtered_results(INDEXES[kind](points), queries, k, row_filter, is_eligible)


@pytest.mark.parametrize("to_matrix", [np.array, sparse.csr_array])
def test_precomputed_distances_are_filtered(to_matrix):
    rng = np.random.default_rng(0)
    points, queries = rng.random((80, 3)), rng.random((9, 3))
    row_filter, is_eligible = make_filter(rng, ["mask", "before"], 9, 80, 0.3)
    index = build_index(cdist(points, points), "precomputed")
    assert_filtered_results(index, to_matrix(cdist(queries, points)), 5, row_filter, is_eligible)


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
@pytest.mark.parametrize(
    "parts", [["mask"], ["equality"], ["before"], ["mask", "equality", "window"]]
)
def test_large_batches_are_routed_exactly(algorithm, parts):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(12_000, 6)), rng.normal(size=(330, 6))
    row_filter, is_eligible = make_filter(rng, parts, len(queries), len(points), 0.3)
    distances = np.where(is_eligible, cdist(queries, points), np.inf)
    kth_distances = np.partition(distances, 7)[:, 7:8]
    expected = np.nonzero(is_eligible & (distances <= kth_distances))
    index = build_index(points, algorithm=algorithm)
    for _ in range(3):
        result = index.query_knn(queries, 8, row_filter=row_filter)
        query_indices = np.repeat(np.arange(len(queries)), result.counts)
        order = np.lexsort((result.rows, query_indices))
        assert_identical((query_indices, result.rows[order]), expected)


@pytest.mark.parametrize("part", ["mask", "equality", "window"])
def test_a_selective_filter_does_not_make_queries_visit_more_rows(part, monkeypatch):
    visited_rows = []
    for generator in BVH, ScanSearch, ExhaustiveSearch:

        def record_work(self, batch, search_batch=generator.search_batch):
            work = search_batch(self, batch)
            visited_rows.append(work.visited_rows)
            return work

        monkeypatch.setattr(generator, "search_batch", record_work)
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(50_000, 6)), rng.normal(size=(300, 6))
    attributes, values = rng.integers(100, size=(50_000, 1)) * 1.0, rng.integers(100, size=300)
    row_filter = {
        "mask": RowFilter(mask=attributes[:, 0] == 0),
        "equality": RowFilter(None, attributes, (EqualityConstraint(0, values),)),
        "window": RowFilter(None, attributes, (RangeConstraint(0, values - 1, values),)),
    }[part]
    build_index(points).query_knn(queries, 5)
    unfiltered_rows = sum(visited_rows)
    visited_rows.clear()
    build_index(points).query_knn(queries, 5, row_filter=row_filter)
    assert sum(visited_rows) < 1.5 * unfiltered_rows


def test_a_mask_that_is_modified_in_place_takes_effect():
    points = np.random.default_rng(0).normal(size=(5000, 3))
    index, mask = build_index(points), np.arange(5000) < 100
    for _ in range(3):
        mask[:] = np.roll(mask, 100)
        assert mask[index.query_knn(points[:50], 3, row_filter=RowFilter(mask)).rows].all()


def test_selecting_rows_and_queries_matches_slicing_the_eligibility():
    row_filter, is_eligible = make_filter(np.random.default_rng(0), PARTS, 30, 200, 0.9)
    selected = row_filter.select_queries(np.arange(5, 25)).select_rows(10, 150)
    assert is_eligible[5:25, 10:150].any()
    points = np.random.default_rng(0).normal(size=(140, 2))
    assert_filtered_results(
        build_index(points), points[:20], 140, selected, is_eligible[5:25, 10:150]
    )


@pytest.mark.parametrize(
    ("row_filter", "message"),
    [
        (RowFilter(np.ones(2, bool)), r"mask must have shape \(3,\)"),
        (RowFilter(np.ones(3)), "mask must be boolean"),
        (RowFilter(excluded_rows=np.zeros(1, int)), r"excluded_rows must have shape \(3,\)"),
        (RowFilter(None, np.eye(3), (EqualityConstraint(3, np.ones(3)),)), "column 3 of 3"),
        (RowFilter(None, np.eye(3), (EqualityConstraint(0, np.ones(2)),)), "values must have"),
    ],
)
def test_a_filter_of_the_wrong_shape_is_rejected(row_filter, message):
    with pytest.raises(ValueError, match=message):
        build_index(np.eye(3)).query_knn(np.eye(3), 1, row_filter=row_filter)
