"""Validation of the inputs that have one value per training row."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from sklearn.utils import check_array

from vicinal._utils.dask import is_dask

type MatrixLike = ArrayLike | sparse.sparray | sparse.spmatrix


def convert_to_local(data: Any) -> Any:
    """Compute a Dask collection. Return other input unchanged."""
    return data.compute() if is_dask(data) else data


def validate_per_row(values: Any, name: str, row_count: int, dtype: DTypeLike | None) -> ndarray:
    """Return the input `name` as a finite array of `row_count` rows."""
    if not (type(values) is ndarray and _is_valid_vector(values, dtype)):  # skips slow checks
        values = values.toarray() if sparse.issparse(values) else convert_to_local(values)
        values = check_array(values, ensure_2d=False, dtype=dtype, input_name=name)
    if len(values) != row_count:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {row_count} and {name} has {len(values)}."
        )
    return values


def _is_valid_vector(values: ndarray, dtype: DTypeLike | None) -> bool:
    if values.ndim != 1 or not (dtype is None or values.dtype == dtype):
        return False
    kind = values.dtype.kind
    return kind in "iubU" or (kind == "f" and bool(np.isfinite(values).all()))


def validate_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> ndarray | None:
    """Return a copy of `sample_weight` as a float vector."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    weights = np.array(validate_per_row(sample_weight, "sample_weight", row_count, float))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1D. Its shape is {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first at row {(weights < 0).argmax()}."
        )
    return weights
