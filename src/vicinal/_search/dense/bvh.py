"""A 16-way bounding-volume hierarchy over float32 codes, for data of low intrinsic dimension."""

from functools import partial

import numpy as np

from vicinal._search.dense.boxes import FANOUT, store_parent_boxes
from vicinal._search.dense.bvh_kernels import (
    LEAF_SIZE,
    SLOT_COUNT,
    SLOT_STATE,
    Traversal,
    Tree,
    search_tree,
)
from vicinal._search.dense.generator import QueryBatch, RowSubset, SearchWork
from vicinal._search.dense.kd_order import compute_kd_order, compute_query_order
from vicinal._search.dense.quantization import QuantizedRows, ScalarQuantizer
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.statistics import SampleStatistics
from vicinal._search.simd.accumulators import select_float_accumulator
from vicinal._search.simd.intrinsics import (
    allocate_aligned,
    keep_lanes,
    load_vector,
    minimum,
    reduce_max,
    reduce_min,
    store_vector,
)
from vicinal._search.sorting import PADDING
from vicinal._utils.jit import jit_kernel
from vicinal._utils.parallel import run_parallel_chunks

_NODE_SIZE = FANOUT * LEAF_SIZE  # rows
_MIN_ORDERED_BYTES = 2**20  # a smaller tree stays in cache in any order of queries


class BVH:
    """Generates the rows of the leaves whose boxes lie within a query's distance bound."""

    batch_size = 1

    def __init__(
        self,
        subset: RowSubset,
        statistics: SampleStatistics,
        reranker: Reranker,
        n_jobs: int | None,
    ) -> None:
        self._subset, self._reranker, self._width = subset, reranker, statistics.width
        self._quantizer = ScalarQuantizer(statistics)
        self._accumulator = select_float_accumulator(statistics.p)
        errors = []

        def record_error(_: slice, rows: np.ndarray, __: QuantizedRows) -> None:
            errors.append(self._quantizer.compute_embedding_error(rows))

        codes = self._quantizer.quantize_subset(subset, self._width, n_jobs, record_error)
        self._row_error = max(errors)
        self.order = compute_kd_order(codes, LEAF_SIZE, n_jobs, subset.bin_size)
        self._tree = self._build_tree(codes, n_jobs)

    def _build_tree(self, codes: np.ndarray, n_jobs: int | None) -> Tree:
        leaf_count = -(-len(codes) // LEAF_SIZE)
        node_counts = [-(-leaf_count // FANOUT)]
        while node_counts[0] > 1:
            node_counts.insert(0, -(-node_counts[0] // FANOUT))
        first_nodes = [sum(node_counts[:level]) for level in range(len(node_counts) + 1)]
        nodes = allocate_aligned((first_nodes[-1], self._width, 2, FANOUT), np.float32)
        leaves = allocate_aligned((leaf_count, self._width, LEAF_SIZE), np.float32)
        fill_leaves = partial(_fill_leaves, codes, self.order, leaves, nodes[first_nodes[-2] :])
        run_parallel_chunks(fill_leaves, leaf_count, 1 + 2**13 // self._width, n_jobs)
        box_counts = [*node_counts[1:], leaf_count]
        for level in range(len(node_counts) - 1, 0, -1):
            store_parent_boxes(
                nodes[first_nodes[level] :], box_counts[level], nodes[first_nodes[level - 1] :]
            )
        return Tree(
            leaves,
            self._subset.get_padded_rows(self.order, leaf_count * LEAF_SIZE),
            self._subset.get_padded_positions(self.order, leaf_count * LEAF_SIZE),
            nodes,
            first_nodes=np.array(first_nodes[:-1]),
            leaves_per_bin=(self._subset.bin_size or LEAF_SIZE) // LEAF_SIZE,
            distance_scale=self._quantizer.distance_scale,
        )

    @staticmethod
    def estimate_build_cost(size: int, width: int) -> float:
        return size * (170 + 18 * width)

    @staticmethod
    def estimate_query_cost(visited_rows: float, width: int) -> float:
        return 800 + visited_rows / LEAF_SIZE * (100 + 7 * width)

    def order_queries(self, batch: QueryBatch, n_jobs: int | None) -> np.ndarray | None:
        """Put near queries together, so that the leaves they share are still in cache."""
        if self._tree.leaves.nbytes < _MIN_ORDERED_BYTES:
            return None
        codes = self._quantizer.quantize_subset(RowSubset(batch.queries), self._width, n_jobs)
        return batch.sort_by_bin(compute_query_order(codes, 64, n_jobs), self._subset.bin_size)

    def search_batch(self, batch: QueryBatch) -> SearchWork:
        quantized = self._quantizer.quantize_rows(batch.queries, batch.size, self._width)
        depth, capacity = len(self._tree.first_nodes), 2 * batch.heap.k + 64
        slots_shape = min(batch.size, SLOT_COUNT), capacity + _NODE_SIZE + PADDING
        traversal = Traversal(
            quantized.codes,
            quantized.errors + self._row_error,
            batch.starts,
            batch.stops,
            keys=np.empty(depth * FANOUT, np.int32),
            last_keys=np.empty(depth, np.int64),
            leaf_scores=np.empty(_NODE_SIZE, np.float32),
            positions=np.empty(slots_shape, np.int32),
            scores=np.empty(slots_shape, np.float32),
            slot_states=np.empty(SLOT_COUNT, SLOT_STATE),
            capacity=capacity,
        )
        context = self._reranker.create_context(
            batch.queries, batch.heap, batch.predicate, capacity + _NODE_SIZE
        )
        visits, candidates = search_tree(context, self._accumulator, self._tree, traversal)
        cost = batch.size * self.estimate_query_cost(visits * LEAF_SIZE / batch.size, self._width)
        return SearchWork(cost, candidates, visits * LEAF_SIZE)


@jit_kernel(vectorize=False)
def _fill_leaves(
    codes: np.ndarray,
    order: np.ndarray,
    leaves: np.ndarray,
    nodes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Transpose the codes of leaves `start` to `stop`, and write their boxes to `nodes`."""
    width = codes.shape[1]
    for leaf in range(start, stop):
        first = leaf * LEAF_SIZE
        for lane in range(LEAF_SIZE):
            position = np.uintp(order[minimum(first + lane, len(order) - 1)])
            for column in range(width):
                leaves[np.uintp(leaf), column, lane] = codes[position, column]
        for column in range(width):
            offset = first * width + column * LEAF_SIZE
            values = load_vector(leaves, offset, LEAF_SIZE)
            nodes[leaf // FANOUT, column, 0, leaf % FANOUT] = reduce_min(values)
            nodes[leaf // FANOUT, column, 1, leaf % FANOUT] = reduce_max(values)
            store_vector(
                leaves, offset, keep_lanes(values, 0, minimum(len(order) - first, LEAF_SIZE))
            )
