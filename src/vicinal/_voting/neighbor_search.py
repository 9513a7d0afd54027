"""Searches that fetch every row with a vote, ties included, in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypedDict, Unpack

import numpy as np
from numpy import ndarray

from vicinal._search import Index, Neighbors, RowFilter
from vicinal._search.validation import Matrix, validate_matrix
from vicinal._voting.aggregation import TargetAggregates
from vicinal._voting.category_ties import CategoryTieSource, find_tying_columns
from vicinal._voting.kernels import NO_FLOATS, NO_INTEGERS
from vicinal._voting.neighbor_batch import NeighborBatch, VoteParams, collect_batch_results
from vicinal._voting.small_batch import SmallBatchPredictor
from vicinal._voting.sources import IndexSource, NeighborSource, QuerySet
from vicinal._voting.weights import NeighborWeights, concatenate_weights

_MAX_BATCH_ENTRIES = 1 << 21
_WIDTH_GROWTH = 4
_MIN_MASKED_GROUP_SIZE = 64  # smaller groups do not repay summing them again for one mask
_PROBE_COUNT = 64
_MIN_QUERIES_TO_PROBE = 64 * _PROBE_COUNT


class QueryOptions(TypedDict, total=False):
    """The keywords of every query method."""

    excluded_indices: ndarray | None  # per query, a training row that must not vote, or -1
    row_filter: RowFilter | None
    n_jobs: int | None


class WeightedNeighborSearch:
    """An index and the sample weights of its rows.

    k counts rows. A sample weight multiplies its row's vote, and a row of weight 0 is no neighbor.
    """

    def __init__(self, index: Index, sample_weight: ndarray | None = None) -> None:
        if sample_weight is not None:
            # Scaling by a power of two is exact, and keeps votes from overflowing or underflowing.
            sample_weight = np.asarray(sample_weight, float)
            sample_weight = np.ldexp(sample_weight, -np.frexp(sample_weight.max())[1])
        self.index, self.sample_weight = index, sample_weight

    @cached_property
    def small_batch_predictor(self) -> SmallBatchPredictor | None:
        """A faster path for a few unfiltered queries; None if rows vote in groups or by weight."""
        if self.sample_weight is None and self.index.group_indices is None and not self._tie_source:
            return SmallBatchPredictor(self.index)
        return None

    def predict(
        self,
        queries: Matrix,
        params: VoteParams,
        targets: TargetAggregates,
        **options: Unpack[QueryOptions],
    ) -> ndarray:
        """Return class probabilities or means, of shape (n_queries, width); NaN without voters."""
        batches = self._query_for_vote(queries, params, options)
        return collect_batch_results(
            batches, lambda batch: [batch.compute_weights(params).average(targets)]
        )[0]

    def compute_weights(
        self, queries: Matrix, params: VoteParams, **options: Unpack[QueryOptions]
    ) -> NeighborWeights:
        """Return the weights of all queries at once."""
        batches = list(self._query_for_vote(queries, params, options))
        parts = [batch.compute_weights(params) for batch in batches]
        return concatenate_weights(parts, [batch.query_indices for batch in batches])

    def query_batches(
        self, queries: Matrix, k: int, needs_bandwidth: bool = True, **options: Unpack[QueryOptions]
    ) -> Iterator[NeighborBatch]:
        """Yield batches that suffice for any `n_neighbors` up to `k`. Each query is in one.

        `needs_bandwidth=False` is faster on large ties, and rules out the weight functions that
        need one.
        """
        source, query_set = self._select_source(_build_query_set(queries, **options))
        if not len(query_set):
            yield _build_empty_batch(source, query_set)
        elif query_set.row_filter is None and isinstance(queries, ndarray) and self._tie_source:
            points = validate_matrix(queries, self.index.points.shape[1])
            query_set = replace(query_set, points=points)
            has_large_tie = self._tie_source.is_worthwhile(points)
            yield from _iter_batches(
                self._tie_source, query_set.select_queries(has_large_tie), k, needs_bandwidth
            )
            yield from _iter_batches(
                source, query_set.select_queries(~has_large_tie), k, needs_bandwidth
            )
        else:
            yield from _iter_batches(source, query_set, k, needs_bandwidth)

    def query_radius_batches(
        self, queries: Matrix, radius: float, **options: Unpack[QueryOptions]
    ) -> Iterator[NeighborBatch]:
        """Yield batches of the rows within `radius`, for a vote with `n_neighbors=None`."""
        source, query_set = self._select_source(_build_query_set(queries, **options))
        if not len(query_set):
            yield _build_empty_batch(source, query_set)
        yield from _iter_radius_batches(source, query_set, np.full(len(query_set), radius, float))

    def _query_for_vote(
        self, queries: Matrix, params: VoteParams, options: QueryOptions
    ) -> Iterator[NeighborBatch]:
        k = params.n_neighbors or self.index.size
        return self.query_batches(queries, k, params.needs_bandwidth, **options)

    def _select_source(self, queries: QuerySet) -> tuple[IndexSource, QuerySet]:
        """Return the source for `queries`, and `queries` with a filter on that source's rows."""
        row_filter, index = queries.row_filter, self.index
        if row_filter is None:
            return self._group_source, queries
        is_mask = not row_filter.constraints and row_filter.excluded_rows is None
        if not (is_mask and index.size >= _MIN_MASKED_GROUP_SIZE * index.unique_index.size):
            return IndexSource(index, self.sample_weight), queries  # duplicates may differ in it
        # A mask is the same for all queries, so it can act as a sample weight of 0.
        weights = np.ones(index.size) if self.sample_weight is None else self.sample_weight
        weights = weights if row_filter.mask is None else weights * row_filter.mask
        source = IndexSource(index.unique_index, weights, index.group_indices)
        assert source.groups is not None
        return source, replace(queries, row_filter=RowFilter(mask=source.groups.counts > 0))

    @cached_property
    def _group_source(self) -> IndexSource:
        return IndexSource(self.index.unique_index, self.sample_weight, self.index.group_indices)

    @cached_property
    def _tie_source(self) -> CategoryTieSource | None:
        columns = find_tying_columns(self.index)
        return CategoryTieSource(self.index, columns, self.sample_weight) if columns else None


