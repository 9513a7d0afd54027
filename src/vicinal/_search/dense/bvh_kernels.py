"""The BVH's search kernel: a depth-first traversal that visits the nearest node first.

The leaves of a node are scored together, before any of them tightens the limit. That scores a few
more rows, but no leaf waits for the result of another.
"""

from typing import NamedTuple

import numpy as np

from vicinal._search.dense.boxes import FANOUT, score_boxes
from vicinal._search.dense.rerank import (
    ScoreMapping,
    SearchContext,
    compute_score_limit,
    rerank_rows,
)
from vicinal._search.distances.kernels import MAX_CACHED_BYTES, DistanceParams, prefetch_row
from vicinal._search.predicate import RowPredicate, filter_hits
from vicinal._search.simd.accumulators import FloatAccumulator, accumulate_score
from vicinal._search.simd.intrinsics import (
    broadcast,
    count_bits,
    find_lowest_bit,
    keep_lanes,
    keep_masked,
    load_vector,
    mask_at_most,
    minimum,
    prefetch_address,
    store_vector,
)
from vicinal._search.simd.ordering import (
    SORTED_LANES,
    append_lanes,
    create_range,
    find_next_key,
    get_ranked_lane,
    merge_lowest,
    to_int32_bits,
    to_sort_keys,
)
from vicinal._search.sorting import PADDING, find_threshold
from vicinal._search.top_k import prefetch_entries
from vicinal._utils.jit import inline_kernel, jit_kernel

LEAF_SIZE = 32
SLOT_COUNT = 8
_MAX_EARLY_VISITS = 16  # hits are frequent at first, so those that cost a test come leaf by leaf
_FANOUT_BITS = FANOUT.bit_length() - 1
_MAX_SCORE = float(np.finfo(np.float32).max)  # infinity marks what is not to be visited


class Tree(NamedTuple):
    leaves: np.ndarray  # codes, (n_leaves, width, LEAF_SIZE)
    rows: np.ndarray  # the row at each position of each leaf
    subset_positions: np.ndarray  # likewise; empty unless queries have ranges
    nodes: np.ndarray  # bounding boxes, level by level from the root
    first_nodes: np.ndarray  # of each level
    leaves_per_bin: int  # rows are ordered by subset position only from bin to bin
    distance_scale: float


# What a traversal leaves to be reranked.
SLOT_STATE = np.dtype(
    [("count", np.intp), ("limit", np.float32), ("speculative_limit", np.float32)], align=True
)


class Traversal(NamedTuple):
    """The queries, and scratch space. Each query of a round has a slot for its candidates."""

    codes: np.ndarray
    errors: np.ndarray
    starts: np.ndarray  # each query's range of subset positions
    stops: np.ndarray
    keys: np.ndarray  # (levels, FANOUT): the box scores of the current node of each level
    last_keys: np.ndarray  # the key of the box visited last on each level
    leaf_scores: np.ndarray  # (FANOUT, LEAF_SIZE), of the current node
    positions: np.ndarray  # of the candidates, by slot
    scores: np.ndarray
    slot_states: np.ndarray
    capacity: int  # the candidate count that forces a reranking


@jit_kernel(vectorize=False)
def search_tree(
    context: SearchContext, accumulator: FloatAccumulator, tree: Tree, traversal: Traversal
) -> tuple[int, int]:
    """Fill the heap. Return the numbers of visits and of candidates.

    A round of queries is reranked only after all of its traversals, while its rows are fetched.
    """
    visit_count = candidate_count = failure_count = 0
    for first in range(0, len(traversal.codes), SLOT_COUNT):
        # Bit i stands for slot i.
        unfinished = (1 << minimum(len(traversal.codes) - first, SLOT_COUNT)) - 1
        is_speculative = 8 * failure_count <= first  # it keeps failing where bounds are loose
        while unfinished:
            remaining = unfinished
            while remaining:
                query, remaining = first + find_lowest_bit(remaining), remaining & (remaining - 1)
                visits, candidates = _traverse_tree(
                    context, accumulator, tree, traversal, query, is_speculative
                )
                visit_count, candidate_count = visit_count + visits, candidate_count + candidates
            remaining, unfinished, is_speculative = unfinished, 0, False
            while remaining:
                slot, remaining = find_lowest_bit(remaining), remaining & (remaining - 1)
                query, state = first + slot, traversal.slot_states[slot]
                mapping = _create_mapping(accumulator, tree, traversal, query)
                positions, scores = traversal.positions[slot], traversal.scores[slot]
                candidate_count += rerank_rows(
                    context,
                    query,
                    mapping,
                    tree.rows,
                    positions,
                    scores,
                    state.count,
                    np.float64(state.limit),
                )[0]
                bound = context.heap.distance_bounds[query]
                if _compute_limit(context.params, mapping, bound) > state.speculative_limit:
                    failure_count, unfinished = failure_count + 1, unfinished | 1 << slot
                    context.heap.counts[query] = 0  # the distance bound found so far remains valid
    return visit_count, candidate_count


