"""The nearest rows found so far for each query, ordered by (distance, row)."""

from typing import NamedTuple

import numpy as np

from vicinal._search.base import Neighbors
from vicinal._search.simd.intrinsics import minimum, prefetch_address
from vicinal._search.sorting import SortBuffers, insert_entry, sort_entries
from vicinal._utils.jit import inline_kernel, jit_kernel

MAX_SORTED_K = 48
_MAX_ROW = 2**62
_NO_INDICES = np.empty(0, np.intp)


class TopKHeap(NamedTuple):
    """Up to k entries per query.

    `merge_entries` keeps them sorted, and so does `push_candidate` for k <= MAX_SORTED_K. For
    larger k, it leaves them unordered until there are k of them, and then keeps a max-heap.
    """

    distances: np.ndarray  # k columns
    rows: np.ndarray
    entry_indices: np.ndarray  # of each query in those two; empty, except after `gather_queries`
    counts: np.ndarray  # entries in use; -1 if a scan exceeded its candidate budget
    distance_bounds: np.ndarray  # no farther row can enter

    @classmethod
    def allocate(cls, k: int, distance_bounds: np.ndarray) -> TopKHeap:
        """Return an empty heap, which takes ownership of `distance_bounds`."""
        shape = len(distance_bounds), k
        counts = np.zeros(len(distance_bounds), np.intp)
        return cls(np.empty(shape), np.empty(shape, np.intp), _NO_INDICES, counts, distance_bounds)

    @property
    def k(self) -> int:
        return self.rows.shape[1]

    def select_queries(self, selection: slice) -> TopKHeap:
        """Return a view of some of the queries."""
        distances, rows, entry_indices, counts, bounds = self
        if not len(entry_indices):
            distances, rows = distances[selection], rows[selection]
        return TopKHeap(
            distances, rows, entry_indices[selection], counts[selection], bounds[selection]
        )

    def gather_queries(self, indices: np.ndarray) -> TopKHeap:
        """Return an empty heap for some of the queries, whose entries are stored in this one.

        Only `merge_entries` may fill it, and `set_counts` must follow.
        """
        entry_indices = (
            self.entry_indices[indices] if len(self.entry_indices) else np.asarray(indices, np.intp)
        )
        counts = np.zeros(len(entry_indices), np.intp)
        return TopKHeap(
            self.distances, self.rows, entry_indices, counts, self.distance_bounds.take(indices)
        )

    def set_counts(self, indices: np.ndarray, source: TopKHeap) -> None:
        """Copy the count and bound of query i of `source` to query `indices[i]`."""
        self.counts[indices], self.distance_bounds[indices] = source.counts, source.distance_bounds

    def set_results(self, query_indices: np.ndarray, source: TopKHeap) -> None:
        """Copy the entries of query i of `source` to query `query_indices[i]`."""
        self.distances[query_indices], self.rows[query_indices] = source.distances, source.rows
        self.set_counts(query_indices, source)

    def to_neighbors(self) -> Neighbors:
        """Return the entries in use, after `sort_results`."""
        assert not len(self.entry_indices)
        padded = Neighbors.from_matrices(self.rows, self.distances)
        if self.counts.min() == self.k:
            return padded
        packed = Neighbors.allocate_entries(self.counts)
        copy_entries(padded, self.counts, packed.offsets, packed)
        return packed


@jit_kernel
def copy_entries(
    source: Neighbors, counts: np.ndarray, target_offsets: np.ndarray, target: Neighbors
) -> None:
    """Copy the first `counts[i]` entries of query i to `target`, from `target_offsets[i]` on."""
    for query in range(len(counts)):
        for i in range(counts[query]):
            old, new = np.uintp(source.offsets[query] + i), np.uintp(target_offsets[query] + i)
            target.rows[new], target.distances[new] = source.rows[old], source.distances[old]


