"""Detecting queries that are unlike all training rows, and the column responsible."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.queries import Queries
from vicinal._prediction.row_storage import find_missing_values, select_complete_columns
from vicinal._preprocessing import TableEncoder

_MIN_HELD_OUT_ROWS = 20
_MAX_USUAL_MISSING_RATE = 0.1


@dataclass(frozen=True)
class NoveltyDetector:
    """The bounds within which a query resembles the training rows."""

    lower_bounds: ndarray  # per feature
    upper_bounds: ndarray
    max_distance: float | None  # to the nearest training row; None if too few rows were held out
    complete_columns: tuple[str, ...]  # the columns in which no training value is missing

    @classmethod
    def fit(
        cls,
        encoder: TableEncoder,
        rows: pl.DataFrame,
        features: ndarray,
        nearest_distances: ndarray,
    ) -> Self:
        """Fit on the training rows and on the `nearest_distances` of held-out rows."""
        kinds = np.where(encoder.is_derived, "", encoder.kinds)
        minima, maxima = features.min(axis=0), features.max(axis=0)
        is_bounded = np.isin(kinds, ["number", "latitude", "longitude"])
        margins = np.where(is_bounded, (maxima - minima) / 2, np.inf)
        for j in np.flatnonzero(kinds == "category"):
            # Good-Turing: the share of levels seen once estimates the chance of a new level.
            singleton_count = np.sum(np.bincount(features[:, j].astype(np.intp)) == 1)
            if singleton_count + 1 < len(features) / 50:
                margins[j] = 0
        floors = np.where((kinds == "number") & (minima >= 0), 0, -np.inf)
        max_distance = None
        if len(nearest_distances) >= _MIN_HELD_OUT_ROWS:
            max_distance = 2 * float(np.quantile(nearest_distances, 0.99))
        return cls(
            np.maximum(minima - margins, floors),
            maxima + margins,
            max_distance,
            select_complete_columns(rows, encoder.columns),
        )

    def extend_bounds(self, rows: pl.DataFrame, features: ndarray) -> Self:
        """Widen the bounds to include rows that were added to the model."""
        return replace(
            self,
            lower_bounds=np.minimum(self.lower_bounds, features.min(axis=0)),
            upper_bounds=np.maximum(self.upper_bounds, features.max(axis=0)),
            complete_columns=select_complete_columns(rows, self.complete_columns),
        )

    def attribute_novelty(
        self, table: IndexedTable, queries: Queries, nearest_distances: ndarray, n_jobs: int | None
    ) -> pl.Series:
        """Return the column that makes each query unfamiliar, or null for a familiar query."""
        scores = self._compute_excess(queries.features)
        if self.max_distance is not None:
            is_distant = np.isfinite(nearest_distances) & (nearest_distances > self.max_distance)
            distant = np.flatnonzero(is_distant & ~scores.any(axis=1))
            if len(distant):
                nearest = table.query_knn(queries.select_rows(distant), 1, n_jobs).rows
                scores[distant] = table.primary.metric.compute_feature_contributions(
                    queries.features[distant], table.encode_rows(nearest)
                )
        names = np.array([feature.column for feature in table.encoder.features], dtype=object)
        columns = names[scores.argmax(axis=1)]
        columns[~scores.any(axis=1)] = None
        self._attribute_missing_values(table, queries.rows, columns)
        return pl.Series("unfamiliar", columns.tolist(), dtype=pl.String)

    def _compute_excess(self, features: ndarray) -> ndarray:
        """Return how far each feature lies outside its bounds, as a multiple of their width."""
        excess = np.maximum(self.lower_bounds - features, features - self.upper_bounds).clip(min=0)
        widths = self.upper_bounds - self.lower_bounds
        return excess / np.where(widths > 0, widths, 1)

    def _attribute_missing_values(
        self, table: IndexedTable, rows: pl.DataFrame, columns: ndarray
    ) -> None:
        """Write the heaviest missing column to `columns`, for queries with unusual missing values.

        Those lack a value that every training row has, or over half of the distance's weight in
        columns that training rows seldom lack.
        """
        incomplete = set(rows.columns) - set(select_complete_columns(rows, rows.columns))
        missing_weights, is_unfamiliar = np.zeros(len(rows)), np.zeros(len(rows), bool)
        heaviest = np.full(len(rows), None)
        for name, weight in reversed(table.column_weights.items()):
            if name not in incomplete:
                continue
            if table.rows[name].null_count() < _MAX_USUAL_MISSING_RATE * len(table.rows):
                mask = find_missing_values(rows[name]).to_numpy()
                missing_weights += weight * mask
                is_unfamiliar |= mask & (name in self.complete_columns)
                heaviest[mask] = name
        is_unfamiliar |= missing_weights > 0.5
        columns[is_unfamiliar] = heaviest[is_unfamiliar]
