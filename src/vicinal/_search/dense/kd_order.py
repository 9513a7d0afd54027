"""The k-d order of rows, in which each aligned run fills a small box.

An order affects only the speed of a search: boxes are computed from the rows that a run holds.
"""

from typing import NamedTuple

import numpy as np

from vicinal._search.dense.boxes import FANOUT
from vicinal._search.simd.intrinsics import (
    absolute,
    broadcast,
    load_vector,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    reduce_sum,
    select_less,
    store_vector,
    to_float32,
)
from vicinal._search.simd.ordering import to_int32_bits
from vicinal._search.sorting import PADDING, append_in_range
from vicinal._utils.jit import inline_kernel, jit_kernel
from vicinal._utils.parallel import get_thread_count, map_parallel

# A thread splits a run of this many rows all the way down, within its cache.
_MIN_TASK_SIZE, _MAX_TASK_SIZE = 2**13, 2**16
_MAX_KEY = np.float32(1e38)
_MAX_PIVOTS = 40
_MAX_DEPTH = 8 * FANOUT


class _Scratch(NamedTuple):
    keys: np.ndarray  # of the run being split
    sources: np.ndarray  # its positions before the split
    moments: np.ndarray
    stops: np.ndarray  # of the runs that hold the current one


def compute_kd_order(
    codes: np.ndarray, leaf_size: int, n_jobs: int | None, bin_size: int | None = None
) -> np.ndarray:
    """Return the positions of `codes`, split along the widest column down to runs of `leaf_size`.

    A split lies as near the column's mean as it can without cutting an aligned run of `leaf_size`
    × FANOUT ** i rows that is shorter than the run being split. With `bin_size`, `leaf_size` times
    a power of two, no row leaves its aligned bin of that size. The memory of `codes` must extend
    PADDING elements past its end.
    """
    size = len(codes)
    order = np.arange(size, dtype=np.int32)
    bin_size = min(bin_size or size, size)
    task_size = min(size // get_thread_count(n_jobs) // 2, _MAX_TASK_SIZE)
    task_size = max(task_size, _MIN_TASK_SIZE, leaf_size)

    def split_run(run: tuple[int, int]) -> list[tuple[int, int]]:
        """Split a run completely if it is a task's size. Otherwise return its two parts."""
        start, stop = run
        is_task, length = stop - start <= task_size, min(bin_size, stop - start) + PADDING
        positions = np.empty(stop - start + PADDING, np.int32)  # the kernel writes past the end
        positions[:-PADDING] = order[start:stop]
        scratch = _Scratch(
            np.empty(length, np.float32),
            np.empty(length, np.int32),
            np.empty((2, codes.shape[1] + PADDING), np.float32),
            np.empty(_MAX_DEPTH, np.intp),
        )
        middle = start + _split_runs(codes, positions, bin_size, leaf_size, is_task, scratch)
        order[start:stop] = positions[:-PADDING]
        return [] if is_task else [(start, middle), (middle, stop)]

    if size <= task_size:
        split_run((0, size))
        return order
    step = bin_size * max(1, task_size // bin_size)
    runs = [(start, min(start + step, size)) for start in range(0, size, step)]
    while runs:
        runs.sort(key=lambda run: run[0] - run[1])  # the longest first
        runs = [part for parts in map_parallel(split_run, runs, n_jobs) for part in parts]
    return order


def compute_query_order(codes: np.ndarray, group_size: int, n_jobs: int | None) -> np.ndarray:
    """Return an order in which near queries are adjacent.

    Each thread orders its own share of a large batch, since the first splits would be serial.
    """
    share = max(len(codes) // get_thread_count(n_jobs), _MAX_TASK_SIZE)
    return compute_kd_order(
        codes, group_size, n_jobs, group_size << (share // group_size).bit_length()
    )


@jit_kernel(vectorize=False)
def _split_runs(
    codes: np.ndarray,
    positions: np.ndarray,
    bin_size: int,
    leaf_size: int,
    is_recursive: bool,
    scratch: _Scratch,
) -> int:
    """Split each bin of `positions` depth first, or else split once and return the split's index.

    A split is stable, so the rows of a run are read in the order in which they are stored.
    """
    keys, sources, moments, stops = scratch
    size, start, depth = len(positions) - PADDING, 0, -1
    while start < size:
        if depth < 0:
            depth, stops[0] = 0, minimum(start + bin_size, size)
        count, unit = stops[depth] - start, leaf_size
        if count <= leaf_size:
            start, depth = start + count, depth - 1
            continue
        while unit * FANOUT < count:
            unit *= FANOUT
        column, second_column = _find_widest_columns(codes, positions, start, count, moments)
        for i in range(count):
            position = sources[i] = positions[np.uintp(start + i)]
            row = np.uint32(position)
            tie_breaker = np.float32(1e-5) * np.float32(codes[row, second_column])
            keys[i] = np.float32(codes[row, column]) + tie_breaker
        store_vector(keys, count, broadcast(np.float32(np.nan), PADDING))
        rank, low, high = _find_split(keys, count, unit, moments[0, column], moments[1, column])
        following, target = load_vector(positions, start + count, PADDING), start
        lower, upper = -_MAX_KEY, low
        while target < start + count:
            target = append_in_range(positions, target, sources, keys, count, lower, upper)
            lower, upper = upper, high if upper < high else _MAX_KEY
        store_vector(positions, start + count, following)
        if not is_recursive:
            return rank
        depth += 1
        stops[depth] = start + rank
    return size


@inline_kernel
def _find_widest_columns(
    codes: np.ndarray, positions: np.ndarray, start: int, count: int, moments: np.ndarray
) -> tuple[np.uint32, np.uint32]:
    """Return the two columns in which a sample of the run varies most.

    `moments` receives each column's mean and mean absolute deviation. Deviations are not squared,
    because a split does little for a few outliers.
    """
    step = maximum(count >> (4 if count <= 128 else 5 if count <= 1024 else 8), 1)
    width, sample = codes.shape[1], range(start, start + count, step)
    weights = broadcast(np.float32(1 / len(sample)), PADDING)
    for first in range(0, width, PADDING):
        means = deviations = broadcast(np.float32(0), PADDING)
        for i in sample:
            offset = positions[np.uintp(i)] * width + first
            means = means + to_float32(load_vector(codes, offset, PADDING))
        means = means * weights
        for i in sample:
            offset = positions[np.uintp(i)] * width + first
            values = to_float32(load_vector(codes, offset, PADDING))
            deviations = deviations + absolute(values - means)
        store_vector(moments, first, means)
        store_vector(moments, moments.shape[1] + first, deviations * weights)
    # An entry has a deviation in its high 32 bits and the column in its low ones, so that taking
    # a maximum needs no branch.
    widest = second_widest = 0
    for column in range(width):
        entry = np.int64(to_int32_bits(moments[1, column])) << 32 | column
        second_widest = maximum(second_widest, minimum(widest, entry))
        widest = maximum(widest, entry)
    return np.uint32(widest), np.uint32(second_widest)


@inline_kernel
def _find_split(
    keys: np.ndarray, count: int, unit: int, pivot: np.float32, deviation: np.float32
) -> tuple[int, np.float32, np.float32]:
    """Return the multiple of `unit` nearest to the rank of `pivot`, and two keys around that rank.

    At most that many of `keys[:count]` are up to the lower key, and at least as many up to the
    higher. Few keys lie between the two, or only equal ones. The search steps outward from `pivot`
    until it has passed the rank, and then interpolates. `keys` is padded with NaN.
    """
    zeros, ones = broadcast(np.float32(0), PADDING), broadcast(np.float32(1), PADDING)
    floors, ceilings = broadcast(-_MAX_KEY, PADDING), broadcast(_MAX_KEY, PADDING)
    low, high, low_count, high_count = -_MAX_KEY, _MAX_KEY, 0, count
    rank, next_key = 0, low  # the lowest key above `low`
    key_spacing = np.float32(2) * deviation / np.float32(count)
    for _ in range(_MAX_PIVOTS):
        pivots, counts, maxima, minima = broadcast(pivot, PADDING), zeros, floors, ceilings
        for first in range(0, count, PADDING):
            values = load_vector(keys, first, PADDING)
            counts = counts + select_less(pivots, values, ones, zeros)
            minima = minimum(select_less(pivots, values, values, ceilings), minima)
            maxima = maximum(select_less(pivots, values, floors, values), maxima)
        pivot_count = count - int(reduce_sum(counts))
        if not rank:
            rank = unit * maximum(minimum(pivot_count + unit // 2, count - 1) // unit, 1)
        if pivot_count == rank:
            return rank, pivot, pivot
        if pivot_count < rank:
            low, low_count, next_key = pivot, pivot_count, reduce_min(minima)
        else:
            high, high_count = reduce_max(maxima), pivot_count
        if high_count - low_count <= 2 + (count >> 9) or next_key >= high:
            break
        if next_key == -_MAX_KEY or high == _MAX_KEY:
            key_spacing += key_spacing
            edge = next_key if pivot_count < rank else high
            pivot = edge + key_spacing * np.float32(rank - pivot_count)
        else:
            fraction = np.float32(rank - low_count) / np.float32(high_count - low_count)
            pivot = next_key + (high - next_key) * fraction
        pivot = pivot if pivot < high else next_key
    return rank, low, high
