"""Every path of the weighted search gives the shares of the reference vote."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_vote import compute_reference_matrix
from scipy.spatial.distance import cdist

from vicinal._search import MixedMinkowskiMetric, RangeConstraint, RowFilter, build_index
from vicinal._voting import (
    WEIGHT_FUNCTIONS,
    ClassAggregates,
    ValueAggregates,
    VoteParams,
    WeightedNeighborSearch,
    collect_batch_results,
    mix_neighbor_weights,
    neighbor_search,
)


class Case(NamedTuple):
    rng: np.random.Generator
    search: WeightedNeighborSearch
    queries: np.ndarray
    distances: np.ndarray
    sample_weight: np.ndarray | None
    excluded: np.ndarray | None


def make_case(seed, points, metric, compute_distances):
    """Use the last 20 points as queries, or else training rows that exclude themselves."""
    rng, (points, queries) = np.random.default_rng(seed), np.split(points, [-20])
    count = len(points)
    sample_weight = [None, rng.integers(0, 4, count), rng.random(count) * 1e3][seed % 3]
    excluded = rng.integers(-1, count, 20) if seed % 2 else None
    queries = points[excluded] if seed % 4 == 1 else queries
    search = WeightedNeighborSearch(build_index(points, metric), sample_weight)
    return Case(rng, search, queries, compute_distances(queries, points), sample_weight, excluded)


def make_grid_case(seed):
    """Few levels give duplicates and ties; many give neither."""
    rng = np.random.default_rng(seed)
    shape = rng.choice([25, 80, 400]), rng.integers(1, 4)
    return make_case(seed, rng.integers(0, rng.choice([2, 5, 10_000]), shape) * 0.1, "l2", cdist)


def make_category_case(seed):
    """One or two categories with many levels, one of them frequent, beside a binary number."""
    rng = np.random.default_rng(seed)
    levels = rng.integers(0, 900, (4000, 1 + seed // 6)) * (rng.random((4000, 1)) < 0.7)
    points = np.column_stack([rng.integers(0, 2, 4000) * (1.5, 0.5)[seed % 5 % 2], levels])
    width = points.shape[1]

    def compute_distances(queries, rows):
        mismatches = (queries[:, None, 1:] != rows[:, 1:]).sum(axis=2)
        return cdist(queries[:, :1], rows[:, :1]) + mismatches

    metric = MixedMinkowskiMetric(np.ones(width), 1, np.arange(width) > 0)
    return make_case(seed, points, metric, compute_distances)


def assert_weights_match(case, weights, shares):
    row_count = shares.shape[1]
    codes, values = case.rng.integers(0, 3, row_count), case.rng.normal(size=(row_count, 2))
    classes, numbers = ClassAggregates(codes, 3), ValueAggregates(values)
    assert_allclose(weights.average(classes), shares @ np.eye(3)[codes], atol=1e-9)
    assert_allclose(weights.average(numbers), shares @ values, atol=1e-9)
    means = weights.average_entries(weights.gather_targets(numbers))
    assert_allclose(means, shares @ values, atol=1e-9)

    shares = np.nan_to_num(shares)
    assert_allclose(weights.to_csr(row_count).toarray(), shares, atol=1e-9)
    assert_array_equal(weights.count_rows(), np.count_nonzero(shares, axis=1))
    rows = weights.expand_rows()
    assert_allclose(rows.distances, case.distances[rows.entry_queries, rows.indices])


@pytest.fixture(params=[1 << 21, 50], ids=["one batch", "many batches"])
def any_batch_size(request, monkeypatch):
    monkeypatch.setattr(neighbor_search, "_MAX_BATCH_ENTRIES", request.param)


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize(
    ("make", "seed"),
    [(make_grid_case, s) for s in range(30)] + [(make_category_case, s) for s in range(12)],
)
def test_weights_match_the_reference(make, seed):
    case = make(seed)
    for function in case.rng.choice(list(WEIGHT_FUNCTIONS), 2):
        params = VoteParams(case.rng.integers(1, 12), str(function))
        weights = case.search.compute_weights(case.queries, params, excluded_indices=case.excluded)
        shares = compute_reference_matrix(
            case.distances, params.n_neighbors, function, case.sample_weight, case.excluded
        )
        assert_weights_match(case, weights, shares)


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize("seed", range(12))
def test_one_search_serves_every_smaller_k(seed):
    case = make_grid_case(seed)
    values = case.rng.normal(size=(case.distances.shape[1], 1))
    targets = ValueAggregates(values)
    results = collect_batch_results(
        case.search.query_batches(case.queries, 9, excluded_indices=case.excluded),
        lambda batch: [
            batch.compute_weights(VoteParams(k, "gaussian")).average(targets) for k in range(1, 10)
        ],
    )
    for k, means in enumerate(results, 1):
        shares = compute_reference_matrix(
            case.distances, k, "gaussian", case.sample_weight, case.excluded
        )
        assert_allclose(means, shares @ values, atol=1e-9)


@pytest.mark.parametrize("seed", range(18))
def test_filtered_weights_match_the_reference(seed):
    case = make_grid_case(seed)
    times = case.rng.random((case.distances.shape[1], 1))
    latest = case.rng.random(20) ** 3 - 0.02  # some queries have few eligible rows, or none
    constraint = RangeConstraint(0, np.full(20, -np.inf), latest)
    options = {
        "row_filter": RowFilter(attributes=times, constraints=(constraint,)),
        "excluded_indices": case.excluded,
    }
    weights = case.search.compute_weights(case.queries, VoteParams(6, "triangular"), **options)
    distances = np.where(latest[:, None] >= times.T, case.distances, np.inf)
    shares = compute_reference_matrix(distances, 6, "triangular", case.sample_weight, case.excluded)
    assert_weights_match(case, weights, shares)

    counts, nearest = collect_batch_results(
        case.search.query_batches(case.queries, 6, **options),
        lambda batch: [batch.count_neighbors(6), batch.compute_nearest_distances()],
    )
    assert_array_equal(counts, np.minimum((shares > 0).sum(axis=1), 6))
    assert_allclose(nearest, np.where(shares > 0, distances, np.inf).min(axis=1))


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize("seed", range(12))
def test_radius_vote_matches_the_reference(seed):
    case = make_grid_case(seed)
    values, radius = case.rng.normal(size=case.distances.shape[1]), np.median(case.distances) + 1e-3
    targets, params = ValueAggregates(values), VoteParams(None, "distance")
    excluded = None if case.excluded is None else np.tile(case.excluded, 5)
    (means,) = collect_batch_results(
        case.search.query_radius_batches(
            np.tile(case.queries, (5, 1)), radius, excluded_indices=excluded
        ),
        lambda batch: [batch.compute_weights(params).average(targets)],
    )
    distances = np.where(case.distances <= radius, case.distances, np.inf)
    shares = compute_reference_matrix(
        distances, None, "distance", case.sample_weight, case.excluded
    )
    assert_allclose(means[:, 0], np.tile(shares @ values, 5), atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("name", "function"), [("distance", np.reciprocal), ("softmax", lambda d: np.exp(-d / 1e3))]
)
def test_callable_weights_match_the_named_function(seed, name, function):
    case = make_grid_case(seed)
    targets = ValueAggregates(case.rng.normal(size=case.distances.shape[1]))
    with np.errstate(divide="ignore"):
        expected, actual = (
            case.search.predict(case.queries, params, targets, excluded_indices=case.excluded)
            for params in (VoteParams(4, name, 1e-3), VoteParams(4, function))
        )
    assert_allclose(actual, expected, atol=1e-9)


def test_huge_category_ties_are_listed_as_one_entry():
    levels = np.arange(10_000.0).repeat(5)[:, None]
    search = WeightedNeighborSearch(build_index(levels, MixedMinkowskiMetric([1], 1, True)))
    weights = search.compute_weights(levels[::50], VoteParams(10))
    assert len(weights.indices) == 1000 * 6
    own = levels[::50]
    others = (levels.sum() - 5 * own) / 49_995
    assert_allclose(weights.average(ValueAggregates(levels)), (own + others) / 2)


def test_queries_with_ties_are_mostly_searched_once(monkeypatch):
    grid = np.indices((70, 70)).reshape(2, -1).T.astype(float)
    index = build_index(grid)
    query_counts, query_knn = [], index.query_knn

    def count_queries(queries, *args, **kwargs):
        query_counts.append(len(queries))
        return query_knn(queries, *args, **kwargs)

    monkeypatch.setattr(index, "query_knn", count_queries)
    search = WeightedNeighborSearch(index)
    means = search.predict(grid, VoteParams(2), ValueAggregates(grid))
    is_inner = ((grid > 0) & (grid < 69)).all(axis=1)
    assert_allclose(means[is_inner], grid[is_inner])
    assert sum(query_counts) < 1.1 * len(grid)


def test_no_queries_give_empty_results():
    search = WeightedNeighborSearch(build_index(np.eye(3)))
    classes = ClassAggregates(np.arange(3), 3)
    assert search.predict(np.empty((0, 3)), VoteParams(2), classes).shape == (0, 3)
    weights = search.compute_weights(np.empty((0, 3)), VoteParams(2)).with_adjustments(np.empty(0))
    assert weights.to_csr(3).shape == (0, 3)
    assert weights.average(ValueAggregates(np.ones(3))).shape == (0, 1)
    assert mix_neighbor_weights([weights, weights], [1, 1]).n_queries == 0


@pytest.mark.parametrize("seed", range(6))
def test_duplicates_stay_grouped_under_a_mask(seed):
    rng = np.random.default_rng(seed)
    case = make_case(seed, rng.integers(0, 2, (600, 2)).astype(float), "l2", cdist)
    mask = rng.random(580) < [0.5, 0.01][seed // 3]
    weights = case.search.compute_weights(
        case.queries, VoteParams(4), row_filter=RowFilter(mask=mask), excluded_indices=case.excluded
    )
    assert len(weights.indices) <= 4 * 20
    distances = np.where(mask, case.distances, np.inf)
    shares = compute_reference_matrix(distances, 4, "uniform", case.sample_weight, case.excluded)
    assert_weights_match(case, weights, shares)
