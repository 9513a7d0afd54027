"""Metrics outside the dense kernels, estimated parameters, and degenerate rows."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from search_reference import assert_nearest, compute_cosine_distances

from vicinal._search import build_index


@pytest.mark.parametrize(
    "name", ["euclidean", "sqeuclidean", "cityblock", "cosine", "chebyshev", "jaccard"]
)
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_sparse_rows_and_queries_match_dense_distances(name, offset):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(1300, 30)) * (rng.random((1300, 30)) < 0.1)
    data[:, 0] += offset
    points, queries = data[:1200], data[1190:]
    is_cosine = name == "cosine"
    reference = (
        compute_cosine_distances(queries, points) if is_cosine else cdist(queries, points, name)
    )
    for point_format, query_format in [
        (sparse.csr_array, sparse.coo_matrix),
        (sparse.csc_matrix, np.array),
        (np.array, sparse.csr_array),
    ]:
        result = build_index(point_format(points), name).query_knn(query_format(queries), 6)
        assert_nearest(result, reference, 6)


@pytest.mark.parametrize("k", [5, 60])
def test_scipy_precomputed_and_callable_metrics_return_the_true_neighbors(k):
    rng = np.random.default_rng(0)
    points, queries = rng.random((1100, 4)), rng.random((9, 4))
    reference = cdist(queries, points, "canberra")
    assert_nearest(build_index(points, "canberra").query_knn(queries, k), reference, k)
    index = build_index(cdist(points, points), "precomputed")
    assert_nearest(index.query_knn(reference, k), reference, k)
    index = build_index(points, lambda a, b, factor: factor * abs(a - b).sum(), {"factor": 2})
    assert_nearest(index.query_knn(queries, k), 2 * cdist(queries, points, "cityblock"), k)


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_variances_are_estimated_from_the_rows_and_ignore_a_constant_column(name):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)) * [1e-5, 1, 1, 1e6]
    params = (
        {"V": data.var(0, ddof=1)}
        if name == "seuclidean"
        else {"VI": np.linalg.inv(np.cov(data.T))}
    )
    padded = np.column_stack([data, np.full(300, 0.1)])
    result = build_index(padded, name).query_knn(padded[:9], 4)
    assert_nearest(result, cdist(data[:9], data, name, **params), 4)


@pytest.mark.parametrize(
    "name", ["braycurtis", "canberra", "dice", "jaccard", "sokalsneath", "yule"]
)
def test_two_zero_rows_are_at_distance_zero(name):
    result = build_index([[0, 0, 0], [1, 2, 0]], name).query_knn([[0, 0, 0]], 1)
    assert (result.rows[0], result.distances[0]) == (0, 0)


@pytest.mark.parametrize("params", [None, {"w": [1, 2, 3]}])
@pytest.mark.parametrize("name", ["cosine", "correlation"])
def test_a_row_without_a_direction_is_at_distance_one(name, params):
    result = build_index([[0, 0, 0], [1, 2, 0]], name, params).query_knn([[0, 0, 0]], 2)
    assert result.distances.tolist() == [1, 1]


@pytest.mark.parametrize("name", ["cosine", "correlation"])
@pytest.mark.parametrize("kind", ["auto", "kd_tree", "brute", "sparse", "weighted"])
def test_subnormal_rows_have_their_true_angles(name, kind):
    data = np.random.default_rng(0).integers(-99, 99, size=(210, 5)).astype(float)
    tiny = np.ldexp(data, np.resize([-1040, -1074, -600, 0], (210, 1)))  # exact
    params = {"w": np.arange(1.0, 6)} if kind == "weighted" else {}
    points = sparse.csr_array(tiny[10:]) if kind == "sparse" else tiny[10:]
    index = build_index(points, name, params, kind if kind in ("kd_tree", "brute") else "auto")
    assert_nearest(index.query_knn(tiny[:10], 3), cdist(data[:10], data[10:], name, **params), 3)


@pytest.mark.parametrize("to_matrix", [np.array, sparse.csr_array])
def test_tiny_euclidean_differences_do_not_underflow(to_matrix):
    points = np.ldexp([[0, 12.0], [3, 4], [1, 0]], -1060)
    result = build_index(to_matrix(points)).query_knn([[0, 0]], 3)
    assert result.rows.tolist() == [2, 1, 0]
    assert np.ldexp(result.distances, 1060).tolist() == [1, 5, 12]
