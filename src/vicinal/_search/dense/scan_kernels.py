"""The scan's kernel: bound the blocks, score each group's seed blocks, then the remaining blocks.

A hit is a row whose score is within its query's limit. Hits are recorded as bit masks, moved to the
query's candidate buffer without branches, and reranked when that buffer is full and at the end.
"""

from typing import NamedTuple

import numpy as np

from vicinal._search.dense.boxes import FANOUT, score_boxes
from vicinal._search.dense.rerank import (
    ScoreMapping,
    SearchContext,
    compute_score_limit,
    estimate_score_limit,
    rerank_rows,
)
from vicinal._search.simd.accumulators import Accumulator, FloatAccumulator
from vicinal._search.simd.intrinsics import (
    broadcast,
    count_bits,
    find_lowest_bit,
    keep_lanes,
    load_vector,
    mask_at_most,
    maximum,
    minimum,
    reduce_min,
    store_vector,
    to_float32,
)
from vicinal._search.simd.ordering import get_first_lane
from vicinal._search.simd.tile import GROUP_SIZE, load_scores, score_tile
from vicinal._search.sorting import PADDING, find_threshold
from vicinal._utils.jit import inline_kernel, jit_kernel, nested_kernel

MAX_PENDING_TILES = 16  # tiles whose hits are recorded before they are moved
_MAX_BOX_SCORE = float(np.finfo(np.float32).max)  # infinity marks a block not to be visited

QUERY_STATE = np.dtype(
    [
        ("error", float),  # these two belong to its `ScoreMapping`
        ("offset", float),
        ("start", np.intp),  # its range of subset positions, and the blocks that hold them
        ("stop", np.intp),
        ("first_block", np.intp),
        ("stop_block", np.intp),
        ("budget", np.intp),  # of candidates; negative once exceeded, and for padding queries
        ("candidate_count", np.intp),  # in its buffer
        ("reranked_count", np.intp),
        ("box_limit", np.float32),
    ],
    align=True,
)
# Bit i of `mask` stands for row i of a tile. `line` is slot × GROUP_SIZE + the query's index in its
# group, as in `load_scores`.
HIT = np.dtype([("mask", np.int64), ("line", np.uintp)], align=True)


class Tiles(NamedTuple):
    """The rows of a scan. Consecutive tiles form a block, which has a bounding box."""

    lines: np.ndarray  # as `score_tile` takes them
    rows: np.ndarray  # the row at each position
    subset_positions: np.ndarray  # likewise; empty unless queries have ranges
    boxes: np.ndarray  # of width 0, and so never pruning, where distances are concentrated
    block_count: int
    tiles_per_block: int
    blocks_per_span: int  # a span stays in cache while all groups pass over it
    min_score: float
    max_score: float
    distance_scale: float
    score_factor: float
    box_error: float  # the largest row error that scores subtract, which box scores cannot


class ScanBatch(NamedTuple):
    """The queries, padded to whole groups, and scratch space."""

    words: np.ndarray  # (groups, words, group size)
    codes: np.ndarray  # float32, for the boxes
    states: np.ndarray  # QUERY_STATE
    limits: np.ndarray  # (groups + 1, GROUP_SIZE); the last row is `max_score`
    box_scores: np.ndarray  # (queries, blocks and padding)
    candidate_positions: np.ndarray  # (queries, capacity + PADDING)
    candidate_scores: np.ndarray
    scores: np.ndarray  # (slots, GROUP_SIZE, tile height)
    hits: np.ndarray  # HIT
    slot_tiles: np.ndarray  # the tile whose scores are in each slot
    bucket_scores: np.ndarray  # `bucket_lines` × tile height, and PADDING
    bucket_lines: int
    seed_block_count: int
    has_cheap_distances: bool