@inline_kernel
def _create_mapping(
    accumulator: FloatAccumulator, tree: Tree, traversal: Traversal, query: int
) -> ScoreMapping:
    return ScoreMapping(accumulator.p, tree.distance_scale, traversal.errors[query], 0.0, 1.0)


@inline_kernel
def _traverse_tree(
    context: SearchContext,
    accumulator: FloatAccumulator,
    tree: Tree,
    traversal: Traversal,
    query: int,
    is_speculative: bool,
) -> tuple[int, int]:
    """Collect one query's candidates in its slot. Return the counts of visits and reranked rows.

    If `is_speculative`, slightly more than the k-th lowest score so far stands in for the score
    limit, so that distances are computed only at the end. The result stands if the true limit
    then turns out no higher, since no row within it can have been pruned.
    """
    slot, bounds = query & (SLOT_COUNT - 1), context.heap.distance_bounds
    positions, scores = traversal.positions[slot], traversal.scores[slot]
    k = context.heap.rows.shape[1]
    mapping = _create_mapping(accumulator, tree, traversal, query)
    limit = _compute_limit(context.params, mapping, bounds[query])
    speculative_limit = np.float32(np.inf)
    uses_registers = is_speculative and k <= SORTED_LANES
    lowest_scores = broadcast(np.float32(np.inf), SORTED_LANES)
    checkpoint = traversal.capacity if uses_registers else k  # the count that tightens the limit
    first_leaf_count = 2 + (2 * k + LEAF_SIZE // 2) // LEAF_SIZE  # 2k rows, and two leaves more
    level, node, leaf_level = np.intp(-1), np.intp(0), len(tree.first_nodes) - 1
    count, visit_count, candidate_count, pending = np.intp(0), 0, 0, 0
    while True:
        if not pending:  # a mask of the leaves of `node` that are still to be visited
            level, visit_count = level + 1, visit_count + 1
            boxes = _visit_node(accumulator, tree, traversal, query, level, node, limit)
            pending = boxes if level == leaf_level else 0
        if level == leaf_level:
            leaves = pending
            if context.predicate.conditions.size and visit_count < _MAX_EARLY_VISITS:
                leaves = _take_nearest_boxes(traversal, level, pending, np.intp(1))
            elif limit == _MAX_SCORE:  # the nearest few give the first limit
                leaves = _take_nearest_boxes(traversal, level, pending, first_leaf_count)
            visit_count += count_bits(leaves)
            hit_leaves, minima = _score_leaves(
                context.predicate, accumulator, tree, traversal, query, node, leaves, limit
            )
            if hit_leaves:
                if uses_registers:
                    lowest_scores = merge_lowest(lowest_scores, minima)
                    speculative_limit = _add_margin(mapping, get_ranked_lane(lowest_scores, k - 1))
                    limit = minimum(limit, speculative_limit)
                count = _append_candidates(tree, traversal, slot, node, hit_leaves, count, limit)
            if is_speculative and count >= checkpoint:
                kth_limit = _add_margin(mapping, find_threshold(scores, count, k))
                speculative_limit = minimum(speculative_limit, kth_limit)
                limit = minimum(limit, speculative_limit)
                count = _drop_candidates(positions, scores, count, limit)
                checkpoint = minimum(count + 16 + k // 2, traversal.capacity)
            pending ^= leaves
            if pending:
                keys = load_vector(traversal.keys, level * FANOUT, FANOUT)
                pending &= mask_at_most(keys, to_int32_bits(limit) | (FANOUT - 1))
            if not pending:
                level, node = level - 1, node >> _FANOUT_BITS
        if not pending:
            level, node = _find_next_box(traversal.keys, traversal.last_keys, level, node, limit)
        if level < 0:
            break
        if count >= checkpoint:
            candidate_count += rerank_rows(
                context, query, mapping, tree.rows, positions, scores, count, np.float64(limit)
            )[0]
            limit = minimum(limit, _compute_limit(context.params, mapping, bounds[query]))
            count, checkpoint = np.intp(0), traversal.capacity if is_speculative else 4 + k // 2

    if count > k + 8 or context.points.data.size > MAX_CACHED_BYTES:
        count = _drop_candidates(positions, scores, count, limit)
        for i in range(count):
            prefetch_row(context.points, np.intp(tree.rows[np.uint32(positions[i])]))
    prefetch_entries(context.heap, query)
    state = traversal.slot_states[slot]
    state.count, state.limit, state.speculative_limit = count, limit, speculative_limit
    return visit_count, candidate_count


@inline_kernel
def _compute_limit(params: DistanceParams, mapping: ScoreMapping, distance: float) -> np.float32:
    return np.float32(minimum(compute_score_limit(params, mapping, distance), _MAX_SCORE))


@inline_kernel
def _add_margin(mapping: ScoreMapping, score: np.float32) -> np.float32:
    """Return a guess, generous enough to be verified, of the limit for a row with this score."""
    margin = 64 * mapping.error + 1e-15
    return score * np.float32(1.001) + np.float32(margin * margin if mapping.p == 2 else margin)


@inline_kernel
def _visit_node(
    accumulator: FloatAccumulator,
    tree: Tree,
    traversal: Traversal,
    query: int,
    level: int,
    node: int,
    limit: np.float32,
) -> int:
    """Score the boxes of `node`, and return the mask of those within `limit`.

    Boxes outside the bins of the query's range get infinity.
    """
    bin_mask, index = tree.leaves_per_bin - 1, np.uintp(query)
    first_leaf = traversal.starts[index] // LEAF_SIZE & ~bin_mask
    last_leaf = minimum((traversal.stops[index] - 1) // LEAF_SIZE | bin_mask, len(tree.leaves) - 1)
    shift, first_box = _FANOUT_BITS * (len(tree.first_nodes) - 1 - level), node * FANOUT
    flat_node = tree.first_nodes[np.uintp(level)] + node
    scores = score_boxes(accumulator, tree.nodes, flat_node, traversal.codes, query)
    scores = keep_lanes(
        scores, (first_leaf >> shift) - first_box, (last_leaf >> shift) + 1 - first_box
    )
    store_vector(traversal.keys, level * FANOUT, to_sort_keys(scores))
    traversal.last_keys[np.uintp(level)] = -1
    return mask_at_most(scores, limit)


@inline_kernel
def _take_nearest_boxes(traversal: Traversal, level: int, unvisited: int, count: int) -> int:
    """Return the mask of the nearest `count` of the `unvisited` boxes of the level's node."""
    keys = load_vector(traversal.keys, level * FANOUT, FANOUT)
    key = traversal.last_keys[np.uintp(level)]
    for _ in range(minimum(count, count_bits(unvisited))):
        key = find_next_key(keys, key)
    traversal.last_keys[np.uintp(level)] = key
    return unvisited & mask_at_most(keys, key)


@inline_kernel
def _find_next_box(
    keys: np.ndarray, last_keys: np.ndarray, level: int, node: int, limit: np.float32
) -> tuple[int, int]:
    """Return the level and index of the nearest unvisited box within `limit`; level -1 if none."""
    while level >= 0:
        key = find_next_key(load_vector(keys, level * FANOUT, FANOUT), last_keys[np.uintp(level)])
        if key & -FANOUT <= to_int32_bits(limit):
            last_keys[np.uintp(level)] = key
            return level, node * FANOUT + (key & (FANOUT - 1))
        level, node = level - 1, node >> _FANOUT_BITS
    return level, node


@inline_kernel
def _score_leaves(
    predicate: RowPredicate,
    accumulator: FloatAccumulator,
    tree: Tree,
    traversal: Traversal,
    query: int,
    node: int,
    leaves: int,
    limit: np.float32,
) -> tuple[int, np.ndarray]:
    """Score the `leaves` of `node`. Return those with a hit, and each lane's lowest score."""
    width, is_filtered = tree.leaves.shape[1], predicate.is_active or tree.subset_positions.size > 0
    hit_leaves, minima = 0, broadcast(np.float32(np.inf), LEAF_SIZE)
    while leaves:
        child, leaves = find_lowest_bit(leaves), leaves & (leaves - 1)
        leaf, scores = node * FANOUT + child, broadcast(np.float32(0), LEAF_SIZE)
        next_offset = (node * FANOUT + find_lowest_bit(leaves or 1 << child)) * width * LEAF_SIZE
        for column in range(width):
            prefetch_address(tree.leaves, next_offset + column * LEAF_SIZE)
            prefetch_address(tree.leaves, next_offset + column * LEAF_SIZE + 16)
            values = load_vector(tree.leaves, (leaf * width + column) * LEAF_SIZE, LEAF_SIZE)
            query_values = broadcast(traversal.codes[np.uintp(query), column], LEAF_SIZE)
            scores = accumulate_score(accumulator, scores, values, query_values)
        if is_filtered:
            hits = mask_at_most(scores, limit)
            if not hits:
                continue
            scores = keep_masked(
                scores, _filter_leaf(predicate, tree, traversal, query, leaf, hits)
            )
        store_vector(traversal.leaf_scores, child * LEAF_SIZE, scores)
        hit_leaves |= np.intp(mask_at_most(scores, limit) != 0) << child
        minima = minimum(scores, minima)
    return hit_leaves, minima


@inline_kernel
def _append_candidates(
    tree: Tree,
    traversal: Traversal,
    slot: int,
    node: int,
    leaves: int,
    count: int,
    limit: np.float32,
) -> int:
    """Append the rows within `limit` of the scored `leaves` of `node`. Return the new count."""
    while leaves:
        child, leaves = find_lowest_bit(leaves), leaves & (leaves - 1)
        scores = load_vector(traversal.leaf_scores, child * LEAF_SIZE, LEAF_SIZE)
        hits, first = mask_at_most(scores, limit), (node * FANOUT + child) * LEAF_SIZE
        append_lanes(traversal.scores[slot], count, scores, hits)
        append_lanes(traversal.positions[slot], count, create_range(first, LEAF_SIZE), hits)
        count += count_bits(hits)
        prefetch_address(tree.rows, first)
        prefetch_address(tree.rows, first + LEAF_SIZE - 1)
    return count


@inline_kernel
def _filter_leaf(
    predicate: RowPredicate, tree: Tree, traversal: Traversal, query: int, leaf: int, hits: int
) -> int:
    """Return the `hits` that lie in the query's range and are eligible."""
    if tree.subset_positions.size:
        positions = load_vector(tree.subset_positions, leaf * LEAF_SIZE, LEAF_SIZE)
        hits &= mask_at_most(positions, traversal.stops[query] - 1)
        hits &= ~mask_at_most(positions, traversal.starts[query] - 1)
    return filter_hits(predicate, query, tree.rows, leaf * LEAF_SIZE, hits)


@inline_kernel
def _drop_candidates(positions: np.ndarray, scores: np.ndarray, count: int, limit: float) -> int:
    """Keep the candidates whose scores are within `limit`, and return their number."""
    kept_count = 0
    for first in range(0, count, PADDING):
        lane_scores = load_vector(scores, first, PADDING)
        mask = mask_at_most(lane_scores, limit) & ((1 << minimum(count - first, PADDING)) - 1)
        append_lanes(scores, kept_count, lane_scores, mask)
        append_lanes(positions, kept_count, load_vector(positions, first, PADDING), mask)
        kept_count += count_bits(mask)
    return kept_count
