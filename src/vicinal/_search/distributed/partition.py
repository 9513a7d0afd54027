"""The tasks that workers run: one partition's index, and the steps of a search."""

from dataclasses import dataclass, replace

import numpy as np
from dask.sizeof import sizeof

from vicinal._search.base import IndexConfig, Neighbors
from vicinal._search.distributed.blocks import NumberedRows
from vicinal._search.distributed.routing import BoundingBox, QueryRouter, RoutingSpace
from vicinal._search.factory import build_index
from vicinal._search.filters import RowFilter
from vicinal._search.merge import get_kth_distances
from vicinal._search.validation import Matrix, to_dense, validate_matrix


@dataclass(frozen=True)
class QueryBatch:
    """Queries for their `k` nearest rows, or for all of them, within `distance_bounds`."""

    queries: Matrix
    k: int | None
    distance_bounds: np.ndarray
    row_filter: RowFilter | None
    first_partitions: np.ndarray | None = None  # the partition that each query searches first


@dataclass(frozen=True)
class PartitionInfo:
    """What the client knows about a partition."""

    size: int
    unique_size: int
    box: BoundingBox | None


@dataclass(frozen=True)
class PartitionView:
    """A partition's position among the others. `first_group` is set to search its unique rows."""

    position: int
    first_group: int | None


class Partition:
    """The index of some rows, which reports its size so that Dask moves tasks to it."""

    def __init__(self, rows: NumberedRows, config: IndexConfig, space: RoutingSpace | None) -> None:
        self._numbers, self._space = rows.numbers, space
        self._byte_count = 2 * sizeof(rows)
        self.info = PartitionInfo(0, 0, None)
        if len(rows.numbers):
            self._index = build_index(rows.points, config.metric, None, config.algorithm)
            box = BoundingBox.from_rows(rows.points, space.embedding) if space else None
            self.info = PartitionInfo(self._index.size, self._index.unique_index.size, box)

    def __sizeof__(self) -> int:
        return self._byte_count

    def get_groups(self) -> NumberedRows:
        """Return each row's index among this partition's unique rows."""
        groups = self._index.group_indices
        return NumberedRows(np.arange(self.info.size) if groups is None else groups, self._numbers)

    def search_first(self, view: PartitionView, batch: QueryBatch) -> Neighbors:
        """Search the queries that start in this partition."""
        return self._search_selected(
            view, batch, np.asarray(batch.first_partitions == view.position)
        )

    def search_remaining(self, view: PartitionView, batch: QueryBatch) -> Neighbors:
        """Search the other queries, unless the bounding box rules them out."""
        is_selected = np.ones(len(batch.distance_bounds), bool)
        if self._space and self.info.box:
            router = QueryRouter(to_dense(batch.queries), self._space)
            is_selected = router.check_overlap(self.info.box, batch.distance_bounds)
        if batch.first_partitions is not None:
            is_selected &= batch.first_partitions != view.position
        return self._search_selected(view, batch, is_selected)

    def _search_selected(
        self, view: PartitionView, batch: QueryBatch, is_selected: np.ndarray
    ) -> Neighbors:
        counts = np.zeros(len(is_selected), np.intp)
        if not is_selected.any():
            return Neighbors.allocate_entries(counts)
        index, numbers = self._index, self._numbers
        if view.first_group is not None:
            index = index.unique_index
            numbers = np.arange(view.first_group, view.first_group + index.size)
        selection = slice(None) if is_selected.all() else np.flatnonzero(is_selected)
        queries, bounds = batch.queries[selection], batch.distance_bounds[selection]
        row_filter = batch.row_filter and _select_rows(
            batch.row_filter.select_queries(selection), numbers
        )
        # One thread, because Dask runs a task on each core.
        if batch.k is None:
            found = index.query_radius(queries, bounds, 1, row_filter=row_filter)
        else:
            found = index.query_knn(
                queries, batch.k, 1, row_filter=row_filter, distance_bounds=bounds
            )
        counts[selection] = found.counts
        return Neighbors.from_counts(counts, numbers[found.rows], found.distances)


def assign_first_partitions(
    batch: QueryBatch, space: RoutingSpace, boxes: list[BoundingBox]
) -> QueryBatch:
    """Choose the partition that each query searches first."""
    router = QueryRouter(to_dense(validate_matrix(batch.queries)), space)
    return replace(batch, first_partitions=router.find_nearest_boxes(boxes))


def tighten_bounds(batch: QueryBatch, found: Neighbors, k: int) -> QueryBatch:
    """Limit each query to the k-th distance among the rows found so far."""
    bounds = np.minimum(batch.distance_bounds, get_kth_distances(found, k))
    return replace(batch, distance_bounds=bounds)


def _select_rows(row_filter: RowFilter, numbers: np.ndarray) -> RowFilter:
    """Return the filter for an index of the rows that have the increasing `numbers`."""
    mask, attributes, excluded = row_filter.mask, row_filter.attributes, row_filter.excluded_rows
    if excluded is not None:
        positions = np.searchsorted(numbers, excluded).clip(max=len(numbers) - 1)
        excluded = np.where(numbers[positions] == excluded, positions, -1)
    return replace(
        row_filter,
        mask=None if mask is None else mask[numbers],
        attributes=None if attributes is None else attributes[numbers],
        excluded_rows=excluded,
    )
