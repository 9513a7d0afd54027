"""Features computed from other features: calendar cycles, elapsed time, missing indicators."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy import ndarray

from vicinal._preprocessing.encoders.base import Feature, FeaturePart

# A cycle becomes a feature only if the dates cover it more than once.
_MIN_DAYS_FOR_HOUR, _MIN_DAYS_FOR_WEEKDAY, _MIN_DAYS_FOR_MONTH = 2, 14, 550


def select_calendar_features(days_by_column: Mapping[str, ndarray]) -> Iterator[Feature]:
    """Yield the cycles of each date column, and the time elapsed since the previous one."""
    previous = None
    for column, values in days_by_column.items():
        days = np.unique(values[np.isfinite(values)])
        span = days[-1] - days[0] if len(days) else 0
        if span > _MIN_DAYS_FOR_HOUR and np.ptp(days % 1) > 0:
            yield Feature(column, "number", "hour")
        if span > _MIN_DAYS_FOR_WEEKDAY and np.diff(days).min() < 7:
            yield Feature(column, "category", "weekday")
        if span > _MIN_DAYS_FOR_MONTH:
            yield Feature(column, "category", "month")
        if previous is not None:
            yield Feature(column, "number", "since", previous)
        previous = column


def compute_derived_feature(part: FeaturePart, values: ndarray, start_values: ndarray) -> ndarray:
    """Return `part` of a feature's `values`. Only "since" reads `start_values`."""
    match part:
        case "missing":
            return ~np.isfinite(values)
        case "since":
            return values - start_values
        case "hour":
            return values % 1 * 24
        case "weekday":
            return np.floor(values) % 7
        case "month":
            days = np.floor(np.nan_to_num(values)).astype("datetime64[D]")
            months = days.astype("datetime64[M]").view(np.int64) % 12
            return np.where(np.isnan(values), np.nan, months)
    raise ValueError(f"Unknown derived feature {part!r}.")