@inline_kernel
def prefetch_entries(heap: TopKHeap, query: int) -> None:
    """Start loading the first entries of `query`, if the queries' entries are scattered."""
    if len(heap.entry_indices):
        first, k = heap.entry_indices[query] * heap.rows.shape[1], minimum(heap.rows.shape[1], 16)
        for offset in (first, first + k // 2, first + k - 1):
            prefetch_address(heap.distances, offset)
            prefetch_address(heap.rows, offset)


@inline_kernel
def merge_entries(heap: TopKHeap, query: int, buffers: SortBuffers, count: int) -> int:
    """Merge the first `count` entries of `buffers` into the query's entries, and sort those.

    Return how many of them tied with the previous bound. `buffers` must hold k + `count` entries.
    A query is filled either by this or by `push_candidate`.
    """
    distances, rows = buffers.distances, buffers.rows
    index = np.uintp(heap.entry_indices[query] if len(heap.entry_indices) else query)
    best_distances, best_rows = heap.distances[index], heap.rows[index]
    k, bound, total, tie_count = len(best_rows), heap.distance_bounds[query], 0, 0
    is_full = heap.counts[query] == k
    last_row = best_rows[k - 1] if is_full else _MAX_ROW
    for i in range(count):
        distance, row = distances[i], rows[i]
        distances[np.uintp(total)], rows[np.uintp(total)] = distance, row
        total += (distance < bound) | ((distance == bound) & (row < last_row))
        tie_count += distance == bound
    if is_full and total == 1:  # cheaper than sorting again
        insert_entry(best_distances, best_rows, k - 1, np.intp(1), distances[0], rows[0])
    elif total:
        for i in range(heap.counts[query]):
            distances[np.uintp(total)], rows[np.uintp(total)] = best_distances[i], best_rows[i]
            total += 1
        sort_entries(buffers, total)
        heap.counts[query] = minimum(total, k)
        for i in range(minimum(total, k)):
            best_distances[i], best_rows[i] = buffers.sorted_distances[i], buffers.sorted_rows[i]
    if heap.counts[query] == k:
        heap.distance_bounds[query] = best_distances[k - 1]
    return tie_count


@inline_kernel
def push_candidate(heap: TopKHeap, query: int, row: int, distance: float) -> bool:
    """Insert `row` if (distance, row) is among the query's k smallest; return True if so."""
    if not distance <= heap.distance_bounds[query]:
        return False
    distances, rows, count = heap.distances[query], heap.rows[query], heap.counts[query]
    k = len(rows)
    worst = k - 1 if k <= MAX_SORTED_K else 0
    if count == k and distance == distances[worst] and row > rows[worst]:
        return False
    if k <= MAX_SORTED_K:
        insert_entry(distances, rows, minimum(count, k - 1), np.intp(1), distance, row)
    elif count == k:
        _sift_down(distances, rows, np.intp(0), distance, row)
    else:
        distances[count], rows[count] = distance, row
        if count + 1 == k:
            for parent in range(k // 2 - 1, -1, -1):
                _sift_down(distances, rows, parent, distances[parent], rows[parent])
    heap.counts[query] = minimum(count + 1, k)
    if count + 1 >= k:
        heap.distance_bounds[query] = distances[worst]
    return True


@inline_kernel
def _sift_down(
    distances: np.ndarray, rows: np.ndarray, vacancy: int, distance: float, row: int
) -> None:
    """Put an entry at index `vacancy` of a full max-heap, or as far below as its order requires."""
    index, size, one = np.uintp(vacancy), np.uintp(len(rows)), np.uintp(1)
    while index + index + one < size:
        left = index + index + one
        right = minimum(left + one, size - one)
        is_tie = distances[left] == distances[right]
        child = left + np.uintp(
            rows[right] > rows[left] if is_tie else distances[right] > distances[left]
        )
        if distances[child] < distance or (distances[child] == distance and rows[child] < row):
            break
        distances[index], rows[index] = distances[child], rows[child]
        index = child
    distances[index], rows[index] = distance, row


def sort_results(heap: TopKHeap) -> None:
    """Sort the entries that `push_candidate` has inserted, nearest first."""
    if heap.k > MAX_SORTED_K:
        _sort_all_queries(heap, SortBuffers.allocate(heap.k))


@jit_kernel(vectorize=False)
def _sort_all_queries(heap: TopKHeap, buffers: SortBuffers) -> None:
    for query, count in enumerate(heap.counts):
        for i in range(count):
            buffers.distances[i], buffers.rows[i] = heap.distances[query, i], heap.rows[query, i]
        heap.counts[query] = 0
        merge_entries(heap, query, buffers, count)
