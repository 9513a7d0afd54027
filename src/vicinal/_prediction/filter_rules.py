"""The rules of a neighbor filter, each as a comparison of numbers that the search can test."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Protocol

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._metric_learning import EARTH_RADIUS_KM
from vicinal._preprocessing import CategoryEncoder, OrdinalEncoder, TableEncoder
from vicinal._schema.column_type import ColumnType
from vicinal._schema.inference import apply_types
from vicinal._search import EqualityConstraint, GreatCircleConstraint, RangeConstraint
from vicinal._search.filters import Constraint
from vicinal._utils.formatting import format_count, format_number
from vicinal._utils.options import format_option
from vicinal._utils.warnings import collect_warnings

_MAX_ROWS_FOR_PYTHON_LOOP = 100  # below this, a Polars expression's fixed cost is higher
_EPOCH = np.datetime64(0, "us")
_DAY = timedelta(days=1)
_MICROSECOND = timedelta(microseconds=1)
_DURATION_PATTERN = re.compile(r"(\d+\.?\d*) *(w|weeks?|d|days?|h|hours?|min|minutes?|s|seconds?)")
_DURATION_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}


@dataclass(frozen=True)
class RowRule:
    """A rule that is the same for every query."""

    description: str
    mask: ndarray  # one boolean per training row


class QueryRule(Protocol):
    """A rule that compares attributes of a training row with those of the query."""

    @property
    def description(self) -> str: ...

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def width(self) -> int:
        """The number of attributes."""

    def compute_attributes(self, rows: pl.DataFrame) -> ndarray:
        """Return the (rows, width) attributes of training rows or queries. NaN never matches."""

    def build_constraint(self, offset: int, query_attributes: ndarray) -> Constraint:
        """Return the constraint, given where the training rows' attributes start."""


def _convert_to_floats(column: pl.Series, training_dtype: pl.DataType | None = None) -> ndarray:
    """Return numbers as they are and dates as microseconds, which a float64 holds exactly."""
    if training_dtype == pl.Float32:  # 0.1 must equal the stored 0.1
        column = column.cast(pl.Float32)
    values = column.to_numpy()
    if values.dtype.kind == "M":  # NumPy's conversion has less overhead than `to_physical`
        return (values - _EPOCH) / np.timedelta64(1, "us")
    return values.astype(float)


@dataclass(frozen=True)
class ExactMatchRule:
    column: str
    dtype: pl.DataType
    level_encoder: CategoryEncoder | OrdinalEncoder | None  # None compares numbers
    width = 1

    @property
    def description(self) -> str:
        return f"the same {self.column}"

    @property
    def columns(self) -> Sequence[str]:
        return [self.column]

    def compute_attributes(self, rows: pl.DataFrame) -> ndarray:
        if self.level_encoder is None:
            return _convert_to_floats(rows[self.column], self.dtype)[:, None]
        column, find_code = rows[self.column], self.level_encoder.find_code
        if len(column) <= _MAX_ROWS_FOR_PYTHON_LOOP:
            codes = [None if value is None else find_code(value) for value in column.to_list()]
            return np.array(codes, float)[:, None]
        values = column.unique().drop_nulls()
        codes = [find_code(value) for value in values.to_list()]
        mapped = column.replace_strict(values, pl.Series(codes, dtype=pl.Float64), default=None)
        return mapped.to_numpy()[:, None]

    def build_constraint(self, offset: int, query_attributes: ndarray) -> Constraint:
        return EqualityConstraint(offset, query_attributes[:, 0])


