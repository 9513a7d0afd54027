"""Search each distinct row once, however many duplicates it has."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from vicinal._search.filters import RowFilter
from vicinal._search.predicate import RowPredicate, is_eligible
from vicinal._search.top_k import TopKHeap, push_candidate, sort_results
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, as_read_only
from vicinal._utils.jit import jit_kernel
from vicinal._utils.parallel import run_parallel_chunks

_MIN_ROWS = 256
_MIN_MEAN_DUPLICATES = 2  # fewer duplicates of the average row do not slow a search


@cache
def _get_random_words() -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=2**12, dtype=np.uint32) | 1


def has_many_duplicates(points: np.ndarray) -> bool:
    """Estimate the duplicates of the average row from the equal pairs in a random sample."""
    size = len(points)
    if size < _MIN_ROWS:
        return False
    draws = _get_random_words()[: 3 * math.isqrt(size)] * (size / 2**32)
    is_sampled = np.zeros(size, bool)
    is_sampled[draws.astype(np.intp)] = True
    keys = points.compress(is_sampled, axis=0).view(f"V{points.strides[0]}").ravel().tolist()
    if len(set(keys)) == len(keys):
        return False
    pair_count = sum(count * (count - 1) for count in Counter(keys).values())
    return pair_count * size / len(keys) ** 2 > _MIN_MEAN_DUPLICATES


def find_duplicate_groups(points: np.ndarray) -> np.ndarray:
    """Return each row's group of bitwise equal rows, numbered in order of first appearance."""
    words = as_read_only(points).view(np.uint32 if points.strides[0] % 8 else np.uint64)
    group_indices = np.empty(len(points), np.intp)
    hash_table = np.full(2 << len(points).bit_length(), -1, np.int32)
    multipliers = np.resize(_get_random_words(), words.shape[1])
    _assign_groups(words, multipliers, hash_table, group_indices)
    return group_indices


@jit_kernel(vectorize=False)
def _assign_groups(
    words: np.ndarray, multipliers: np.ndarray, hash_table: np.ndarray, group_indices: np.ndarray
) -> None:
    """`hash_table` holds the first row of each group, with linear probing."""
    group_count, slot_mask = 0, len(hash_table) - 1
    for row in range(len(words)):
        digest = np.int64(0)
        for column in range(words.shape[1]):
            word = np.uint64(words[row, column])
            digest += np.int64((word ^ word >> np.uint64(32)) * np.uint64(multipliers[column]))
        slot = ((digest ^ (digest >> 29)) * 0x2545F4914F6CDD1D >> 32) & slot_mask
        while hash_table[slot] >= 0:
            first_row, difference = np.uintp(hash_table[slot]), np.uint64(0)
            for column in range(words.shape[1]):
                difference |= np.uint64(words[row, column] ^ words[first_row, column])
            if not difference:
                group_indices[row] = group_indices[first_row]
                break
            slot = (slot + 1) & slot_mask
        else:
            hash_table[slot], group_indices[row] = row, group_count
            group_count += 1


