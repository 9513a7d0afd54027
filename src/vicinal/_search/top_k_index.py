"""k-nearest and radius queries for any index that can fill a `TopKHeap`."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from vicinal._search.base import Index, Neighbors
from vicinal._search.filters import QuerySelection, RowFilter
from vicinal._search.top_k import TopKHeap, copy_entries
from vicinal._search.validation import Matrix, validate_filter, validate_k, validate_radii

_PILOT_QUERY_COUNT = 48  # these queries estimate how many rows a radius contains
_DEFAULT_CAPACITY = 1024
_CAPACITY_GROWTH = 8
_MAX_BATCH_ENTRIES = 2**22  # heap entries in one batch of radius queries


class TopKIndex(Index):
    """Subclasses implement `validate_queries` and `fill_heap`."""

    @abstractmethod
    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        """Return `queries` in the form that `fill_heap` takes, or raise ValueError."""

    @abstractmethod
    def fill_heap(
        self, queries: Matrix, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        """Fill the empty `heap` with the nearest eligible rows within its bounds, and sort it."""

    def query_knn(
        self,
        queries: Matrix,
        k: int,
        n_jobs: int | None = None,
        *,
        row_filter: RowFilter | None = None,
        distance_bounds: np.ndarray | None = None,
    ) -> Neighbors:
        is_ragged = row_filter is not None or distance_bounds is not None
        if is_ragged:
            k = min(k, self.size)
        validate_k(k, self.size)
        queries = self.validate_queries(queries, n_jobs)
        n_queries = queries.shape[0]
        validate_filter(row_filter, n_queries, self.size)
        if distance_bounds is None:
            heap = TopKHeap.allocate(k, np.full(n_queries, np.inf))
        else:
            heap = TopKHeap.allocate(k, validate_radii(distance_bounds, n_queries))
        self.fill_heap(queries, heap, row_filter, n_jobs)
        return (
            heap.to_neighbors() if is_ragged else Neighbors.from_matrices(heap.rows, heap.distances)
        )

    def query_radius(
        self,
        queries: Matrix,
        radius: ArrayLike,
        n_jobs: int | None = None,
        *,
        row_filter: RowFilter | None = None,
    ) -> Neighbors:
        queries = self.validate_queries(queries, n_jobs)
        n_queries = queries.shape[0]
        radii = validate_radii(radius, n_queries)
        validate_filter(row_filter, n_queries, self.size)

        def select_filter(selection: QuerySelection) -> RowFilter | None:
            return row_filter and row_filter.select_queries(selection)

        capacity = min(_DEFAULT_CAPACITY, 16 + self.size // 8)
        if n_queries > 4 * _PILOT_QUERY_COUNT:
            pilot = slice(None, None, n_queries // _PILOT_QUERY_COUNT)
            pilot_result = self.query_radius(
                queries[pilot], radii[pilot], n_jobs, row_filter=select_filter(pilot)
            )
            capacity = 16 + int(1.5 * pilot_result.counts.max())

        # A query whose heap fills up may have more rows in range, and is repeated with more space.
        counts = np.zeros(n_queries, np.intp)
        results: list[tuple[np.ndarray, Neighbors]] = []
        pending = np.arange(n_queries)
        while len(pending):
            capacity = min(capacity, self.size)
            batch_count = min(len(pending), -(-len(pending) * capacity // _MAX_BATCH_ENTRIES))
            overflowed = []
            for batch in np.array_split(pending, batch_count):
                heap = TopKHeap.allocate(capacity, radii[batch])
                self.fill_heap(queries[batch], heap, select_filter(batch), n_jobs)
                has_overflowed = (heap.counts == capacity) & (capacity < self.size)
                heap.counts[has_overflowed] = 0
                counts[batch] = heap.counts
                results.append((batch, heap.to_neighbors()))
                overflowed.append(batch[has_overflowed])
            pending, capacity = np.concatenate(overflowed), capacity * _CAPACITY_GROWTH
        if len(results) == 1:
            return results[0][1]
        combined = Neighbors.allocate_entries(counts)
        while results:
            batch, result = results.pop()
            copy_entries(result, result.counts, combined.offsets[batch], combined)
        return combined
