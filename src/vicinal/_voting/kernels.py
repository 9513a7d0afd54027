"""Compiled inner loops of the vote. Each kernel processes the queries `start` to `stop`.

An empty array stands for an omitted argument, so that each kernel has a single signature.
"""

from collections import Counter
from functools import partial
from math import exp, inf, log, nan
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._utils.jit import Kernel, inline_kernel, jit_kernel, load_cached, nested_kernel
from vicinal._utils.parallel import run_parallel_chunks

# Distances or votes with a smaller relative difference differ only by rounding, and are tied.
TIE_TOLERANCE = 1e-9
UNIFORM, DISTANCE, GAUSSIAN, TRIANGULAR, SOFTMAX = range(5)
NO_INTEGERS, NO_FLOATS = np.empty(0, np.intp), np.empty(0)
_ENTRIES_PER_CHUNK = 1 << 16
MAX_INTERPRETED_ENTRIES = 40_000  # interpreting these takes a quarter of the time of compiling
_MAX_EARLIER_ENTRIES = 2000  # after more work than this, further calls are likely
_CALL_COST = 100  # in entries
_interpreted_entries: Counter[Kernel] = Counter()


class NeighborEntries(NamedTuple):
    """Each query's neighbors in order of distance, in CSR layout."""

    indptr: ndarray
    distances: ndarray
    counts: ndarray  # eligible training rows in each entry; empty: 1
    weights: ndarray  # their total sample weight; empty: 1


class KernelVoteParams(NamedTuple):
    """`VoteParams` in types that a kernel takes."""

    k: float  # infinite for a radius query
    weight_function: int
    inverse_temperature: float
    power: float
    distance_offset: float
    duplicate_factor: float
    max_share: float


class VoteExtents(NamedTuple):
    """How much of its neighbor list each query's vote depends on."""

    entry_counts: ndarray  # up to the first entry past the k-th row's tie; 0 if none is listed
    radii: ndarray  # the largest distance with a vote; inf if fewer than k rows are listed


class VoteEntries(NamedTuple):
    """Each query's votes for the rows `indices` of a target table, in CSR layout."""

    indptr: ndarray
    indices: ndarray
    votes: ndarray
    totals: ndarray  # the divisor of each query's result


class ClassTable(NamedTuple):
    """The weight of each class in each group, in CSR layout, or one class for each row."""

    classes: ndarray
    indptr: ndarray = NO_INTEGERS
    weights: ndarray = NO_FLOATS


def run_kernel(
    kernel: Kernel,
    arguments: tuple[object, ...],
    query_count: int,
    entry_count: int,
    n_jobs: int | None,
) -> None:
    """Call `kernel(*arguments, start, stop)` on all queries, in parallel if there is much work."""
    if _should_interpret(kernel, arguments, entry_count):
        with np.errstate(all="ignore"):
            kernel.py_func(*arguments, 0, query_count)
    elif entry_count <= _ENTRIES_PER_CHUNK:
        kernel(*arguments, 0, query_count)
    else:
        chunk_size = 1 + query_count * _ENTRIES_PER_CHUNK // entry_count
        run_parallel_chunks(partial(kernel, *arguments), query_count, chunk_size, n_jobs)


def _should_interpret(kernel: Kernel, arguments: tuple[object, ...], entry_count: int) -> bool:
    """Return whether `kernel` is not compiled yet, and this process may never repay that."""
    if kernel.overloads or entry_count > MAX_INTERPRETED_ENTRIES:
        return False
    if _interpreted_entries[kernel] > _MAX_EARLIER_ENTRIES or load_cached(
        kernel, (*arguments, 0, 0)
    ):
        return False
    _interpreted_entries[kernel] += entry_count + _CALL_COST
    return True


