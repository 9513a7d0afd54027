"""The interface of candidate generators, and the one that prunes nothing."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from vicinal._search.dense.rerank import PADDING_ROW, Reranker
from vicinal._search.filters import QuerySelection
from vicinal._search.predicate import RowPredicate
from vicinal._search.top_k import TopKHeap

_NO_POSITIONS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class RowSubset:
    """The rows that a generator indexes: `points[rows]`, or all of `points`.

    With `bin_size`, a power of two, a generator reorders rows only within aligned bins of that many
    positions, so that a query can be limited to a range of positions.
    """

    points: np.ndarray
    rows: np.ndarray | None = None
    bin_size: int | None = None

    @property
    def size(self) -> int:
        return len(self.points if self.rows is None else self.rows)

    def get_points(self, positions: slice | np.ndarray) -> np.ndarray:
        rows = positions if self.rows is None else self.rows[positions]
        return self.points[rows] if isinstance(rows, slice) else self.points.take(rows, axis=0)

    def get_padded_positions(self, positions: np.ndarray, length: int) -> np.ndarray:
        """Return `positions` as int32, followed by -1. Without bins no query tests them."""
        if not self.bin_size:
            return _NO_POSITIONS
        padded = np.full(length, -1, np.int32)
        padded[: len(positions)] = positions
        return padded

    def get_padded_rows(self, positions: np.ndarray, length: int) -> np.ndarray:
        """Return the row numbers at `positions` as int32, followed by PADDING_ROW."""
        rows = np.empty(length, np.int32)
        rows[: len(positions)] = positions if self.rows is None else self.rows[positions]
        rows[len(positions) :] = PADDING_ROW
        return rows


class QueryBatch(NamedTuple):
    """Queries and their heap. Query i may have only the positions `starts[i]:stops[i]`."""

    queries: np.ndarray
    heap: TopKHeap
    predicate: RowPredicate
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def from_all_rows(
        cls, queries: np.ndarray, heap: TopKHeap, predicate: RowPredicate, size: int
    ) -> QueryBatch:
        starts = np.zeros(len(queries), np.intp)
        return cls(queries, heap, predicate, starts, starts + size)

    @property
    def size(self) -> int:
        return len(self.queries)

    def select_queries(self, selection: QuerySelection) -> QueryBatch:
        """Return some of the queries. For indices, the heap is that of `gather_queries`."""
        if isinstance(selection, slice):
            queries, heap = self.queries[selection], self.heap.select_queries(selection)
        else:
            queries = self.queries.take(selection, axis=0)
            heap = self.heap.gather_queries(selection)
        predicate = self.predicate.select_queries(selection)
        return QueryBatch(queries, heap, predicate, self.starts[selection], self.stops[selection])

    def sort_by_bin(self, order: np.ndarray | None, bin_size: int | None) -> np.ndarray | None:
        """Refine `order` so that the queries whose ranges start in one bin are adjacent."""
        if bin_size is None:
            return order
        if order is None:
            return self.starts.argsort()
        return order[np.argsort(self.starts[order] // bin_size, kind="stable")]


class SearchWork(NamedTuple):
    """What a search cost. Work is counted, never timed, so that plans are reproducible."""

    instructions: float  # vector instructions spent on generating candidates
    candidate_count: int
    visited_rows: float  # in the leaves or blocks that the queries could not prune


class CandidateGenerator(Protocol):
    @property
    def batch_size(self) -> int:
        """The number of queries from which a call of `search_batch` is efficient."""

    def order_queries(self, batch: QueryBatch, n_jobs: int | None) -> np.ndarray | None:
        """Return the fastest order of the queries, or None if the order does not matter."""

    def search_batch(self, batch: QueryBatch) -> SearchWork:
        """Fill `batch.heap` on the calling thread."""


class ExhaustiveSearch:
    """Reranks every row, for jobs too small to repay building an index."""

    batch_size = 8

    def __init__(self, subset: RowSubset, reranker: Reranker) -> None:
        self._subset, self._reranker = subset, reranker

    def order_queries(self, batch: QueryBatch, n_jobs: int | None) -> np.ndarray | None:
        return batch.sort_by_bin(None, self._subset.bin_size)

    def search_batch(self, batch: QueryBatch) -> SearchWork:
        queries, heap, predicate, starts, stops = batch
        self._reranker.rerank_ranges(queries, heap, predicate, self._subset.rows, starts, stops)
        row_count = len(queries) * self._subset.size
        if self._subset.bin_size:
            row_count = int((stops - starts).sum())
        return SearchWork(0, row_count, row_count)
