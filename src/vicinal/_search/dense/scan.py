"""A scan of quantized rows against groups of queries, for data of high intrinsic dimension.

Rows are stored in k-d order, in blocks with bounding boxes. A group of queries skips each block
whose box lies beyond all of their distance bounds.
"""

from dataclasses import dataclass

import numpy as np

from vicinal._search.dense.boxes import FANOUT, store_boxes
from vicinal._search.dense.generator import QueryBatch, RowSubset, SearchWork
from vicinal._search.dense.kd_order import compute_kd_order, compute_query_order
from vicinal._search.dense.quantization import QuantizedRows, ScalarQuantizer
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.scan_kernels import (
    HIT,
    MAX_PENDING_TILES,
    QUERY_STATE,
    ScanBatch,
    Tiles,
    scan_blocks,
)
from vicinal._search.dense.schemes import QuantizationScheme
from vicinal._search.dense.statistics import SampleStatistics, sample_row_indices
from vicinal._search.simd.accumulators import select_float_accumulator
from vicinal._search.simd.intrinsics import allocate_aligned
from vicinal._search.simd.tile import GROUP_SIZE, get_tile_height
from vicinal._search.sorting import PADDING
from vicinal._utils.parallel import run_parallel_chunks

_MIN_BLOCK_SIZE, _MAX_BLOCK_COUNT = 128, 4096
_SPAN_BYTES = 2**18
_SEED_ROWS_PER_NEIGHBOR = 28
_MIN_SEED_BLOCKS, _MIN_UNORDERED_SEED_BLOCKS = 10, 32
_BUCKETS_PER_NEIGHBOR = 4
_MAX_CHEAP_DISTANCE_COST = 90
_MAX_SPARE_CAPACITY = 2048
_MAX_TILE_HEIGHT = 64
_GROUP_SPREAD = 2.2  # a group of near queries needs as many blocks as this many independent ones


