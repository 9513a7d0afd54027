"""Bounding boxes of runs of rows, stored in nodes so that one vector operation scores many."""

import numpy as np

from vicinal._search.simd.accumulators import FloatAccumulator, accumulate_score
from vicinal._search.simd.intrinsics import (
    broadcast,
    load_vector,
    maximum,
    minimum,
    store_vector,
    to_float32,
)
from vicinal._search.sorting import PADDING
from vicinal._utils.jit import inline_kernel, jit_kernel

# Boxes per node. A node has shape (width, 2, FANOUT): lower, then upper corners. Lanes past the
# last box are uninitialized, so their scores must be discarded.
FANOUT = 16
_LANES = 8


def store_boxes(
    codes: np.ndarray, order: np.ndarray, run_size: int, nodes: np.ndarray, first_box: int
) -> None:
    """Bound each run of `codes[order]`, and write the boxes to `nodes` from `first_box` on.

    The memory of `codes` must extend PADDING elements past its end.
    """
    _store_boxes(codes, order, run_size, nodes, first_box, np.empty(PADDING, np.float32))


@jit_kernel(vectorize=False)
def _store_boxes(
    codes: np.ndarray,
    order: np.ndarray,
    run_size: int,
    nodes: np.ndarray,
    first_box: int,
    corners: np.ndarray,
) -> None:
    width, box = codes.shape[1], first_box
    for start in range(0, len(order), run_size):
        for first in range(0, width, _LANES):
            lows = highs = to_float32(load_vector(codes, order[start] * width + first, _LANES))
            for i in range(start + 1, minimum(start + run_size, len(order))):
                values = to_float32(load_vector(codes, order[np.uintp(i)] * width + first, _LANES))
                lows, highs = minimum(lows, values), maximum(highs, values)
            store_vector(corners, 0, lows)
            store_vector(corners, _LANES, highs)
            for lane in range(minimum(width - first, _LANES)):
                nodes[box // FANOUT, first + lane, 0, box % FANOUT] = corners[lane]
                nodes[box // FANOUT, first + lane, 1, box % FANOUT] = corners[_LANES + lane]
        box += 1


@jit_kernel(vectorize=False)
def store_parent_boxes(nodes: np.ndarray, box_count: int, parents: np.ndarray) -> None:
    """Write to `parents` one box around each node that holds some of the first `box_count`."""
    width = nodes.shape[1]
    for first in range(0, box_count, FANOUT):
        node, count = first // FANOUT, minimum(box_count - first, FANOUT)
        for column in range(width):
            low, high = nodes[node, column, 0, 0], nodes[node, column, 1, 0]
            for lane in range(count):
                low = minimum(low, nodes[node, column, 0, lane])
                high = maximum(high, nodes[node, column, 1, lane])
            parents[node // FANOUT, column, 0, node % FANOUT] = low
            parents[node // FANOUT, column, 1, node % FANOUT] = high


@inline_kernel
def score_boxes(
    accumulator: FloatAccumulator, nodes: np.ndarray, node: int, codes: np.ndarray, query: int
) -> np.ndarray:
    """Return, for each box of `node`, the score of its nearest point to `codes[query]`."""
    scores, width = broadcast(np.float32(0), FANOUT), nodes.shape[1]
    for column in range(width):
        offset = (node * width + column) * 2 * FANOUT
        lows, highs = (
            load_vector(nodes, offset, FANOUT),
            load_vector(nodes, offset + FANOUT, FANOUT),
        )
        values = broadcast(codes[np.uintp(query), column], FANOUT)
        scores = accumulate_score(
            accumulator, scores, minimum(maximum(values, lows), highs), values
        )
    return scores
