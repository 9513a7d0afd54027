"""The target column: its task, its validation and its class codes."""

from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy import ndarray
lazy from sklearn.utils import column_or_1d

from vicinal._preprocessing.encoders.base import MAX_MAGNITUDE
from vicinal._schema.column_type import ColumnType, ParseOptions
from vicinal._schema.inference import infer_target
from vicinal._utils.formatting import format_count
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

type Task = Literal["classification", "regression"]

_MAX_CODED_CLASSES = 10
_MAX_CLASSES = 2000
_MISSING_VALUE_CODES = [10.0**digits - 1 for digits in range(1, 11)]  # 9, 99, 999, ...
_MIN_CODE_DISTANCE = 3  # from the other values, as a multiple of their range


class Target(NamedTuple):
    """A target with null for each missing value, and the type that it was parsed as."""

    values: pl.Series
    column_type: ColumnType


class EncodedClasses(NamedTuple):
    """The sorted classes, and each row's index among them."""

    classes: ndarray
    codes: ndarray


def infer_task(y: Any) -> Task:
    """Return "classification" for text, two numbers, or a few integers counting from 0 or 1."""
    target = infer_target(y).frame.to_series()
    if not target.dtype.is_numeric():
        return "classification"
    values = target.cast(pl.Float64).fill_nan(None).drop_nulls().to_numpy()
    unique = np.unique(values)
    is_coded = len(unique) <= 2 or (
        len(unique) <= _MAX_CODED_CLASSES and unique[0] <= 1 and (np.diff(unique) == 1).all()
    )
    is_class = is_coded and len(unique) < len(values) and (unique % 1 == 0).all()
    return "classification" if is_class else "regression"


def read_target(
    y: Any,
    is_classification: bool,
    column_type: ColumnType | None = None,
    parse_options: ParseOptions | None = None,
) -> Target:
    """Validate `y`. Class labels stay exactly as given; a regression target becomes Float64.

    `column_type` is the type that the target had in training, if the model is fitted.
    """
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, ndarray) and y.ndim == 2 and y.shape[1] == 1:
        column_or_1d(y, warn=True)
    kind = column_type or ("label" if is_classification else "number")
    typed = infer_target(y, kind, parse_options)
    target = typed.frame.to_series()
    name, column_type = target.name, typed.types[target.name]
    if target.dtype.is_float():
        target = target.fill_nan(None)
        if (target.abs().cast(pl.Float64) > MAX_MAGNITUDE).any():
            raise ValueError(
                f"The target {name!r} contains infinity or a number beyond ±{MAX_MAGNITUDE:g}. "
                "Remove or correct those rows."
            )
    if not is_classification:
        target = target.cast(pl.Float64)
        is_settled = typed.options.missing_values is not None
        if not is_settled and column_type.missing_values is None:
            target = _remove_missing_value_codes(target)
        return Target(target, column_type)
    if target.dtype.is_float() and (target % 1 != 0).any():
        raise ValueError(
            f"Unknown label type: the target {name!r} contains continuous numbers, not classes. "
            "Use TableRegressor (the task 'regression'), or give the labels as text."
        )
    if not (target.dtype.is_numeric() or target.dtype == pl.Boolean):
        target = target.cast(pl.String)
    return Target(target, column_type)


def find_missing_value_codes(values: ndarray) -> list[float]:
    """Return the extremes of `values`, such as −999, that are codes and not measurements.

    A code consists of nines, and lies far outside the other values or is their only negative.
    """
    unique, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_candidate = np.isin(np.abs(unique), _MISSING_VALUE_CODES)
    others = unique[~is_candidate]
    if len(others) < 3:
        return []
    margin = _MIN_CODE_DISTANCE * (others[-1] - others[0])
    is_repeated = counts > 1
    is_code = (
        (unique < others[0] - margin) & (unique < 0)
        | (unique > others[-1] + margin) & is_repeated & (unique >= 99)
        | (unique <= -99) & is_repeated & (others[0] >= 0)
    )
    return unique[is_candidate & is_code].tolist()


def _remove_missing_value_codes(target: pl.Series) -> pl.Series:
    codes = find_missing_value_codes(target.to_numpy())
    if not codes:
        return target
    is_code = target.is_in(codes).fill_null(False)
    emit_warning(
        f"Read {' and '.join(f'{code:.0f}' for code in codes)} in the target {target.name!r} as a "
        f"code for a missing value ({format_count(int(is_code.sum()), 'row')}). If it is a real "
        f"value, list what counts as missing with {format_option('missing_values')}."
    )
    return target.set(is_code, None)


def encode_classes(labels: pl.Series) -> EncodedClasses:
    """Return the sorted classes of `labels` and the codes of its rows."""
    classes = labels.unique().sort()
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"The target {labels.name!r} has {len(classes):,} classes; the limit is "
            f"{_MAX_CLASSES:,}. If it is a quantity, use TableRegressor (the task 'regression')."
        )
    return EncodedClasses(classes.to_numpy(), (labels.rank("dense") - 1).to_numpy().astype(np.intp))
