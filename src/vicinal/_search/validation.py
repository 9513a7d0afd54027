"""Validation of search input, and conversion to the memory layout that kernels take."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from vicinal._search.filters import GreatCircleConstraint, RangeConstraint, RowFilter
from vicinal._utils.parallel import run_parallel_chunks

type Matrix = Any  # a NumPy array or a SciPy sparse matrix, which has no type hints

MAX_MAGNITUDE = 1e200
_CHUNK_SIZE = 2**18  # values; a chunk stays in cache while it is copied and checked


def validate_matrix(
    data: Matrix,
    n_features: int | None = None,
    allow_nan: bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Matrix:
    """Return `data` as a C-ordered float32 or float64 array, or as canonical float64 CSR.

    With `copy`, the result shares no memory with `data`, unless that is a read-only memory map.
    """
    source = None
    if type(data) is not np.ndarray and sparse.issparse(data):
        matrix = sparse.csr_array(data, dtype=float)
        if copy or not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        values = matrix.data
    else:
        data = np.asarray(data)
        dtype = np.float32 if data.dtype == np.float32 else float
        # Deserialized arrays can be unaligned, and NumPy then copies them whole in each `take`.
        matrix = np.array(data, dtype, order="C", copy=None if data.flags.aligned else True)
        if copy and np.may_share_memory(matrix, data) and not _is_read_only_memory_map(matrix):
            source, matrix = matrix.reshape(-1), np.empty_like(matrix)
        values = matrix.reshape(-1)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(
            f"Expected a matrix with at least one row and column, not shape {data.shape}."
        )
    if n_features is not None and matrix.shape[1] != n_features:
        raise ValueError(
            f"The queries have {matrix.shape[1]} columns, but the rows have {n_features}."
        )

    def check_chunk(start: int, stop: int) -> None:
        chunk = values[start:stop]
        if source is not None:
            chunk[:] = source[start:stop]
        if not _is_within_limits(chunk, allow_nan):
            raise ValueError(_describe_invalid_value(matrix, values[:stop], start, allow_nan))

    run_parallel_chunks(check_chunk, len(values), _CHUNK_SIZE, n_jobs)
    return matrix


def _is_within_limits(values: np.ndarray, allow_nan: bool) -> bool:
    if allow_nan:
        lowest, highest = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    else:  # these find a NaN too, and have less overhead than `min` and `max`
        lowest, highest = values[values.argmin()], values[values.argmax()]
    return -MAX_MAGNITUDE <= float(lowest) <= float(highest) <= MAX_MAGNITUDE


def _is_read_only_memory_map(array: np.ndarray) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly


def _describe_invalid_value(matrix: Matrix, values: np.ndarray, start: int, allow_nan: bool) -> str:
    is_too_large = np.abs(values[start:]) > np.float64(MAX_MAGNITUDE)
    position = start + int(np.argmax(is_too_large | (np.isnan(values[start:]) & (not allow_nan))))
    if sparse.issparse(matrix):
        row = int(np.searchsorted(matrix.indptr, position, "right")) - 1
        column = matrix.indices[position]
    else:
        row, column = divmod(position, matrix.shape[1])
    location = f"in row {row}, column {column}"
    if np.isnan(values[position]):
        return f"Input contains NaN {location}. Impute it, or use nan_euclidean or a table model."
    return (
        f"Input contains infinity or a value beyond ±{MAX_MAGNITUDE:g} {location}. "
        "Rescale or remove it."
    )


def validate_k(k: int, size: int) -> None:
    if not 1 <= k <= size:
        raise ValueError(f"Requested {k} neighbors among {size} rows: k must be from 1 to {size}.")


def validate_radii(radius: ArrayLike, n_queries: int) -> np.ndarray:
    """Return a new array with one radius per query."""
    radii = np.array(np.broadcast_to(radius, n_queries), float)
    if not (radii >= 0).all():
        raise ValueError(f"A radius must be zero or more, not {radii.min()}.")
    return radii


def validate_filter(row_filter: RowFilter | None, n_queries: int, n_rows: int) -> None:
    """Check every shape in `row_filter`, because kernels index its arrays unchecked."""
    if row_filter is None:
        return
    if row_filter.mask is not None:
        _validate_shape("mask", row_filter.mask, (n_rows,))
        if row_filter.mask.dtype != bool:
            raise ValueError(f"mask must be boolean, not {row_filter.mask.dtype}.")
    if row_filter.excluded_rows is not None:
        _validate_shape("excluded_rows", row_filter.excluded_rows, (n_queries,))
    n_attributes = 0
    if row_filter.attributes is not None:
        n_attributes = row_filter.attributes.shape[-1]
        _validate_shape("attributes", row_filter.attributes, (n_rows, n_attributes))
    for constraint in row_filter.constraints:
        last_column = constraint.column
        if isinstance(constraint, GreatCircleConstraint):
            _validate_shape("coordinates", constraint.coordinates, (n_queries, 2))
            last_column += 1
        elif isinstance(constraint, RangeConstraint):
            _validate_shape("lower", constraint.lower, (n_queries,))
            _validate_shape("upper", constraint.upper, (n_queries,))
        else:
            _validate_shape("values", constraint.values, (n_queries,))
        if constraint.column < 0 or last_column >= n_attributes:
            raise ValueError(
                f"A constraint tests column {last_column} of {n_attributes} row attributes."
            )


def _validate_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")


def as_read_only(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a contiguous read-only view. Numba would compile writable arrays separately."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def to_dense(matrix: Matrix) -> np.ndarray:
    """Return a new dense float64 array."""
    return np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, float)
