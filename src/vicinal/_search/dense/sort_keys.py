"""Sorts rows by filter attributes, so that a query's constraints select one range of positions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal._search.dense.statistics import sample_row_indices
from vicinal._search.filters import (
    Constraint,
    EqualityConstraint,
    GreatCircleConstraint,
    RangeConstraint,
    RowFilter,
)
from vicinal._utils.jit import jit_kernel

_ANGLE_MARGIN = 1e-7  # covers the rounding of the haversine formula
_MAX_BANDED_ANGLE = 0.7  # a larger circle excludes too few rows


class SortKey(NamedTuple):
    """The attribute columns to sort by, most significant first.

    With `band_stride`, the last column is a latitude, and stands for two keys: a latitude band and
    the longitude. Band b covers [b, b + 2) × `band_stride`, so each row is listed in two bands.
    """

    columns: tuple[int, ...]
    band_stride: float | None = None


class KeyRanges(NamedTuple):
    """Inclusive limits on each key. On all keys but the last, they are equal."""

    key: SortKey
    lower: np.ndarray  # (n_keys, n_queries)
    upper: np.ndarray
    residual_filter: RowFilter  # what a row within the limits must still satisfy


class SortedRows(NamedTuple):
    rows: np.ndarray
    keys: np.ndarray  # (n_keys, n_positions); NaN is last

    def find_ranges(self, ranges: KeyRanges) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's first position, and the position after its last."""
        starts = np.zeros(ranges.lower.shape[1], np.intp)
        stops = starts + len(self.rows)
        for keys, lower, upper in zip(self.keys, ranges.lower, ranges.upper, strict=True):
            lengths = np.where(lower <= upper, stops - starts, 0)
            stops = starts.copy()
            _advance_past(keys, np.nextafter(lower, -np.inf), starts, lengths * (lower > -np.inf))
            _advance_past(keys, upper, stops, lengths)
        return starts, stops


def derive_key_ranges(row_filter: RowFilter, attributes: np.ndarray) -> KeyRanges | None:
    """Use all equality constraints, then the most selective range or great circle, if any."""
    equalities: list[EqualityConstraint] = []
    ranges: dict[int, RangeConstraint] = {}
    circles: list[GreatCircleConstraint] = []
    residual: list[Constraint] = []
    for constraint in row_filter.constraints:
        match constraint:
            case EqualityConstraint():
                equalities.append(constraint)
            case RangeConstraint(column, lower, upper):
                other = ranges.get(column, constraint)
                lower, upper = np.maximum(lower, other.lower), np.minimum(upper, other.upper)
                ranges[column] = RangeConstraint(column, lower, upper)
            case GreatCircleConstraint(max_angle=angle) if 0 <= angle < _MAX_BANDED_ANGLE:
                circles.append(constraint)
            case _:
                residual.append(constraint)
    last = _select_most_selective([*ranges.values(), *circles], attributes)
    residual += [
        *(constraint for constraint in ranges.values() if constraint is not last),
        *circles,
    ]
    columns, band_stride = [constraint.column for constraint in equalities], None
    lowers, uppers = ([constraint.values for constraint in equalities] for _ in range(2))
    if isinstance(last, RangeConstraint):
        lowers.append(last.lower)
        uppers.append(last.upper)
    elif last is not None:
        band_stride = 2 * (last.max_angle + _ANGLE_MARGIN)
        bands = np.floor(last.coordinates[:, 0] / band_stride - 0.5)
        western_limits, eastern_limits = _compute_longitude_limits(last)
        lowers += [bands, western_limits]
        uppers += [bands, eastern_limits]
    if not lowers:
        return None
    key = SortKey(tuple(columns if last is None else [*columns, last.column]), band_stride)
    residual_filter = replace(row_filter, constraints=tuple(residual))
    return KeyRanges(key, np.array(lowers, float), np.array(uppers, float), residual_filter)


def _select_most_selective(
    constraints: list[RangeConstraint | GreatCircleConstraint], attributes: np.ndarray
) -> RangeConstraint | GreatCircleConstraint | None:
    if len(constraints) <= 1:
        return next(iter(constraints), None)
    sample = attributes[sample_row_indices(len(attributes), 256)]
    counts = [each.select_queries(slice(32)).compute_matches(sample).sum() for each in constraints]
    return constraints[np.argmin(counts)]


def _compute_longitude_limits(circle: GreatCircleConstraint) -> tuple[np.ndarray, np.ndarray]:
    """Return limits that are infinite where the circle contains a pole or crosses longitude ±π."""
    latitudes, longitudes = circle.coordinates[:, 0], _wrap_longitudes(circle.coordinates[:, 1])
    sines = np.sin(circle.max_angle + _ANGLE_MARGIN) / np.cos(latitudes)
    half_widths = np.arcsin(np.clip(sines, 0, 1))
    is_unbounded = (sines > 0.999) | (sines < 0) | (np.abs(longitudes) + half_widths >= np.pi)
    half_widths[is_unbounded] = np.inf
    return longitudes - half_widths, longitudes + half_widths


def _wrap_longitudes(longitudes: np.ndarray) -> np.ndarray:
    return (longitudes + np.pi) % (2 * np.pi) - np.pi


def sort_rows(rows: np.ndarray | None, attributes: np.ndarray, key: SortKey) -> SortedRows:
    """Sort `rows`, or all rows if that is None, by `key`."""
    rows = np.arange(len(attributes), dtype=np.int32) if rows is None else rows
    keys = np.array([attributes[:, column].take(rows) for column in key.columns], float)
    if key.band_stride:
        longitudes = _wrap_longitudes(attributes[:, key.columns[-1] + 1].take(rows))
        keys[-1] = np.floor(keys[-1] / key.band_stride)
        keys, rows = np.tile(np.vstack([keys, longitudes]), 2), np.tile(rows, 2)
        keys[-2, len(longitudes) :] -= 1
    order = keys[-1].argsort()
    for values in keys[-2::-1]:
        order = order[values[order].argsort(kind="stable")]
    return SortedRows(rows[order], keys.take(order, axis=1))


@jit_kernel(vectorize=False)
def _advance_past(
    keys: np.ndarray, values: np.ndarray, positions: np.ndarray, lengths: np.ndarray
) -> None:
    """Advance `positions[i]` past those of the next `lengths[i]` keys that are at most `values[i]`.

    The binary searches take their steps in turn, so that their cache misses overlap.
    """
    is_searching = True
    while is_searching:
        is_searching = False
        for i in range(len(positions)):
            if lengths[i] > 0:
                half, is_searching = lengths[i] >> 1, True
                is_past = keys[np.uintp(positions[i] + half)] <= values[i]
                positions[i] += (lengths[i] - half) * is_past
                lengths[i] = half