@dataclass(frozen=True)
class BeforeRule:
    """Several columns are the digits of one number, which compares them in order."""

    columns: Sequence[str]
    training_values: Sequence[ndarray] = ()  # with several columns, of each: distinct and sorted
    width = 1

    @property
    def description(self) -> str:
        return f"{', '.join(self.columns)} earlier than the query's"

    def compute_attributes(self, rows: pl.DataFrame) -> ndarray:
        if len(self.columns) == 1:
            return _convert_to_floats(rows[self.columns[0]])[:, None]
        keys = np.zeros(len(rows))
        for name, known in zip(self.columns, self.training_values, strict=True):
            values = _convert_to_floats(rows[name])
            # Odd for a training value, and even for a value between two of them.
            digits = known.searchsorted(values, "left") + known.searchsorted(values, "right")
            keys = keys * (2 * len(known) + 1) + np.where(np.isnan(values), np.nan, digits)
        return keys[:, None]

    def build_constraint(self, offset: int, query_attributes: ndarray) -> Constraint:
        upper = np.nextafter(query_attributes[:, 0], -np.inf)
        return RangeConstraint(offset, np.full(len(upper), -np.inf), upper)


@dataclass(frozen=True)
class NotLaterRule:
    """The rule of the role `time`. A missing time is not known to be later, so it passes."""

    column: str
    width = 1

    @property
    def description(self) -> str:
        return f"{self.column} not later than the query's"

    @property
    def columns(self) -> Sequence[str]:
        return [self.column]

    def compute_attributes(self, rows: pl.DataFrame) -> ndarray:
        values = _convert_to_floats(rows[self.column])
        return np.where(np.isnan(values), -np.inf, values)[:, None]

    def build_constraint(self, offset: int, query_attributes: ndarray) -> Constraint:
        times = query_attributes[:, 0]
        upper = np.where(times == -np.inf, np.inf, times)
        return RangeConstraint(offset, np.full(len(upper), -np.inf), upper)


@dataclass(frozen=True)
class DifferenceRule:
    column: str
    dtype: pl.DataType
    limit: float  # in microseconds for a date
    width = 1

    @property
    def description(self) -> str:
        limit = format_number(self.limit)
        if self.dtype.is_temporal():
            duration = self.limit * _MICROSECOND
            limit = str(duration) if duration % _DAY else format_count(duration.days, "day")
        return f"{self.column} within {limit} of the query's"

    @property
    def columns(self) -> Sequence[str]:
        return [self.column]

    def compute_attributes(self, rows: pl.DataFrame) -> ndarray:
        values = _convert_to_floats(rows[self.column], self.dtype)
        return np.where(np.isfinite(values), values, np.nan)[:, None]

    def build_constraint(self, offset: int, query_attributes: ndarray) -> Constraint:
        values = query_attributes[:, 0]
        # 1.1 − 1.0 exceeds 0.1 in binary, so allow for the rounding of all three numbers.
        epsilon = float(np.finfo(np.float32 if self.dtype == pl.Float32 else float).eps)
        limits = self.limit + (
            0 if self.dtype.is_temporal() else epsilon * (abs(values) + self.limit)
        )
        return RangeConstraint(offset, values - limits, values + limits)


@dataclass(frozen=True)
class GeoDistanceRule:
    columns: Sequence[str]  # latitude and longitude, in degrees
    kilometers: float
    width = 2

    @property
    def description(self) -> str:
        return f"{', '.join(self.columns)} within {self.kilometers:g} km of the query's"

    def compute_attributes(self, rows: pl.DataFrame) -> ndarray:
        return np.radians(
            np.column_stack([_convert_to_floats(rows[name]) for name in self.columns])
        )

    def build_constraint(self, offset: int, query_attributes: ndarray) -> Constraint:
        return GreatCircleConstraint(offset, query_attributes, self.kilometers / EARTH_RADIUS_KM)


def build_exact_match_rule(column: pl.Series, encoder: TableEncoder) -> QueryRule:
    """Match a category as the distance does, and any other column by its exact values."""
    if column.dtype.is_nested():
        raise ValueError(f"The filter cannot compare the vectors in {column.name!r}.")
    for candidate in [] if _is_ordered(column) else encoder.column_encoders:
        if (
            isinstance(candidate, CategoryEncoder | OrdinalEncoder)
            and candidate.column == column.name
        ):
            return ExactMatchRule(column.name, column.dtype, candidate)
    has_large_integers = column.dtype.is_integer() and (column.cast(float).abs() >= 2**53).any()
    if _is_ordered(column) and not has_large_integers:
        return ExactMatchRule(column.name, column.dtype, None)
    level_encoder = CategoryEncoder(column.name, (), "none").add_levels(column)
    return ExactMatchRule(column.name, column.dtype, level_encoder)


