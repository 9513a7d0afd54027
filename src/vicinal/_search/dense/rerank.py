"""Exact reranking, and the inequality that makes pruning exact.

A candidate generator gives each row a score. It is exact if it passes on every row whose score is
within `compute_score_limit` of the query's final distance bound: the bound only decreases, and
`rerank_rows` ranks what it receives by the true distance.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal._search.base import Neighbors
from vicinal._search.distances.kernels import (
    LANES,
    MAX_CACHED_BYTES,
    DistanceParams,
    RawMatrix,
    compute_distances,
    prefetch_row,
)
from vicinal._search.distances.metrics import Metric, MixedMinkowskiMetric
from vicinal._search.filters import RowFilter
from vicinal._search.predicate import ALL_ROWS, RowPredicate, is_eligible
from vicinal._search.simd.intrinsics import maximum, minimum
from vicinal._search.sorting import PADDING, SortBuffers, append_in_range, find_threshold
from vicinal._search.top_k import TopKHeap, merge_entries
from vicinal._search.validation import as_read_only, validate_filter
from vicinal._utils.jit import inline_kernel, jit_kernel, load_cached, nested_kernel
from vicinal._utils.parallel import compute_chunk_size, run_parallel_chunks

PADDING_ROW = -1  # marks the unused positions of an index
# Of loading a candidate row and sorting it, in vector instructions.
_CACHED_FETCH_COST, _UNCACHED_FETCH_COST = 100, 250
_MAX_CHEAP_FETCH_BYTES = 2**22
_FETCHED_BYTES_PER_INSTRUCTION = 8
_SPAN_VALUES = 2**14  # of the rows that a search without an index keeps in cache
_ALL_POSITIONS = as_read_only(np.empty(0), np.int32)
_MAX_HEAP_ENTRIES = 2**22  # in one batch of `rerank_candidates`


class SearchContext(NamedTuple):
    """One batch of queries in progress."""

    params: DistanceParams
    points: RawMatrix
    queries: RawMatrix
    predicate: RowPredicate
    heap: TopKHeap
    buffers: SortBuffers
    query_buffer: np.ndarray
    position_buffer: np.ndarray


class ScoreMapping(NamedTuple):
    """How one query's scores relate to distances.

    The codes of a row and of the query are their embedded coordinates times at most `scale`, with
    rounding errors whose norms sum to at most `error`. A score is at most
    (Σ |row code − query code| ** p − offset) × factor.
    """

    p: float
    scale: float
    error: float
    offset: float
    factor: float


@inline_kernel
def compute_score_limit(params: DistanceParams, mapping: ScoreMapping, distance: float) -> float:
    """Return the highest score that a row within `distance` of the query can have.

    The embedded coordinates of such a row are within `norm` of the query's. By the triangle
    inequality, its code is then within scale × norm + error of the query's code.
    """
    norm = distance * params.divisor
    # A squared distance below 1e-300 may have underflowed.
    norm = mapping.scale * (math.sqrt(norm + 1e-300) if params.squared else norm)
    if mapping.p < 1:  # the triangle inequality holds for the sum itself, not for its root
        power_sum = norm**mapping.p + mapping.error
    else:
        norm += mapping.error
        power_sum = norm if mapping.p == 1 else norm * norm if mapping.p == 2 else norm**mapping.p
    return (power_sum - mapping.offset) * mapping.factor + 1e-35  # covers float32 underflow


@inline_kernel
def estimate_score_limit(mapping: ScoreMapping, score: float) -> float:
    """Return a little more than `compute_score_limit` usually gives for a row with this score.

    This is no bound: the caller must compare it with the true limit afterwards.
    """
    power_sum = maximum(score / mapping.factor + mapping.offset, 0)
    if mapping.p == 2:
        norm = math.sqrt(power_sum) + 1.3 * mapping.error
        power_sum = norm * norm
    else:
        power_sum += 2.5 * mapping.error
    return (1.001 * power_sum - mapping.offset) * mapping.factor


@inline_kernel
def _compute_distances(context: SearchContext, query: int, start: int, stop: int) -> int:
    """Fill in the distances of `buffers.rows[start:stop]`, dropping ineligible rows.

    Return the new `stop`.
    """
    params, points, queries, predicate, _, buffers, query_buffer, _ = context
    rows, count = buffers.rows, stop
    if predicate.is_active:
        count = start
        for i in range(start, stop):
            row = rows[np.uintp(count)] = rows[np.uintp(i)]
            count += is_eligible(predicate, query, row)
    if points.data.size > MAX_CACHED_BYTES:
        for i in range(start, count):
            prefetch_row(points, rows[np.uintp(i)])
    compute_distances(
        params, points, queries, query, query_buffer, rows, buffers.distances, start, count
    )
    return count


@nested_kernel
def rerank_rows(
    context: SearchContext,
    query: int,
    mapping: ScoreMapping,
    index_rows: np.ndarray,
    positions: np.ndarray,
    scores: np.ndarray,
    count: int,
    limit: float,
) -> tuple[np.intp, int]:
    """Merge the rows `index_rows[positions[:count]]` with `scores` up to `limit` into the heap.

    If there are well over k, the k with the lowest scores go first, since their distances rule out
    most of the others. Return the number of distances computed, and how many tied with the bound.
    `positions` and `scores` have PADDING elements past `count`.
    """
    rows, selected, k = context.buffers.rows, context.position_buffer, context.heap.rows.shape[1]
    lower, upper = np.float32(-np.inf), np.float32(limit)
    if count > k + 8 + (k >> 3):
        upper = minimum(find_threshold(scores, count, k), upper)
    total = np.intp(0)
    while lower < upper:
        start = total
        selected_count = append_in_range(
            selected, np.intp(0), positions, scores, count, lower, upper
        )
        for i in range(selected_count):
            row = rows[np.uintp(total)] = index_rows[np.uint32(selected[i])]
            total += row != PADDING_ROW
        total = _compute_distances(context, query, start, total)
        if total >= k and upper < np.float32(limit):
            farthest = 0.0
            for i in range(total):
                farthest = maximum(context.buffers.distances[i], farthest)
            limit = minimum(compute_score_limit(context.params, mapping, farthest), limit)
        lower, upper = upper, np.float32(limit)  # rounding to float32 preserves score <= limit
    return total, merge_entries(context.heap, query, context.buffers, total)


@jit_kernel(vectorize=False)
def _rerank_ranges(
    context: SearchContext, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, step: int
) -> None:
    """Merge `rows[starts[i]:stops[i]]` into the heap of query i. Empty `rows` means all rows."""
    span = step * (1 + _SPAN_VALUES // (step * context.points.n_features))
    offset, is_unfinished = 0, True
    while is_unfinished:  # a span of rows stays in cache while all queries pass over it
        is_unfinished, offset = False, offset + span
        for query in range(len(starts)):
            stop = minimum(starts[query] + offset, stops[query])
            is_unfinished |= stop < stops[query]
            for first in range(starts[query] + offset - span, stop, step):
                count = minimum(stop - first, step)
                for i in range(count):
                    context.buffers.rows[i] = rows[np.uintp(first + i)] if len(rows) else first + i
                count = _compute_distances(context, query, np.intp(0), count)
                merge_entries(context.heap, query, context.buffers, count)


def load_rerank_kernel() -> bool:
    """Return whether the kernel of a search without an index is compiled, or could be loaded."""
    points, ranges = np.zeros((1, 1)), np.zeros(1, np.intp)
    reranker = Reranker(points, MixedMinkowskiMetric([1]))
    context = reranker.create_context(points, TopKHeap.allocate(1, np.zeros(1)), ALL_ROWS, 1)
    return load_cached(_rerank_ranges, (context, _ALL_POSITIONS, ranges, ranges, 1))


class Reranker:
    """Ranks rows of `points` by their exact distance to queries."""

    def __init__(self, points: np.ndarray, metric: Metric) -> None:
        self.metric, self.size = metric, len(points)
        self.params = metric.create_params()
        self.distance_cost = self.params.cost  # in vector instructions
        fetch_cost = _CACHED_FETCH_COST
        if points.nbytes > _MAX_CHEAP_FETCH_BYTES:
            fetch_cost = _UNCACHED_FETCH_COST + points.strides[0] // _FETCHED_BYTES_PER_INSTRUCTION
        self.candidate_cost = self.distance_cost + fetch_cost
        self._points = metric.prepare_rows(points, n_jobs=None)

    def create_context(
        self, queries: np.ndarray, heap: TopKHeap, predicate: RowPredicate, max_candidates: int
    ) -> SearchContext:
        """`max_candidates` is the most that one call of `rerank_rows` will receive."""
        buffers = SortBuffers.allocate(heap.k + max_candidates)
        raw_queries = self.metric.prepare_rows(queries)
        query_buffer = np.zeros(queries.shape[1] + LANES)
        return SearchContext(
            self.params,
            self._points,
            raw_queries,
            predicate,
            heap,
            buffers,
            query_buffer,
            np.empty(max_candidates + PADDING, np.int32),
        )

    def rerank_ranges(
        self,
        queries: np.ndarray,
        heap: TopKHeap,
        predicate: RowPredicate,
        rows: np.ndarray | None,
        starts: np.ndarray,
        stops: np.ndarray,
    ) -> None:
        """Merge `rows[starts[i]:stops[i]]` into the heap of query i. None stands for all rows."""
        step = max(24, 2 * heap.k)
        context = self.create_context(queries, heap, predicate, step)
        rows = _ALL_POSITIONS if rows is None else as_read_only(rows, np.int32)
        _rerank_ranges(context, rows, starts, stops, step)

    def push_candidates(
        self,
        queries: np.ndarray,
        offsets: np.ndarray,
        candidate_rows: np.ndarray,
        heap: TopKHeap,
        row_filter: RowFilter | None = None,
        n_jobs: int | None = None,
    ) -> None:
        """Merge each query's eligible candidates into `heap`, which stays sorted.

        The candidates of query i are `candidate_rows[offsets[i]:offsets[i + 1]]`. No row may be
        given twice for one query, in this call or in another.
        """
        predicate = RowPredicate.from_filter(row_filter)
        offsets, candidate_rows = np.array(offsets, np.intp), np.asarray(candidate_rows, np.int32)

        def rerank_chunk(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            self.rerank_ranges(
                queries[chunk],
                heap.select_queries(chunk),
                predicate.select_queries(chunk),
                candidate_rows,
                offsets[chunk],
                offsets[start + 1 : stop + 1],
            )

        query_cost = 2 * self.candidate_cost * (1 + (offsets[-1] - offsets[0]) / len(queries))
        chunk_size = compute_chunk_size(len(queries), query_cost, n_jobs)
        run_parallel_chunks(rerank_chunk, len(queries), chunk_size, n_jobs)

    def rerank_candidates(
        self,
        queries: np.ndarray,
        offsets: np.ndarray,
        candidate_rows: np.ndarray,
        *,
        k: int | None = None,
        radii: np.ndarray | None = None,
        row_filter: RowFilter | None = None,
        n_jobs: int | None = None,
    ) -> Neighbors:
        """Return each query's nearest eligible candidates: at most `k`, and within `radii`."""
        validate_filter(row_filter, len(queries), self.size)
        bounds = np.full(len(queries), np.inf) if radii is None else np.array(radii, float)
        capacity = int(np.clip(np.diff(offsets).max(), 1, k))
        batch_size, parts = 1 + _MAX_HEAP_ENTRIES // capacity, []
        for start in range(0, len(queries), batch_size):
            batch = slice(start, start + batch_size)
            heap = TopKHeap.allocate(capacity, bounds[batch])
            batch_filter = row_filter and row_filter.select_queries(batch)
            batch_offsets = offsets[start : start + batch_size + 1]
            self.push_candidates(
                queries[batch], batch_offsets, candidate_rows, heap, batch_filter, n_jobs
            )
            parts.append(heap.to_neighbors())
        return Neighbors.from_counts(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.distances for part in parts]),
        )