@jit_kernel(vectorize=False)
def scan_blocks(
    context: SearchContext,
    accumulator: Accumulator,
    box_accumulator: FloatAccumulator,
    tiles: Tiles,
    batch: ScanBatch,
) -> int:
    """Fill the heap. Return how many (query, block) pairs were not pruned, seed blocks aside."""
    group_count, group_size, p = len(batch.words), batch.words.shape[2], accumulator.p
    _bound_blocks(box_accumulator, tiles.boxes, batch.codes, batch.states, batch.box_scores)
    for group in range(group_count):
        slot_count = _select_seed_tiles(tiles, batch, group)
        lines, words, limits, scores = tiles.lines, batch.words, batch.limits, batch.scores
        for slot in range(slot_count):
            tile = batch.slot_tiles[slot]
            score_tile(accumulator, lines, tile, words, group, limits, group_count, scores, slot)
        for query in range(group * group_size, (group + 1) * group_size):
            _rerank_buffer(context, p, tiles, batch, query)  # sets the initial limits
            _take_seed_hits(context, p, tiles, batch, query, slot_count)

    visit_count = 0
    for start in range(0, tiles.block_count, tiles.blocks_per_span):
        stop = minimum(start + tiles.blocks_per_span, tiles.block_count)
        for group in range(group_count):
            visit_count += _scan_span(context, accumulator, tiles, batch, group, start, stop)

    for query in range(len(context.heap.counts)):
        _rerank_buffer(context, p, tiles, batch, query)
        if batch.states[query].budget < 0:
            context.heap.counts[query] = -1
    return visit_count


@inline_kernel
def _scan_span(
    context: SearchContext,
    accumulator: Accumulator,
    tiles: Tiles,
    batch: ScanBatch,
    group: int,
    start: int,
    stop: int,
) -> int:
    """Buffer the group's hits in blocks `start` to `stop`. Return the unpruned pair count."""
    lines, words, limits, scores = tiles.lines, batch.words, batch.limits, batch.scores
    group_size, stride = words.shape[2], batch.box_scores.shape[1]
    queries = range(group * group_size, (group + 1) * group_size)
    slot = hit_count = np.intp(0)
    visit_count = 0
    for first_block in range(start, stop, FANOUT):
        blocks, span_mask = 0, (1 << minimum(stop - first_block, FANOUT)) - 1
        for query in queries:
            box_scores = load_vector(batch.box_scores, query * stride + first_block, FANOUT)
            mask = mask_at_most(box_scores, batch.states[np.uintp(query)].box_limit) & span_mask
            blocks, visit_count = blocks | mask, visit_count + count_bits(mask)
        while blocks:
            first_tile = (first_block + find_lowest_bit(blocks)) * tiles.tiles_per_block
            blocks &= blocks - 1
            for tile in range(first_tile, first_tile + tiles.tiles_per_block):
                if not score_tile(
                    accumulator, lines, tile, words, group, limits, group, scores, slot
                ):
                    continue
                for member in range(group_size):
                    line = slot * GROUP_SIZE + member
                    mask = mask_at_most(load_scores(scores, line), limits[np.uintp(group), member])
                    hit_count = _record_hit(batch.hits, hit_count, mask, line)
                batch.slot_tiles[np.uintp(slot)] = tile
                slot += 1
                if slot == MAX_PENDING_TILES:
                    _move_hits(context, accumulator.p, tiles, batch, group, hit_count)
                    slot = hit_count = np.intp(0)
    if hit_count:
        _move_hits(context, accumulator.p, tiles, batch, group, hit_count)
    return visit_count


@inline_kernel
def _bound_blocks(
    accumulator: FloatAccumulator,
    boxes: np.ndarray,
    codes: np.ndarray,
    states: np.ndarray,
    box_scores: np.ndarray,
) -> None:
    """Score each block's box for each query. Blocks outside a query's range get infinity."""
    for node in range(len(boxes)):
        for query in range(len(states)):
            start = states[query].first_block - node * FANOUT
            stop = states[query].stop_block - node * FANOUT
            scores = broadcast(np.float32(0), FANOUT)
            if start < FANOUT and stop > 0:
                scores = score_boxes(accumulator, boxes, node, codes, query)
            offset = query * box_scores.shape[1] + node * FANOUT
            store_vector(box_scores, offset, keep_lanes(scores, start, stop))


