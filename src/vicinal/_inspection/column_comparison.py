"""One column of a query beside the same column of its neighbors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from vicinal._inspection.values import (
    cast_codes_to_text,
    compute_weighted_mode,
    compute_weighted_quantiles,
    format_range,
    format_value,
)
from vicinal._metric_learning import EARTH_RADIUS_KM, compute_central_angle
from vicinal._preprocessing import Role, get_geo_points, is_measured
from vicinal._utils.formatting import format_percent

_QUARTILES = (0.25, 0.75)
_TYPICAL_RANGE = (0.05, 0.95)  # a number is shared with the neighbors if inside these quantiles
_MIN_SHARED_FRACTION = 0.5  # a category is shared if it has this fraction of their weight


class ColumnComparison(Protocol):
    """Formats one column. `indices` select neighbors, and `weights` has one entry per index."""

    @property
    def label(self) -> str: ...

    def format_query(self) -> str: ...

    def format_neighbor(self, index: int) -> str: ...

    def is_match(self, index: int) -> bool: ...

    def summarize_neighbors(self, indices: np.ndarray, weights: np.ndarray) -> str:
        """Return the interquartile range or the mode of the neighbors' values."""

    def describe_similarity(self, indices: np.ndarray, weights: np.ndarray) -> str | None:
        """Return a phrase for what the neighbors have in common with the query, if anything."""


@dataclass(frozen=True)
class _CategoryComparison:
    label: str
    query: pl.Series  # of length 1, or 0 if the query lacks the column
    neighbors: pl.Series
    max_length: int

    def format_query(self) -> str:
        return format_value(self.query[0], self.max_length) if len(self.query) else ""

    def format_neighbor(self, index: int) -> str:
        text = format_value(self.neighbors[index], self.max_length)
        return "same" if len(text) >= self.max_length and self.is_match(index) else text

    def is_match(self, index: int) -> bool:
        return len(self.query) > 0 and self.query[0] == self.neighbors[index]

    def summarize_neighbors(self, indices: np.ndarray, weights: np.ndarray) -> str:
        values = self.neighbors.gather(indices)
        if values.n_unique() == len(values):
            return "all differ"
        mode, fraction = compute_weighted_mode(values, weights)
        return f"{format_value(mode, self.max_length)}: {format_percent(fraction, 0)}"

    def describe_similarity(self, indices: np.ndarray, weights: np.ndarray) -> str | None:
        mode, fraction = compute_weighted_mode(self.neighbors.gather(indices), weights)
        if self.query.to_list() != [mode] or fraction < _MIN_SHARED_FRACTION:
            return None
        return f"{self.label} ({self.format_query()} in {format_percent(fraction, 0)})"


@dataclass(frozen=True)
class _NumberComparison(_CategoryComparison):
    def summarize_neighbors(self, indices: np.ndarray, weights: np.ndarray) -> str:
        quartiles = compute_weighted_quantiles(self.neighbors.gather(indices), weights, _QUARTILES)
        return format_range(*map(format_value, quartiles)) if quartiles else "missing"

    def describe_similarity(self, indices: np.ndarray, weights: np.ndarray) -> str | None:
        bounds = compute_weighted_quantiles(self.neighbors.gather(indices), weights, _TYPICAL_RANGE)
        if not bounds or not self.query.count() or not bounds[0] <= self.query[0] <= bounds[1]:
            return None
        typical = self.summarize_neighbors(indices, weights)
        if typical == self.format_query():
            return super().describe_similarity(indices, weights)
        return f"{self.label} (typically {typical}; the query has {self.format_query()})"


@dataclass(frozen=True)
class _DistanceComparison:
    """A location or a vector, whose neighbors are shown by their distance from the query."""

    label: str
    query_text: str
    distances: np.ndarray  # NaN where either value is missing
    template: str

    def format_query(self) -> str:
        return self.query_text

    def format_neighbor(self, index: int) -> str:
        distance = self.distances[index]
        return "unknown" if np.isnan(distance) else self.template.format(f"{distance:z,.2f}")

    def is_match(self, index: int) -> bool:
        return bool(self.distances[index] < 1e-12)

    def summarize_neighbors(self, indices: np.ndarray, weights: np.ndarray) -> str:
        bounds = compute_weighted_quantiles(pl.Series(self.distances[indices]), weights, _QUARTILES)
        if not bounds:
            return "unknown"
        return self.template.format(format_range(*(f"{bound:z,.2f}" for bound in bounds)))

    def describe_similarity(self, indices: np.ndarray, weights: np.ndarray) -> str | None:
        summary = self.summarize_neighbors(indices, weights)
        return None if summary == "unknown" else f"{self.label} (typically {summary})"


def compare_column(
    name: str,
    query: pl.DataFrame,
    neighbors: pl.DataFrame,
    roles: Mapping[str, Role],
    max_length: int,
) -> ColumnComparison:
    """Compare column `name` of the one-row `query` with that of `neighbors`.

    The name of a latitude column stands for the pair of latitude and longitude.
    """
    role = roles.get(name)
    column = cast_codes_to_text(neighbors[name], role)
    if name not in query.columns:
        return _CategoryComparison(name, column.clear(), column, max_length)
    if (longitude := dict(get_geo_points(roles)).get(name)) in query.columns:
        return _compare_locations(query[[name, longitude]], neighbors[[name, longitude]])
    if role == "vector":
        return _compare_vectors(query[name], column)
    is_number = is_measured(column, role)
    comparison_class = _NumberComparison if is_number else _CategoryComparison
    return comparison_class(name, cast_codes_to_text(query[name], role), column, max_length)


def _compare_locations(query: pl.DataFrame, neighbors: pl.DataFrame) -> _DistanceComparison:
    radians = (np.radians(frame.cast(pl.Float64).to_numpy()) for frame in (query, neighbors))
    return _DistanceComparison(
        ", ".join(query.columns),
        ", ".join(map(format_value, query.row(0))),
        compute_central_angle(*radians) * EARTH_RADIUS_KM,
        "{} km away",
    )


def _compare_vectors(query: pl.Series, neighbors: pl.Series) -> _DistanceComparison:
    distances, is_known = np.full(len(neighbors), np.nan), neighbors.is_not_null().to_numpy()
    if query.count() and is_known.any():
        vector = np.array(query.to_list()[0], float)
        matrix = np.array(neighbors.drop_nulls().to_list(), float)
        norms = np.linalg.norm(matrix, axis=1) * np.linalg.norm(vector)
        distances[is_known] = 1 - matrix @ vector / np.where(norms > 0, norms, np.nan)
    return _DistanceComparison(query.name, format_value(query[0]), distances, "cosine distance {}")
