"""Sorting and selection inside kernels, written to avoid mispredicted branches."""

from typing import NamedTuple

import numpy as np

from vicinal._search.simd.intrinsics import (
    broadcast,
    count_bits,
    load_vector,
    mask_at_most,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store_vector,
)
from vicinal._search.simd.ordering import append_lanes, count_predecessor
from vicinal._search.simd.target import REGISTER_BYTES
from vicinal._utils.jit import inline_kernel, nested_kernel

PADDING = 16  # elements that the functions here may overwrite past the end of their input
_RANK_LANES = REGISTER_BYTES // 8
_MAX_RANK_SORT_SIZE = 24
_MAX_BISECTIONS = 14


class SortBuffers(NamedTuple):
    """`sort_entries` reads `distances` and `rows`, and writes their sorted counterparts."""

    distances: np.ndarray
    rows: np.ndarray
    sorted_distances: np.ndarray
    sorted_rows: np.ndarray
    targets: np.ndarray
    bucket_offsets: np.ndarray

    @classmethod
    def allocate(cls, capacity: int) -> SortBuffers:
        size = capacity + PADDING
        return cls(
            distances=np.empty(size),
            rows=np.empty(size, np.intp),
            sorted_distances=np.empty(size),
            sorted_rows=np.empty(size, np.intp),
            targets=np.empty(size, np.intp),
            bucket_offsets=np.empty(2 * size, np.intp),
        )


@inline_kernel
def sort_entries(buffers: SortBuffers, count: int) -> None:
    """Sort the first `count` entries by (distance, row). No row may occur twice."""
    distances, rows, sorted_distances, sorted_rows, targets, bucket_offsets = buffers
    if count <= _MAX_RANK_SORT_SIZE:
        _compute_ranks(distances, rows, count, targets)
        gap = 0
    else:  # buckets leave little for an insertion sort; crowded ones need a Shell sort's gaps
        _assign_buckets(distances, count, targets)
        is_crowded = _convert_buckets_to_indices(targets, count, bucket_offsets) > 48 * count
        gap = count // 3 if is_crowded else 1
    for i in range(count):
        target = np.uintp(targets[i])
        sorted_distances[target], sorted_rows[target] = distances[i], rows[i]
    while gap > 0:
        for i in range(gap, count):
            insert_entry(sorted_distances, sorted_rows, i, gap, sorted_distances[i], sorted_rows[i])
        gap = 1 if gap == 2 else gap * 5 // 11


@inline_kernel
def _compute_ranks(distances: np.ndarray, rows: np.ndarray, count: int, ranks: np.ndarray) -> None:
    """Count the predecessors of each entry."""
    for first in range(0, count, _RANK_LANES):
        lane_ranks = broadcast(0, _RANK_LANES)
        lane_distances = load_vector(distances, first, _RANK_LANES)
        lane_rows = load_vector(rows, first, _RANK_LANES)
        for i in range(count):
            lane_ranks = count_predecessor(
                lane_ranks, lane_distances, lane_rows, distances[i], rows[i]
            )
        store_vector(ranks, first, lane_ranks)


@inline_kernel
def _assign_buckets(distances: np.ndarray, count: int, buckets: np.ndarray) -> None:
    """Divide the range of the distances evenly into 2 × `count` buckets."""
    lowest, highest, last_bucket = np.inf, 0.0, 2.0 * count - 1
    for i in range(count):
        lowest, highest = minimum(distances[i], lowest), maximum(distances[i], highest)
    scale = last_bucket / (highest - lowest)
    for i in range(count):
        buckets[i] = minimum((distances[i] - lowest) * scale, last_bucket)  # also for NaN


@inline_kernel
def _convert_buckets_to_indices(buckets: np.ndarray, count: int, offsets: np.ndarray) -> int:
    """Replace each bucket with the entry's index in bucket order. Return Σ bucket size²."""
    for bucket in range(2 * count):
        offsets[bucket] = 0
    for i in range(count):
        offsets[np.uintp(buckets[i])] += 1
    start = square_sum = 0
    for bucket in range(2 * count):
        size, offsets[bucket] = offsets[bucket], start
        start, square_sum = start + size, square_sum + size * size
    for i in range(count):
        index = np.uintp(buckets[i])
        buckets[i] = offsets[index]
        offsets[index] += 1
    return square_sum


@inline_kernel
def insert_entry(
    distances: np.ndarray, rows: np.ndarray, vacancy: int, gap: int, distance: float, row: int
) -> None:
    """Put an entry at index `vacancy`, or as many steps of `gap` earlier as its order needs."""
    index, step = np.uintp(vacancy), np.uintp(gap)  # unsigned indices need no wraparound check
    while index >= step:
        previous = index - step
        if distances[previous] <= distance and (
            distances[previous] < distance or rows[previous] < row
        ):
            break
        distances[index], rows[index] = distances[previous], rows[previous]
        index = previous
    distances[index], rows[index] = distance, row


@inline_kernel
def append_in_range(
    target: np.ndarray,
    target_count: int,
    items: np.ndarray,
    keys: np.ndarray,
    count: int,
    lower: np.float32,
    upper: np.float32,
) -> int:
    """Append those of `items[:count]` with `lower` < key <= `upper`, and return the new count."""
    for first in range(0, count, PADDING):
        lane_keys = load_vector(keys, first, PADDING)
        mask = mask_at_most(lane_keys, upper) & ~mask_at_most(lane_keys, lower)
        mask &= (1 << minimum(count - first, PADDING)) - 1
        append_lanes(target, target_count, load_vector(items, first, PADDING), mask)
        target_count += count_bits(mask)
    return target_count


@nested_kernel
def find_threshold(scores: np.ndarray, count: int, rank: int) -> np.float32:
    """Return a value with at least `rank`, and usually few more, of `scores[:count]` up to it."""
    store_vector(scores, count, broadcast(np.float32(np.nan), PADDING))
    offsets = range(0, count, PADDING)
    minima, maxima = broadcast(np.float32(np.inf), PADDING), broadcast(np.float32(-np.inf), PADDING)
    for offset in offsets:
        values = load_vector(scores, offset, PADDING)
        minima, maxima = minimum(values, minima), maximum(values, maxima)
    low, high = reduce_min(minima), reduce_max(maxima)
    for _ in range(_MAX_BISECTIONS):
        middle, count_below = np.float32(0.5) * (low + high), 0
        for offset in offsets:
            count_below += count_bits(mask_at_most(load_vector(scores, offset, PADDING), middle))
        if rank <= count_below <= rank + 1 + (rank >> 4):
            return middle
        low = middle if count_below < rank else low
        high = high if count_below < rank else middle
    return high
