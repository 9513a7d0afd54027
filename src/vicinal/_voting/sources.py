"""Where neighbor lists come from: an index of the training rows, or of their duplicate groups."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from vicinal._search import Index, Neighbors, RowFilter
from vicinal._search.validation import Matrix
from vicinal._voting.groups import EntryRows, GroupedEntries, RowGroups
from vicinal._voting.kernels import NO_FLOATS, NO_INTEGERS, NeighborEntries
from vicinal._voting.neighbor_batch import NeighborBatch


@dataclass(frozen=True)
class QuerySet:
    """Some of the queries of one call, with the rows that each must ignore."""

    indices: ndarray  # in the whole call, ascending
    points: Matrix
    excluded_indices: ndarray | None
    row_filter: RowFilter | None
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.indices)

    def select_queries(self, selection: slice | ndarray) -> QuerySet:
        """Return the queries at the ascending indices `selection`."""
        indices = self.indices[selection]
        if len(indices) == len(self):
            return self
        return QuerySet(
            indices,
            self.points[selection],
            None if self.excluded_indices is None else self.excluded_indices[selection],
            None if self.row_filter is None else self.row_filter.select_queries(selection),
            self.n_jobs,
        )


class Candidates(NamedTuple):
    """The beginning of each query's neighbor list."""

    batch: NeighborBatch
    is_complete: ndarray | bool  # per query: no further row is eligible


class NeighborSource(Protocol):
    def estimate_entry_count(self, queries: QuerySet, width: int) -> int:
        """Return an upper bound on the entries per query that `find_nearest` lists."""

    def find_nearest(self, queries: QuerySet, width: int) -> Candidates:
        """Return at least the `width` nearest entries of each query, if there are as many."""


class IndexSource:
    """Neighbor lists from one index. With `group_indices`, its rows are groups of duplicates."""

    def __init__(
        self, index: Index, sample_weight: ndarray | None, group_indices: ndarray | None = None
    ) -> None:
        self.index, self.sample_weight, self.group_indices = index, sample_weight, group_indices
        self.groups: RowGroups | None = None
        if group_indices is not None:
            rows = np.arange(len(group_indices))
            self.groups = RowGroups(group_indices, rows, index.size, sample_weight)

    def estimate_entry_count(self, queries: QuerySet, width: int) -> int:
        return min(width, self.index.size)

    def find_nearest(self, queries: QuerySet, width: int) -> Candidates:
        width = min(width, self.index.size)
        row_filter = queries.row_filter
        found = self.index.query_knn(queries.points, width, queries.n_jobs, row_filter=row_filter)
        is_complete = width == self.index.size or (row_filter is not None and found.counts < width)
        return Candidates(self.build_batch(queries, found), is_complete)

    def find_within(self, queries: QuerySet, radii: ndarray) -> NeighborBatch:
        """Return the entries within each query's radius."""
        found = self.index.query_radius(
            queries.points, radii, queries.n_jobs, row_filter=queries.row_filter
        )
        return self.build_batch(queries, found)

    def build_batch(self, queries: QuerySet, found: Neighbors) -> NeighborBatch:
        """Attach row counts and sample weights to the search result `found`."""
        if self.groups is not None:
            grouped = GroupedEntries(self.groups, found.rows, self._find_excluded(queries, found))
            return NeighborBatch.from_groups(queries.indices, found, grouped, queries.n_jobs)
        counts = weights = NO_FLOATS
        if self.sample_weight is not None:
            weights = self.sample_weight.take(found.rows)
            weights[self._find_excluded(queries, found).entries] = 0
            counts = np.sign(weights)
        elif queries.excluded_indices is not None:
            counts = weights = np.ones(len(found.rows))
            counts[self._find_excluded(queries, found).entries] = 0
        entries = NeighborEntries(found.offsets, found.distances, counts, weights)
        return NeighborBatch(queries.indices, entries, found.rows, None, queries.n_jobs)

    def _find_excluded(self, queries: QuerySet, found: Neighbors) -> EntryRows:
        """Return the entries that contain their query's excluded row."""
        if (rows := queries.excluded_indices) is None:
            return EntryRows(NO_INTEGERS, NO_INTEGERS)
        is_excluded = rows >= 0
        if self.sample_weight is not None:
            is_excluded &= self.sample_weight[rows] > 0  # any other row is in no group
        targets = rows if self.group_indices is None else self.group_indices[rows]
        targets = np.where(is_excluded, targets, -1)
        entries = np.flatnonzero(found.rows == targets.repeat(found.counts))
        return EntryRows(entries, rows[found.offsets.searchsorted(entries, "right") - 1])
