"""Neighbor lists for tables in which a category with many levels causes huge ties.

A categorical difference is 0 or 1. Rows that differ only in such columns are therefore equally far
from a query that shares no level with them, and with 10,000 levels that tie has 10,000 distinct
points. Here they form one group, found in a small index that ignores those columns. The few rows
that do share a level with the query are removed from their groups and listed one by one.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._search import Index, MixedMinkowskiMetric, Neighbors, build_index
from vicinal._search.deduplicated import find_duplicate_groups
from vicinal._search.dense.rerank import Reranker
from vicinal._search.merge import merge_neighbors
from vicinal._utils.csr import compute_entry_ranks, expand_row_indices
from vicinal._voting.groups import EntryRows, GroupedEntries, RowGroups
from vicinal._voting.neighbor_batch import NeighborBatch
from vicinal._voting.sources import Candidates, QuerySet

_SAMPLE_SIZE = 2048
_MIN_LEVEL_COUNT = 256  # in the sample; a smaller tie is cheap to list
_MIN_GROUP_SIZE = 512


def find_tying_columns(index: Index) -> list[int]:
    """Return the categorical columns with many levels, if many rows differ in those alone."""
    metric = index.metric
    if index.size < _MIN_GROUP_SIZE or not isinstance(metric, MixedMinkowskiMetric):
        return []
    categorical = np.flatnonzero(metric.is_categorical & (metric.weights > 0)).tolist()
    if not categorical or not isinstance(index.points, ndarray):
        return []
    rng = np.random.default_rng(0)
    sample = index.points[rng.choice(index.size, min(_SAMPLE_SIZE, index.size), replace=False)]
    columns = [c for c in categorical if len(np.unique_values(sample[:, c])) >= _MIN_LEVEL_COUNT]
    if not columns:
        return []
    sizes = np.bincount(_group_rows(sample, metric, columns))
    mean_group_size = sizes @ (sizes - 1) / len(sample) ** 2 * index.size  # of a random row
    return columns if mean_group_size >= _MIN_GROUP_SIZE else []


def _group_rows(points: ndarray, metric: MixedMinkowskiMetric, ignored: list[int]) -> ndarray:
    """Number the rows that are equal in every column that counts, apart from `ignored`."""
    is_compared = metric.weights > 0
    for start, stop in *metric.vector_ranges, *((c, c + 2) for c in metric.geo_columns):
        is_compared[start:stop] = is_compared[start]
    is_compared[ignored] = False
    return find_duplicate_groups(np.where(is_compared, points, 0))


class _LevelIndex(NamedTuple):
    """The rows sorted by their level in one column."""

    column: int
    levels: ndarray
    rows: ndarray

    def count_matches(self, queries: ndarray) -> ndarray:
        levels = queries[:, self.column]
        return self.levels.searchsorted(levels, "right") - self.levels.searchsorted(levels)

    def list_matches(self, queries: ndarray, stride: int) -> ndarray:
        """Return query × stride + row for each row that has a query's level."""
        counts = self.count_matches(queries)
        starts = self.levels.searchsorted(queries[:, self.column])
        rows = self.rows[starts.repeat(counts) + compute_entry_ranks(counts)]
        return np.arange(len(queries)).repeat(counts) * stride + rows


class CategoryTieSource:
    """Group `i` is training row `i` alone. The groups of tied rows follow from `n_rows` on."""

    def __init__(self, index: Index, columns: list[int], sample_weight: ndarray | None) -> None:
        points, metric = index.points, index.metric
        assert isinstance(metric, MixedMinkowskiMetric)
        self.columns, self.n_rows = columns, index.size
        self.tie_indices = _group_rows(points, metric, columns)
        rows = np.arange(self.n_rows)
        self.groups = RowGroups(
            np.concatenate([rows, self.n_rows + self.tie_indices]),
            np.concatenate([rows, rows]),
            self.n_rows + self.tie_indices.max() + 1,
            sample_weight,
        )
        tie_points = points[self.groups.representatives[self.n_rows :]]
        tie_points[:, columns] = 0
        self.tie_index = build_index(tie_points, metric)
        self.reranker = Reranker(points, metric)

        rows = rows[self.groups.counts[: self.n_rows] > 0]
        orders = [rows[np.argsort(points[rows, column])] for column in columns]
        self.level_indexes = [
            _LevelIndex(column, points[order, column], order)
            for column, order in zip(columns, orders, strict=True)
        ]
        self.level_count = max(len(np.unique_values(i.levels)) for i in self.level_indexes)

    def is_worthwhile(self, queries: ndarray) -> ndarray:
        """Return whether each query shares a level with fewer rows than a tie could list."""
        return self._count_matches(queries) <= self.level_count

    def estimate_entry_count(self, queries: QuerySet, width: int) -> int:
        return min(width, self.tie_index.size) + self._count_matches(queries.points).max()

    def find_nearest(self, queries: QuerySet, width: int) -> Candidates:
        width, n_rows, points = min(width, self.tie_index.size), self.n_rows, queries.points
        mismatching = np.array(points, float)
        mismatching[:, self.columns] = 1
        ties = self.tie_index.query_knn(mismatching, width, queries.n_jobs)

        matches = [levels.list_matches(points, n_rows) for levels in self.level_indexes]
        listed = removed = np.unique(np.concatenate(matches))
        if (excluded := queries.excluded_indices) is not None:
            is_member = (excluded >= 0) & (self.groups.counts[excluded] > 0)
            excluded = (np.arange(len(queries)) * n_rows + excluded)[is_member]
            listed, removed = np.setdiff1d(listed, excluded), np.union1d(listed, excluded)
        is_complete = width == self.tie_index.size
        # Past the last tie that was fetched, the merged list could lack a nearer one.
        radii = np.where(is_complete, np.inf, ties.distances[width - 1 :: width])
        offsets = listed.searchsorted(np.arange(len(queries) + 1) * n_rows)
        singles = self.reranker.rerank_candidates(
            points, offsets, listed % n_rows, radii=radii, n_jobs=queries.n_jobs
        )
        found = merge_neighbors([singles, ties._replace(rows=n_rows + ties.rows)])
        grouped = GroupedEntries(self.groups, found.rows, self._locate_rows(found, removed))
        batch = NeighborBatch.from_groups(queries.indices, found, grouped, queries.n_jobs)
        return Candidates(batch, is_complete)

    def _count_matches(self, queries: ndarray) -> ndarray:
        return np.sum([levels.count_matches(queries) for levels in self.level_indexes], axis=0)

    def _locate_rows(self, found: Neighbors, pairs: ndarray) -> EntryRows:
        """Find the entry of each row's tie, for `pairs` of the form query × n_rows + row."""
        queries, rows = np.divmod(pairs, self.n_rows)
        stride = self.groups.n_groups
        keys = queries * stride + self.n_rows + self.tie_indices[rows]
        entry_keys = expand_row_indices(found.offsets) * stride + found.rows
        order = np.argsort(entry_keys)
        entries = order[entry_keys[order].searchsorted(keys).clip(max=len(order) - 1)]
        selected = np.flatnonzero(entry_keys[entries] == keys)
        selected = selected[np.argsort(entries[selected], kind="stable")]
        return EntryRows(entries[selected], rows[selected])
