"""Formatting of table values, singly and as a weighted summary of a column."""

import math
from collections.abc import Mapping
from datetime import datetime, time

import numpy as np
import polars as pl

from vicinal._preprocessing import Role, get_columns_with_role
from vicinal._schema.conversion import format_as_text
from vicinal._utils.formatting import escape_control_characters, format_count, truncate_text

MAX_VALUE_LENGTH = 20
_MAX_ID_LENGTH = 40
_MIN_GROUPED_INTEGER = 10_000  # so that years have no thousands separator


def format_value(value: object, max_length: int = MAX_VALUE_LENGTH) -> str:
    """Format one cell of a user's table."""
    match value:
        case None:
            return "missing"
        case float() if math.isnan(value):
            return "missing"
        case float() if value.is_integer() and abs(value) < 1e15:
            return format_value(int(value))
        case float():
            return f"{value:,.7g}" if abs(value) >= _MIN_GROUPED_INTEGER else f"{value:,.5g}"
        case int() if abs(value) >= _MIN_GROUPED_INTEGER:
            return f"{value:,}"
        case datetime() if value.time() == time():
            return str(value.date())
        case datetime():
            return value.strftime("%Y-%m-%d %H:%M:%S" if value.second else "%Y-%m-%d %H:%M")
        case list() | pl.Series():
            return f"[{format_count(len(value), 'number')}]"
        case _:
            return escape_control_characters(value, max_length)


def cast_codes_to_text(column: pl.Series, role: Role | None) -> pl.Series:
    """Return numeric codes, such as postal codes, as text, which gets no thousands separator."""
    is_code = column.dtype.is_numeric() and role in ("category", "id", "group")
    return format_as_text(column) if is_code else column


def format_range(low: str, high: str) -> str:
    """Return "low to high", or one value if the two are equal."""
    return low if low == high else f"{low} to {high}"


def format_row_id(row: Mapping[str, object], roles: Mapping[str, Role]) -> str | None:
    """Return the name and value of the ID column of `row`, or None if it has no ID."""
    for name in get_columns_with_role(roles, "id")[:1]:
        if row.get(name) is not None:
            return f"{name} {truncate_text(str(row[name]), _MAX_ID_LENGTH)}".strip()
    return None


def compute_weighted_quantiles(
    column: pl.Series, weights: np.ndarray, quantiles: tuple[float, ...]
) -> list:
    """Return the values of `column` at `quantiles` of the weight; empty if all are missing."""
    pairs = pl.DataFrame({"value": column, "weight": weights}).drop_nulls()
    pairs = (pairs.drop_nans() if column.dtype.is_float() else pairs).sort("value")
    if pairs.is_empty():
        return []
    cumulative = pairs["weight"].to_numpy().cumsum()
    # A quantile on the boundary between two values takes the one nearer the median.
    thresholds = (np.array(quantiles) + 1e-9 * np.sign(0.5 - np.array(quantiles))) * cumulative[-1]
    return pairs["value"].gather(cumulative.searchsorted(thresholds)).to_list()


def compute_weighted_mode(column: pl.Series, weights: np.ndarray) -> tuple[object, float]:
    """Return the value of `column` with the most weight, and its fraction of the weight."""
    pairs = pl.DataFrame({"value": column, "weight": weights / weights.sum()})
    totals = pairs.group_by("value", maintain_order=True).sum()
    value, fraction = totals.row(int(totals["weight"].to_numpy().argmax()))
    return value, round(fraction, 12)


def round_to_total(values: np.ndarray, total: float, digits: int) -> np.ndarray:
    """Round `values` to `digits` decimals so that they sum to the rounded `total`.

    This is the largest remainder method, except that zeros stay zero.
    """
    scaled = values * 10.0**digits
    rounded = scaled.round()
    deficit = round(total * 10.0**digits - rounded.sum())
    candidates = np.flatnonzero(values)
    if deficit < 0:  # among equal values, reduce the last, so that a descending order is kept
        candidates = candidates[::-1]
    remainders = np.sign(deficit) * (scaled - rounded)[candidates]
    rounded[candidates[np.argsort(-remainders, kind="stable")[: abs(deficit)]]] += np.sign(deficit)
    return rounded / 10.0**digits
