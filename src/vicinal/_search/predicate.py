"""A `RowFilter` in the form that kernels evaluate."""

import math
from typing import NamedTuple

import numpy as np

from vicinal._search.filters import (
    Constraint,
    EqualityConstraint,
    GreatCircleConstraint,
    InequalityConstraint,
    QuerySelection,
    RangeConstraint,
    RowFilter,
)
from vicinal._search.simd.intrinsics import find_lowest_bit, maximum
from vicinal._search.validation import as_read_only
from vicinal._utils.jit import inline_kernel

_RANGE, _INEQUALITY, _GREAT_CIRCLE = range(3)
# One constraint of one query. A circle has a center, with the sine and cosine of its latitude, and
# its `upper` limit is a haversine.
_CONDITION = np.dtype(
    [("kind", np.int32), ("column", np.int32)]
    + [(name, float) for name in ("lower", "upper", "latitude", "longitude", "sine", "cosine")],
    align=True,
)


class RowPredicate(NamedTuple):
    """The parts that a filter leaves unset are empty arrays, so all filters have one Numba type."""

    is_active: bool
    mask: np.ndarray  # (n_rows,)
    attributes: np.ndarray  # (n_rows, n_attributes)
    conditions: np.ndarray  # (n_queries, n_constraints)
    excluded_rows: np.ndarray  # (n_queries,)

    @classmethod
    def from_filter(cls, row_filter: RowFilter | None) -> RowPredicate:
        if row_filter is None:
            return ALL_ROWS
        _, mask, attributes, conditions, excluded_rows = ALL_ROWS
        if row_filter.mask is not None:
            mask = as_read_only(row_filter.mask, bool)
        if row_filter.attributes is not None and row_filter.constraints:
            attributes = as_read_only(row_filter.attributes, float)
            conditions = np.stack([_encode_constraint(c) for c in row_filter.constraints], axis=1)
        if row_filter.excluded_rows is not None:
            excluded_rows = np.array(row_filter.excluded_rows, np.intp)
        is_active = bool(mask.size or conditions.size or excluded_rows.size)
        return cls(is_active, mask, attributes, conditions, excluded_rows)

    def select_queries(self, selection: QuerySelection) -> RowPredicate:
        if not self.is_active:
            return self
        conditions, excluded_rows = (
            values[selection] if len(values) else values
            for values in (self.conditions, self.excluded_rows)
        )
        return RowPredicate(True, self.mask, self.attributes, conditions, excluded_rows)


ALL_ROWS = RowPredicate(
    is_active=False,
    mask=as_read_only(np.empty(0), bool),
    attributes=as_read_only(np.empty((0, 0)), float),
    conditions=np.empty((0, 0), _CONDITION),
    excluded_rows=np.empty(0, np.intp),
)


def _encode_constraint(constraint: Constraint) -> np.ndarray:
    match constraint:
        case EqualityConstraint(values=values):
            kind, fields = _RANGE, {"lower": values, "upper": values}
        case InequalityConstraint(values=values):
            kind, fields = _INEQUALITY, {"lower": values, "upper": values}
        case RangeConstraint(lower=lower, upper=upper):
            kind, fields = _RANGE, {"lower": lower, "upper": upper}
        case GreatCircleConstraint(coordinates=coordinates):
            kind, (latitudes, longitudes) = _GREAT_CIRCLE, coordinates.T
            fields = {
                "upper": np.full(len(coordinates), constraint.max_haversine),
                "latitude": latitudes,
                "longitude": longitudes,
                "sine": np.sin(latitudes),
                "cosine": np.cos(latitudes),
            }
    conditions = np.zeros(len(fields["upper"]), _CONDITION)
    conditions["kind"], conditions["column"] = kind, constraint.column
    for name, field_values in fields.items():
        conditions[name] = field_values
    return conditions


@inline_kernel
def compute_haversine(latitude: float, other_latitude: float, longitude_difference: float) -> float:
    """Return sin²(angle / 2) of the great-circle angle between two points."""
    east = math.cos(latitude) * math.cos(other_latitude) * math.sin(longitude_difference / 2) ** 2
    return math.sin((latitude - other_latitude) / 2) ** 2 + east


@inline_kernel
def is_eligible(predicate: RowPredicate, query: int, row: int) -> bool:
    """Return whether `query` may have `row` as a neighbor."""
    if not predicate.is_active:
        return True
    if predicate.mask.size and not predicate.mask[row]:
        return False
    return _satisfies_conditions(predicate, query, row)


@inline_kernel
def filter_hits(
    predicate: RowPredicate, query: int, rows: np.ndarray, first: int, hits: int
) -> int:
    """Clear bit i of `hits` unless `rows[first + i]` is eligible. The mask costs no branch."""
    has_other_parts = predicate.excluded_rows.size + predicate.conditions.size > 0
    remaining = hits if predicate.mask.size else 0
    while remaining:
        lane, remaining = find_lowest_bit(remaining), remaining & (remaining - 1)
        hits ^= np.intp(not predicate.mask[rows[np.uintp(first + lane)]]) << lane
    remaining = hits if has_other_parts else 0
    while remaining:
        lane, remaining = find_lowest_bit(remaining), remaining & (remaining - 1)
        row = np.intp(rows[np.uintp(first + lane)])
        hits ^= np.intp(not _satisfies_conditions(predicate, query, row)) << lane
    return hits


@inline_kernel
def _satisfies_conditions(predicate: RowPredicate, query: int, row: int) -> bool:
    if predicate.excluded_rows.size and predicate.excluded_rows[query] == row:
        return False
    for i in range(predicate.conditions.shape[1]):
        condition = predicate.conditions[query, i]
        value = predicate.attributes[row, condition.column]
        if condition.kind == _GREAT_CIRCLE:
            longitude = predicate.attributes[row, condition.column + 1]
            if not _is_within_circle(condition, value, longitude):
                return False
        elif (condition.lower <= value <= condition.upper) == (condition.kind == _INEQUALITY):
            return False
    return True


@inline_kernel
def _is_within_circle(circle: np.record, latitude: float, longitude: float) -> bool:
    """Decide by polynomial bounds on the haversine, and by the formula only near the boundary.

    x² (1 − x² / 3) <= sin²x <= x², and the cosine of a latitude that is d from the center's
    differs from its tangent line by at most d² / 2.
    """
    north, east = latitude - circle.latitude, longitude - circle.longitude
    cosine, error = circle.cosine - circle.sine * north, north * north / 2 + 1e-15
    north_square, east_square = north * north / 4, east * east / 4
    upper = north_square + circle.cosine * (cosine + error) * east_square
    lower = north_square * (1 - north_square / 3)
    lower += circle.cosine * maximum(cosine - error, 0) * east_square * (1 - east_square / 3)
    if (upper * (1 + 1e-9) <= circle.upper) | (lower * (1 - 1e-9) > circle.upper):
        return lower <= circle.upper
    return compute_haversine(latitude, circle.latitude, east) <= circle.upper
