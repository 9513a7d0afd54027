"""`build_index`, which chooses the index class for a matrix and a metric."""

from functools import partial
from typing import Any

from scipy.sparse import issparse

from vicinal._search import pairwise, sparse
from vicinal._search.base import Index, IndexConfig
from vicinal._search.deduplicated import DeduplicatedIndex, has_many_duplicates
from vicinal._search.dense.index import DenseIndex
from vicinal._search.distances.registry import (
    MetricLike,
    MetricSpec,
    create_native_metric,
    resolve_metric,
)
from vicinal._search.nan_euclidean import NanEuclideanIndex
from vicinal._search.pairwise import PairwiseIndex
from vicinal._search.precomputed import PrecomputedIndex
from vicinal._search.validation import Matrix, validate_matrix

_ALGORITHMS = {"brute": "scan", "kd_tree": "tree", "ball_tree": "tree"}
_SPARSE_KINDS = {
    ("minkowski", 1): sparse.MANHATTAN,
    ("minkowski", 2): sparse.EUCLIDEAN,
    ("sqeuclidean", None): sparse.SQUARED_EUCLIDEAN,
    ("cosine", None): sparse.COSINE,
}


def build_index(
    points: Matrix,
    metric: MetricLike = "euclidean",
    params: dict[str, Any] | None = None,
    algorithm: str = "auto",
    *,
    copy: bool = False,
) -> Index:
    """Return an exact index of the rows of `points`.

    `algorithm` is "auto", or scikit-learn's name for a scan or a tree. It changes no result.
    Without `copy`, the caller must not modify `points` afterwards.
    """
    name = metric.name if isinstance(metric, MetricSpec) else metric
    points = validate_matrix(points, allow_nan=name == "nan_euclidean", copy=copy)
    if points.shape[0] >= 2**31:
        raise ValueError("One index holds fewer than 2**31 rows. Fit on a Dask array instead.")
    if name == "haversine" and issparse(points):
        points = points.toarray()
    config = IndexConfig(resolve_metric(points, metric, params), algorithm)
    index = _create_index(points, config)
    index.config = config
    return index


def _create_index(points: Matrix, config: IndexConfig) -> Index:
    metric = config.metric
    if isinstance(metric, MetricSpec):
        native_metric = None if issparse(points) else create_native_metric(metric, points.shape[1])
        if native_metric is None:
            return _create_generic_index(points, metric)
        metric = native_metric
    metric.validate_rows(points)
    algorithm = _ALGORITHMS.get(config.algorithm, config.algorithm)
    create_dense_index = partial(DenseIndex, metric=metric, algorithm=algorithm)
    if has_many_duplicates(points):
        return DeduplicatedIndex(points, create_dense_index)
    return create_dense_index(points)


def _create_generic_index(points: Matrix, metric: MetricSpec) -> Index:
    """Return an index for sparse `points`, or for a metric that has no dense kernel."""
    name, params = metric
    n_features = points.shape[1]
    if callable(name):
        compute_block = partial(pairwise.compute_callable_distances, metric=name, params=params)
        return PairwiseIndex(points, compute_block, pair_cost=1e5)
    if name == "precomputed":
        return PrecomputedIndex(points)
    if name == "nan_euclidean":
        return NanEuclideanIndex(points, **params)
    sparse_kind = _SPARSE_KINDS.get((name, params.get("p")))
    if sparse_kind is not None and "w" not in params:
        return sparse.SparseIndex(points, sparse_kind)
    compute_block = partial(pairwise.compute_scipy_distances, metric=name, params=params)
    return PairwiseIndex(points, compute_block, pair_cost=20 + 8 * n_features)
