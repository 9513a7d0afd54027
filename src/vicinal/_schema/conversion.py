"""Conversion of any table or column to Polars, with its declared dtypes. No text is parsed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from numbers import Integral, Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl
lazy import pyarrow as pa
lazy from narwhals.dependencies import get_pandas, is_pandas_like_dataframe, is_pandas_like_series
lazy from scipy.sparse import issparse

from vicinal._schema.column_type import TypedFrame
from vicinal._utils.formatting import format_names

_PLAIN_DTYPES = {np.float64: pl.Float64, np.int64: pl.Int64, np.bool_: pl.Boolean, str: pl.String}


@runtime_checkable
class _ArrowTable(Protocol):
    schema: Any

    def __arrow_c_stream__(self) -> object: ...


@runtime_checkable
class _ArrowArray(Protocol):
    type: Any

    def to_pylist(self) -> list: ...

    def __iter__(self) -> Iterator[Any]: ...


def to_frame(data: Any) -> pl.DataFrame:
    """Convert a pandas, Polars or Arrow frame, a 2-D array, a dict of columns or a list of rows.

    Columns without names are named 1, 2, ...
    """
    match data:
        case pl.DataFrame():
            return data
        case TypedFrame():
            return data.frame
        case pl.LazyFrame():
            return data.collect()
        case _ if is_pandas_like_dataframe(data):
            return _convert_columns(_iter_pandas_columns(data))
        case _ if issparse(data):
            raise TypeError("Table models take no sparse X; use KNeighborsClassifier or toarray().")
        case Mapping():
            return _convert_columns((k, v if _is_column(v) else [v]) for k, v in data.items())
        case [Mapping(), *_]:
            names = dict.fromkeys(name for row in data for name in row)
            return _convert_columns((name, [row.get(name) for row in data]) for name in names)
        case _ArrowTable():
            table = pa.table(data)
            return _convert_columns(zip(table.column_names, table.columns, strict=True))
    array = np.array(data, dtype=object) if isinstance(data, Sequence) else np.asarray(data)
    if array.dtype.names:
        return _convert_columns((name, array[name]) for name in array.dtype.names)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a table or a 2D array, got {array.ndim}D data of type {type(data).__name__}."
            " Reshape your data: reshape(-1, 1) for one column, reshape(1, -1) for one row."
        )
    if array.shape[1] == 0:
        raise ValueError(
            f"Found 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return _convert_columns(enumerate(array.T, start=1))


def as_typed_frame(data: Any) -> TypedFrame:
    """Convert any table, keeping the types that were already inferred for it."""
    return data if isinstance(data, TypedFrame) else TypedFrame(to_frame(data))


def to_series(values: Any, name: str | None = None) -> pl.Series:
    """Convert one column, with its values as given. It keeps its name unless `name` is given."""
    if is_pandas_like_dataframe(values) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    elif isinstance(values, pl.DataFrame | TypedFrame | _ArrowTable):
        frame = to_frame(values)
        values = frame.to_series() if frame.width == 1 else frame
    if name is None:
        is_named = isinstance(values, pl.Series) or is_pandas_like_series(values)
        name = str(values.name) if is_named and values.name is not None else ""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if is_pandas_like_series(values):
        return _convert_pandas(name, values)
    if isinstance(values, _ArrowArray):
        return pl.Series(name, values)
    array = np.array(values, dtype=object) if isinstance(values, Sequence) else np.asarray(values)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"Expected a 1d array (one column), got shape {array.shape}.")
    return _convert_array(name, array.ravel())


def has_names(data: Any) -> bool:
    """Return whether the columns of a table have names."""
    if isinstance(data, np.ndarray):
        return bool(data.dtype.names)
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    frame_types = pl.DataFrame | pl.LazyFrame | TypedFrame | Mapping
    return isinstance(data, frame_types | _ArrowTable) or is_pandas_like_dataframe(data)


def is_pattern(name: str) -> bool:
    """Return whether Polars would take a column name, such as ^a$, for a selector."""
    return re.fullmatch(r"\*|\^.*\$", name) is not None


def find_mode(column: pl.Series) -> pl.Series:
    """Return the distinct values, most frequent first."""
    counts = column.drop_nulls().alias("value").value_counts()
    return counts.sort(["count", "value"], descending=[True, False])["value"].alias(column.name)


def format_as_text(column: pl.Series) -> pl.Series:
    """Format any column as text. 1 and 1.0 are "1"; 0.1 is "0.1" in every precision."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        values = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, values, dtype=pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def convert_objects(name: str, values: Sequence[Any]) -> pl.Series:
    """Convert Python objects of one type to its dtype. Mixed types become untyped text."""
    if set(map(type, values)) <= {str, type(None)}:
        return pl.Series(name, values, pl.String if any(v is not None for v in values) else pl.Null)
    values = [None if _is_missing(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    for bases, convert, dtype in (
        ((bool, np.bool_), bool, None),
        (Integral, int, None),
        ((Real, Decimal), float, pl.Float64),
        (timedelta, lambda value: value, pl.Duration("us")),
        (time, lambda value: value, None),
        (date, lambda value: value, None if types == {date} else pl.Datetime("us")),
        ((list, tuple, np.ndarray), lambda value: np.asarray(value, float), pl.List(pl.Float64)),
    ):
        if all(issubclass(value_type, bases) for value_type in types):
            try:
                return pl.Series(name, [v if v is None else convert(v) for v in values], dtype)
            except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
                break  # such as a list of words
    if any(isinstance(value, str) and "," in value for value in values):
        # Beside the text "2,5", the float 1.234 must not look like a number with a thousands mark.
        values = [f"{v:.4f}" if isinstance(v, float) and v == round(v, 3) else v for v in values]
    return pl.Series(name, [v if v is None else str(v) for v in values], pl.String)


def _is_missing(value: object) -> bool:
    """Return whether `value` is NaN, NaT or pandas' NA."""
    is_nan = isinstance(value, Real | Decimal | datetime) and value != value
    return is_nan or type(value).__name__ == "NAType"


def _is_column(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def _iter_pandas_columns(data: Any) -> Iterable[tuple[object, Any]]:
    dtypes = [_PLAIN_DTYPES.get(dtype.type) for dtype in data.dtypes]
    if len(data) > 16 or not all(dtypes):
        return data.items()
    # For a few rows, making a pandas Series of each column would take most of the time.
    values = data.to_numpy(dtype=object, na_value=None).T.tolist()
    return zip(data.columns, map(pl.Series, repeat(""), values, dtypes), strict=True)


def _convert_columns(items: Iterable[tuple[object, Any]]) -> pl.DataFrame:
    columns = [_convert_column(str(name), values) for name, values in items]
    if repeated := [name for name, n in Counter(c.name for c in columns).items() if n > 1]:
        raise ValueError(f"More than one column is named {format_names(repeated)}; rename them.")
    if len(lengths := {len(column) for column in columns}) > 1:
        raise ValueError(f"The columns differ in length: {sorted(lengths)}.")
    return pl.DataFrame({column.name: column for column in columns})


def _convert_column(name: str, values: Any) -> pl.Series:
    """Convert a column of a table, which may be a declared category or hold vectors."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, Sequence):
        return convert_objects(name, values)
    if isinstance(values, np.ndarray):
        is_vector = values.ndim == 2 and values.shape[1] > 1
        return pl.Series(name, values.astype(float)) if is_vector else to_series(values, name)
    # Polars' own conversion loses the order of the levels, and decodes numeric levels.
    pd = get_pandas()
    array = values.array if pd and isinstance(values, pd.Series) else values
    if pd and isinstance(array, pd.Categorical):
        levels, codes = to_series(array.categories.to_series()), pl.Series(array.codes)
        return _decode_levels(name, levels, codes.replace(-1, None), array.ordered)
    if is_pandas_like_series(values):
        return _convert_pandas(name, values)
    if isinstance(values, _ArrowArray) and pa.types.is_dictionary(values.type):
        array = pa.table([values], ["levels"])[0].unify_dictionaries().combine_chunks()
        levels, codes = pl.Series(array.dictionary), pl.Series(array.indices)
        return _decode_levels(name, levels, codes, array.type.ordered)
    return to_series(values, name)


def _decode_levels(name: str, levels: pl.Series, codes: pl.Series, is_ordered: bool) -> pl.Series:
    labels = format_as_text(levels)
    dtype = pl.Enum(labels.drop_nulls()) if is_ordered else pl.Categorical()
    return labels.cast(dtype).gather(codes).alias(name)


def _convert_pandas(name: str, column: Any) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _convert_array(name, column.to_numpy())
    if dtype.kind == "M" or (dtype.type is str and len(column) > 100):
        return pl.Series(name, column)
    return convert_objects(name, column.array.to_numpy(dtype=object, na_value=None).tolist())


def _convert_array(name: str, array: np.ndarray) -> pl.Series:
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported.")
    if kind in "Mm":
        return pl.Series(name, array.astype(f"{kind}8[us]"))
    if kind in "biuf":
        # astype copies, or Polars would share the caller's memory.
        is_supported = array.dtype.isnative and (kind != "f" or array.itemsize in (4, 8))
        return pl.Series(
            name, array.astype(array.dtype if is_supported else float), nan_to_null=True
        )
    return convert_objects(name, (array.astype(str) if kind == "S" else array).tolist())
