"""Query rows, encoded, with the training rows that each may use."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._prediction.compiled_filter import CompiledFilter
from vicinal._search import InequalityConstraint, RowFilter


@dataclass(frozen=True)
class Queries:
    rows: pl.DataFrame  # typed as in training
    features: ndarray
    excluded_positions: ndarray | None = None  # a training row that each query ignores, or -1
    compiled_filter: CompiledFilter | None = None
    row_filter: RowFilter | None = None  # None if the filter excludes nothing for these queries

    @classmethod
    def build(
        cls,
        rows: pl.DataFrame,
        features: ndarray,
        compiled_filter: CompiledFilter | None,
        excluded_positions: ndarray | None = None,
    ) -> Self:
        row_filter = None if compiled_filter is None else compiled_filter.build_row_filter(rows)
        return cls(rows, features, excluded_positions, compiled_filter, row_filter)

    def __len__(self) -> int:
        return len(self.features)

    def select_rows(self, indices: ndarray) -> Self:
        excluded, row_filter = self.excluded_positions, self.row_filter
        return replace(
            self,
            rows=self.rows[indices],
            features=self.features[indices],
            excluded_positions=None if excluded is None else excluded[indices],
            row_filter=None if row_filter is None else row_filter.select_queries(indices),
        )

    def exclude_groups(self, row_groups: ndarray, query_groups: ndarray) -> Self:
        """Make each query ignore the training rows whose group code equals its own."""
        row_filter = self.row_filter or RowFilter()
        blocks = [] if row_filter.attributes is None else [row_filter.attributes]
        attributes = np.ascontiguousarray(np.column_stack([*blocks, row_groups.astype(float)]))
        constraint = InequalityConstraint(attributes.shape[1] - 1, query_groups.astype(float))
        constraints = (*row_filter.constraints, constraint)
        row_filter = replace(row_filter, attributes=attributes, constraints=constraints)
        return replace(self, row_filter=row_filter)

    def build_search_filter(self) -> RowFilter | None:
        """Return `row_filter` and `excluded_positions` as one filter, for `Index.query_knn`."""
        if self.excluded_positions is None:
            return self.row_filter
        return replace(self.row_filter or RowFilter(), excluded_rows=self.excluded_positions)
