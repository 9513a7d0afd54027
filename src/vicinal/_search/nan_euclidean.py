"""Exact search under `nan_euclidean`: Euclidean distance over the columns that both rows have.

With S the sum of squared differences over the c shared columns of d, the distance is √(S × d / c).
A float32 SIMD scan computes S and c for a block of rows, and rules out the rows that cannot beat
a query's current bound. The others are measured in float64.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._search.filters import RowFilter
from vicinal._search.predicate import RowPredicate, is_eligible
from vicinal._search.simd.intrinsics import (
    allocate_aligned,
    broadcast,
    find_lowest_bit,
    load_vector,
    mask_at_most,
    multiply_add,
)
from vicinal._search.top_k import TopKHeap, push_candidate, sort_results
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, to_dense, validate_matrix
from vicinal._utils.csr import build_indptr
from vicinal._utils.jit import inline_kernel, jit_kernel
from vicinal._utils.parallel import compute_chunk_size, run_parallel_chunks

_BLOCK_SIZE = 32  # rows; the sums and counts of one block fill eight AVX2 registers
_TILE_BYTES = 12_000  # of blocks that all queries visit in turn: under half of an L1 cache
_SAMPLE_SIZE = 256
_ROUNDOFF = 2.0**-23  # twice that of float32, which also covers the float64 centering
_MAX_CODE = 1e15  # clipping keeps squares finite, and can only shrink a difference
_MIN_LIMIT = 1e-30  # covers underflow
_MAX_LIMIT = 1e30


class _Rows(NamedTuple):
    values: ndarray  # (n_rows, n_features) float64, NaN where missing
    codes: ndarray  # flattened (n_blocks, n_features, 2, _BLOCK_SIZE): code or 0, and 1 if present
    scale: float  # code = (value - center) × scale


class _Queries(NamedTuple):
    """The values that are present, in CSR layout."""

    values: ndarray  # (n_queries, n_features) float64, NaN where missing
    indptr: ndarray
    code_offsets: ndarray  # of the value's column within a block
    negated_codes: ndarray
    rounding_errors: ndarray  # per query


class NanEuclideanIndex(TopKIndex):
    """NaN and `missing_values` both mark a missing value. No shared column gives inf."""

    def __init__(self, points: Matrix, missing_values: float = np.nan) -> None:
        self.points, self.size, self.missing_values = points, points.shape[0], missing_values

    def __reduce__(self) -> tuple[type, tuple[Matrix, float]]:
        return type(self), (self.points, self.missing_values)

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        return validate_matrix(queries, self.points.shape[1], True, n_jobs)

    def fill_heap(
        self, queries: Matrix, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        rows, predicate = self._rows, RowPredicate.from_filter(row_filter)

        def search_chunk(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            encoded, chunk_heap = self._encode_queries(queries[chunk]), heap.select_queries(chunk)
            _scan_blocks(rows, encoded, predicate.select_queries(chunk), chunk_heap)
            sort_results(chunk_heap)

        cost = rows.values.size / 2 + 200 * heap.rows.shape[1]
        chunk_size = compute_chunk_size(queries.shape[0], cost, n_jobs, 64)
        run_parallel_chunks(search_chunk, queries.shape[0], chunk_size, n_jobs)

    @cached_property
    def _sample(self) -> ndarray:
        return np.sort(self._mark_missing(self.points[:: 1 + self.size // _SAMPLE_SIZE]), axis=0)

    @cached_property
    def _center(self) -> ndarray:
        """Each column's median. Any center is correct; a central one gives tight bounds."""
        counts = np.count_nonzero(~np.isnan(self._sample), axis=0)
        return np.nan_to_num(self._sample[counts // 2, np.arange(len(counts))])

    @cached_property
    def _scale(self) -> float:
        deviations = np.abs(self._sample - self._center)
        deviations = deviations[deviations > 0]
        return float(1 / np.median(deviations).clip(1e-100)) if len(deviations) else 1.0

    @cached_property
    def _rows(self) -> _Rows:
        values = self._mark_missing(self.points)
        block_count, n_features = -(-self.size // _BLOCK_SIZE), values.shape[1]
        padded = np.full((block_count * _BLOCK_SIZE, n_features), np.nan, np.float32)
        padded[: self.size] = self._encode_values(values)
        blocks = padded.reshape(block_count, _BLOCK_SIZE, n_features).transpose(0, 2, 1)
        codes = allocate_aligned((block_count, n_features, 2, _BLOCK_SIZE), np.float32)
        is_missing = np.isnan(blocks)
        codes[:, :, 0], codes[:, :, 1] = np.where(is_missing, 0, blocks), ~is_missing
        return _Rows(values, codes.reshape(-1), self._scale)

    def _mark_missing(self, matrix: Matrix) -> ndarray:
        values = np.array(to_dense(matrix), float, order="C")
        values[values == self.missing_values] = np.nan
        return values

    def _encode_values(self, values: ndarray) -> ndarray:
        return ((values - self._center) * self._scale).clip(-_MAX_CODE, _MAX_CODE)

    def _encode_queries(self, queries: Matrix) -> _Queries:
        values = self._mark_missing(queries)
        codes, is_present = self._encode_values(values), ~np.isnan(values)
        return _Queries(
            values,
            build_indptr(is_present.sum(axis=1)),
            is_present.nonzero()[1] * (2 * _BLOCK_SIZE),
            -codes[is_present].astype(np.float32),
            2 * _ROUNDOFF * np.sqrt(np.nansum(codes * codes, axis=1)),
        )


@inline_kernel
def _compute_distance(row: ndarray, query: ndarray) -> float:
    total, count = 0.0, 0
    for column in range(len(row)):
        square = (row[column] - query[column]) ** 2
        total += square if square == square else 0.0
        count += square == square
    if count == 0:
        return np.inf
    if 1e-280 < total < 1e280:
        return math.sqrt(total / count * len(row))
    norm = 0.0  # the squares may have overflowed or underflowed
    for column in range(len(row)):
        if abs(row[column] - query[column]) > 0:
            norm = math.hypot(norm, row[column] - query[column])
    return norm * math.sqrt(len(row) / count)


@inline_kernel
def _compute_limit(bound: float, rounding_error: float, n_features: int) -> float:
    """Return L such that the scan's sum is below L × c for each row within the scaled `bound`.

    Such a row b is within r = bound × √(c / d) of the query a on the shared columns. With unit
    roundoff u, rounding both moves them apart by at most u(‖a‖ + ‖b‖) ≤ ur + 2u‖a‖, and
    `rounding_error` is e = 2u‖a‖. Because r ≤ bound and c ≥ 1,
    (r + e)² ≤ c × (bound² / d + 2 × bound × e + e²). The term ur, the d additions and the final
    comparison add a relative error of less than (d + 8)u.
    """
    limit = bound * bound / n_features + rounding_error * (2 * bound + rounding_error)
    return limit * (1 + (n_features + 8) * _ROUNDOFF) + _MIN_LIMIT


@inline_kernel
def _find_candidates(
    codes: ndarray, start: int, queries: _Queries, query: int, limit: float
) -> int:
    """Return a bit for each row of the block at `start` whose sum is below `limit` × its count."""
    if not limit < _MAX_LIMIT:  # rows without a shared column are candidates only now
        return (1 << _BLOCK_SIZE) - 1
    sums = counts = broadcast(np.float32(0), _BLOCK_SIZE)
    for entry in range(np.uintp(queries.indptr[query]), np.uintp(queries.indptr[query + 1])):
        offset = start + queries.code_offsets[entry]
        is_present = load_vector(codes, offset + _BLOCK_SIZE, _BLOCK_SIZE)
        negated = broadcast(queries.negated_codes[entry], _BLOCK_SIZE)
        differences = multiply_add(negated, is_present, load_vector(codes, offset, _BLOCK_SIZE))
        sums = multiply_add(differences, differences, sums)
        counts = counts + is_present
    excess = multiply_add(broadcast(np.float32(-limit), _BLOCK_SIZE), counts, sums)
    return mask_at_most(excess, np.float32(-_MIN_LIMIT / 2))


@jit_kernel(vectorize=False)
def _scan_blocks(rows: _Rows, queries: _Queries, predicate: RowPredicate, heap: TopKHeap) -> None:
    n_rows, n_features = rows.values.shape
    tile_size = _BLOCK_SIZE * (1 + _TILE_BYTES // (8 * _BLOCK_SIZE * n_features))
    for tile in range(0, n_rows, tile_size):
        for query in range(len(heap.counts)):
            if heap.distance_bounds[query] == 0 and heap.counts[query] == heap.rows.shape[1]:
                continue  # a later row loses a tie
            error = queries.rounding_errors[query]
            limit = _compute_limit(heap.distance_bounds[query] * rows.scale, error, n_features)
            for first in range(tile, min(tile + tile_size, n_rows), _BLOCK_SIZE):
                bits = _find_candidates(rows.codes, first * 2 * n_features, queries, query, limit)
                while bits:
                    row = first + find_lowest_bit(bits)
                    bits &= bits - 1
                    if row < n_rows and is_eligible(predicate, query, row):
                        distance = _compute_distance(rows.values[row], queries.values[query])
                        if push_candidate(heap, query, row, distance):
                            bound = heap.distance_bounds[query] * rows.scale
                            limit = _compute_limit(bound, error, n_features)