class _Boundary(NamedTuple):
    """Where the k-th row of one query lies."""

    lower: float  # entries with a distance from `lower` to `upper` are tied with the k-th row
    upper: float
    row_count: float  # up to the k-th row's entry
    distance: float  # of the k-th row, or of the last if there are fewer; NaN without any
    next_entry: int  # the first entry past the tie that has rows; the query's end if none has


@inline_kernel
def _find_boundary(entries: NeighborEntries, query: int, k: float) -> _Boundary:
    entry, end = entries.indptr[query], entries.indptr[query + 1]
    kth_distance, upper, row_count = nan, inf, 0.0
    while entry < end:
        # Unsigned indices spare each array access the test for a negative index.
        distance = entries.distances[np.uintp(entry)]
        count = entries.counts[np.uintp(entry)] if len(entries.counts) else 1.0
        if distance == inf or (distance > upper and count > 0):
            break
        if count > 0 and row_count < k:
            kth_distance = distance
            row_count += count
            if row_count >= k:
                upper = distance + TIE_TOLERANCE * abs(distance)
        entry += 1
    margin = TIE_TOLERANCE * abs(kth_distance)
    return _Boundary(kth_distance - margin, kth_distance + margin, row_count, kth_distance, entry)


@jit_kernel(vectorize=False)
def find_extents(
    entries: NeighborEntries, k: float, extents: VoteExtents, start: int, stop: int
) -> None:
    """Fill `extents`."""
    for query in range(start, stop):
        boundary = _find_boundary(entries, query, k)
        is_listed = boundary.next_entry < entries.indptr[query + 1]
        entry_count = boundary.next_entry - entries.indptr[query] + 1
        extents.entry_counts[query] = entry_count if is_listed else 0
        extents.radii[query] = boundary.upper if boundary.row_count >= k else inf


@inline_kernel
def _compute_distance_weight(
    params: KernelVoteParams, distance: float, nearest: float, bandwidth: float
) -> float:
    """Weights that decay without limit are relative to that at `nearest`, so none underflows."""
    if params.weight_function == SOFTMAX:
        exponent = params.inverse_temperature * (nearest - distance)
        if params.power:
            offset = params.distance_offset
            exponent += params.power * log((offset + nearest) / (offset + distance))
        return exp(exponent) * (params.duplicate_factor if distance == 0 else 1.0)
    if params.weight_function == DISTANCE and distance > nearest:
        return nearest / distance
    if params.weight_function == GAUSSIAN:
        return exp(-2 * (distance / bandwidth) * (distance / bandwidth))
    if params.weight_function == TRIANGULAR:
        return 1 - distance / bandwidth
    return 1.0


@nested_kernel
def _fill_votes(
    entries: NeighborEntries, query: int, params: KernelVoteParams, skipped: int, votes: ndarray
) -> float:
    """Compute the votes of one query, except that of the entry `skipped`, and return their sum."""
    indptr, distances, counts, weights = entries
    boundary = _find_boundary(entries, query, params.k)
    first, last, end = indptr[query], boundary.next_entry, indptr[query + 1]
    bandwidth = 2 * boundary.distance if boundary.distance > 0 else 1.0
    if last < end and distances[last] < inf:
        bandwidth = distances[last]

    inside_count = tied_count = 0.0
    for entry in range(np.uintp(first), np.uintp(last)):
        count = counts[entry] if len(counts) else 1.0
        if distances[entry] < boundary.lower:
            inside_count += count
        else:
            tied_count += count
    # A tied row counts open_slots / tied_count. Multiplying through keeps integers exact.
    open_slots = min(params.k - inside_count, tied_count)
    inside_vote, tied_vote = (1.0, 1.0) if open_slots == tied_count else (tied_count, open_slots)

    nearest, total = inf, 0.0
    for entry in range(np.uintp(first), np.uintp(end)):
        if np.intp(entry) == skipped:
            continue
        vote, distance = 0.0, distances[entry]
        weight = weights[entry] if len(weights) else 1.0
        if distance <= boundary.upper and weight > 0:
            nearest = distance if nearest == inf else nearest
            vote = weight * (inside_vote if distance < boundary.lower else tied_vote)
            vote *= _compute_distance_weight(params, distance, nearest, bandwidth)
            total += vote
        votes[entry] = vote
    return total


