"""Filters that decide, for each query, which rows are eligible as its neighbors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

type QuerySelection = slice | np.ndarray


@dataclass(frozen=True, eq=False)
class EqualityConstraint:
    """Requires `attributes[row, column] == values[query]`. NaN matches nothing."""

    column: int
    values: np.ndarray

    def select_queries(self, selection: QuerySelection) -> Self:
        return replace(self, values=self.values[selection])


@dataclass(frozen=True, eq=False)
class InequalityConstraint:
    """Requires `attributes[row, column] != values[query]`. NaN differs from everything."""

    column: int
    values: np.ndarray

    def select_queries(self, selection: QuerySelection) -> Self:
        return replace(self, values=self.values[selection])


@dataclass(frozen=True, eq=False)
class RangeConstraint:
    """Requires `lower[query] <= attributes[row, column] <= upper[query]`. NaN fails."""

    column: int
    lower: np.ndarray
    upper: np.ndarray

    def select_queries(self, selection: QuerySelection) -> Self:
        return replace(self, lower=self.lower[selection], upper=self.upper[selection])

    def compute_matches(self, attributes: np.ndarray) -> np.ndarray:
        """Return a boolean matrix of shape (n_queries, n_rows)."""
        values = attributes[:, self.column]
        return (self.lower[:, None] <= values) & (values <= self.upper[:, None])


@dataclass(frozen=True, eq=False)
class GreatCircleConstraint:
    """Requires a great-circle angle of at most `max_angle` between the row and the query.

    `attributes[row, column : column + 2]` and `coordinates[query]` are (latitude, longitude) in
    radians. NaN fails.
    """

    column: int
    coordinates: np.ndarray
    max_angle: float

    @property
    def max_haversine(self) -> float:
        return float(np.sin(self.max_angle / 2) ** 2) if self.max_angle < np.pi else np.inf

    def select_queries(self, selection: QuerySelection) -> Self:
        return replace(self, coordinates=self.coordinates[selection])

    def compute_matches(self, attributes: np.ndarray) -> np.ndarray:
        """Return a boolean matrix of shape (n_queries, n_rows)."""
        latitudes, longitudes = attributes[:, self.column : self.column + 2].T
        query_latitudes, query_longitudes = self.coordinates[:, :1], self.coordinates[:, 1:]
        north = np.sin((latitudes - query_latitudes) / 2) ** 2
        east = np.sin((longitudes - query_longitudes) / 2) ** 2
        return north + np.cos(latitudes) * np.cos(query_latitudes) * east <= self.max_haversine


type Constraint = (
    EqualityConstraint | InequalityConstraint | RangeConstraint | GreatCircleConstraint
)


@dataclass(frozen=True, eq=False)
class RowFilter:
    """A row is eligible for a query if it passes every part of the filter that is set.

    Attributes
    ----------
    mask : bool array of shape (n_rows,), optional
        False for the rows that no query may return.
    attributes : float64 array of shape (n_rows, n_attributes), optional
        The row values that `constraints` test. Indexes cache sort orders of this array, so it
        must never be modified. Passing the same array again saves comparing it.
    constraints : tuple of Constraint
        Conditions with one operand per query.
    excluded_rows : int array of shape (n_queries,), optional
        One row that each query ignores, or -1.
    """

    mask: np.ndarray | None = None
    attributes: np.ndarray | None = None
    constraints: tuple[Constraint, ...] = ()
    excluded_rows: np.ndarray | None = None

    def select_queries(self, selection: QuerySelection) -> RowFilter:
        """Return the filter of `queries[selection]`."""
        constraints = tuple(constraint.select_queries(selection) for constraint in self.constraints)
        excluded_rows = None if self.excluded_rows is None else self.excluded_rows[selection]
        return RowFilter(self.mask, self.attributes, constraints, excluded_rows)

    def select_rows(self, start: int, stop: int) -> RowFilter:
        """Return the filter for an index of `points[start:stop]`."""
        mask = None if self.mask is None else self.mask[start:stop]
        attributes = None if self.attributes is None else self.attributes[start:stop]
        excluded_rows = self.excluded_rows
        if excluded_rows is not None:
            is_inside = (start <= excluded_rows) & (excluded_rows < stop)
            excluded_rows = np.where(is_inside, excluded_rows - start, -1)
        return RowFilter(mask, attributes, self.constraints, excluded_rows)
