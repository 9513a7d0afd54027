"""Add and remove rows without rebuilding the index.

An updated index keeps the large base index of its predecessor. Removed rows stay in the base as
tombstones, which a mask hides, and added rows go into a second, small index. Once the changes are a
noticeable share of the base, one new index replaces both.

Nothing is modified in place, so a running query is not affected by an update.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from vicinal._search.base import Index, IndexConfig
from vicinal._search.factory import build_index
from vicinal._search.filters import RowFilter
from vicinal._search.merge import merge_heaps
from vicinal._search.precomputed import PrecomputedIndex
from vicinal._search.top_k import TopKHeap
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, to_dense

# Bounds the cost of an update, which rebuilds the added rows' index, and the extra cost of a query.
_MAX_CHANGED_FRACTION = 1 / 32


def add_rows(index: Index, points: Matrix) -> Index:
    """Return an index of the rows of `index` followed by a copy of `points`."""
    current = _convert_to_segmented(index)
    base_points = current.base.index.points
    # Building an index validates the rows, with errors that count from the first new one.
    points = _build_like(current.config, points, copy=True).points
    width, expected_width = points.shape[1], base_points.shape[1]
    if width != expected_width:
        raise ValueError(f"The new rows have {width} columns, but the index has {expected_width}.")
    # Sparse and dense indexes round distances differently, so all rows take the base's format.
    points = sparse.csr_array(points) if sparse.issparse(base_points) else to_dense(points)
    if current.added is not None:
        points = _stack_rows([current.added.points, points])
    return _assemble_index(current.base, points, current.config)


def remove_rows(index: Index, positions: ArrayLike) -> Index:
    """Return an index of the rows of `index` other than those at `positions`."""
    current = _convert_to_segmented(index)
    is_kept = np.ones(index.size, bool)
    is_kept[np.asarray(positions, np.intp)] = False
    if not is_kept.any():
        raise ValueError(f"Cannot remove all {index.size} rows: at least one must remain.")
    is_kept_in_base, is_kept_in_added = np.split(is_kept, [current.base.size])
    added = current.added if is_kept_in_added.any() else None
    added_points = added.points[is_kept_in_added] if added else None
    return _assemble_index(current.base.keep_rows(is_kept_in_base), added_points, current.config)


@dataclass(eq=False)
class BaseSegment:
    """An index with tombstones. A row's position counts only the live rows before it."""

    index: TopKIndex
    is_live: np.ndarray | None = None  # None if every row is live
    _last_attributes: tuple[np.ndarray, np.ndarray] | None = field(default=None, init=False)

    @cached_property
    def size(self) -> int:
        return self.index.size if self.is_live is None else int(np.count_nonzero(self.is_live))

    @cached_property
    def _positions(self) -> np.ndarray:
        positions = np.zeros(self.index.size, np.intp)
        positions[self._live_rows] = np.arange(self.size)
        return positions

    @cached_property
    def _live_rows(self) -> np.ndarray:
        return self.select_live(np.arange(self.index.size))

    def keep_rows(self, is_kept: np.ndarray) -> BaseSegment:
        """Return a segment of the positions where `is_kept` is true."""
        return self if is_kept.all() else BaseSegment(self.index, self._expand_values(is_kept))

    def select_live(self, values: Matrix) -> Matrix:
        """Return the part of the per-row `values` that belongs to live rows."""
        return values if self.is_live is None else values[self.is_live]

    def convert_to_positions(self, rows: np.ndarray) -> np.ndarray:
        """`rows` may include the uninitialized entries of a heap."""
        return rows if self.is_live is None else self._positions.take(rows, mode="clip")

    def convert_filter(self, row_filter: RowFilter | None) -> RowFilter | None:
        """Convert a filter on positions to one on the rows of `index` that hides tombstones."""
        if self.is_live is None:
            return row_filter
        row_filter = row_filter or RowFilter()
        mask, attributes, excluded = (
            row_filter.mask,
            row_filter.attributes,
            row_filter.excluded_rows,
        )
        if excluded is not None:
            excluded = np.where(excluded < 0, -1, self._live_rows[excluded])
        return replace(
            row_filter,
            mask=self.is_live if mask is None else self._expand_values(mask),
            attributes=None if attributes is None else self._expand_attributes(attributes),
            excluded_rows=excluded,
        )

    def _expand_values(self, values: np.ndarray) -> np.ndarray:
        """Return per-position `values` for every row of `index`, with zeros at tombstones."""
        if self.is_live is None:
            return values
        expanded = np.zeros((self.index.size, *values.shape[1:]), values.dtype)
        expanded[self.is_live] = values
        return expanded

    def _expand_attributes(self, attributes: np.ndarray) -> np.ndarray:
        """Return the same array for the same buffer: `index` caches sort orders by address."""
        last = self._last_attributes
        if last is None or last[0].__array_interface__ != attributes.__array_interface__:
            last = self._last_attributes = attributes, self._expand_values(attributes)
        return last[1]


