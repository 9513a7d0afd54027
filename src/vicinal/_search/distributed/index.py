"""The client's side of a partitioned index, which builds the task graphs."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import batched
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from vicinal._search.base import Index, IndexConfig, Neighbors
from vicinal._search.distances.registry import (
    MetricLike,
    MetricSpec,
    create_native_metric,
    resolve_metric,
)
from vicinal._search.distributed.blocks import (
    MAX_ROUTED_FEATURES,
    BlockSummary,
    attach_row_numbers,
    combine_covariances,
    draw_sample,
    summarize_block,
)
from vicinal._search.distributed.partition import (
    Partition,
    PartitionView,
    QueryBatch,
    assign_first_partitions,
    tighten_bounds,
)
from vicinal._search.distributed.routing import RoutingSpace
from vicinal._search.distributed.shuffle import shuffle_blocks
from vicinal._search.filters import RowFilter
from vicinal._search.merge import concatenate_neighbors, merge_neighbors
from vicinal._search.validation import Matrix, validate_filter, validate_k, validate_radii
from vicinal._utils.cluster import check_worker_versions, compute_tasks
from vicinal._utils.dask import Delayed, broadcast_value, to_row_blocks

_MAX_GRAPH_BYTES = 8_000_000  # of the queries in one graph; Dask warns from 10 MB
_MAX_RESULT_BYTES = 24_000_000  # of the result of one task
_BYTES_PER_NEIGHBOR = 16
_MERGE_FAN_IN = 8


class PartitionedIndex(Index):
    """An index of a Dask array. It ignores `n_jobs`, because the cluster decides."""

    def __init__(
        self,
        points: da.Array,
        metric: MetricLike,
        params: dict[str, Any] | None,
        algorithm: str,
    ) -> None:
        name = metric.name if isinstance(metric, MetricSpec) else metric
        if name == "precomputed":
            raise ValueError("Precomputed distances cannot be a Dask array: compute it first.")
        check_worker_versions()
        params = {key: value for key, value in (params or {}).items() if value is not None}
        is_estimated = metric in ("seuclidean", "mahalanobis") and not params.keys() & {"V", "VI"}
        allow_nan = name == "nan_euclidean"

        blocks, summaries = _summarize_blocks(points, allow_nan, name if is_estimated else None)
        if is_estimated:
            params["V"] = combine_covariances(summaries)
        self.config = IndexConfig(resolve_metric(points, metric, params), algorithm)
        self._space = _create_routing_space(self.config, summaries)

        sizes = [summary.row_count for summary in summaries]
        self.size = sum(sizes)
        self.points = da.concatenate(
            [
                da.from_delayed(block, (size, points.shape[1]), points.dtype)
                for block, size in zip(blocks, sizes, strict=True)
            ]
        )
        parts = [
            dask.delayed(attach_row_numbers)(block, first_row, allow_nan)
            for block, first_row in zip(blocks, _compute_starts(sizes), strict=True)
        ]
        if self._space:
            parts = shuffle_blocks(parts, summaries, self._space.embedding)
        settings = broadcast_value(self.config), broadcast_value(self._space)
        partitions = dask.persist(*[dask.delayed(Partition)(part, *settings) for part in parts])
        infos = compute_tasks(*[partition.info for partition in partitions])
        self._partitions = [part for part, info in zip(partitions, infos, strict=True) if info.size]
        self._infos = [info for info in infos if info.size]
        self._views = [PartitionView(position, None) for position in range(len(self._infos))]

    @cached_property
    def unique_index(self) -> Index:
        """Duplicates are merged within each partition, so a row remains at most once in each."""
        sizes = [info.unique_size for info in self._infos]
        if sum(sizes) == self.size:
            return self
        unique_index = copy(self)
        unique_index.size, unique_index.group_indices = sum(sizes), None
        unique_index._views = [PartitionView(*pair) for pair in enumerate(_compute_starts(sizes))]
        return unique_index

    @cached_property
    def group_indices(self) -> np.ndarray | None:  # type: ignore[override]
        if self.unique_index is self:
            return None
        group_indices = np.empty(self.size, np.intp)
        starts = _compute_starts([info.unique_size for info in self._infos])
        groups = compute_tasks(*[partition.get_groups() for partition in self._partitions])
        for start, partition_groups in zip(starts, groups, strict=True):
            group_indices[partition_groups.numbers] = start + partition_groups.points
        return group_indices

    def query_knn(
        self,
        queries: Matrix,
        k: int,
        n_jobs: int | None = None,
        *,
        row_filter: RowFilter | None = None,
        distance_bounds: np.ndarray | None = None,
    ) -> Neighbors:
        is_ragged = row_filter is not None or distance_bounds is not None
        validate_k(min(k, self.size) if is_ragged else k, self.size)
        bounds = np.inf if distance_bounds is None else distance_bounds
        return self._search_batches(queries, k, bounds, row_filter)

    def query_radius(
        self,
        queries: Matrix,
        radius: ArrayLike,
        n_jobs: int | None = None,
        *,
        row_filter: RowFilter | None = None,
    ) -> Neighbors:
        return self._search_batches(queries, None, radius, row_filter)

    def _search_batches(
        self, queries: Matrix, k: int | None, bounds: ArrayLike, row_filter: RowFilter | None
    ) -> Neighbors:
        check_worker_versions()
        query_count, feature_count = queries.shape
        bounds = validate_radii(bounds, query_count)
        validate_filter(row_filter, query_count, self.size)
        query_bytes = sizeof(queries) // query_count if issparse(queries) else 8 * feature_count
        graph_size = max(1, _MAX_GRAPH_BYTES // (query_bytes + bounds.itemsize))
        batch_size = min(graph_size, 1 + _MAX_RESULT_BYTES // (_BYTES_PER_NEIGHBOR * (k or 1)))
        batch_size = -(-query_count // -(-query_count // batch_size))  # of equal sizes

        def create_batch(start: int) -> Delayed:
            selection = slice(start, start + batch_size)
            batch_filter = row_filter and row_filter.select_queries(selection)
            operands = k, broadcast_value(bounds[selection]), broadcast_value(batch_filter)
            return dask.delayed(QueryBatch)(_to_delayed(queries[selection]), *operands)

        results: list[Neighbors] = []
        running: Sequence[Delayed] = []  # the next graph is submitted first, so workers never wait
        for starts in batched(
            range(0, query_count, batch_size), graph_size // batch_size, strict=False
        ):
            submitted = dask.persist(*[self._build_graph(create_batch(i), k) for i in starts])
            results += compute_tasks(*running) if running else ()
            running = submitted
        return concatenate_neighbors([*results, *compute_tasks(*running)])

    def _build_graph(self, batch: Delayed, k: int | None) -> Delayed:
        """Search the nearest partition first, since its k-th distance rules out most others."""

        def search_partitions(method: object, batch: Delayed) -> list[Delayed]:
            pairs = zip(self._partitions, self._views, strict=True)
            return [dask.delayed(method)(partition, view, batch) for partition, view in pairs]

        found = []
        if self._space and k is not None:
            boxes = broadcast_value([info.box for info in self._infos])
            batch = dask.delayed(assign_first_partitions)(
                batch, broadcast_value(self._space), boxes
            )
            found = [_merge_results(search_partitions(Partition.search_first, batch), k)]
            batch = dask.delayed(tighten_bounds)(batch, found[0], k)
        remaining = _merge_results(search_partitions(Partition.search_remaining, batch), k)
        return _merge_results([*found, remaining], k)


def _summarize_blocks(
    points: da.Array, allow_nan: bool, estimated_metric: MetricLike | None
) -> tuple[list[Delayed], list[BlockSummary]]:
    """Return the blocks of `points` that have rows, and their summaries."""
    blocks, row_counts = to_row_blocks(points)
    if estimated_metric or np.isnan(row_counts).any() or points.shape[1] <= MAX_ROUTED_FEATURES:
        summarize = dask.delayed(summarize_block)
        summaries = compute_tasks(*[summarize(b, allow_nan, estimated_metric) for b in blocks])
    else:  # the chunks say enough, which saves a pass over the rows
        summaries = tuple(BlockSummary(int(row_count)) for row_count in row_counts)
    filled = [position for position, summary in enumerate(summaries) if summary.row_count]
    if not filled:
        raise ValueError("There are no rows to search: the Dask array is empty.")
    return [blocks[i] for i in filled], [summaries[i] for i in filled]


def _create_routing_space(
    config: IndexConfig, summaries: list[BlockSummary]
) -> RoutingSpace | None:
    """Return None where bounding boxes do not exist, or would rule out too little."""
    if len(summaries) == 1 or any(summary.sample is None for summary in summaries):
        return None
    sample = draw_sample(summaries)
    metric = create_native_metric(config.metric, sample.shape[1])
    if metric is None or metric.p < 1:
        return None
    return RoutingSpace(metric, metric.create_embedding(sample))


def _merge_results(results: list[Delayed], k: int | None) -> Delayed:
    while len(results) > 1:
        groups = batched(results, _MERGE_FAN_IN, strict=False)
        results = [dask.delayed(_merge_parts)(k, *group) for group in groups]
    return results[0]


def _merge_parts(k: int | None, *parts: Neighbors) -> Neighbors:
    """Take separate arguments, because Dask optimizes the whole graph for each list of tasks."""
    return merge_neighbors(parts, k)


def _to_delayed(queries: Matrix) -> Delayed:
    if isinstance(queries, da.Array):
        return to_row_blocks(queries.rechunk(-1))[0][0]
    return broadcast_value(queries)


def _compute_starts(sizes: Sequence[int]) -> list[int]:
    return np.cumsum([0, *sizes[:-1]]).tolist()
