"""Sparse matrices and scratch arrays in the form that the recommender's kernels take."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from vicinal._utils.csr import filter_indptr
from vicinal._utils.parallel import run_parallel_chunks
from vicinal._utils.progress import track_progress

CHUNKS_PER_PROGRESS_STEP = 64


class CsrArrays(NamedTuple):
    """Views of a CSR matrix. Unsigned indices spare kernels the check for negative ones."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> Self:
        indptr = matrix.indptr.astype(np.int32, copy=False)
        indices = matrix.indices.astype(np.int32, copy=False)
        return cls(indptr.view(np.uint32), indices.view(np.uint32), matrix.data)


class SparseAccumulator(NamedTuple):
    """One thread's sums per item, and a list of the items whose sums are not zero.

    A kernel resets only the listed items, so its cost is independent of the item count.
    """

    sums: np.ndarray
    touched_items: np.ndarray


def filter_entries(matrix: csr_array, values: np.ndarray, keep: np.ndarray) -> csr_array:
    """Return the entries of `matrix` where `keep` is True, with `values` as float32 data."""
    indptr = filter_indptr(matrix.indptr, keep).astype(np.int32, copy=False)
    indices = matrix.indices[keep].astype(np.int32, copy=False)
    return csr_array((values[keep].astype(np.float32), indices, indptr), shape=matrix.shape)


def run_item_kernel(
    kernel: Callable[..., None],
    arguments: tuple[object, ...],
    item_count: int,
    sums_shape: tuple[int, ...],
    description: str,
    n_jobs: int | None,
) -> None:
    """Call ``kernel(start, stop, accumulator, *arguments)`` on chunks of items, in parallel."""
    chunk_size = max(64, item_count // 1000)
    step_size = CHUNKS_PER_PROGRESS_STEP * chunk_size

    def run_chunk(offset: int, start: int, stop: int) -> None:
        # The kernels write one element past the last touched item, to avoid a branch.
        touched_items = np.empty(sums_shape[0] + 1, np.uint32)
        accumulator = SparseAccumulator(np.zeros(sums_shape, np.float32), touched_items)
        kernel(offset + start, offset + stop, accumulator, *arguments)

    for offset in track_progress(range(0, item_count, step_size), description):
        count = min(step_size, item_count - offset)
        run_parallel_chunks(partial(run_chunk, offset), count, chunk_size, n_jobs)
