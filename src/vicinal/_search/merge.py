"""Combine the results of searches over different rows, or of different queries."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from vicinal._search.base import Neighbors
from vicinal._search.top_k import TopKHeap
from vicinal._utils.jit import jit_kernel


def merge_neighbors(parts: Sequence[Neighbors], k: int | None = None) -> Neighbors:
    """Merge the results of the same queries over disjoint rows, and keep each query's `k` best.

    No part may hold more than `k` rows per query. The order is (distance, row), as if one index had
    searched all the rows.
    """
    return reduce(lambda first, second: _merge_pair(first, second, k), parts)


def concatenate_neighbors(parts: Sequence[Neighbors]) -> Neighbors:
    """Join the results of consecutive batches of queries."""
    if len(parts) == 1:
        return parts[0]
    return Neighbors.from_counts(
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.distances for part in parts]),
    )


def get_kth_distances(neighbors: Neighbors, k: int) -> np.ndarray:
    """Return each query's k-th distance, or inf where it has fewer than `k` neighbors."""
    if len(neighbors.rows) == k * (len(neighbors.offsets) - 1):
        return neighbors.distances[k - 1 :: k].copy()
    is_full = neighbors.counts == k
    distances = np.full(len(is_full), np.inf)
    distances[is_full] = neighbors.distances[neighbors.offsets[1:][is_full] - 1]
    return distances


@jit_kernel(vectorize=False)
def merge_heaps(heap: TopKHeap, other: TopKHeap, first_row: int) -> None:
    """Merge the sorted `other` into the sorted `heap`, in place.

    The rows of `other` are numbered from `first_row`, which exceeds every row in `heap`.
    """
    k = heap.rows.shape[1]
    for query in range(len(heap.counts)):
        i, j = heap.counts[query] - 1, other.counts[query] - 1
        heap.counts[query] = min(i + j + 2, k)
        while j >= 0:  # from the back, so that no entry is overwritten before it has moved
            target = i + j + 1
            if i >= 0 and heap.distances[query, i] > other.distances[query, j]:
                row, distance = heap.rows[query, i], heap.distances[query, i]
                i -= 1
            else:
                row, distance = first_row + other.rows[query, j], other.distances[query, j]
                j -= 1
            if target < k:
                heap.rows[query, target], heap.distances[query, target] = row, distance


def _merge_pair(first: Neighbors, second: Neighbors, k: int | None) -> Neighbors:
    if not len(second.rows):
        return first
    counts = first.counts + second.counts
    merged = Neighbors.allocate_entries(counts if k is None else np.minimum(counts, k))
    _merge_sorted_entries(first, second, merged)
    return merged


@jit_kernel(vectorize=False)
def _merge_sorted_entries(first: Neighbors, second: Neighbors, merged: Neighbors) -> None:
    for query in range(len(merged.offsets) - 1):
        i, first_stop = first.offsets[query], first.offsets[query + 1]
        j, second_stop = second.offsets[query], second.offsets[query + 1]
        for entry in range(merged.offsets[query], merged.offsets[query + 1]):
            if j == second_stop or (
                i < first_stop
                and (first.distances[i], first.rows[i]) < (second.distances[j], second.rows[j])
            ):
                merged.rows[entry], merged.distances[entry] = first.rows[i], first.distances[i]
                i += 1
            else:
                merged.rows[entry], merged.distances[entry] = second.rows[j], second.distances[j]
                j += 1