class QuantizedScan:
    """The rows of a subset under one quantization scheme."""

    def __init__(
        self,
        subset: RowSubset,
        statistics: SampleStatistics,
        scheme: QuantizationScheme,
        n_jobs: int | None,
        order: np.ndarray | None = None,
    ) -> None:
        """`order` is the order of the rows in another index of the same subset, if there is one."""
        self.subset, self.scheme = subset, scheme
        self.box_accumulator = select_float_accumulator(statistics.p)
        self.quantizer = ScalarQuantizer(
            statistics, scheme.max_code, scheme.clip_margin, scheme.max_radius
        )
        row_terms: dict[int, np.ndarray] = {}
        errors = []

        def record_chunk(positions: slice, rows: np.ndarray, quantized: QuantizedRows) -> None:
            row_terms[positions.start] = scheme.compute_row_terms(quantized).astype(
                scheme.word_dtype
            )
            if scheme.max_code:
                errors.append(float(quantized.errors.max()))
            else:  # the query's error covers the float32 rounding of the rows
                errors.append(self.quantizer.compute_embedding_error(rows))

        codes = self.quantizer.quantize_subset(subset, scheme.width, n_jobs, record_chunk)
        self.max_row_error = max(errors)
        self.block_size = (
            1 << (max(_MIN_BLOCK_SIZE, subset.size // _MAX_BLOCK_COUNT) - 1).bit_length()
        )
        self.has_boxes = not statistics.has_concentrated_distances
        if order is None and self.has_boxes:
            order = compute_kd_order(codes, self.block_size, n_jobs, subset.bin_size)
        elif order is None:  # shuffled, so that the first blocks give typical distance bounds
            size = subset.size
            order = np.arange(size) if subset.bin_size else sample_row_indices(size, size)
        self.order = order
        terms = np.concatenate([row_terms[start] for start in sorted(row_terms)])
        self.tiles = self._build_tiles(codes, terms, n_jobs)

    def _build_tiles(self, codes: np.ndarray, row_terms: np.ndarray, n_jobs: int | None) -> Tiles:
        scheme, size, block_size = self.scheme, len(codes), self.block_size
        block_count, height = -(-size // block_size), get_tile_height(scheme.word_dtype)
        tiles_per_block, segment_count = block_size // height, row_terms.shape[1]
        padded_order = np.append(self.order, self.order[-1:].repeat(-size % block_size))
        tile_positions = padded_order.reshape(block_count, tiles_per_block, height)
        line_shape = segment_count, 1 + scheme.word_count // segment_count, height
        lines = allocate_aligned((block_count, tiles_per_block, *line_shape), scheme.word_dtype)
        box_shape = -(-block_count // FANOUT), scheme.width * self.has_boxes, 2, FANOUT
        boxes = allocate_aligned(box_shape, np.float32)

        def fill_blocks(start: int, stop: int) -> None:
            positions = tile_positions[start:stop]
            block_codes = codes.take(positions, axis=0)
            words = scheme.pack_codes(block_codes, scheme.row_encoding)
            words = words.reshape(*positions.shape, segment_count, -1)
            lines[start:stop, :, :, 0] = row_terms.take(positions, axis=0).swapaxes(2, 3)
            lines[start:stop, :, :, 1:] = words.transpose(0, 1, 3, 4, 2)
            if self.has_boxes:
                store_boxes(codes, positions.reshape(-1), block_size, boxes, start)

        chunk_size = 1 + 2**18 // (block_size * (scheme.width + 4))
        run_parallel_chunks(fill_blocks, block_count, chunk_size, n_jobs)
        min_score, max_score = -1.0, float(np.finfo(np.float32).max)
        if scheme.max_code:
            max_score = 2.0 ** (15 if scheme.word_dtype is np.int16 else 31) - 1
            min_score = -1 - max_score
        return Tiles(
            lines.reshape(block_count * tiles_per_block, -1, height),
            self.subset.get_padded_rows(self.order, block_count * block_size),
            self.subset.get_padded_positions(self.order, block_count * block_size),
            boxes,
            block_count,
            tiles_per_block,
            blocks_per_span=max(1, _SPAN_BYTES // lines[0].nbytes),
            min_score=min_score,
            max_score=max_score,
            distance_scale=self.quantizer.distance_scale,
            score_factor=scheme.score_factor,
            box_error=self.max_row_error * scheme.subtracts_row_errors,
        )


@dataclass(frozen=True)
class ScanSearch:
    """Generates the rows of a `QuantizedScan` whose scores are within a query's limit.

    A query that exceeds `budget` candidates is abandoned with a count of -1.
    """

    scan: QuantizedScan
    reranker: Reranker
    budget: int
    batch_size: int = 80 * GROUP_SIZE

    @staticmethod
    def estimate_overhead(row_count: float, box_width: int, k: int) -> float:
        """Return the cost per query of bounding the blocks and taking the seed hits."""
        block_count = min(row_count / _MIN_BLOCK_SIZE, _MAX_BLOCK_COUNT)
        return 2000 + 40 * k + block_count * (4 + box_width / 2)

    def order_queries(self, batch: QueryBatch, n_jobs: int | None) -> np.ndarray | None:
        """Put queries that need the same blocks into one group."""
        scan, order = self.scan, None
        if self.scan.has_boxes:
            codes = scan.quantizer.quantize_subset(
                RowSubset(batch.queries), scan.scheme.width, n_jobs
            )
            order = compute_query_order(codes, GROUP_SIZE, n_jobs)
        return batch.sort_by_bin(order, scan.subset.bin_size)

    def search_batch(self, batch: QueryBatch) -> SearchWork:
        scan, tiles = self.scan, self.scan.tiles
        scan_batch = self._create_batch(batch)
        states, capacity = scan_batch.states[: batch.size], scan_batch.candidate_positions.shape[1]
        context = self.reranker.create_context(batch.queries, batch.heap, batch.predicate, capacity)
        visit_count = scan_blocks(
            context, scan.scheme.accumulator, scan.box_accumulator, tiles, scan_batch
        )

        range_blocks = max(1, int((states["stop_block"] - states["first_block"]).sum()))
        scanned_blocks = range_blocks * (1 - (1 - visit_count / range_blocks) ** _GROUP_SPREAD)
        seed_blocks = batch.size * scan_batch.seed_block_count
        scanned_rows = min(scanned_blocks + seed_blocks, range_blocks) * scan.block_size
        range_rows = range_blocks * scan.block_size / batch.size
        overhead = self.estimate_overhead(range_rows, tiles.boxes.shape[1], batch.heap.k)
        return SearchWork(
            scanned_rows * scan.scheme.row_cost + batch.size * overhead,
            int(states["reranked_count"].sum()),
            (visit_count + seed_blocks / 2) * scan.block_size,
        )

    def _count_seed_blocks(self, batch: QueryBatch) -> int:
        """Return how many blocks a group scores in full, to find its first distance bounds."""
        if batch.heap.distance_bounds.max() < np.inf:
            return 0
        block_count = -(-_SEED_ROWS_PER_NEIGHBOR * batch.heap.k // self.scan.block_size)
        return min(
            max(
                block_count, _MIN_SEED_BLOCKS if self.scan.has_boxes else _MIN_UNORDERED_SEED_BLOCKS
            ),
            self.scan.tiles.block_count,
        )

    def _create_batch(self, batch: QueryBatch) -> ScanBatch:
        scan, scheme, tiles, k = self.scan, self.scan.scheme, self.scan.tiles, batch.heap.k
        group_size = GROUP_SIZE if batch.size > 1 else 1
        group_count = -(-batch.size // group_size)
        padded_size = group_count * group_size
        quantized = scan.quantizer.quantize_rows(batch.queries, padded_size, scheme.width)
        states = np.zeros(padded_size, QUERY_STATE)
        states["error"] = quantized.errors + (scan.max_row_error - tiles.box_error)
        states["offset"] = scheme.compute_score_offsets(quantized)
        bin_size = max(scan.subset.bin_size or 0, scan.block_size)
        states["start"][: batch.size], states["stop"][: batch.size] = batch.starts, batch.stops
        states["first_block"] = (states["start"] & -bin_size) // scan.block_size
        stop_blocks = ((states["stop"] + bin_size - 1) & -bin_size) // scan.block_size
        states["stop_block"] = np.minimum(stop_blocks, tiles.block_count)
        budgets = states["budget"]
        budgets[: batch.size], budgets[batch.size :] = self.budget, -1
        if (is_unsupported := scheme.find_unsupported_queries(quantized)) is not None:
            budgets[is_unsupported] = -1

        limits = np.empty((group_count + 1, GROUP_SIZE), scheme.word_dtype)
        limits[-1] = tiles.max_score
        # The more a distance costs, the more it pays to choose among many candidates by score.
        capacity = 3 * k + int(min(self.reranker.distance_cost**2 / 100, _MAX_SPARE_CAPACITY))
        seed_count = self._count_seed_blocks(batch) * tiles.tiles_per_block
        slot_count = max(seed_count, MAX_PENDING_TILES)
        bucket_count = -(-_BUCKETS_PER_NEIGHBOR * k // _MAX_TILE_HEIGHT) * _MAX_TILE_HEIGHT
        words = scheme.pack_queries(quantized).reshape(group_count, group_size, -1)
        return ScanBatch(
            words=words.swapaxes(1, 2).copy(),
            codes=quantized.codes,
            states=states,
            limits=limits,
            box_scores=np.empty((padded_size, FANOUT * (len(tiles.boxes) + 1)), np.float32),
            candidate_positions=np.empty((padded_size, capacity + PADDING), np.int32),
            candidate_scores=np.empty((padded_size, capacity + PADDING), np.float32),
            scores=np.empty((slot_count, GROUP_SIZE, tiles.lines.shape[2]), scheme.word_dtype),
            hits=np.empty(max(seed_count, MAX_PENDING_TILES * GROUP_SIZE) + 1, HIT),
            slot_tiles=np.empty(slot_count, np.intp),
            bucket_scores=np.empty(bucket_count + PADDING, np.float32),
            bucket_lines=bucket_count // tiles.lines.shape[2],
            seed_block_count=seed_count // tiles.tiles_per_block,
            has_cheap_distances=self.reranker.distance_cost <= _MAX_CHEAP_DISTANCE_COST,
        )
