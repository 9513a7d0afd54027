"""Writing of imputed cells back into a copy of the caller's own kind of table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy import ndarray
lazy import pandas as pd

from vicinal._schema.conversion import format_as_text, has_names, to_series


class FilledCells(NamedTuple):
    """New `values` for some `rows` of the column at `position`."""

    position: int
    rows: ndarray
    values: pl.Series


def fill_cells(X: Any, frame: pl.DataFrame, cells: Sequence[FilledCells]) -> Any:
    """Return a copy of `X`, whose Polars form is `frame`, with `cells` replaced.

    pandas and Arrow tables and arrays keep their kind. Any other table becomes a Polars frame.
    """
    library = type(X).__module__.partition(".")[0]
    if any(base.__module__.partition(".")[0] == "pandas" for base in type(X).__mro__):
        return _fill_pandas(X, cells)
    if not has_names(X):
        return _fill_array(X, frame, cells)
    columns = {cell.position: _fill_series(frame.to_series(cell.position), cell) for cell in cells}
    if library != "pyarrow":
        return frame.with_columns(columns.values())
    for position, column in columns.items():
        field, values = X.schema.field(position), column.to_arrow()
        if frame.dtypes[position] == column.dtype:
            X = X.set_column(position, field, values.cast(field.type))
        else:
            X = X.set_column(position, field.name, values)
    return X


def _fill_series(column: pl.Series, cells: FilledCells) -> pl.Series:
    indices = np.arange(len(column))
    indices[cells.rows] = len(column) + np.arange(len(cells.rows))
    return pl.concat([column.cast(cells.values.dtype), cells.values]).gather(indices)


def _fill_array(X: Any, frame: pl.DataFrame, cells: Sequence[FilledCells]) -> ndarray:
    if isinstance(X, ndarray):
        array = X.astype(object) if X.dtype.kind in "US" else X.copy()  # text may not fit
    else:
        is_numeric = all(dtype.is_numeric() for dtype in frame.dtypes)
        array = frame.to_numpy(writable=True) if is_numeric else np.array(X, dtype=object)
    for cell in cells:
        array[cell.rows, cell.position] = cell.values.to_list()
    return array


def _fill_pandas(X: pd.DataFrame, cells: Sequence[FilledCells]) -> pd.DataFrame:
    filled = X.copy()
    for cell in cells:
        column, values = X.iloc[:, cell.position].copy(), cell.values.to_list()
        if isinstance(column.dtype, pd.CategoricalDtype):
            # Polars has the levels as text, whatever their type in pandas.
            levels = column.dtype.categories
            by_text = dict(zip(format_as_text(to_series(levels.to_series())), levels, strict=True))
            values = [by_text.get(value, value) for value in values]
            column = column.cat.add_categories(sorted(set(values) - set(levels)))
        elif column.isna().all() and not cell.values.dtype.is_numeric():
            column = column.astype(pd.Series(values).dtype)  # pandas made the empty column float
        column.iloc[cell.rows] = pd.array(values, dtype=column.dtype)
        filled.isetitem(cell.position, column)
    return filled
