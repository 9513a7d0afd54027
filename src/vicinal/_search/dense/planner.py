"""Chooses between no index, the tree and a scan for a batch of queries, and builds the winner."""

import math
from functools import cached_property
from threading import Lock

import numpy as np

from vicinal._search.dense.bvh import BVH
from vicinal._search.dense.generator import ExhaustiveSearch, QueryBatch, RowSubset
from vicinal._search.dense.precision_levels import PROJECTED_LEVEL, PrecisionLevels
from vicinal._search.dense.probing import BUILD_OVERHEAD, PROBE_COUNT, Plan, Trial, Workload
from vicinal._search.dense.quantization import load_quantizer_kernel
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.scan import ScanSearch
from vicinal._search.dense.statistics import SampleStatistics, sample_row_indices
from vicinal._search.simd.tile import GROUP_SIZE
from vicinal._search.top_k import TopKHeap

_BATCH_OVERHEAD = 100_000  # of passing a batch of queries to an index, however small
_CONDITION_COST = 60  # of testing one constraint on one row
_MIN_INDEXED_QUERY_COST = 2000
_MIN_BATCH_TO_PROBE = 16 * PROBE_COUNT  # a smaller batch reuses the plan of a similar one
_MAX_TREE_ONLY_WIDTH = 7  # no scan can win
_MAX_TREE_FIRST_WIDTH = 12  # the tree usually wins, and always does up to _MAX_SMALL_SIZE rows
_MAX_SMALL_SIZE = 8192
_SCAN_SETUP_COST = 8e6  # of probing and building, beyond a tree's
_MAX_DEFERRED_SIZE, _MAX_DEFERRED_COST = 512, 6e9
_MAX_TREE_WIDTH = 128  # wider leaves do not stay in cache


class _CompilationDeferral:
    """On a new installation, searches tiny subsets exhaustively until that has cost too much.

    Compiling an index's kernels takes seconds, far more than it saves on such a subset.
    """

    def __init__(self) -> None:
        self._remaining_cost = _MAX_DEFERRED_COST

    def should_defer(self, size: int, exhaustive_cost: float) -> bool:
        if size > _MAX_DEFERRED_SIZE or self._remaining_cost < 0:
            return False
        self._remaining_cost -= math.inf if load_quantizer_kernel() else exhaustive_cost
        return self._remaining_cost >= 0


_compilation_deferral = _CompilationDeferral()


def estimate_build_cost(size: int, reranker: Reranker) -> float:
    """Return a rough cost of building an index, known before any statistics are."""
    return BUILD_OVERHEAD + size * (170 + 10 * reranker.distance_cost)


