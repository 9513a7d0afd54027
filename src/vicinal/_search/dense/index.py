"""The index of a dense matrix: routes, plans and runs batches of queries on all threads."""

import numpy as np

from vicinal._search.dense.generator import QueryBatch, RowSubset
from vicinal._search.dense.planner import Plan, Planner
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.routing import FilterRouter, Route
from vicinal._search.distances.metrics import Metric
from vicinal._search.filters import RowFilter
from vicinal._search.predicate import ALL_ROWS, RowPredicate
from vicinal._search.simd.tile import GROUP_SIZE
from vicinal._search.top_k import TopKHeap
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, validate_matrix
from vicinal._utils.parallel import compute_chunk_size, run_parallel_chunks

_MAX_UNORDERED_QUERIES = 8 * GROUP_SIZE
_DERIVED_ATTRIBUTES = ("_reranker", "_planner", "_router")


class DenseIndex(TopKIndex):
    """`algorithm` is "auto", "tree" or "scan". Either is built once the queries repay it."""

    metric: Metric

    def __init__(self, points: np.ndarray, metric: Metric, algorithm: str = "auto") -> None:
        self.points, self.size, self.metric, self._algorithm = (
            points,
            len(points),
            metric,
            algorithm,
        )
        self._create_derived_attributes()

    def _create_derived_attributes(self) -> None:
        self._reranker = Reranker(self.points, self.metric)
        self._planner = Planner(RowSubset(self.points), self._reranker, self._algorithm)
        self._router = FilterRouter(self._planner, self._reranker, self._algorithm)

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value for name, value in vars(self).items() if name not in _DERIVED_ATTRIBUTES
        }

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.points = np.require(self.points, requirements=["C", "A"])
        self._create_derived_attributes()

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> np.ndarray:
        queries = validate_matrix(queries, self.points.shape[1], n_jobs=n_jobs)
        if not isinstance(queries, np.ndarray):
            queries = queries.toarray()
        self.metric.validate_rows(queries)
        return queries

    def fill_heap(
        self, queries: np.ndarray, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        if row_filter is None:
            _search_batch(
                self._planner, QueryBatch.from_all_rows(queries, heap, ALL_ROWS, self.size), n_jobs
            )
            return
        for route in self._router.route_queries(row_filter, len(queries)):
            _search_route(route, queries, heap, n_jobs)


def _search_route(route: Route, queries: np.ndarray, heap: TopKHeap, n_jobs: int | None) -> None:
    predicate = RowPredicate.from_filter(route.row_filter)
    batch = QueryBatch.from_all_rows(queries, heap, predicate, route.planner.subset.size)
    if route.query_indices is not None:
        batch = batch.select_queries(route.query_indices)
    if route.starts is not None and route.stops is not None:
        batch = batch._replace(starts=route.starts, stops=route.stops)
    _search_batch(route.planner, batch, n_jobs)
    if route.query_indices is not None:
        heap.set_counts(route.query_indices, batch.heap)


def _search_batch(
    planner: Planner, batch: QueryBatch, n_jobs: int | None, min_level: int = 0
) -> None:
    plan = planner.choose_plan(batch, min_level, n_jobs)
    _execute_plan(plan, batch, n_jobs)
    if plan.precision_level is not None and len(abandoned := (batch.heap.counts < 0).nonzero()[0]):
        retry = batch.select_queries(abandoned)
        _search_batch(planner, retry, n_jobs, plan.precision_level + 1)
        batch.heap.set_counts(abandoned, retry.heap)


def _execute_plan(plan: Plan, batch: QueryBatch, n_jobs: int | None) -> None:
    generator = plan.generator
    chunk_size = compute_chunk_size(batch.size, plan.cost, n_jobs, generator.batch_size)
    if batch.size <= min(chunk_size, _MAX_UNORDERED_QUERIES):
        generator.search_batch(batch)
        return
    if chunk_size > GROUP_SIZE:
        chunk_size += -chunk_size % GROUP_SIZE
    order = generator.order_queries(batch, n_jobs)

    def search_chunk(start: int, stop: int) -> None:
        if order is None:
            generator.search_batch(batch.select_queries(slice(start, stop)))
            return
        indices = order[start:stop].astype(np.intp, copy=False)
        chunk = batch.select_queries(indices)
        generator.search_batch(chunk)
        batch.heap.set_counts(indices, chunk.heap)

    run_parallel_chunks(search_chunk, batch.size, chunk_size, n_jobs)
