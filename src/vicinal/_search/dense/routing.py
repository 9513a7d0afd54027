"""Routes filtered queries to indexes in which most of the rows that they visit are eligible.

In an index of all rows, a selective filter makes a query visit many rows for each eligible one.
A selective mask therefore gets an index of its own rows. For constraints, the rows are sorted by
the constrained attributes, which confines each query to a range of positions, and are indexed in
bins about as long as those ranges. Such an index is built once the queries have lost as much time
as building it takes. Routing changes only the speed, never a result.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from vicinal._search.dense.generator import RowSubset
from vicinal._search.dense.planner import Planner, estimate_build_cost
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.sort_keys import KeyRanges, SortedRows, derive_key_ranges, sort_rows
from vicinal._search.filters import RowFilter

_MIN_ROWS = 2048  # routing costs more than it saves in a smaller index
_MAX_MASK_SELECTIVITY = 0.9
# Testing a filter slows a query by about _FILTER_OVERHEAD × selectivity ** -exponent.
_FILTER_OVERHEAD, _TREE_EXPONENT, _SCAN_EXPONENT = 1.25, 0.6, 0.3
_MIN_QUERIES_TO_SORT = 16  # sorting costs as much as this many passes of a filter over all rows
_MIN_BIN_SIZE = 32
_MAX_CACHE_SIZE = 3  # masks, and sort orders


class Route(NamedTuple):
    """Query `query_indices[i]` may have only the planner's positions `starts[i]:stops[i]`."""

    planner: Planner
    row_filter: RowFilter  # of all queries, without what those positions already satisfy
    query_indices: np.ndarray | None = None  # None for all queries
    starts: np.ndarray | None = None  # None for all positions
    stops: np.ndarray | None = None


@dataclass
class _Partition:
    """A planner for some rows, created once the time lost without it has repaid its index."""

    planner: Planner | None = None
    lost_cost: float = 0


@dataclass
class _SortOrder:
    attributes: np.ndarray
    query_count: int = 0
    sorted_rows: SortedRows | None = None
    partitions: dict[int, _Partition] = field(default_factory=dict)  # by bin size