class Planner:
    """Plans searches in `subset`. `algorithm` is "auto", "tree" or "scan"."""

    def __init__(self, subset: RowSubset, reranker: Reranker, algorithm: str) -> None:
        self.subset, self._reranker, self._algorithm = subset, reranker, algorithm
        self._build_cost = estimate_build_cost(subset.size, reranker)
        self._exhaustive_search = ExhaustiveSearch(subset, reranker)
        self.cheapest_plan = Plan(self._exhaustive_search, subset.size * reranker.distance_cost)
        self._lock = Lock()
        self._query_count = 0
        self._exhaustive_cost = 0.0  # what all queries so far would have cost without an index
        self._tree: BVH | None = None
        self._may_use_tree = algorithm != "scan"
        self._plans: dict[tuple[int, ...], Plan] = {}

    @cached_property
    def _statistics(self) -> SampleStatistics:
        return SampleStatistics(self.subset, self._reranker.metric)

    @cached_property
    def _levels(self) -> PrecisionLevels:
        return PrecisionLevels(self.subset, self._statistics, self._reranker)

    def choose_plan(self, batch: QueryBatch, min_level: int, n_jobs: int | None) -> Plan:
        """Return the cheapest plan for `batch` that uses no scan below precision `min_level`."""
        range_size: float = self.subset.size
        if self.subset.bin_size:
            range_size = float((batch.stops - batch.starts).sum()) / batch.size
        row_cost = (
            self._reranker.distance_cost + _CONDITION_COST * batch.predicate.conditions.shape[1]
        )
        if self.subset.rows is not None:  # scattered in memory, though prefetched
            row_cost += (self._reranker.candidate_cost - self._reranker.distance_cost) / 3
        exhaustive_cost = (1 + range_size) * row_cost
        query_count, total_cost = batch.size, batch.size * exhaustive_cost
        if not min_level:  # earlier batches count toward repaying an index
            self._query_count += batch.size
            self._exhaustive_cost += total_cost
            query_count, total_cost = self._query_count, self._exhaustive_cost
        indexed_cost = _MIN_INDEXED_QUERY_COST + 3 * batch.heap.k * row_cost
        indexed_cost += _BATCH_OVERHEAD / batch.size
        prefers_exhaustive = self._algorithm == "auto" and (
            exhaustive_cost < indexed_cost
            or total_cost < self._build_cost
            or _compilation_deferral.should_defer(self.subset.size, batch.size * exhaustive_cost)
        )
        if prefers_exhaustive or not range_size:
            return Plan(self._exhaustive_search, exhaustive_cost)

        key = (
            min_level,
            min(batch.size, GROUP_SIZE),
            batch.heap.k.bit_length(),
            query_count.bit_length() // 2,
            math.frexp(batch.heap.distance_bounds[0])[1] // 2,
            batch.predicate.is_active,
        )
        with self._lock:
            if self._is_tree_certain(query_count):
                return self._plan_tree(batch.heap.k, range_size, n_jobs)
            if batch.size >= _MIN_BATCH_TO_PROBE or key not in self._plans:
                probes, cost = self._select_probes(batch), self._reranker.candidate_cost
                workload = Workload(probes, batch.size, query_count, range_size, cost, n_jobs)
                self._plans[key] = self._compare_generators(workload, min_level)
            return self._record_plan(self._plans[key])

    def _record_plan(self, plan: Plan) -> Plan:
        if plan.cost < self.cheapest_plan.cost:
            self.cheapest_plan = plan
        return plan

    def _is_tree_certain(self, query_count: int) -> bool:
        if self._algorithm != "auto":
            return self._algorithm == "tree"
        size, width = self.subset.size, self._statistics.width
        if width <= (_MAX_TREE_FIRST_WIDTH if size <= _MAX_SMALL_SIZE else _MAX_TREE_ONLY_WIDTH):
            return True
        unpruned_cost = query_count * BVH.estimate_query_cost(size, width)
        return width <= _MAX_TREE_WIDTH and unpruned_cost < _SCAN_SETUP_COST

    def _get_tree(self, n_jobs: int | None) -> BVH:
        if self._tree is None:
            self._tree = BVH(self.subset, self._statistics, self._reranker, n_jobs)
        return self._tree

    def _plan_tree(self, k: int, range_size: float, n_jobs: int | None) -> Plan:
        """Return the tree, with the cost that it typically has."""
        width = self._statistics.width
        visited_rows = min(range_size, (2 * k + 100) * 1.25 ** min(width, 100))
        cost = BVH.estimate_query_cost(visited_rows, width) + k * self._reranker.candidate_cost
        return self._record_plan(Plan(self._get_tree(n_jobs), cost))

    def _select_probes(self, batch: QueryBatch) -> QueryBatch:
        """Return a sample of the queries. For a small batch, rows stand in for similar batches."""
        probes = batch.select_queries(
            np.resize(sample_row_indices(batch.size, PROBE_COUNT), PROBE_COUNT)
        )
        if batch.size >= _MIN_BATCH_TO_PROBE:
            return probes
        positions = np.resize(sample_row_indices(self.subset.size, PROBE_COUNT), PROBE_COUNT)
        k = batch.heap.k + 1  # each row finds itself
        heap = TopKHeap.allocate(k, probes.heap.distance_bounds)
        return probes._replace(queries=self.subset.get_points(positions), heap=heap)

    def _compare_generators(self, workload: Workload, min_level: int) -> Plan:
        """Try the likelier of the tree and a scan first, and the other only if it could win."""
        if min_level == PROJECTED_LEVEL and (plan := self._levels.try_projection(workload)):
            return plan
        level = self._levels.choose_first_level(workload, min_level)
        tree = None
        if self._may_use_tree and (self._tree or self._statistics.width <= _MAX_TREE_FIRST_WIDTH):
            tree = self._try_tree(workload)
            if not self._can_scan_beat(workload, level, tree):
                return tree.plan
        scan = self._levels.try_scans(workload, level)
        if tree is None and self._may_use_tree and self._can_tree_beat(workload, scan):
            tree = self._try_tree(workload)
        if tree is None:
            return scan.plan
        if tree.plan.cost > 4 * scan.plan.cost:
            self._tree, self._may_use_tree = None, False  # not worth its memory
        return min(tree.plan, scan.plan, key=lambda plan: plan.cost)

    def _try_tree(self, workload: Workload) -> Trial:
        tree = self._get_tree(workload.n_jobs)
        if self._levels.row_order is None:
            self._levels.row_order = tree.order
        return workload.run_trial(tree)

    def _can_tree_beat(self, workload: Workload, scan: Trial) -> bool:
        """Leaves are tighter than blocks, so a tree visits about half of a scan's rows."""
        width = self._statistics.width
        build_cost = BUILD_OVERHEAD + BVH.estimate_build_cost(self.subset.size, width)
        tree_cost = BVH.estimate_query_cost(scan.visited_rows / 2, width) + workload.min_rerank_cost
        return (
            width <= _MAX_TREE_WIDTH
            and tree_cost + build_cost / workload.query_count < scan.plan.cost
        )

    def _can_scan_beat(self, workload: Workload, level: int, tree: Trial) -> bool:
        """Blocks are looser than leaves and shared by a group, so a scan scores more rows."""
        row_count = min(6 * tree.visited_rows, workload.range_size)
        scan_cost = self._levels.estimate_scan_cost(workload, level, row_count)
        width, k = self._statistics.width, workload.probes.heap.k
        scan_cost += ScanSearch.estimate_overhead(workload.range_size, width, k)
        scan_cost += workload.min_rerank_cost + self._levels.estimate_build_cost(workload, level)
        return scan_cost < tree.generation_cost