class DeduplicatedIndex(TopKIndex):
    """Finds the nearest duplicate groups in `create_index(distinct rows)`, and expands them.

    Groups are ordered as their first rows are, so the k nearest rows lie in the k nearest groups.
    Where a filter leaves too few rows in those groups, an index of all rows answers the query.
    """

    group_indices: np.ndarray

    def __init__(self, points: np.ndarray, create_index: Callable[[np.ndarray], TopKIndex]) -> None:
        self.points, self.size, self._create_index = points, len(points), create_index
        self.group_indices = find_duplicate_groups(points)
        group_sizes = np.bincount(self.group_indices)
        self._small_group_size = int(np.sort(group_sizes)[len(group_sizes) // 5])
        narrow_indices = self.group_indices.astype(np.min_scalar_type(len(group_sizes)))
        self._member_rows = np.argsort(narrow_indices, kind="stable")  # a radix sort up to 16 bits
        self._member_offsets = np.concatenate([[0], np.cumsum(group_sizes)])
        self._unique_index = create_index(points[self._member_rows[self._member_offsets[:-1]]])
        self.metric = self._unique_index.metric

    @property
    def unique_index(self) -> TopKIndex:
        return self._unique_index

    @cached_property
    def _full_index(self) -> TopKIndex:
        return self._create_index(self.points)

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> np.ndarray:
        return self._unique_index.validate_queries(queries, n_jobs)

    def fill_heap(
        self, queries: np.ndarray, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        """Search as few groups as usually hold k rows, and more for the queries that need them."""
        typical_count = 1 + -(-heap.k // self._small_group_size)
        max_count = heap.k + (row_filter is not None)
        group_counts = [typical_count, max_count] if 2 * typical_count <= max_count else [max_count]
        self._fill_in_stages(group_counts, queries, heap, row_filter, n_jobs)

    def _fill_in_stages(
        self,
        group_counts: list[int],
        queries: np.ndarray,
        heap: TopKHeap,
        row_filter: RowFilter | None,
        n_jobs: int | None,
    ) -> None:
        if not group_counts:
            self._full_index.fill_heap(queries, heap, row_filter, n_jobs)
            return
        group_count = min(group_counts[0], self._unique_index.size)
        groups = TopKHeap.allocate(group_count, heap.distance_bounds.copy())
        self._unique_index.fill_heap(queries, groups, None, n_jobs)
        predicate = RowPredicate.from_filter(row_filter)

        def expand_chunk(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            chunk_heap, chunk_predicate = (
                heap.select_queries(chunk),
                predicate.select_queries(chunk),
            )
            members = self._member_offsets, self._member_rows
            _expand_groups(groups.select_queries(chunk), *members, chunk_predicate, chunk_heap)
            sort_results(chunk_heap)

        run_parallel_chunks(expand_chunk, len(queries), 1 + 2**15 // heap.k, n_jobs)
        if (row_filter is None and group_count == heap.k) or group_count == self._unique_index.size:
            return
        incomplete = self._find_incomplete_queries(groups, heap)
        if len(incomplete):
            retry = TopKHeap.allocate(heap.k, heap.distance_bounds[incomplete])
            retry_filter = row_filter and row_filter.select_queries(incomplete)
            self._fill_in_stages(group_counts[1:], queries[incomplete], retry, retry_filter, n_jobs)
            heap.set_results(incomplete, retry)

    def _find_incomplete_queries(self, groups: TopKHeap, heap: TopKHeap) -> np.ndarray:
        """Return the queries for which a group past the last one found could still contribute."""
        truncated = np.flatnonzero(groups.counts == groups.k)
        last_distances, kth_distances = (
            groups.distances[truncated, -1],
            heap.distances[truncated, -1],
        )
        first_rows = self._member_rows[self._member_offsets[groups.rows[truncated, -1]]]
        wins_tie = (kth_distances == last_distances) & (heap.rows[truncated, -1] <= first_rows)
        is_complete = (heap.counts[truncated] == heap.k) & (
            (kth_distances < last_distances) | wins_tie
        )
        return truncated[~is_complete]


@jit_kernel
def _expand_groups(
    groups: TopKHeap,
    member_offsets: np.ndarray,
    member_rows: np.ndarray,
    predicate: RowPredicate,
    heap: TopKHeap,
) -> None:
    for query in range(len(groups.counts)):
        for i in range(groups.counts[query]):
            group, distance = groups.rows[query, i], groups.distances[query, i]
            if distance > heap.distance_bounds[query]:
                break
            for position in range(member_offsets[group], member_offsets[group + 1]):
                row = member_rows[position]
                if is_eligible(predicate, query, row) and not push_candidate(
                    heap, query, row, distance
                ):
                    break  # the rest of the group has the same distance and higher row numbers
