"""Type inference for untyped text, and typing of new data as in training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from vicinal._schema.column_matching import match_columns
from vicinal._schema.column_type import ColumnType, Kind, ParseOptions, TypedFrame
from vicinal._schema.conversion import as_typed_frame, format_as_text, to_frame, to_series
from vicinal._schema.date_parsing import convert_time_zone
from vicinal._schema.missing_values import DEFAULT_MISSING_VALUES, WHITESPACE, exclude_levels
from vicinal._schema.number_parsing import (
    SECONDS_PER_UNIT,
    UnitError,
    check_percent_scale,
    convert_seconds,
)
from vicinal._schema.text_parser import TextParser

# A `Kind`; "category" (text that is not parsed, unless it is integers); "label" (verbatim text);
# the declared levels of a category; or the type in the training data.
type KindSpec = str | Sequence[object] | ColumnType

_REQUESTED_KINDS: tuple[Kind, ...] = ("number", "date", "text", "vector")
_MAX_PYTHON_ROWS = 64


def infer_types(
    data: Any,
    kinds: Mapping[str, KindSpec] | None = None,
    options: ParseOptions | None = None,
    *,
    target: str | None = None,
) -> TypedFrame:
    """Type each column of a table: as `kinds` says, else by its dtype, else from its text.

    Every value that becomes missing is reported. A censored value in `target` raises ValueError.
    """
    table, kinds = as_typed_frame(data), kinds or {}
    options = table.options if options in (None, ParseOptions()) else options
    columns, types = {column.name: column for column in table.frame}, dict(table.types)
    pending = [c for c in table.frame if not _is_settled(types.get(c.name), kinds.get(c.name))]
    parser = TextParser(pending, options, target)
    if {k.decimal for k in kinds.values() if isinstance(k, ColumnType)} >= {".", ","}:
        parser.decimal = None  # the columns had different marks in training too
    for column in pending:
        kind = kinds.get(column.name)
        values, column_type = _assign_type(column, kind, parser)
        if not isinstance(kind, ColumnType) or column_type.magnitude is None:
            column_type = replace(column_type, magnitude=_compute_magnitude(values))
        columns[column.name], types[column.name] = values, column_type
    parser.report_missing_values()
    # Integers show no decimal mark, but new values of the column will have that of the table.
    if len(marks := {found.decimal for found in types.values()} - {None}) == 1:
        numeric = (name for name, found in types.items() if found.kind == "number")
        types |= {name: replace(types[name], decimal=next(iter(marks))) for name in numeric}
    return TypedFrame(
        pl.DataFrame(columns), types, replace(options, line_numbers=None, is_trimmed=False)
    )


def infer_target(
    y: Any, kind: KindSpec | None = None, options: ParseOptions | None = None
) -> TypedFrame:
    """Type a target column, which is named "target" if it has no name."""
    column = to_series(y)
    name = column.name or "target"
    table = y if isinstance(y, TypedFrame) else TypedFrame(column.to_frame(name))
    return infer_types(table, {name: kind} if kind else None, options, target=name)


def apply_types(
    data: Any, types: Mapping[str, ColumnType], options: ParseOptions | None = None
) -> pl.DataFrame:
    """Select the columns of `types` from new data by name, and convert them to those types."""
    frame = to_frame(data)
    columns = dict(zip(frame.columns, frame.get_columns(), strict=True))
    matches = match_columns(list(columns), types)
    selected, pending = {}, {}
    for name, expected in types.items():
        column = columns[name] if matches[name] == name else columns[matches[name]].alias(name)
        converted = _convert_quickly(column, expected)
        selected[name] = column if converted is None else converted
        if converted is None:
            pending[name] = column
    if pending:
        selected |= infer_types(pl.DataFrame(pending), types, options).frame.to_dict()
    # A list is three times faster than a dict, but Polars would rename an unnamed column in it.
    return pl.DataFrame(selected if "" in selected else list(selected.values()))


def _is_settled(inferred: ColumnType | None, kind: KindSpec | None) -> bool:
    """Return whether a column was typed earlier, and `kind` does not ask for another type."""
    if inferred is None or isinstance(kind, ColumnType):
        return False
    return kind == inferred.kind or kind not in _REQUESTED_KINDS


def _convert_quickly(column: pl.Series, expected: ColumnType) -> pl.Series | None:
    """Return the column if it needs no parser, whose overhead would dominate for a few rows."""
    dtype, markers = column.dtype, expected.missing_values
    if expected.kind == "text":
        if dtype != pl.String or len(column) > _MAX_PYTHON_ROWS or expected.code_width:
            return None
        markers = DEFAULT_MISSING_VALUES if markers is None else markers
        original = values = column.to_list()
        if not expected.is_verbatim:
            values = [text and text.strip(WHITESPACE) for text in original]
        if all(v is None or (v and v.isascii() and v not in markers) for v in values):
            return column if values == original else pl.Series(column.name, values, pl.String)
        return None
    if expected.kind == "number":
        has_type = (dtype.is_float() or dtype.is_integer()) and not markers and expected.unit != "%"
    elif expected.kind == "date":
        has_type = expected.time_zone is None and dtype in (pl.Date(), pl.Datetime("us", None))
    else:
        has_type = expected.kind == "boolean" and dtype == pl.Boolean
    return column if has_type else None


def _compute_magnitude(values: pl.Series) -> float | None:
    if not (values.dtype.is_float() or values.dtype.is_integer()):
        return None
    sample = values[np.arange(0, len(values), 1 + len(values) // 1000)].to_numpy().astype(float)
    sample = np.sort(np.abs(sample[np.isfinite(sample)]))
    return float(sample[math.floor(0.9 * len(sample))]) if len(sample) else None


def _assign_type(
    column: pl.Series, kind: KindSpec | None, parser: TextParser
) -> tuple[pl.Series, ColumnType]:
    trained = kind if isinstance(kind, ColumnType) else None
    is_categorical = isinstance(column.dtype, pl.Categorical | pl.Enum)
    requested = trained.kind if trained else next((k for k in _REQUESTED_KINDS if k == kind), None)
    markers = parser.options.missing_values
    if markers is None and trained and not is_categorical:
        markers = trained.missing_values
    if markers and column.dtype != pl.String:
        column = parser.mask_codes(column, markers)
    if is_categorical and requested in (None, "text") and not (trained and trained.code_width):
        markers = exclude_levels(column.unique().cast(pl.String)) if markers is None else markers
        return column, trained or ColumnType("text", missing_values=markers, is_verbatim=True)
    if column.dtype == pl.Duration and requested == "text" and trained:
        raise UnitError(
            f"Column {column.name!r} holds durations, but the training data held text. "
            "Write them as in the training data, or fit with the role 'number'."
        )
    if declared := _convert_declared(column, trained if requested != "text" else None):
        values, declared_type = declared
        if requested in (None, declared_type.kind):
            return values, trained or replace(declared_type, missing_values=markers)
        if requested == "number" and declared_type.kind == "boolean":
            return values.cast(pl.Int64), trained or ColumnType("number")
    text = format_as_text(column)
    if isinstance(kind, ColumnType):
        return parser.parse_column(text, kind, is_trained=True)
    if requested:
        return parser.parse_column(text, ColumnType(requested, missing_values=markers))
    if kind is None or kind == "category":
        return parser.infer_column(text, is_category=kind == "category")
    levels = text if kind == "label" else pl.Series([str(level) for level in kind], dtype=pl.String)
    markers = exclude_levels(levels) if markers is None else markers
    is_verbatim = kind == "label" or not levels.str.strip_chars().equals(levels)
    return parser.parse_column(
        text, ColumnType("text", missing_values=markers, is_verbatim=is_verbatim)
    )


def _convert_declared(
    column: pl.Series, trained: ColumnType | None
) -> tuple[pl.Series, ColumnType] | None:
    """Convert a column whose dtype declares its kind, to the unit and time zone of `trained`."""
    match column.dtype:
        case pl.Boolean():
            return column, ColumnType("boolean")
        case pl.List(inner=inner) | pl.Array(inner=inner) if inner.is_numeric():
            return column, ColumnType("vector")
        case pl.Duration() | pl.Time():
            unit = "seconds" if column.dtype == pl.Duration else "hours"
            seconds = column.cast(pl.Duration("us")).dt.total_microseconds() / 1e6
            # A time of day is hours, unless the training data had a unit of time.
            is_converted = trained and (unit == "seconds" or trained.unit in SECONDS_PER_UNIT)
            values = convert_seconds(seconds, trained.unit if trained and is_converted else unit)
            return values, ColumnType("number", unit=unit)
        case pl.Datetime(time_zone=zone):
            column = column.dt.cast_time_unit("us")
        case pl.Date():
            zone = None
        case dtype if dtype.is_numeric():
            if trained:
                check_percent_scale(column, trained)
            return column.cast(pl.Float64) if dtype.is_decimal() else column, ColumnType("number")
        case _:
            return None
    if trained and trained.kind == "date":
        column = convert_time_zone(column, zone, trained.time_zone)
    return column, ColumnType("date", time_zone=zone)