class SegmentedIndex(TopKIndex):
    """The live rows of `base` followed by the rows of `added`, numbered from 0 without gaps."""

    def __init__(self, base: BaseSegment, added: TopKIndex | None, config: IndexConfig) -> None:
        self.base, self.added, self.config, self.metric = base, added, config, base.index.metric
        self.size = base.size + (added.size if added else 0)

    def __reduce__(self) -> tuple[object, ...]:
        return _build_like, (self.config, self.points)  # leaves no trace of removed rows

    @cached_property
    def points(self) -> Matrix:
        points = self.base.select_live(self.base.index.points)
        return _stack_rows([points, self.added.points]) if self.added else points

    @property
    def unique_index(self) -> TopKIndex:
        """Duplicates are merged within each segment, so a row remains at most twice."""
        return self._unique_segments or self

    @cached_property
    def group_indices(self) -> np.ndarray | None:  # type: ignore[override]
        if (unique := self._unique_segments) is None:
            return None
        groups = unique.base.convert_to_positions(self._get_base_groups())
        if self.added is None:
            return groups
        return np.concatenate([groups, unique.base.size + _get_group_indices(self.added)])

    @cached_property
    def _unique_segments(self) -> SegmentedIndex | None:
        if all(not index or index.group_indices is None for index in (self.base.index, self.added)):
            return None
        unique_base = BaseSegment(cast(TopKIndex, self.base.index.unique_index))
        has_live_row = np.zeros(unique_base.size, bool)
        has_live_row[self._get_base_groups()] = True
        unique_added = cast(TopKIndex, self.added.unique_index) if self.added else None
        return SegmentedIndex(unique_base.keep_rows(has_live_row), unique_added, self.config)

    def _get_base_groups(self) -> np.ndarray:
        return self.base.select_live(_get_group_indices(self.base.index))

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        return self.base.index.validate_queries(queries, n_jobs)

    def fill_heap(
        self, queries: Matrix, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        base, base_size = self.base, self.base.size
        base_filter = base.convert_filter(row_filter and row_filter.select_rows(0, base_size))
        if heap.k <= base.index.size:
            base.index.fill_heap(queries, heap, base_filter, n_jobs)
        else:
            merge_heaps(
                heap, _search_within_bounds(base.index, queries, heap, base_filter, n_jobs), 0
            )
        if base.is_live is not None:
            heap.rows[:] = base.convert_to_positions(heap.rows)
        if self.added is not None:
            added_filter = row_filter and row_filter.select_rows(base_size, self.size)
            found = _search_within_bounds(self.added, queries, heap, added_filter, n_jobs)
            merge_heaps(heap, found, base_size)


def _search_within_bounds(
    index: TopKIndex,
    queries: Matrix,
    heap: TopKHeap,
    row_filter: RowFilter | None,
    n_jobs: int | None,
) -> TopKHeap:
    """Return a new heap of the rows of `index` that are near enough to enter `heap`."""
    found = TopKHeap.allocate(min(heap.k, index.size), heap.distance_bounds.copy())
    index.fill_heap(queries, found, row_filter, n_jobs)
    return found


def _convert_to_segmented(index: Index) -> SegmentedIndex:
    if isinstance(index, SegmentedIndex):
        return index
    if isinstance(index, PrecomputedIndex) or not isinstance(index, TopKIndex):
        raise ValueError(
            "Rows cannot be added to or removed from a model that was fitted on a Dask array or "
            "with metric='precomputed'. Fit it again."
        )
    return SegmentedIndex(BaseSegment(index), None, index.config)


def _assemble_index(base: BaseSegment, added_points: Matrix | None, config: IndexConfig) -> Index:
    """Return a segmented index, or a single new one if too many rows have changed."""
    added = [] if added_points is None else [added_points]
    changed_count = base.index.size - base.size + sum(points.shape[0] for points in added)
    if changed_count > _MAX_CHANGED_FRACTION * base.index.size:
        return _build_like(config, _stack_rows([base.select_live(base.index.points), *added]))
    return SegmentedIndex(base, _build_like(config, added_points) if added else None, config)


def _build_like(config: IndexConfig, points: Matrix, copy: bool = False) -> TopKIndex:
    metric, algorithm = config
    return cast(TopKIndex, build_index(points, metric, None, algorithm, copy=copy))


def _stack_rows(parts: list[Matrix]) -> Matrix:
    return (
        sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    )


def _get_group_indices(index: Index) -> np.ndarray:
    return np.arange(index.size) if index.group_indices is None else index.group_indices