def build_allowed_values_rule(
    column: pl.Series, values: list[object], column_type: ColumnType, encoder: TableEncoder
) -> RowRule:
    """Read `values` as values of `column`, and mark the training rows that have one of them."""
    name, match_rule = column.name, build_exact_match_rule(column, encoder)
    mask = column.is_null().to_numpy() & (None in values)
    if present := [value for value in values if value is not None]:
        with collect_warnings():
            typed = apply_types({name: present}, {name: column_type})
        if typed[name].has_nulls():
            invalid = present[typed[name].is_null().arg_max() or 0]
            raise ValueError(
                f"{format_option('allowed_values')} lists {invalid!r}, but {name!r} holds a "
                f"{column_type.kind}."
            )
        attributes = match_rule.compute_attributes(column.to_frame())[:, 0]
        mask |= np.isin(attributes, match_rule.compute_attributes(typed))
    listed = " or ".join("missing" if value is None else str(value) for value in values)
    return RowRule(f"{name} is {listed or 'in an empty list'}", mask)


def build_before_rule(columns: list[pl.Series]) -> QueryRule:
    _require_ordered(columns, "before")
    if len(columns) == 1:
        return BeforeRule([columns[0].name])
    known = [np.unique(_convert_to_floats(column.drop_nulls().drop_nans())) for column in columns]
    if np.prod([2.0 * len(values) + 1 for values in known]) >= 2**53:
        raise ValueError(
            f"The columns of {format_option('before')} have too many values. Combine them."
        )
    return BeforeRule([column.name for column in columns], known)


def build_difference_rule(columns: list[pl.Series], limit: object) -> QueryRule:
    _require_ordered(columns, "max_difference")
    name, dtype = columns[0].name, columns[0].dtype
    amount = _parse_limit(name, limit)
    if len(columns) > 1:
        if len(columns) > 2 or isinstance(amount, timedelta) or (columns[0].abs() > 90).any():
            raise ValueError(
                f"Several columns in {format_option('max_difference')} must be (latitude, "
                f"longitude) in degrees, with kilometers; not {name!r}, ... with {limit!r}."
            )
        return GeoDistanceRule([column.name for column in columns], amount)
    if dtype.is_temporal():
        duration = amount if isinstance(amount, timedelta) else min(amount, 1e8) * _DAY
        return DifferenceRule(name, dtype, duration / _MICROSECOND)
    if isinstance(amount, timedelta):
        raise ValueError(
            f"{format_option('max_difference')} gives the duration {limit!r} for {name!r}, which "
            "holds numbers. Give a number in the column's unit."
        )
    return DifferenceRule(name, dtype, amount)


def _is_ordered(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _require_ordered(columns: list[pl.Series], parameter: str) -> None:
    for column in columns:
        if not _is_ordered(column):
            raise ValueError(
                f"{format_option(parameter)} needs dates or numbers; {column.name!r} has neither."
            )


def _parse_limit(name: str, limit: object) -> float | timedelta:
    """Return `limit`, which may be text such as "400" or "30 days", as a number or a duration."""
    amount = limit.astype("m8[us]").item() if isinstance(limit, np.timedelta64) else limit
    if isinstance(limit, str):
        text = limit.strip().lower()
        if match := _DURATION_PATTERN.fullmatch(text):
            amount = timedelta(**{_DURATION_UNITS[match[2][0]]: float(match[1])})
        elif match := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?)(?: *km)?", text):
            amount = float(match[1])
    if isinstance(amount, timedelta) and amount >= timedelta(0):
        return amount
    if isinstance(amount, Real) and float(amount) >= 0:
        return float(amount)
    raise ValueError(
        f"{format_option('max_difference')} needs, for {name!r}, a number or a duration such as "
        f"'365 days', 0 or more, not {limit!r}."
    )
