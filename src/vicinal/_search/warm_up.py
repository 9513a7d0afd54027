"""Compiles the search kernels ahead of use."""

import numpy as np
from scipy import sparse

from vicinal._search.dense.generator import QueryBatch, RowSubset
from vicinal._search.dense.pca import ProjectedEmbedding
from vicinal._search.dense.quantization import ScalarQuantizer
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.scan import QuantizedScan, ScanSearch
from vicinal._search.dense.schemes import list_schemes
from vicinal._search.dense.statistics import SampleStatistics
from vicinal._search.distances.metrics import MixedMinkowskiMetric
from vicinal._search.factory import build_index
from vicinal._search.filters import EqualityConstraint, RowFilter
from vicinal._search.predicate import ALL_ROWS
from vicinal._search.top_k import MAX_SORTED_K, TopKHeap

_POWERS = 1, 2, 3, np.inf  # one for each float accumulator
_WIDTHS = 3, 200  # wide rows have a scheme of their own


def compile_search_kernels() -> None:
    """Compile every CPU search kernel, in every variant that a planner may choose."""
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(2100, 3)), rng.normal(size=(20, 3))
    for p in _POWERS:
        build_index(points, "minkowski", {"p": p}, "kd_tree").query_knn(queries, 1)
        for width in _WIDTHS:
            _run_all_scans(rng.normal(size=(300, width)), p)
    row_filter = RowFilter(None, points.round(), (EqualityConstraint(0, queries[:, 0].round()),))
    build_index(points, "cosine").query_radius(queries, 0.1, row_filter=row_filter)
    for index in (
        build_index(points.round()),  # deduplicated
        build_index(sparse.csr_array(points)),
        build_index(points, "canberra"),
        build_index(points, "nan_euclidean"),
    ):
        index.query_knn(queries, MAX_SORTED_K + 1)
    graph = sparse.csr_array(np.ones((2, 2)))
    build_index(graph, "precomputed").query_knn(graph, 1)


def _run_all_scans(points: np.ndarray, p: float) -> None:
    width, subset = points.shape[1], RowSubset(points)
    metric = MixedMinkowskiMetric(np.ones(width), p)
    statistics, reranker = SampleStatistics(subset, metric), Reranker(points, metric)
    for scheme in list_schemes(p, width):
        heap = TopKHeap.allocate(1, np.full(len(points), np.inf))
        search = ScanSearch(QuantizedScan(subset, statistics, scheme, 1), reranker, subset.size)
        search.search_batch(QueryBatch.from_all_rows(points, heap, ALL_ROWS, subset.size))
    ProjectedEmbedding(ScalarQuantizer(statistics, 100), np.eye(width)).transform(points)