@inline_kernel
def _find_capped_entry(entries: NeighborEntries, query: int, votes: ndarray, limit: float) -> int:
    """Return an entry above `limit` that is one row and no duplicate of the query, or else -1."""
    for entry in range(entries.indptr[query], entries.indptr[query + 1]):
        is_one_row = len(entries.counts) == 0 or entries.counts[entry] == 1
        if votes[entry] > limit and is_one_row and entries.distances[entry] > 0:
            return entry
    return -1


@jit_kernel(vectorize=False)
def compute_votes(
    entries: NeighborEntries,
    params: KernelVoteParams,
    votes: ndarray,
    totals: ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute each entry's unnormalized vote and each query's total, which is NaN if it is 0."""
    for query in range(start, stop):
        total = _fill_votes(entries, query, params, np.intp(-1), votes)
        if params.max_share < 1:
            capped = _find_capped_entry(entries, query, votes, params.max_share * total)
            if capped >= 0:
                # The other votes are computed again, as they may have underflowed beside this one.
                total = _fill_votes(entries, query, params, capped, votes)
                if total > 0:
                    votes[capped] = total * params.max_share / (1 - params.max_share)
                total += votes[capped]
        totals[query] = total if total > 0 else nan


@jit_kernel(vectorize=False)
def accumulate_classes(
    entries: VoteEntries, table: ClassTable, result: ndarray, start: int, stop: int
) -> None:
    """Sum each query's votes by class, and divide by its total."""
    for query in range(start, stop):
        for column in range(result.shape[1]):
            result[query, column] = 0.0
        for entry in range(np.uintp(entries.indptr[query]), np.uintp(entries.indptr[query + 1])):
            vote, index = entries.votes[entry], entries.indices[entry]
            if vote == 0:
                continue
            if len(table.indptr) == 0:
                result[query, table.classes[index]] += vote
                continue
            for item in range(table.indptr[index], table.indptr[index + 1]):
                result[query, table.classes[item]] += vote * table.weights[item]
        for column in range(result.shape[1]):
            result[query, column] /= entries.totals[query]


@jit_kernel(vectorize=False)
def accumulate_values(
    entries: VoteEntries, table: ndarray, result: ndarray, start: int, stop: int
) -> None:
    """Sum vote × table row over each query's entries, and divide by its total."""
    for query in range(start, stop):
        first, end = np.uintp(entries.indptr[query]), np.uintp(entries.indptr[query + 1])
        for column in range(result.shape[1]):
            total = 0.0
            for entry in range(first, end):
                if entries.votes[entry] != 0:
                    total += entries.votes[entry] * table[entries.indices[entry], column]
            result[query, column] = total / entries.totals[query]


@jit_kernel(vectorize=False)
def select_classes(
    probabilities: ndarray, class_distances: ndarray, selected: ndarray, start: int, stop: int
) -> None:
    """Make tied leading probabilities equal, and raise the selected one if it is not the first."""
    for query in range(start, stop):
        highest = 0.0
        for column in range(probabilities.shape[1]):
            if probabilities[query, column] > highest:
                highest = probabilities[query, column]
        first = best = -1
        for column in range(probabilities.shape[1]):
            if probabilities[query, column] >= highest * (1 - TIE_TOLERANCE):
                probabilities[query, column] = highest
                if first < 0:
                    first = best = column
                elif len(class_distances):
                    threshold = class_distances[query, best] * (1 - TIE_TOLERANCE)
                    best = column if class_distances[query, column] < threshold else best
        if best != first:
            probabilities[query, best] = np.nextafter(highest, inf)
        selected[query] = best if best >= 0 else 0
