"""Item-to-item weights by non-negative ridge regression on each item's neighbors (fsSLIM).

Unlike raw similarities, regression weights do not count ten near-identical sequels as ten pieces
of evidence. The regressions need only the Gram matrix of the preferences. Its rows are computed
one item at a time, and only the entries among an item's neighbors are kept, so no array is
items × items.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vicinal._recommender.kernel_inputs import (
    CsrArrays,
    SparseAccumulator,
    filter_entries,
    run_item_kernel,
)
from vicinal._utils.csr import build_indptr, compute_entry_ranks
from vicinal._utils.jit import inline_kernel, jit_kernel
from vicinal._utils.parallel import run_parallel_chunks

MIN_NEIGHBORS, MAX_NEIGHBORS = 20, 200
MAX_HISTORY_LENGTH = 5000  # the cost of one user is quadratic in this
RIDGE, RELATIVE_RIDGE = 100, 1.5  # the penalty is RIDGE + RELATIVE_RIDGE * squared norm
MAX_ITERATIONS, TOLERANCE = 100, 3e-5
REVERSE_WEIGHT_FACTOR = 0.4

# Exponents of the popularity discounts for active users, neighbors and recommended items.
USER_DAMPING, NEIGHBOR_DAMPING, RECOMMENDATION_DAMPING = 0.4, 0.6, 0.15


class PackedGram(NamedTuple):
    """For each item, the lower triangle of the Gram matrix of its neighbors.

    ``values[offsets[e]:offsets[e + 1]]`` is the triangle's row for entry `e` of the neighbor graph.
    """

    offsets: np.ndarray
    values: np.ndarray


def learn_item_weights(preferences: csr_array, n_jobs: int | None) -> csr_array:
    """Learn (items, items) weights from (users, items) `preferences`.

    ``weights[i, j]`` is what a preference of 1 for item `i` adds to the score of item `j`.
    """
    by_user = _discount_active_users(preferences)
    by_item = by_user.T.tocsr()
    squared_norms = np.bincount(by_user.indices, by_user.data**2, minlength=by_user.shape[1])
    graph = _build_neighbor_graph(by_item, by_user, squared_norms, n_jobs)
    gram = _compute_packed_gram(by_item, by_user, graph, n_jobs)
    diagonal = (squared_norms + RIDGE + RELATIVE_RIDGE * squared_norms).astype(np.float32)
    coefficients = _solve_regressions(graph, gram, diagonal, n_jobs)
    # A rare item is no other item's neighbor, so its own regression is also used in reverse.
    reverse_weights = coefficients * diagonal / diagonal[:, None] * REVERSE_WEIGHT_FACTOR
    discounts = (squared_norms + 1) ** -RECOMMENDATION_DAMPING
    return csr_array(coefficients.T.maximum(reverse_weights) * discounts, dtype=np.float32)


def _discount_active_users(preferences: csr_array) -> csr_array:
    """Down-weight users with long histories, and subsample those over `MAX_HISTORY_LENGTH`."""
    lengths = np.diff(preferences.indptr)
    user_weights = np.maximum(lengths, 1) ** -USER_DAMPING
    user_weights *= preferences.nnz / (user_weights @ lengths)  # the mean entry has weight 1
    keep = np.ones(preferences.nnz, bool)
    for user in np.flatnonzero(lengths > MAX_HISTORY_LENGTH):
        order = np.random.default_rng(user).permutation(lengths[user])
        keep[preferences.indptr[user] + order[MAX_HISTORY_LENGTH:]] = False
    values = preferences.data * np.repeat(np.sqrt(user_weights), lengths)
    return filter_entries(preferences, values, keep)


def _choose_neighbor_counts(positive_counts: np.ndarray) -> np.ndarray:
    """Return each item's neighbor count. It falls with the popularity rank, to bound memory."""
    ranks = np.searchsorted(np.sort(-positive_counts), -positive_counts, side="right")
    limits = np.clip(MAX_NEIGHBORS * np.sqrt(1500 / ranks), MIN_NEIGHBORS, MAX_NEIGHBORS)
    return np.minimum(15 + 5 * positive_counts, limits.astype(int))


def _build_neighbor_graph(
    by_item: csr_array, by_user: csr_array, squared_norms: np.ndarray, n_jobs: int | None
) -> csr_array:
    """Return a matrix whose row `i` holds item `i`'s neighbors and its Gram entry with each."""
    item_count = by_item.shape[0]
    indptr = build_indptr(_choose_neighbor_counts(np.diff(by_item.indptr))).astype(np.int32)
    data, indices = np.zeros(indptr[-1], np.float32), np.zeros(indptr[-1], np.int32)
    graph = csr_array((data, indices, indptr), shape=(item_count, item_count))
    discounts = ((squared_norms + 3) ** -NEIGHBOR_DAMPING).astype(np.float32)
    arguments = (*map(CsrArrays.from_matrix, (by_item, by_user, graph)), discounts)
    run_item_kernel(
        _find_neighbors_kernel, arguments, item_count, (item_count,), "Finding neighbors", n_jobs
    )
    graph.eliminate_zeros()
    graph.data /= discounts[graph.indices]
    return graph


