"""Brute-force search under any metric that computes a block of pairwise distances."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.spatial.distance import cdist

from vicinal._search.distances.registry import BOOLEAN_METRICS
from vicinal._search.filters import RowFilter
from vicinal._search.predicate import RowPredicate, is_eligible
from vicinal._search.top_k import TopKHeap, push_candidate, sort_results
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, to_dense, validate_matrix
from vicinal._utils.jit import jit_kernel
from vicinal._utils.parallel import compute_chunk_size, run_parallel_chunks

MAX_BLOCK_VALUES = 2**17  # in one block of distances, or of densified rows
# The distance where SciPy computes 0 / 0. Two zero rows are equal, and a row without a direction
# is orthogonal to all rows.
_ZERO_ROW_DISTANCES = {"braycurtis": 0, "dice": 0, "sokalsneath": 0, "cosine": 1, "correlation": 1}


class PairwiseIndex(TopKIndex):
    """`compute_block(queries, rows)` returns all distances, at `pair_cost` instructions each."""

    def __init__(
        self,
        points: Matrix,
        compute_block: Callable[[Matrix, Matrix], np.ndarray],
        pair_cost: float,
        allow_nan: bool = False,
    ) -> None:
        self.points, self.size = points, points.shape[0]
        self._compute_block, self._pair_cost, self._allow_nan = compute_block, pair_cost, allow_nan

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        return validate_matrix(queries, self.points.shape[1], self._allow_nan, n_jobs)

    def fill_heap(
        self, queries: Matrix, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        n_queries, n_features = queries.shape
        block_size = 1 + min(1024, MAX_BLOCK_VALUES // n_features)
        predicate = RowPredicate.from_filter(row_filter)
        rows = np.flatnonzero(predicate.mask) if predicate.mask.size else np.arange(self.size)

        def search_chunk(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            chunk_heap, chunk_predicate = (
                heap.select_queries(chunk),
                predicate.select_queries(chunk),
            )
            chunk_queries = queries[chunk]
            for first in range(0, len(rows), block_size):
                block_rows = rows[first : first + block_size]
                block = self._compute_block(chunk_queries, self.points[block_rows])
                push_block(
                    np.array(block, float, order="C"), block_rows, chunk_predicate, chunk_heap
                )
            sort_results(chunk_heap)

        query_cost = self._pair_cost * (1 + len(rows))
        chunk_size = compute_chunk_size(n_queries, query_cost, n_jobs, batch_size=32)
        run_parallel_chunks(search_chunk, n_queries, min(chunk_size, 128, block_size), n_jobs)


@jit_kernel
def push_block(
    block: np.ndarray, rows: np.ndarray, predicate: RowPredicate, heap: TopKHeap
) -> None:
    """Push the eligible entries of `block`, whose columns are `rows`. NaN counts as infinity."""
    for query in range(len(block)):
        for i in range(len(rows)):
            distance = block[query, i]
            if not distance > heap.distance_bounds[query] and is_eligible(
                predicate, query, rows[i]
            ):
                push_candidate(heap, query, rows[i], np.inf if np.isnan(distance) else distance)


def compute_scipy_distances(
    queries: Matrix, rows: Matrix, metric: str, params: dict[str, Any]
) -> np.ndarray:
    queries, rows = to_dense(queries), to_dense(rows)
    if metric in BOOLEAN_METRICS:
        queries, rows = queries != 0, rows != 0
    elif metric in ("cosine", "correlation", "jensenshannon"):
        queries, rows = _remove_exponents(queries), _remove_exponents(rows)
    with np.errstate(invalid="ignore"):
        distances = cdist(queries, rows, metric, **params)
    if metric in _ZERO_ROW_DISTANCES:
        distances[np.isnan(distances)] = _ZERO_ROW_DISTANCES[metric]
    return distances


def _remove_exponents(rows: np.ndarray) -> np.ndarray:
    """Scale each row by a power of two, which is exact, so that its norm cannot underflow."""
    return np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])


def compute_callable_distances(
    queries: Matrix, rows: Matrix, metric: Callable[..., float], params: dict[str, Any]
) -> np.ndarray:
    """Call `metric` on each pair. Sparse rows are passed as 1 × n matrices."""
    queries, rows = (
        list(sparse.csr_matrix(matrix) if sparse.issparse(matrix) else matrix)
        for matrix in (queries, rows)
    )
    distances = [[metric(query, row, **params) for row in rows] for query in queries]
    return np.reshape(distances, (len(queries), len(rows)))