def _build_query_set(
    queries: Matrix,
    excluded_indices: ndarray | None = None,
    row_filter: RowFilter | None = None,
    n_jobs: int | None = None,
) -> QuerySet:
    if excluded_indices is not None:
        excluded_indices = np.asarray(excluded_indices, np.intp)
    return QuerySet(np.arange(queries.shape[0]), queries, excluded_indices, row_filter, n_jobs)


def _build_empty_batch(source: IndexSource, queries: QuerySet) -> NeighborBatch:
    return source.build_batch(queries, Neighbors(np.zeros(1, np.intp), NO_INTEGERS, NO_FLOATS))


def _iter_batches(
    source: NeighborSource, queries: QuerySet, k: int, needs_bandwidth: bool
) -> Iterator[NeighborBatch]:
    """Search with a growing width until each query's list extends past the k-th row's tie."""
    # One entry past the k-th shows whether there is a tie. A large k often has a small one.
    width = k + 1 + k // 16 + (queries.excluded_indices is not None)
    if len(queries) >= _MIN_QUERIES_TO_PROBE:
        width = _estimate_width(source, queries, k)
    while len(queries):
        batch_size = max(1, _MAX_BATCH_ENTRIES // source.estimate_entry_count(queries, width))
        pending = []
        for start in range(0, len(queries), batch_size):
            selected = queries.select_queries(slice(start, start + batch_size))
            batch, is_complete = source.find_nearest(selected, width)
            extents = batch.find_extents(k)
            if is_complete is True or np.count_nonzero(extents.entry_counts) == len(selected):
                yield batch
                continue
            is_settled = (extents.entry_counts > 0) | is_complete
            if is_settled.any():
                yield batch.select_queries(is_settled)
            has_large_ties = width > 2 * (k + 2) or is_settled.mean() < 0.25
            if has_large_ties and not needs_bandwidth and isinstance(source, IndexSource):
                # One radius query is cheaper than several more widths.
                has_radius = ~is_settled & (extents.radii < np.inf)
                radii = extents.radii[has_radius]
                yield from _iter_radius_batches(source, selected.select_queries(has_radius), radii)
                is_settled |= has_radius
            pending.append(start + np.flatnonzero(~is_settled))
        if not pending:
            return
        queries, width = queries.select_queries(np.concatenate(pending)), width * _WIDTH_GROWTH


def _iter_radius_batches(
    source: IndexSource, queries: QuerySet, radii: ndarray
) -> Iterator[NeighborBatch]:
    """Size each batch by the number of entries per query in the one before."""
    start, size = 0, max(_PROBE_COUNT, _MAX_BATCH_ENTRIES // source.index.size)
    while start < len(queries):
        selection = slice(start, start + size)
        batch = source.find_within(queries.select_queries(selection), radii[selection])
        yield batch
        start += size
        fitting_size = size * _MAX_BATCH_ENTRIES // (len(batch.indices) + size)
        size = max(1, min(8 * size, fitting_size))


def _estimate_width(source: NeighborSource, queries: QuerySet, k: int) -> int:
    """Return a width that settles 95% of the queries, so that most are searched only once."""
    probes = queries.select_queries(np.arange(_PROBE_COUNT) * (len(queries) // _PROBE_COUNT))
    width = _WIDTH_GROWTH * (k + 2)
    required = source.find_nearest(probes, width).batch.find_extents(k).entry_counts
    return int(np.sort(np.where(required > 0, required, width))[int(0.95 * _PROBE_COUNT)])