def _compute_packed_gram(
    by_item: csr_array, by_user: csr_array, graph: csr_array, n_jobs: int | None
) -> PackedGram:
    item_count = by_item.shape[0]
    offsets = build_indptr(compute_entry_ranks(np.diff(graph.indptr)) + 1)
    gram = PackedGram(offsets, np.empty(offsets[-1], np.float32))
    entry_numbers = csr_array((np.arange(graph.nnz), graph.indices, graph.indptr), graph.shape)
    matrices = by_item, by_user, graph, entry_numbers.T.tocsr()
    arguments = (*map(CsrArrays.from_matrix, matrices), gram)
    run_item_kernel(
        _fill_gram_kernel, arguments, item_count, (item_count,), "Comparing neighbors", n_jobs
    )
    return gram


def _solve_regressions(
    graph: csr_array, gram: PackedGram, diagonal: np.ndarray, n_jobs: int | None
) -> csr_array:
    """Return a matrix whose row `i` holds item `i`'s coefficients. Overwrites `graph.data`."""
    coefficients = np.zeros(graph.nnz, np.float32)
    graph_arrays = CsrArrays.from_matrix(graph)

    def solve_chunk(start: int, stop: int) -> None:
        system = np.empty((MAX_NEIGHBORS, MAX_NEIGHBORS), np.float32)
        _coordinate_descent_kernel(start, stop, graph_arrays, gram, diagonal, system, coefficients)

    run_parallel_chunks(solve_chunk, graph.shape[0], 256, n_jobs)
    return filter_entries(graph, coefficients, coefficients > 0)


@inline_kernel
def _accumulate_gram_row(
    item: int, by_item: CsrArrays, by_user: CsrArrays, accumulator: SparseAccumulator
) -> int:
    """Add row `item` of the Gram matrix to a zeroed `accumulator`; return the touched count."""
    sums, touched_items = accumulator
    count = 0
    for item_entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
        user, preference = by_item.indices[item_entry], by_item.data[item_entry]
        for user_entry in range(by_user.indptr[user], by_user.indptr[user + 1]):
            other = by_user.indices[user_entry]
            touched_items[np.uint32(count)] = other
            count += sums[other] == 0
            sums[other] += preference * by_user.data[user_entry]
    return count


@inline_kernel
def _replace_heap_minimum(keys: np.ndarray, items: np.ndarray, key: float, item: int) -> None:
    parent, child = 0, 1
    while child < len(keys):
        if child + 1 < len(keys) and keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= key:
            break
        keys[parent], items[parent] = keys[child], items[child]
        parent, child = child, 2 * child + 1
    keys[parent], items[parent] = key, item


@jit_kernel
def _find_neighbors_kernel(
    start: int,
    stop: int,
    accumulator: SparseAccumulator,
    by_item: CsrArrays,
    by_user: CsrArrays,
    graph: CsrArrays,
    discounts: np.ndarray,
) -> None:
    """Fill each row of `graph`, as a min-heap, with the item's largest discounted Gram entries."""
    sums, touched_items = accumulator
    for item in range(start, stop):
        neighbors = graph.indices[graph.indptr[item] : graph.indptr[item + 1]]
        similarities = graph.data[graph.indptr[item] : graph.indptr[item + 1]]
        for other in touched_items[: _accumulate_gram_row(item, by_item, by_user, accumulator)]:
            similarity = sums[other] * discounts[other]
            sums[other] = 0
            if similarity > similarities[0] and other != item:
                _replace_heap_minimum(similarities, neighbors, similarity, other)


@jit_kernel
def _fill_gram_kernel(
    start: int,
    stop: int,
    accumulator: SparseAccumulator,
    by_item: CsrArrays,
    by_user: CsrArrays,
    graph: CsrArrays,
    reverse_graph: CsrArrays,
    gram: PackedGram,
) -> None:
    """Write each item's row of every triangle that it occurs in.

    Row `i` of `reverse_graph` lists the items that have `i` as a neighbor, with the entry numbers
    in `graph` as data.
    """
    sums, touched_items = accumulator
    for item in range(start, stop):
        first, end = reverse_graph.indptr[item], reverse_graph.indptr[item + 1]
        if first == end:
            continue
        touched_count = _accumulate_gram_row(item, by_item, by_user, accumulator)
        for occurrence in range(first, end):
            entry = reverse_graph.data[occurrence]
            triangle_row = gram.values[gram.offsets[entry] : gram.offsets[entry + 1]]
            neighbors = graph.indices[graph.indptr[reverse_graph.indices[occurrence]] :]
            for j in range(len(triangle_row)):
                triangle_row[j] = sums[neighbors[j]]
        for other in touched_items[:touched_count]:
            sums[other] = 0


@jit_kernel
def _coordinate_descent_kernel(
    start: int,
    stop: int,
    graph: CsrArrays,
    gram: PackedGram,
    diagonal: np.ndarray,
    system: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Solve each item's normal equations under w >= 0, keeping the residuals in `graph.data`."""
    for item in range(start, stop):
        first, end = np.int64(graph.indptr[item]), np.int64(graph.indptr[item + 1])
        weights, residuals = coefficients[first:end], graph.data[first:end]
        size = len(weights)
        for i in range(size):
            triangle_row = gram.values[gram.offsets[first + i] :]
            for j in range(i):
                system[i, j] = system[j, i] = triangle_row[j]
            system[i, i] = diagonal[graph.indices[first + i]]
        for _ in range(MAX_ITERATIONS):
            largest_step = 0.0
            for i in range(size):
                step = max(residuals[i] / system[i, i], -weights[i])
                if step != 0:
                    weights[i] += step
                    largest_step = max(largest_step, abs(step))
                    for j in range(size):
                        residuals[j] -= step * system[i, j]
            if largest_step < TOLERANCE:
                break