@inline_kernel
def _select_seed_tiles(tiles: Tiles, batch: ScanBatch, group: int) -> int:
    """Let the group's queries pick their nearest blocks in turn. Return the tile count."""
    group_size, stride, slot_count = batch.words.shape[2], batch.box_scores.shape[1], 0
    first_query, member = group * group_size, 0
    for _ in range(batch.seed_block_count):
        query, member = first_query + member, member + 1 if member + 1 < group_size else 0
        block, stop = batch.states[query].first_block & -FANOUT, batch.states[query].stop_block
        minima = broadcast(np.float32(np.inf), FANOUT)
        for first in range(block, stop, FANOUT):
            minima = minimum(load_vector(batch.box_scores, query * stride + first, FANOUT), minima)
        lowest = reduce_min(minima)
        if lowest == np.inf:
            continue
        lanes = 0
        while lanes == 0:
            box_scores = load_vector(batch.box_scores, query * stride + block, FANOUT)
            lanes, block = mask_at_most(box_scores, lowest), block + FANOUT
        block += find_lowest_bit(lanes) - FANOUT
        for other in range(first_query, first_query + group_size):
            batch.box_scores[np.uintp(other), np.uintp(block)] = np.inf
        for tile in range(block * tiles.tiles_per_block, (block + 1) * tiles.tiles_per_block):
            batch.slot_tiles[np.uintp(slot_count)] = tile
            slot_count += 1
    return slot_count


@inline_kernel
def _take_seed_hits(
    context: SearchContext, p: float, tiles: Tiles, batch: ScanBatch, query: int, slot_count: int
) -> None:
    """Rerank the query's lowest seed scores to get a distance bound, then buffer any other hits."""
    group, member = query // GROUP_SIZE, query % GROUP_SIZE
    state, k = batch.states[query], context.heap.rows.shape[1]
    mapping = ScoreMapping(p, tiles.distance_scale, state.error, state.offset, tiles.score_factor)
    bucket_count = _compute_bucket_minima(batch, member, slot_count)
    rank = k + context.predicate.is_active  # a query may exclude its own row
    taken_limit = -np.inf
    while state.budget >= 0 and batch.limits[group, member] > taken_limit:
        is_last_round = context.heap.counts[query] == k or rank > bucket_count
        if not is_last_round:
            threshold = np.float64(find_threshold(batch.bucket_scores, bucket_count, rank))
            if batch.has_cheap_distances:  # rerank all likely hits now, and spare the second round
                threshold = estimate_score_limit(mapping, threshold)
            batch.limits[group, member] = minimum(threshold, batch.limits[group, member])
        limit = batch.limits[group, member]
        hit_count = _find_seed_hits(
            batch.scores, batch.hits, member, slot_count, taken_limit, limit
        )
        _move_hits(context, p, tiles, batch, group, hit_count)
        if is_last_round:
            break
        _rerank_buffer(context, p, tiles, batch, query)
        taken_limit, rank = np.float64(limit), 3 * rank  # a filter may have rejected most rows


@nested_kernel
def _find_seed_hits(
    scores: np.ndarray, hits: np.ndarray, member: int, slot_count: int, floor: float, limit: float
) -> int:
    """Record a query's seed scores above `floor` and up to `limit`, and return the hit count."""
    hit_count, line = 0, member
    while line < slot_count * GROUP_SIZE:
        mask = mask_at_most(load_scores(scores, line), limit)
        if floor > -np.inf:
            mask &= ~mask_at_most(load_scores(scores, line), floor)
        hit_count, line = _record_hit(hits, hit_count, mask, line), line + GROUP_SIZE
    return hit_count


