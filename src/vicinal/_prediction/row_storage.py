"""Comparing new typed rows with the stored training rows, and appending them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning

_MAX_CHUNKS = 16  # gathering rows slows down with the number of chunks
_EMPTY_COLUMN_P_VALUE = 0.001


def find_missing_values(column: pl.Series) -> pl.Series:
    """Return a mask of the nulls, NaNs and infinities, which the encoder treats alike."""
    return ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()


def select_complete_columns(rows: pl.DataFrame, names: Sequence[str]) -> tuple[str, ...]:
    """Return those of the columns `names` in which no value is missing."""

    # Avoids Polars expressions, whose fixed cost would dominate the prediction of one row.
    def is_complete(column: pl.Series) -> bool:
        if column.has_nulls():
            return False
        return not column.dtype.is_float() or bool(np.isfinite(column.to_numpy()).all())

    return tuple(name for name in names if is_complete(rows.get_column(name)))


def warn_about_empty_columns(rows: pl.DataFrame, training_rows: pl.DataFrame) -> None:
    """Warn about columns without any value, unless the training rows make that plausible."""
    if rows.is_empty():
        return
    first_row = zip(rows.columns, rows.row(0), strict=True)
    empty_columns = [
        name
        for name, value in first_row
        if (value is None or value != value)
        and find_missing_values(rows[name]).all()
        and find_missing_values(training_rows[name]).to_numpy().mean() ** len(rows)
        < _EMPTY_COLUMN_P_VALUE
    ]
    if empty_columns:
        emit_warning(
            f"Every value of {format_names(empty_columns)} is missing, unlike in training. "
            "The results are less reliable; check the input.",
            key=("empty_columns", format_names(empty_columns)),
        )


def append_rows(rows: pl.DataFrame, new_rows: pl.DataFrame) -> pl.DataFrame:
    """Concatenate without copying `rows`. Columns that `new_rows` lacks are filled with null."""
    columns = []
    for column in rows:
        new = new_rows.get_column(column.name, default=column.clear(len(new_rows)))
        columns.append(
            column.clone().append(new) if new.dtype == column.dtype else _join_columns(column, new)
        )
    result = pl.DataFrame(columns)
    return result.rechunk() if result.n_chunks() > _MAX_CHUNKS else result


def _join_columns(column: pl.Series, new: pl.Series) -> pl.Series:
    """Concatenate in the stored dtype if it can hold the new values, else in a wider one."""
    if new.dtype in (pl.Categorical, pl.Enum):
        new = new.cast(pl.String)
    converted = new.cast(column.dtype, strict=False)
    if column.dtype.is_float() or converted.cast(new.dtype, strict=False).equals(new):
        return column.clone().append(converted)
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    return pl.concat([column.to_frame(), new.to_frame()], how="vertical_relaxed").to_series()