class FilterRouter:
    """`planner` is that of all rows."""

    def __init__(self, planner: Planner, reranker: Reranker, algorithm: str) -> None:
        self._full_planner, self._reranker, self._algorithm = planner, reranker, algorithm
        self._lock = Lock()
        self._mask_partitions: OrderedDict[Hashable, _Partition] = OrderedDict()
        self._sort_orders: OrderedDict[Hashable, _SortOrder] = OrderedDict()

    def route_queries(self, row_filter: RowFilter, n_queries: int) -> list[Route]:
        """Return routes that together cover each query once."""
        with self._lock:
            route = self._route_mask(row_filter, n_queries)
            return self._route_constraints(route, n_queries) or [route]

    def _create_planner(self, rows: np.ndarray, bin_size: int | None = None) -> Planner:
        points = self._full_planner.subset.points
        subset = RowSubset(points, rows.astype(np.int32, copy=False), bin_size)
        return Planner(subset, self._reranker, self._algorithm)

    def _is_repaid(
        self,
        partition: _Partition,
        size: int,
        parent: Planner,
        eligible_count: float,
        n_queries: int,
    ) -> bool:
        """Return whether a partition of `size` rows should relieve `parent` of these queries."""
        selectivity = min(max(eligible_count, 1) / parent.subset.size, 1)
        plan = parent.cheapest_plan
        exponent = _TREE_EXPONENT if plan.precision_level is None else _SCAN_EXPONENT
        filtered_cost = plan.cost * _FILTER_OVERHEAD * selectivity**-exponent
        partition.lost_cost += n_queries * (filtered_cost - plan.cost)
        is_cheaper_unindexed = eligible_count * self._reranker.distance_cost <= filtered_cost
        return is_cheaper_unindexed or partition.lost_cost > estimate_build_cost(
            size, self._reranker
        )

    def _route_mask(self, row_filter: RowFilter, n_queries: int) -> Route:
        mask, parent = row_filter.mask, self._full_planner
        if mask is None or len(mask) < _MIN_ROWS:
            return Route(parent, row_filter)
        count = int(np.count_nonzero(mask))
        if count > _MAX_MASK_SELECTIVITY * len(mask):
            return Route(parent, row_filter)
        partition = _get_cached(self._mask_partitions, np.packbits(mask).tobytes(), _Partition)
        if partition.planner is None:
            if not self._is_repaid(partition, count, parent, count, n_queries):
                return Route(parent, row_filter)
            partition.planner = self._create_planner(np.flatnonzero(mask))
        return Route(partition.planner, replace(row_filter, mask=None))

    def _route_constraints(self, route: Route, n_queries: int) -> list[Route] | None:
        """Split `route` by the length of each query's range, or return None to leave it whole."""
        parent, attributes = route.planner, route.row_filter.attributes
        if attributes is None or parent.subset.size < _MIN_ROWS:
            return None
        if (ranges := derive_key_ranges(route.row_filter, attributes)) is None:
            return None
        key = parent, ranges.key
        order = _get_cached(self._sort_orders, key, lambda: _SortOrder(attributes))
        if not _is_same_matrix(order.attributes, attributes):
            order = self._sort_orders[key] = _SortOrder(attributes)
        order.attributes = attributes
        order.query_count += n_queries
        if order.query_count < _MIN_QUERIES_TO_SORT:
            return None
        if order.sorted_rows is None:
            order.sorted_rows = sort_rows(parent.subset.rows, attributes, ranges.key)
        routes = self._route_ranges(route, ranges, order.sorted_rows, order.partitions)
        return [routes[0]._replace(query_indices=None)] if len(routes) == 1 else routes

    def _route_ranges(
        self,
        route: Route,
        ranges: KeyRanges,
        sorted_rows: SortedRows,
        partitions: dict[int, _Partition],
    ) -> list[Route]:
        starts, stops = sorted_rows.find_ranges(ranges)
        lengths, routes, is_unrouted = stops - starts, [], np.ones(len(starts), bool)
        # A range of length m gets bins of _MIN_BIN_SIZE × 4**level positions, from m / 2 to 2m.
        levels = np.frexp(np.maximum(lengths / _MIN_BIN_SIZE, 1))[1] // 2
        for level in np.bincount(levels).nonzero()[0].tolist():
            indices, bin_size = (levels == level).nonzero()[0], _MIN_BIN_SIZE * 4**level
            # Ranges that all lie near the start, as "earlier than" gives, need only those rows.
            rows = sorted_rows.rows[: 1 << int(stops[indices].max()).bit_length()]
            partition = partitions.setdefault(bin_size, _Partition())
            if partition.planner is None or partition.planner.subset.size < len(rows):
                # A circle fills only part of its range, and very little of a whole latitude band.
                is_circle = ranges.key.band_stride is not None
                count = np.median(lengths) / 2 if is_circle else lengths[indices].mean()
                if not self._is_repaid(partition, len(rows), route.planner, count, len(indices)):
                    continue
                partition.planner = self._create_planner(rows, bin_size)
            is_unrouted[indices], row_filter = False, ranges.residual_filter
            routes.append(
                Route(partition.planner, row_filter, indices, starts[indices], stops[indices])
            )
        if is_unrouted.any():
            routes.append(route._replace(query_indices=is_unrouted.nonzero()[0]))
        return routes


def _is_same_matrix(a: np.ndarray, b: np.ndarray) -> bool:
    """Attributes are never modified, so views of the same memory need no comparison."""
    return a.__array_interface__ == b.__array_interface__ or np.array_equal(a, b, equal_nan=True)


def _get_cached[Value](
    cache: OrderedDict[Hashable, Value], key: Hashable, create: Callable[[], Value]
) -> Value:
    """Look up or create a value in a least-recently-used cache."""
    if key not in cache:
        cache[key] = create()
        if len(cache) > _MAX_CACHE_SIZE:
            cache.popitem(last=False)
    cache.move_to_end(key)
    return cache[key]
