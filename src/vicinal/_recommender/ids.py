"""User and item IDs: their types, and lookup in a sorted array of distinct IDs."""

from bisect import bisect_left
from typing import Any

import numpy as np
import polars as pl


def normalize_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` in a sortable type, with nulls for NaN and blank text.

    Whole numbers become Int64, so 7 and 7.0 are one ID. Distinct values stay distinct.
    """
    if ids.dtype.is_nested():
        raise ValueError(f"IDs must be numbers or text, but {ids.name!r} holds {ids.dtype}.")
    if ids.dtype == pl.Object:  # such as UUIDs
        ids = pl.Series(ids.name, [None if i is None else str(i) for i in ids], pl.String)
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
    if ids.dtype.is_numeric():
        integers = ids.cast(pl.Int64, strict=False)
        return integers if integers.eq_missing(ids).all() else ids
    if ids.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        text = ids.cast(pl.String)
        return text.set(text.str.strip_chars().eq_missing(""), None)
    return ids


def format_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` as text, the form in which IDs of different types are compared."""
    text = ids.cast(pl.String)
    return text.str.strip_suffix(".0") if ids.dtype.is_float() else text


def find_indices(known_ids: pl.Series, ids: pl.Series) -> np.ndarray:
    """Return the index of each of `ids` in the sorted `known_ids`, or -1."""
    if ids.dtype != known_ids.dtype:
        indices = pl.int_range(len(known_ids), dtype=pl.Int32, eager=True)
        found = format_ids(ids).replace_strict(format_ids(known_ids), indices, default=-1)
        return found.to_numpy().astype(np.int32)
    indices = known_ids.search_sorted(ids).clip(upper_bound=len(known_ids) - 1)
    is_found = known_ids.gather(indices).eq_missing(ids)
    return np.where(is_found.to_numpy(), indices.to_numpy().astype(np.int32), -1)


def find_index(known_ids: pl.Series, value: Any) -> int:
    """Return the index of one ID in the sorted `known_ids`, or -1."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is type(known_ids[0]):
        index = bisect_left(known_ids, value)
        return index if index < len(known_ids) and known_ids[index] == value else -1
    return int(find_indices(known_ids, normalize_ids(pl.Series([value])))[0])


def convert_ids(ids: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Convert `ids` to `dtype`, with a null wherever that would change the ID, as "007" to 7."""
    if ids.dtype == dtype:
        return ids
    text = format_ids(ids)
    if dtype == pl.String:
        return text
    if not dtype.is_numeric():
        return pl.Series(ids.name, [None] * len(ids), dtype)
    numbers = text.cast(dtype, strict=False)
    return numbers.set(format_ids(numbers).ne_missing(text), None)


def merge_ids(known_ids: pl.Series, new_ids: pl.Series) -> pl.Series:
    """Return the sorted union. It is text if the type of `known_ids` cannot hold a new ID."""
    new_ids = new_ids.filter(find_indices(known_ids, new_ids) < 0)
    converted = convert_ids(new_ids, known_ids.dtype)
    if converted.has_nulls():
        return pl.concat([format_ids(known_ids), format_ids(new_ids)]).sort()
    return pl.concat([known_ids, converted]).sort()
