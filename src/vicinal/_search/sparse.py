"""Euclidean, Manhattan and cosine search that keeps sparse rows sparse.

An inverted index accumulates the overlap of a query with each row, which gives a lower bound on
their distance. Rows that the bound does not rule out are reranked difference by difference.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from vicinal._search.filters import RowFilter
from vicinal._search.predicate import RowPredicate, is_eligible
from vicinal._search.top_k import TopKHeap, push_candidate, sort_results
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, validate_matrix
from vicinal._utils.jit import inline_kernel, jit_kernel
from vicinal._utils.parallel import compute_chunk_size, run_parallel_chunks

MANHATTAN, EUCLIDEAN, SQUARED_EUCLIDEAN, COSINE = range(4)
_MAX_MAGNITUDE = 1e150  # squares still sum within float64
_MIN_SAFE_SUM = 1e-280  # a smaller sum of squares may have lost terms to underflow
_UNDERFLOW_SCALE = 2.0**600
_NO_COLUMN = 2**32


class _CompressedMatrix(NamedTuple):
    """The arrays of a CSR or CSC matrix."""

    offsets: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def from_scipy(cls, matrix: Matrix) -> _CompressedMatrix:
        offsets, indices = matrix.indptr.astype(np.intp), matrix.indices.astype(np.uint32)
        return cls(offsets, indices, matrix.data.copy())


class _SparseRows(NamedTuple):
    matrix: _CompressedMatrix
    power_sums: np.ndarray  # Σ |value| for MANHATTAN, else Σ value²


class SparseIndex(TopKIndex):
    """`kind` is MANHATTAN, EUCLIDEAN, SQUARED_EUCLIDEAN or COSINE."""

    def __init__(self, points: Matrix, kind: int) -> None:
        self.points, self.size, self._kind = points, points.shape[0], kind
        points, power_sums = self._prepare_rows(points)
        self._rows = _SparseRows(_CompressedMatrix.from_scipy(points), power_sums)
        self._postings = _CompressedMatrix.from_scipy(points.tocsc())

    def _prepare_rows(self, matrix: Matrix) -> tuple[Matrix, np.ndarray]:
        """Return the rows as they are compared, and their power sums."""
        n_rows, values = matrix.shape[0], matrix.data
        magnitudes = np.abs(values)
        if magnitudes.max(initial=0) > _MAX_MAGNITUDE:
            raise ValueError(
                f"Sparse input has a value beyond ±{_MAX_MAGNITUDE:g}. Rescale or remove it."
            )
        entry_rows = np.repeat(np.arange(n_rows), np.diff(matrix.indptr))
        powers = magnitudes if self._kind == MANHATTAN else values**2
        power_sums = np.bincount(entry_rows, powers, n_rows).astype(float)
        if self._kind != COSINE:
            return matrix, power_sums
        if (may_underflow := power_sums[entry_rows] < _MIN_SAFE_SUM).any():
            values = values * np.where(may_underflow, _UNDERFLOW_SCALE, 1)
            power_sums = np.bincount(entry_rows, values**2, n_rows)
        values = values / np.sqrt(np.where(power_sums > 0, power_sums, 1))[entry_rows]
        # A zero row also gets length 1, which puts it at distance 1 from all rows.
        return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape), np.ones(
            n_rows
        )

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        queries = validate_matrix(queries, self.points.shape[1], n_jobs=n_jobs)
        return sparse.csr_array(queries, dtype=float)

    def fill_heap(
        self, queries: Matrix, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        queries, power_sums = self._prepare_rows(queries)
        matrix, n_queries = _CompressedMatrix.from_scipy(queries), len(power_sums)
        predicate = RowPredicate.from_filter(row_filter)

        def search_chunk(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            chunk_heap, chunk_predicate = (
                heap.select_queries(chunk),
                predicate.select_queries(chunk),
            )
            chunk_matrix = matrix._replace(offsets=matrix.offsets[start : stop + 1])
            _search_postings(
                self._kind,
                self._rows,
                self._postings,
                _SparseRows(chunk_matrix, power_sums[chunk]),
                np.zeros(self.size),
                chunk_predicate,
                chunk_heap,
            )
            sort_results(chunk_heap)

        mean_posting_count = np.diff(self._postings.offsets)[matrix.indices].sum() / n_queries
        chunk_size = compute_chunk_size(n_queries, 8 * (self.size + mean_posting_count), n_jobs)
        run_parallel_chunks(search_chunk, n_queries, chunk_size, n_jobs)


@inline_kernel
def _sum_differences(
    kind: int,
    rows: _CompressedMatrix,
    row: int,
    queries: _CompressedMatrix,
    query: int,
    scale: float,
) -> float:
    """Return Σ |scale × difference| for MANHATTAN, else the sum of the squares, in column order."""
    i, row_stop = rows.offsets[row], rows.offsets[row + 1]
    j, query_stop = queries.offsets[query], queries.offsets[query + 1]
    total = 0.0
    while i < row_stop or j < query_stop:
        row_column = rows.indices[i] if i < row_stop else _NO_COLUMN
        query_column = queries.indices[j] if j < query_stop else _NO_COLUMN
        row_value = rows.values[i] if row_column <= query_column else 0.0
        query_value = queries.values[j] if query_column <= row_column else 0.0
        difference = scale * (row_value - query_value)
        total += abs(difference) if kind == MANHATTAN else difference * difference
        i, j = i + (row_column <= query_column), j + (query_column <= row_column)
    return total


@inline_kernel
def _accumulate_overlaps(
    kind: int, postings: _CompressedMatrix, column: int, value: float, overlaps: np.ndarray
) -> None:
    start, stop = postings.offsets[column], postings.offsets[column + 1]
    rows, values = postings.indices[start:stop], postings.values[start:stop]
    if kind == MANHATTAN:
        for i in range(len(rows)):
            overlaps[rows[i]] += (abs(value) + abs(values[i]) - abs(value - values[i])) / 2
    else:
        for i in range(len(rows)):
            overlaps[rows[i]] += value * values[i]


@jit_kernel
def _search_postings(
    kind: int,
    rows: _SparseRows,
    postings: _CompressedMatrix,
    queries: _SparseRows,
    overlaps: np.ndarray,
    predicate: RowPredicate,
    heap: TopKHeap,
) -> None:
    """A pair's sum of differences is both power sums minus twice its overlap."""
    matrix = queries.matrix
    for query in range(len(queries.power_sums)):
        for entry in range(matrix.offsets[query], matrix.offsets[query + 1]):
            _accumulate_overlaps(
                kind, postings, matrix.indices[entry], matrix.values[entry], overlaps
            )
        limit = np.inf
        for row in range(len(overlaps)):
            overlap, overlaps[row] = overlaps[row], 0.0
            total = rows.power_sums[row] + queries.power_sums[query]
            # 2 |overlap| <= total, so rounding n terms costs at most n × 2⁻⁵² × total.
            if total * (1 - 1e-9) - 2 * overlap > limit or not is_eligible(predicate, query, row):
                continue
            if overlap:  # otherwise nothing cancels, and `total` is exact
                total = _sum_differences(kind, rows.matrix, row, matrix, query, 1.0)
            if kind == COSINE:
                distance = total / 2 if total > 1e-28 else 0.0
            elif kind != EUCLIDEAN:
                distance = total
            elif total < _MIN_SAFE_SUM:
                total = _sum_differences(kind, rows.matrix, row, matrix, query, _UNDERFLOW_SCALE)
                distance = math.sqrt(total) / _UNDERFLOW_SCALE
            else:
                distance = math.sqrt(total)
            push_candidate(heap, query, row, distance)
            bound = heap.distance_bounds[query]
            limit = bound * bound if kind == EUCLIDEAN else 2 * bound if kind == COSINE else bound
            limit += _MIN_SAFE_SUM