@inline_kernel
def _compute_bucket_minima(batch: ScanBatch, member: int, slot_count: int) -> int:
    """Deal a query's seed scores into buckets, and return the bucket count.

    If k bucket minima lie below a threshold, so do k scores, and usually few more.
    """
    height, line_count = batch.scores.shape[2], minimum(batch.bucket_lines, slot_count)
    for first in range(line_count):
        minima, slot = load_scores(batch.scores, first * GROUP_SIZE + member), first + line_count
        while slot < slot_count:
            minima = minimum(load_scores(batch.scores, slot * GROUP_SIZE + member), minima)
            slot += line_count
        store_vector(batch.bucket_scores, first * height, to_float32(minima))
    return line_count * height


@inline_kernel
def _record_hit(hits: np.ndarray, count: int, mask: int, line: int) -> int:
    """Append a hit unless `mask` is zero, and return the new count."""
    hits[np.uintp(count)].mask, hits[np.uintp(count)].line = mask, line
    return count + (mask != 0)


@nested_kernel
def _move_hits(
    context: SearchContext, p: float, tiles: Tiles, batch: ScanBatch, group: int, hit_count: int
) -> None:
    """Move each row of `batch.hits[:hit_count]` to its query's candidate buffer."""
    hits, index, height = batch.hits, 0, batch.scores.shape[2]
    mask = hits[0].mask
    while index < hit_count:
        line, lane = hits[np.uintp(index)].line, find_lowest_bit(mask)
        slot, member = line // np.uintp(GROUP_SIZE), line % np.uintp(GROUP_SIZE)
        query, position = (
            np.uintp(group * GROUP_SIZE) + member,
            np.uintp(batch.slot_tiles[slot] * height + lane),
        )
        state, score = (
            batch.states[query],
            load_vector(batch.scores, np.intp(line) * height + lane, 1),
        )
        batch.candidate_positions[query, np.uintp(state.candidate_count)] = position
        batch.candidate_scores[query, np.uintp(state.candidate_count)] = get_first_lane(score)
        if len(tiles.subset_positions):
            subset_position = tiles.subset_positions[position]
            state.candidate_count += (state.start <= subset_position) & (
                subset_position < state.stop
            )
        else:
            state.candidate_count += 1
        if state.candidate_count == batch.candidate_positions.shape[1] - PADDING:
            _rerank_buffer(context, p, tiles, batch, np.intp(query))
        mask &= mask - 1
        is_exhausted = 0 if mask else 1
        mask |= hits[np.uintp(index + 1)].mask & -is_exhausted
        index += is_exhausted


@nested_kernel
def _rerank_buffer(
    context: SearchContext, p: float, tiles: Tiles, batch: ScanBatch, query: int
) -> None:
    """Empty the query's candidate buffer, and update its limits."""
    state, limit, box_limit = batch.states[query], tiles.min_score, -1.0
    count, state.candidate_count = state.candidate_count, 0
    mapping = ScoreMapping(p, tiles.distance_scale, state.error, state.offset, tiles.score_factor)
    if count and state.budget >= 0:
        positions, scores = batch.candidate_positions[query], batch.candidate_scores[query]
        old_limit = compute_score_limit(
            context.params, mapping, context.heap.distance_bounds[query]
        )
        reranked_count, tie_count = rerank_rows(
            context, query, mapping, tiles.rows, positions, scores, count, old_limit
        )
        state.reranked_count += reranked_count
        state.budget -= reranked_count - tie_count  # more precise codes would not resolve a tie
    if state.budget >= 0:
        bound = context.heap.distance_bounds[query]
        limit = compute_score_limit(context.params, mapping, bound)
        # A box score is a float32 sum of plain powers, with at most width + 8 roundings.
        rounding = 1 + (tiles.boxes.shape[1] + 8) * 2.0**-22
        box_mapping = ScoreMapping(p, mapping.scale, state.error + tiles.box_error, 0.0, rounding)
        box_limit = compute_score_limit(context.params, box_mapping, bound)
    batch.limits[query // GROUP_SIZE, query % GROUP_SIZE] = maximum(
        minimum(limit, tiles.max_score), tiles.min_score
    )
    state.box_limit = minimum(box_limit, _MAX_BOX_SCORE)
