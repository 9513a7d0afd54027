"""Every dense index against plain float64 distances, and against the unpruned ranking."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from search_reference import (
    DISTRIBUTIONS,
    NATIVE_METRICS,
    assert_identical,
    assert_nearest,
    make_metric_case,
    select_entries,
)

from vicinal._search import Neighbors, RowFilter, build_index

ALGORITHMS = "auto", "kd_tree", "brute"


@pytest.mark.parametrize("name", NATIVE_METRICS)
@settings(max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32),
    distribution=st.sampled_from(list(DISTRIBUTIONS)),
    size=st.sampled_from([1, 2, 31, 33, 200, 513, 1500]),
    width=st.sampled_from([1, 2, 3, 7, 8, 9, 21]),
    k=st.sampled_from([1, 2, 5, 16, 40, 300]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_every_algorithm_returns_the_true_neighbors(
    name, seed, distribution, size, width, k, dtype
):
    rng = np.random.default_rng(seed)
    data = DISTRIBUTIONS[distribution](rng, (size + 20, width))
    data[-3:] = data[-3:] * 50 + 7  # far from every row
    data, metric, compute_reference = make_metric_case(name, rng, data)
    points, k = data[:size].astype(dtype), min(k, size)
    queries = np.vstack([data[size:], points[:5]])

    # With k = size nothing is pruned, so this is the distance function's own ranking.
    ranking = build_index(points, *metric).query_knn(queries, size)
    assert_nearest(ranking, compute_reference(queries, points.astype(float)), size)
    distances = ranking.distances.reshape(-1, size)
    is_top_k, radii = np.broadcast_to(np.arange(size) < k, distances.shape), distances[:, k - 1]
    bounds = distances[:, k // 2]
    for algorithm in ALGORITHMS:
        index = build_index(points, *metric, algorithm=algorithm)
        assert_identical(index.query_knn(queries, k), select_entries(ranking, is_top_k))
        expected = select_entries(ranking, distances <= radii[:, None])
        assert_identical(index.query_radius(queries, radii), expected)
        expected = select_entries(ranking, is_top_k & (distances <= bounds[:, None]))
        assert_identical(index.query_knn(queries, k, distance_bounds=bounds), expected)


@pytest.mark.parametrize(
    "distribution", ["normal", "few values", "heavy tails", "clusters", "duplicates"]
)
@pytest.mark.parametrize(
    ("metric", "width"), [("euclidean", 3), ("euclidean", 24), ("cityblock", 12)]
)
def test_batches_threads_and_memory_layouts_change_nothing(distribution, metric, width):
    data = DISTRIBUTIONS[distribution](np.random.default_rng(0), (41_000, width))
    points, queries = data[:40_000], data[40_000:]
    queries[::50] *= 30
    expected = build_index(points, metric).query_knn(queries, 7)
    assert_nearest(expected, cdist(queries[:20], points, metric), 7)
    strided_queries = np.repeat(queries, 2, axis=1)[:, ::2]
    for algorithm in ALGORITHMS:
        index = build_index(np.asfortranarray(points), metric, algorithm=algorithm)
        parts = [
            index.query_knn(part, 7, n_jobs=1) for part in np.split(strided_queries, [1, 8, 300])
        ]
        np.testing.assert_array_equal(np.concatenate([part.rows for part in parts]), expected.rows)
        distances = np.concatenate([part.distances for part in parts])
        np.testing.assert_array_equal(distances, expected.distances)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("scale", [1e-170, 1e160])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_extreme_scales_neither_overflow_nor_underflow(algorithm, scale, p):
    data = np.random.default_rng(0).normal(size=(400, 5))
    index = build_index(data[20:] * scale, "minkowski", {"p": p}, algorithm)
    offsets, rows, distances = index.query_knn(data[:20] * scale, 3)
    reference = cdist(data[:20], data[20:], "minkowski", p=p)
    assert_nearest(Neighbors(offsets, rows, distances / scale), reference, 3)


@pytest.mark.parametrize("width", [8192, 20_000, 49_999, 60_000])
def test_very_wide_rows_do_not_overflow_the_scores(width):
    rng = np.random.default_rng(0)
    data = (rng.random((40, width)) < np.linspace(0, 1, 40)[:, None]).astype(np.float32)
    result = build_index(data, algorithm="brute").query_knn(data[::3], 4)
    assert_nearest(result, cdist(data[::3], data), 4)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_rows_that_float32_cannot_distinguish_are_ranked_exactly(algorithm, metric):
    rng = np.random.default_rng(0)
    spreads, clusters = 10.0 ** rng.integers(-10, 0, 40), rng.integers(40, size=6200)
    data = rng.normal(size=(40, 5))[clusters] + rng.normal(size=(6200, 5)) * spreads[clusters, None]
    index = build_index(data[200:], metric, algorithm=algorithm)
    expected = cdist(data[:200], data[200:], metric).argsort(kind="stable")
    for k in 1, 16, 17, 48, 120:
        np.testing.assert_array_equal(index.query_knn(data[:200], k).rows, expected[:, :k].ravel())


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_an_infinite_radius_does_not_affect_the_other_queries(algorithm):
    data = np.random.default_rng(0).normal(size=(3020, 4))
    radii = np.array([np.inf] + [0.3] * 19)
    result = build_index(data[20:], algorithm=algorithm).query_radius(data[:20], radii)
    expected = (cdist(data[:20], data[20:]) <= radii[:, None]).sum(axis=1)
    np.testing.assert_array_equal(result.counts, expected)


def test_a_radius_may_contain_far_more_rows_than_the_pilot_queries_suggest():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.random((3000, 2)) * 1e-3, rng.random((3000, 2)) * 100])
    queries = rng.random((500, 2)) * 100
    queries[[1, 2, 499]] = 0
    result, reference = build_index(points).query_radius(queries, 1.0), cdist(queries, points)
    for query, rows in enumerate(np.split(result.rows, result.offsets[1:-1])):
        assert set(rows) == set(np.flatnonzero(reference[query] <= 1))


@pytest.mark.parametrize("k", [6, 25])
@pytest.mark.parametrize("has_mask", [False, True])
def test_duplicate_groups_of_any_size_give_the_plain_ranking(k, has_mask):
    rng = np.random.default_rng(0)
    groups = np.unique(rng.integers(7, size=(300, 3)), axis=0) * 1.0  # many groups tie
    group_sizes = np.where(groups[:, 0] == 0, 1, 40)  # here the first stage finds too few rows
    points, queries = rng.permutation(groups.repeat(group_sizes, axis=0)), groups[::2] + 0.5
    mask = rng.random(len(points)) < (0.1 if has_mask else 2)
    row_filter = RowFilter(mask) if has_mask else None
    distances = np.where(mask, cdist(queries, points), np.inf)
    found = build_index(points).query_knn(queries, k, row_filter=row_filter)
    expected = distances.argsort(axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found.rows.reshape(-1, k), expected)
