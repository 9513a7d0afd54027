"""The part of an explanation that belongs to one query."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from vicinal._inspection.column_comparison import ColumnComparison, compare_column
from vicinal._inspection.explanation_data import ExplanationData
from vicinal._inspection.values import MAX_VALUE_LENGTH, format_row_id, round_to_total
from vicinal._utils.formatting import format_count, format_number, format_percent

_MAX_LISTED_NEIGHBORS = {"classification": 4, "regression": 3}
_MAX_FULLY_LISTED_K = 12
_MAX_LISTED_WITH_TIES = 2 * _MAX_FULLY_LISTED_K
_SIGNIFICANT_DIGITS = 4


def find_query_slice(frame: pl.DataFrame, query_index: int) -> slice:
    """Return the rows of `frame`, which is sorted by its column `query`, for one query."""
    start, stop = frame["query"].search_sorted(pl.Series([query_index, query_index + 1]))
    return slice(start, stop)


@dataclass(frozen=True)
class QueryExplanation:
    """One query's slices of the frames of `data`, and the figures that the formatters share.

    The neighbors with the largest weights are *listed*: each has its own table column. The
    *others* share one column.
    """

    data: ExplanationData
    query_index: int
    max_value_length: int = MAX_VALUE_LENGTH

    @cached_property
    def prediction(self) -> dict[str, Any]:
        return self.data.predictions.row(self.query_index, named=True)

    @cached_property
    def query(self) -> pl.DataFrame:
        return self.data.queries[self.query_index]

    @cached_property
    def neighbors(self) -> pl.DataFrame:
        return self.data.neighbors[find_query_slice(self.data.neighbors, self.query_index)]

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.data.rows[find_query_slice(self.data.neighbors, self.query_index)]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.neighbors["share"].to_numpy()

    @cached_property
    def name(self) -> str:
        """The query's name, ID or index; empty if it is the only query and has no name or ID."""
        if self.data.query_names:
            return self.data.query_names[self.query_index]
        fallback = f"Query {self.query_index}" if len(self.data.predictions) > 1 else ""
        return format_row_id(self.query.row(0, named=True), self.data.roles) or fallback

    @cached_property
    def _gaps(self) -> pl.DataFrame:
        return self.data.gaps[find_query_slice(self.data.gaps, self.query_index)]

    @cached_property
    def columns(self) -> list[str]:
        """The feature columns. A latitude stands for its longitude too."""
        return self._gaps["column"][: len(self._gaps) // len(self.neighbors)].to_list()

    @cached_property
    def distance_shares(self) -> np.ndarray:
        """Each column's share of each neighbor's distance, of shape (neighbors, columns)."""
        return self._gaps["share"].to_numpy().reshape(len(self.neighbors), -1)

    @cached_property
    def adjustments(self) -> np.ndarray:
        """Each column's adjustment of each neighbor's target, of shape (neighbors, columns)."""
        return self._gaps["adjustment"].to_numpy().reshape(len(self.neighbors), -1)

    @cached_property
    def listed(self) -> list[int]:
        """Indices into `neighbors`, in descending order of weight."""
        max_count = _MAX_LISTED_NEIGHBORS[self.data.task]
        if self.data.n_neighbors and self.data.n_neighbors <= _MAX_FULLY_LISTED_K:
            max_count = _MAX_LISTED_WITH_TIES
        order = np.argsort(-self.weights, kind="stable").tolist()
        return order if len(order) <= max_count + 1 else order[:max_count]

    @cached_property
    def others(self) -> np.ndarray:
        """The indices into `neighbors` that are not listed."""
        return np.setdiff1d(np.arange(len(self.neighbors)), self.listed)

    @cached_property
    def listed_names(self) -> list[str]:
        """The ID, or else the row number, of each listed neighbor."""
        return [
            format_row_id(self.rows.row(index, named=True), self.data.roles)
            or f"row {self.neighbors['row'][index]}"
            for index in self.listed
        ]

    @cached_property
    def header(self) -> list[str]:
        return self.build_row(
            "", "Query", self.listed_names, format_count(len(self.others), "other")
        )

    @cached_property
    def collapsed_weights(self) -> np.ndarray:
        """The weight of each listed neighbor, and then the total weight of the others."""
        other_weights = [self.weights[self.others].sum()] if len(self.others) else []
        return np.array([*self.weights[self.listed], *other_weights])

    def collapse_others(self, values: np.ndarray) -> np.ndarray:
        """Return `values` for each listed neighbor, and then their weighted mean for the others."""
        if not len(self.others):
            return values[self.listed]
        mean = np.average(values[self.others], axis=0, weights=self.weights[self.others])
        return np.concatenate([values[self.listed], [mean]])

    def build_row(self, label: str, query: str, listed: list[str], others: str = "") -> list[str]:
        """Return a table row, without the cell `others` if every neighbor is listed."""
        return [label, query, *listed, others] if len(self.others) else [label, query, *listed]

    def compare_column(self, name: str) -> ColumnComparison:
        return compare_column(name, self.query, self.rows, self.data.roles, self.max_value_length)

    @cached_property
    def digits(self) -> int:
        """The number of decimals in amounts of the target."""
        targets = self.neighbors["target"].to_numpy()
        magnitude = max(np.abs(targets).max(), abs(self.prediction["prediction"]))
        if not magnitude:
            return 0
        return max(0, _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(magnitude)))

    def format_amount(self, amount: float, sign: str = "") -> str:
        """Format a value in the unit of the target; with `sign` "+", always with its sign."""
        if self.digits > 8 or abs(amount) >= 1e15:
            return format_number(amount)
        return f"{amount:{sign}z,.{self.digits}f}"


def format_weights(weights: np.ndarray) -> list[str]:
    """Format `weights`, which sum to 1, as percentages that sum to 100% unless all are equal."""
    rounded = round_to_total(weights, 1, 3) if np.ptp(weights) > 1e-12 else weights
    return [
        format_percent(value if 0 < value < 1 else weight)
        for value, weight in zip(rounded, weights, strict=True)
    ]
