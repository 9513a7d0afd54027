"""Index arithmetic for ragged arrays in compressed sparse row (CSR) layout.

Row `i` of such an array consists of the entries `indptr[i]` to `indptr[i + 1]`.
"""

import numpy as np
from numpy import ndarray


def build_indptr(counts: ndarray) -> ndarray:
    """Return the `indptr` of rows that have `counts` entries."""
    indptr = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=indptr[1:])
    return indptr


def expand_row_indices(indptr: ndarray) -> ndarray:
    """Return the row of each entry."""
    return np.arange(len(indptr) - 1).repeat(indptr[1:] - indptr[:-1])


def compute_entry_ranks(counts: ndarray) -> ndarray:
    """Return the index of each entry within its row: `[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    indptr = build_indptr(counts)
    return np.arange(indptr[-1]) - indptr[:-1].repeat(counts)


def select_entries(indptr: ndarray, rows: ndarray) -> ndarray:
    """Return the indices of the entries of `rows`, row after row."""
    counts = indptr[rows + 1] - indptr[rows]
    return indptr[rows].repeat(counts) + compute_entry_ranks(counts)


def filter_indptr(indptr: ndarray, keep: ndarray) -> ndarray:
    """Return the `indptr` of the entries for which the Boolean array `keep` is true."""
    return build_indptr(keep)[indptr]


def sum_rows(indptr: ndarray, values: ndarray) -> ndarray:
    """Return the sum of each row's `values`, which is 0 for an empty row."""
    is_filled = indptr[1:] > indptr[:-1]
    filled_sums = np.add.reduceat(values, indptr[:-1][is_filled])
    sums = np.zeros((len(is_filled), *values.shape[1:]), filled_sums.dtype)
    sums[is_filled] = filled_sums
    return sums


def split_rows(indptr: ndarray, values: ndarray) -> ndarray:
    """Return an object array that holds a view of each row's `values`."""
    bounds = indptr.tolist()
    rows = map(values.__getitem__, map(slice, bounds[:-1], bounds[1:], strict=True))
    return np.fromiter(rows, object, len(bounds) - 1)
