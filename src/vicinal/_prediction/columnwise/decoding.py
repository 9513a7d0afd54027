"""Conversion of a column model's donors to a value of the column."""

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._prediction.columnwise.fitter import ColumnModelFitter
from vicinal._prediction.columnwise.model import Donors

_SECONDS_PER_DAY = 86_400


def decode_donors(
    fitter: ColumnModelFitter, typed: pl.Series, raw: pl.Series, donors: Donors, dtype: pl.DataType
) -> pl.Series:
    """Return each query's estimate as `dtype`.

    `typed` is the fitter's column, and `raw` is that column as it was given. Where `dtype` cannot
    hold a mean, as in text or ordered levels, the result is the nearest value that `raw` has.
    """
    if fitter.is_categorical(typed.name):
        return _cast_values(raw.gather(donors.select_majority_rows()), typed, dtype)
    means = donors.compute_means()
    if fitter.is_ordinal(typed.name) or not (
        dtype.is_numeric() or isinstance(dtype, pl.Date | pl.Datetime)
    ):
        return _cast_values(
            raw.gather(_find_nearest_rows(fitter.get_values(typed.name), means)), typed, dtype
        )
    if dtype.is_numeric():
        return pl.Series(typed.name, means.round() if dtype.is_integer() else means).cast(dtype)
    # Times are no more precise than those of the column.
    days = fitter.get_values(typed.name)
    resolution = _SECONDS_PER_DAY if dtype == pl.Date or not np.nansum(days % 1) else 1
    seconds = (means * _SECONDS_PER_DAY / resolution).round().astype(np.int64) * resolution
    return pl.Series(typed.name, seconds * 1_000_000).cast(pl.Datetime("us")).cast(dtype)


def _cast_values(values: pl.Series, typed: pl.Series, dtype: pl.DataType) -> pl.Series:
    if values.dtype == dtype:
        return values
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    converted = (values.cast(pl.String) if is_text else values).cast(dtype, strict=False)
    if converted.has_nulls():
        raise ValueError(
            f"Column {typed.name!r} has the type {dtype}, which cannot hold the imputed value "
            f"{values.filter(converted.is_null())[0]!r}. Give it the type that it had in fit."
        )
    return converted


def _find_nearest_rows(values: ndarray, estimates: ndarray) -> ndarray:
    """Return, for each estimate, a row with the nearest of `values`."""
    known = np.flatnonzero(~np.isnan(values))
    unique, first_indices = np.unique(values[known], return_index=True)
    return known[first_indices[((unique[1:] + unique[:-1]) / 2).searchsorted(estimates)]]
