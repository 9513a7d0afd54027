"""Search in distances that the caller has computed."""

import numpy as np
from scipy import sparse

from vicinal._search.filters import RowFilter
from vicinal._search.pairwise import MAX_BLOCK_VALUES, push_block
from vicinal._search.predicate import RowPredicate, is_eligible
from vicinal._search.top_k import TopKHeap, push_candidate, sort_results
from vicinal._search.top_k_index import TopKIndex
from vicinal._search.validation import Matrix, as_read_only, to_dense, validate_matrix
from vicinal._utils.jit import jit_kernel
from vicinal._utils.parallel import run_parallel_chunks


class PrecomputedIndex(TopKIndex):
    """A query is its distances to all rows. Entries absent from a sparse graph are infinite."""

    def __init__(self, distances: Matrix) -> None:
        self.points, self.size = distances, distances.shape[1]
        if distances.shape[0] != self.size:
            shape = f"{distances.shape[0]}x{self.size}"
            raise ValueError(f"Precomputed matrix must be square. Input is a {shape} matrix.")
        self.validate_queries(distances, None)

    def validate_queries(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        queries = validate_matrix(queries, self.size, n_jobs=n_jobs)
        if queries.min() < 0:
            raise ValueError("Negative values in data passed as precomputed distances.")
        return queries

    def fill_heap(
        self, queries: Matrix, heap: TopKHeap, row_filter: RowFilter | None, n_jobs: int | None
    ) -> None:
        predicate, rows = RowPredicate.from_filter(row_filter), np.arange(self.size)

        def search_chunk(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            chunk_heap, chunk_predicate = (
                heap.select_queries(chunk),
                predicate.select_queries(chunk),
            )
            block = queries[chunk]
            if sparse.issparse(block):
                chunk_heap.rows[:], chunk_heap.distances[:] = 0, np.inf
                offsets, columns = block.indptr.astype(np.intp), block.indices.astype(np.intp)
                _push_graph(offsets, columns, as_read_only(block.data), chunk_predicate, chunk_heap)
            else:
                push_block(to_dense(block), rows, chunk_predicate, chunk_heap)
            sort_results(chunk_heap)

        n_queries = queries.shape[0]
        chunk_size = 1 + MAX_BLOCK_VALUES * n_queries // max(queries.size, 1)
        run_parallel_chunks(search_chunk, n_queries, chunk_size, n_jobs)


@jit_kernel
def _push_graph(
    offsets: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    predicate: RowPredicate,
    heap: TopKHeap,
) -> None:
    for query in range(len(offsets) - 1):
        for entry in range(offsets[query], offsets[query + 1]):
            if is_eligible(predicate, query, rows[entry]):
                push_candidate(heap, query, rows[entry], distances[entry])
